//! Which tables and columns are wanted, and the schemas that follow from that.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::declare::Property;
use super::schema::Table;

#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// Each wanted table with its wanted columns. `None` stands for all of them.
    pub tables: BTreeMap<Table, Option<Vec<String>>>,
    /// The names of the label columns.
    pub labels: Vec<String>,
    pub batch_rows: Option<usize>,
}

impl Selection {
    pub fn rows_in_batch(&self, table: Table) -> usize {
        // Wide tables stay in the processor's cache; narrow ones spare calls into the consumer.
        let usual_rows = if table.has(Property::Narrow) { 1 << 16 } else { 1 << 14 };
        self.batch_rows.unwrap_or(usual_rows)
    }

    pub fn wants(&self, table: Table) -> bool {
        self.tables.contains_key(&table)
    }

    pub fn wants_column(&self, table: Table, column: &str) -> bool {
        match self.tables.get(&table) {
            None => false,
            Some(None) => true,
            Some(Some(columns)) => columns.iter().any(|name| name == column),
        }
    }

    /// The wanted ones of `file`, `file_id`, the labels and the table's own columns.
    pub fn schema(&self, table: Table) -> SchemaRef {
        let origin = [
            Field::new("file", DataType::Utf8View, true),
            Field::new("file_id", DataType::Int64, true),
        ];
        let labels = self.labels.iter().map(|name| Field::new(name, DataType::Utf8View, true));
        let fields = origin.into_iter().chain(labels).chain(table.fields());
        let wanted = fields.filter(|field| self.wants_column(table, field.name()));
        Arc::new(Schema::new(wanted.collect::<Vec<_>>()))
    }
}
