//! Each table's union schema: the columns that any of its files has.
//!
//! Commits carry it, and `_schemas/` repeats it as Parquet for other readers.

use std::collections::BTreeMap;
use std::sync::Arc;

use nccl_parse::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::data::DataWriter;
use super::names::SCHEMAS_FOLDER;
use crate::error::Result;
use crate::storage::Store;
use crate::work::{WAITING_THREADS, pool_of};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Column {
    name: String,
    /// In the format's own words, since Arrow's change between its releases.
    r#type: String,
}

/// By table.
pub(crate) type Schemas = BTreeMap<String, Vec<Column>>;

fn plain_types() -> [(&'static str, DataType); 7] {
    [
        ("string", DataType::Utf8),
        ("int32", DataType::Int32),
        ("int64", DataType::Int64),
        ("float64", DataType::Float64),
        ("boolean", DataType::Boolean),
        ("timestamp", DataType::Timestamp(TimeUnit::Microsecond, None)),
        ("timestamp_utc", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
    ]
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) => format!("list<{}>", type_name(item.data_type())),
        DataType::Utf8View | DataType::Dictionary(..) => "string".to_owned(),
        _ => {
            let known = plain_types().into_iter().find(|(_, known)| known == data_type);
            known.map_or_else(|| data_type.to_string(), |(name, _)| name.to_owned())
        }
    }
}

fn data_type(name: &str) -> Option<DataType> {
    match name.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>')) {
        // The length bounds the recursion, whatever a damaged commit says.
        Some(item) if name.len() < 64 => Some(DataType::new_list(data_type(item)?, true)),
        _ => plain_types()
            .into_iter()
            .find(|(known, _)| *known == name)
            .map(|(_, data_type)| data_type),
    }
}

pub(crate) fn columns(schema: &Schema) -> Vec<Column> {
    let column = |field: &Arc<Field>| Column {
        name: field.name().clone(),
        r#type: type_name(field.data_type()),
    };
    schema.fields().iter().map(column).collect()
}

/// Whether any of the columns is new to a table.
pub(super) fn adds(known: Option<&Vec<Column>>, columns: &[Column]) -> bool {
    known.is_none_or(|known| columns.iter().any(|new| known.iter().all(|old| old.name != new.name)))
}

pub(crate) fn unite(schemas: &mut Schemas, additions: Schemas) {
    for (table, columns) in additions {
        let known = schemas.entry(table).or_default();
        // A new column goes after its neighbour, which keeps the labels together.
        let mut next_position = 0;
        for column in columns {
            match known.iter().position(|old| old.name == column.name) {
                Some(position) => next_position = position + 1,
                None => {
                    known.insert(next_position, column);
                    next_position += 1;
                }
            }
        }
    }
}

/// Writes each schema as a Parquet file without rows, which every reader can take its columns from.
pub(super) fn publish(store: &dyn Store, schemas: &Schemas) -> Result<()> {
    let write = |(table, columns): (&String, &Vec<Column>)| {
        let fields = columns
            .iter()
            .map(|column| Some(Field::new(&column.name, data_type(&column.r#type)?, true)));
        // A type that only a later release knows: that release's file stays as it is.
        let Some(fields) = fields.collect::<Option<Vec<_>>>() else { return Ok(()) };
        DataWriter::new(store, SCHEMAS_FOLDER, table, Arc::new(Schema::new(fields)))?
            .finish()
            .map(drop)
    };
    pool_of(WAITING_THREADS)?.install(|| schemas.par_iter().try_for_each(write))
}
