//! What a caller wants parsed, and the schemas that follow from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::Table;
use crate::NpkitEvents;

fn origin_fields() -> [Field; 2] {
    [Field::new("file", DataType::Utf8View, true), Field::new("file_id", DataType::Int64, true)]
}

/// The tables and columns to build. Everything else is parsed only as far as it must be.
#[derive(Clone, Debug, Default)]
pub struct Request {
    tables: BTreeMap<Table, Option<Vec<String>>>,
    pub(super) labels: Vec<String>,
    batch_rows: Option<usize>,
    pub(crate) npkit_events: Option<NpkitEvents>,
}

impl Request {
    /// Every column of every table.
    pub fn everything() -> Self {
        Table::ALL.iter().copied().fold(Self::default(), Self::table)
    }

    /// Adds a table with all its columns.
    pub fn table(mut self, table: Table) -> Self {
        self.tables.insert(table, None);
        self
    }

    /// Adds a table with only these columns. They come in schema order; other names are ignored.
    pub fn columns(mut self, table: Table, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tables.insert(table, Some(columns.into_iter().map(Into::into).collect()));
        self
    }

    /// Names the label columns, whose values each [`Origin`](super::Origin) gives in this order.
    pub fn labels(mut self, names: Vec<String>) -> Self {
        self.labels = names;
        self
    }

    /// Sets the most rows in one batch.
    pub fn batch_rows(mut self, rows: usize) -> Self {
        self.batch_rows = Some(rows.max(1));
        self
    }

    /// Says which producer's names NPKit's event ids have. By default each dump is asked.
    pub fn npkit_events(mut self, events: Option<NpkitEvents>) -> Self {
        self.npkit_events = events;
        self
    }

    pub(crate) fn rows_in_batch(&self, table: Table) -> usize {
        // Wide tables stay in the processor's cache; narrow ones spare calls into the consumer.
        let narrow = matches!(table, Table::NpkitEvents | Table::NpkitSpans);
        self.batch_rows.unwrap_or(if narrow { 1 << 16 } else { 1 << 14 })
    }

    /// Whether the table was asked for.
    pub(crate) fn wants(&self, table: Table) -> bool {
        self.tables.contains_key(&table)
    }

    pub(crate) fn wants_column(&self, table: Table, column: &str) -> bool {
        let listed = |columns: &Vec<String>| columns.iter().any(|name| name == column);
        self.tables.get(&table).is_some_and(|columns| columns.as_ref().is_none_or(listed))
    }

    /// The schema of the table's batches: `file`, `file_id`, the labels, then its own columns.
    pub fn schema(&self, table: Table) -> SchemaRef {
        let labels = self.labels.iter().map(|name| Field::new(name, DataType::Utf8View, true));
        let fields = origin_fields().into_iter().chain(labels).chain(table.fields());
        let wanted = fields.filter(|field| self.wants_column(table, field.name()));
        Arc::new(Schema::new(wanted.collect::<Vec<_>>()))
    }
}
