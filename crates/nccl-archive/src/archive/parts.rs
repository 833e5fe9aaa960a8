//! Rewrites parts: merges several into one, and leaves out some files' rows.
//!
//! It goes by the files' own schemas, so it keeps tables and columns that it does not know.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nccl_parse::arrow::array::{BooleanArray, RecordBatch, new_null_array};
use nccl_parse::arrow::compute::filter_record_batch;
use nccl_parse::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use nccl_parse::arrow::error::ArrowError;

use super::data::{self, DataFile, DataReader, DataWriter, ints};
use crate::error::{Error, Result};
use crate::storage::Store;

/// Rows of different ingests share a row group only below this, so that a filter can still skip.
const OWN_GROUP_ROWS: usize = 1 << 13;

/// A change to rows on their way into a new part.
pub(crate) trait Edit {
    /// The columns that it fills. They are added to a table that lacks them.
    fn text_columns(&self) -> &[String];
    fn apply(&self, table: &str, batch: RecordBatch) -> Result<RecordBatch, ArrowError>;
}

/// What goes into a new part.
pub(crate) struct Rewrite<'a> {
    pub files: &'a [DataFile],
    /// The `file_id`s whose rows are left out.
    pub without: &'a HashSet<i64>,
    /// A change to the rows that stay.
    pub edit: Option<&'a dyn Edit>,
}

impl Rewrite<'_> {
    /// Each file is added to `written` as soon as it exists, so that the caller can discard it after
    /// a failure.
    pub fn write(&self, store: &dyn Store, part: &str, written: &mut Vec<DataFile>) -> Result<()> {
        self.copy(store, store, part, written)
    }

    /// Like [`Rewrite::write`], for files that lie in another archive.
    pub fn copy(
        &self,
        source: &dyn Store,
        target: &dyn Store,
        part: &str,
        written: &mut Vec<DataFile>,
    ) -> Result<()> {
        let mut tables = BTreeMap::<&str, Vec<&DataFile>>::new();
        for file in self.files {
            tables.entry(file.table()).or_default().push(file);
        }
        for (table, files) in tables {
            let place = source.locate(table);
            let readers: Vec<DataReader> =
                files.iter().map(|file| data::read(source, file)).collect::<Result<_>>()?;
            let schema = self.union_schema(&readers).map_err(Error::damaged(&place))?;
            let mut writer = DataWriter::new(target, table, part, Arc::clone(&schema))?;
            for reader in readers {
                writer.end_group_over(OWN_GROUP_ROWS)?;
                for batch in reader.build().map_err(Error::damaged(&place))? {
                    let batch = batch.and_then(|batch| self.rewritten(table, &batch, &schema));
                    writer.write(&batch.map_err(Error::damaged(&place))?)?;
                }
            }
            if writer.rows() > 0 {
                written.push(writer.finish()?);
            }
        }
        Ok(())
    }

    /// The columns of all these files, and those of the edit. Any of them may be null.
    fn union_schema(&self, readers: &[DataReader]) -> Result<SchemaRef, ArrowError> {
        let mut schemas = Vec::new();
        for reader in readers {
            let fields = reader.schema().fields().iter();
            let fields = fields.map(|field| Field::clone(field).with_nullable(true));
            schemas.push(Schema::new(fields.collect::<Vec<_>>()));
        }
        let edited_names = self.edit.map(Edit::text_columns).unwrap_or_default();
        let edited_fields = edited_names.iter().map(|name| Field::new(name, DataType::Utf8, true));
        schemas.push(Schema::new(edited_fields.collect::<Vec<_>>()));
        Schema::try_merge(schemas).map(Arc::new)
    }

    fn rewritten(
        &self,
        table: &str,
        stored: &RecordBatch,
        schema: &SchemaRef,
    ) -> Result<RecordBatch, ArrowError> {
        let columns = schema.fields().iter().map(|field| {
            let column = stored.column_by_name(field.name()).cloned();
            column.unwrap_or_else(|| new_null_array(field.data_type(), stored.num_rows()))
        });
        let mut batch = RecordBatch::try_new(Arc::clone(schema), columns.collect())?;
        if !self.without.is_empty()
            && let Some(ids) = ints(stored, "file_id")
        {
            let stays = ids.iter().map(|id| Some(id.is_none_or(|id| !self.without.contains(&id))));
            batch = filter_record_batch(&batch, &stays.collect::<BooleanArray>())?;
        }
        match self.edit {
            Some(edit) => edit.apply(table, batch),
            None => Ok(batch),
        }
    }
}
