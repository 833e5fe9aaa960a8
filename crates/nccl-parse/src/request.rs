//! What a caller wants parsed: a selection of tables and columns, and the options of the formats.

use arrow::datatypes::SchemaRef;

use crate::formats::npkit::NpkitEvents;
use crate::table::{Selection, Table};

/// The tables and columns to build. Everything else is parsed only as far as it must be.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub(crate) selection: Selection,
    pub(crate) npkit_events: Option<NpkitEvents>,
}

impl Request {
    /// Every column of every table.
    pub fn everything() -> Self {
        Table::ALL.iter().copied().fold(Self::default(), Self::table)
    }

    /// Adds a table with all its columns.
    pub fn table(mut self, table: Table) -> Self {
        self.selection.tables.insert(table, None);
        self
    }

    /// Adds a table with only these columns. They come in schema order; other names are ignored.
    pub fn columns(mut self, table: Table, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.selection.tables.insert(table, Some(columns.into_iter().map(Into::into).collect()));
        self
    }

    /// Names the label columns, whose values each `Origin` gives in this order.
    pub fn labels(mut self, names: Vec<String>) -> Self {
        self.selection.labels = names;
        self
    }

    /// Sets the most rows in one batch.
    pub fn batch_rows(mut self, rows: usize) -> Self {
        self.selection.batch_rows = Some(rows.max(1));
        self
    }

    /// Says which producer's names NPKit's event ids have. By default each dump is asked.
    pub fn npkit_events(mut self, events: Option<NpkitEvents>) -> Self {
        self.npkit_events = events;
        self
    }

    /// The schema of the table's batches: `file`, `file_id`, the labels, then its own columns.
    pub fn schema(&self, table: Table) -> SchemaRef {
        self.selection.schema(table)
    }
}
