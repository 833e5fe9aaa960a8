//! Rewrites parts: merges several into one, and leaves out some files' rows.
//!
//! It goes by the files' own schemas, so it keeps tables and columns that it does not know.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nccl_parse::arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use nccl_parse::arrow::compute::filter_record_batch;
use nccl_parse::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use nccl_parse::arrow::error::ArrowError;

use super::data::{self, DataWriter};
use super::log::DataFile;
use crate::storage::Store;
use crate::{Error, Result};

/// Rows of different ingests share a row group only below this, so that a filter can still skip.
const OWN_GROUP_ROWS: usize = 1 << 13;

/// A name that no other part has. It begins with the writer's `run`, so that it can find its own.
pub(super) fn new_part(run: i64) -> String {
    format!("{run:016x}-{:016x}", random_id())
}

pub(super) fn random_id() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low) as i64
}

/// A change to rows on their way into a new part.
pub(super) trait Edit {
    /// The columns that it fills. They are added to a table that lacks them.
    fn text_columns(&self) -> &[String];
    fn apply(
        &self,
        table: &str,
        batch: RecordBatch,
    ) -> std::result::Result<RecordBatch, ArrowError>;
}

/// Writes the rows of `files`, without those of some `file_id`s, as `part`. Each file is added to
/// `written` as soon as it exists, so that the caller can discard it after a failure.
pub(super) fn rewrite(
    store: &dyn Store,
    files: &[DataFile],
    without: &HashSet<i64>,
    part: &str,
    written: &mut Vec<DataFile>,
) -> Result<()> {
    rewrite_edited(store, files, without, None, part, written)
}

/// Like [`rewrite`], with a change to the rows that stay.
pub(super) fn rewrite_edited(
    store: &dyn Store,
    files: &[DataFile],
    without: &HashSet<i64>,
    edit: Option<&dyn Edit>,
    part: &str,
    written: &mut Vec<DataFile>,
) -> Result<()> {
    let added = edit.map(Edit::text_columns).unwrap_or_default();
    let added: Vec<Field> =
        added.iter().map(|name| Field::new(name, DataType::Utf8, true)).collect();
    let mut tables = BTreeMap::<&str, Vec<&DataFile>>::new();
    files.iter().for_each(|file| tables.entry(file.table()).or_default().push(file));
    for (table, files) in tables {
        let readers =
            files.iter().map(|file| data::read(store, file)).collect::<Result<Vec<_>>>()?;
        let damaged =
            |error| Error::Archive(format!("cannot rewrite {}: {error}", store.locate(table)));
        let fields = readers.iter().map(|reader| {
            let optional =
                reader.schema().fields().iter().map(|f| Field::clone(f).with_nullable(true));
            Schema::new(optional.collect::<Vec<_>>())
        });
        let fields = fields.chain([Schema::new(added.clone())]);
        let schema = Arc::new(Schema::try_merge(fields).map_err(damaged)?);
        let mut writer = DataWriter::new(store, table, part, Arc::clone(&schema))?;
        for reader in readers {
            writer.end_group_over(OWN_GROUP_ROWS)?;
            for batch in reader.build().map_err(|error| damaged(error.into()))? {
                let mut batch =
                    batch.and_then(|batch| fitted(&batch, &schema, without)).map_err(damaged)?;
                if let Some(edit) = edit {
                    batch = edit.apply(table, batch).map_err(damaged)?;
                }
                writer.write(&batch)?;
            }
        }
        if writer.rows() > 0 {
            written.push(writer.finish()?);
        }
    }
    Ok(())
}

fn fitted(
    batch: &RecordBatch,
    schema: &SchemaRef,
    without: &HashSet<i64>,
) -> std::result::Result<RecordBatch, ArrowError> {
    let columns = schema.fields().iter().map(|field| {
        let own = batch.column_by_name(field.name()).cloned();
        own.unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()))
    });
    let whole = RecordBatch::try_new(Arc::clone(schema), columns.collect())?;
    match batch.column_by_name("file_id").and_then(|ids| ids.as_primitive_opt::<Int64Type>()) {
        Some(ids) if !without.is_empty() => {
            let stays = ids.iter().map(|id| Some(id.is_none_or(|id| !without.contains(&id))));
            filter_record_batch(&whole, &stays.collect::<BooleanArray>())
        }
        _ => Ok(whole),
    }
}
