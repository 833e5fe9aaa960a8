//! Gathers rows from any number of files into bounded batches.
//!
//! Readers push rows into a [`Sink`]. When a table has a batch's worth, the sink adds the columns
//! that say where each row came from, and hands the batch to the receiver.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};

use super::column::{Int, Text, repeated};
use super::declare::Property;
use super::origin::Origin;
use super::schema::{Builders, Columns, Row, Table};
use super::selection::Selection;

/// Receives each batch. `Break` ends the parsing early.
pub type Emit<'a> = dyn FnMut(Table, RecordBatch) -> ControlFlow<()> + 'a;

/// Neighbouring rows of one origin.
struct Run {
    origin: Arc<Origin>,
    rows: usize,
}

/// The rows of one table that await a batch.
#[derive(Default)]
struct Pending {
    wanted: bool,
    holds_measurements: bool,
    most_rows: usize,
    rows: usize,
    runs: Vec<Run>,
}

pub(crate) struct Sink<'a> {
    selection: &'a Selection,
    emit: &'a mut Emit<'a>,
    builders: Builders,
    pending: Vec<Pending>,
    origin: Arc<Origin>,
    stopped: bool,
    measured: bool,
}

/// What another thread needs to make batches for the same origin.
pub(crate) struct Branch {
    selection: Selection,
    origin: Arc<Origin>,
}

impl Branch {
    pub fn sink<'s>(&'s self, emit: &'s mut Emit<'s>) -> Sink<'s> {
        Sink { origin: Arc::clone(&self.origin), ..Sink::new(&self.selection, emit) }
    }
}

impl<'a> Sink<'a> {
    pub fn new(selection: &'a Selection, emit: &'a mut Emit<'a>) -> Self {
        let pending = |&table: &Table| Pending {
            wanted: selection.wants(table),
            holds_measurements: table.has(Property::Measurements),
            most_rows: selection.rows_in_batch(table),
            ..Pending::default()
        };
        Self {
            selection,
            emit,
            builders: Builders::new(
                |table| selection.wants(table),
                |table, column| selection.wants_column(table, column),
            ),
            pending: Table::ALL.iter().map(pending).collect(),
            origin: Arc::default(),
            stopped: false,
            measured: false,
        }
    }

    /// Rows pushed from now on belong to this origin.
    pub fn begin(&mut self, origin: Arc<Origin>) {
        self.origin = origin;
        self.measured = false;
    }

    /// The present origin's path below the source.
    pub fn file(&self) -> &str {
        &self.origin.file
    }

    /// Whether the present origin has given any measurement.
    pub fn measured(&self) -> bool {
        self.measured
    }

    pub fn wants(&self, table: Table) -> bool {
        self.pending[table as usize].wanted
    }

    /// Whether the receiver has had enough.
    pub fn stopped(&self) -> bool {
        self.stopped
    }

    #[inline(always)]
    pub fn push<R: Row>(&mut self, row: R) {
        let pending = &mut self.pending[R::TABLE as usize];
        if !pending.wanted {
            return;
        }
        row.write(&mut self.builders, pending.rows);
        self.count(R::TABLE, 1);
    }

    /// Adds `count` rows. `fill` gets the columns, the row to start at, and which of the new rows to
    /// put there; it is called again for each batch that they reach into.
    pub fn extend<C: Columns>(
        &mut self,
        count: usize,
        mut fill: impl FnMut(&mut C, usize, Range<usize>),
    ) {
        let mut added = 0;
        while added < count && self.wants(C::TABLE) && !self.stopped {
            let pending = &self.pending[C::TABLE as usize];
            let more = (count - added).min(pending.most_rows - pending.rows);
            fill(C::of(&mut self.builders), pending.rows, added..added + more);
            self.count(C::TABLE, more);
            added += more;
        }
    }

    #[inline(always)]
    fn count(&mut self, table: Table, rows: usize) {
        let pending = &mut self.pending[table as usize];
        pending.rows += rows;
        if pending.holds_measurements {
            self.measured = true;
        }
        match pending.runs.last_mut() {
            Some(run) if Arc::ptr_eq(&run.origin, &self.origin) => run.rows += rows,
            _ => pending.runs.push(Run { origin: Arc::clone(&self.origin), rows }),
        }
        if pending.rows >= pending.most_rows {
            // Problems go ahead, so that whoever stops after this batch has heard of them.
            self.flush(Table::Problems);
            self.flush(table);
        }
    }

    pub fn selection(&self) -> &'a Selection {
        self.selection
    }

    pub fn branch(&self) -> Branch {
        Branch { selection: self.selection.clone(), origin: Arc::clone(&self.origin) }
    }

    /// Passes on a branch's batch, after the rows that came before it.
    pub fn forward(&mut self, table: Table, batch: RecordBatch) {
        self.flush(Table::Problems);
        self.flush(table);
        if table.has(Property::Measurements) {
            self.measured = true;
        }
        if !self.stopped {
            self.stopped = (self.emit)(table, batch).is_break();
        }
    }

    pub fn flush_all(&mut self) {
        self.flush(Table::Problems);
        for &table in Table::ALL {
            self.flush(table);
        }
    }

    fn flush(&mut self, table: Table) {
        let pending = &mut self.pending[table as usize];
        let rows = std::mem::take(&mut pending.rows);
        let runs = std::mem::take(&mut pending.runs);
        if rows > 0 {
            let columns = self.builders.finish(table, rows);
            self.send(table, &runs, rows, columns);
        }
    }

    fn send(&mut self, table: Table, runs: &[Run], rows: usize, own_columns: Vec<ArrayRef>) {
        if self.stopped {
            return;
        }
        let wanted = |column: &str| self.selection.wants_column(table, column);
        let mut columns = Vec::new();
        if wanted("file") {
            let files = runs.iter().map(|run| (Some(run.origin.file.as_str()), run.rows));
            columns.push(repeated::<Text>(files, rows));
        }
        if wanted("file_id") {
            let ids = runs.iter().map(|run| (Some(run.origin.file_id), run.rows));
            columns.push(repeated::<Int>(ids, rows));
        }
        for (index, _) in self.selection.labels.iter().enumerate().filter(|(_, name)| wanted(name))
        {
            let values = runs.iter().map(|run| (run.origin.label(index), run.rows));
            columns.push(repeated::<Text>(values, rows));
        }
        columns.extend(own_columns);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch =
            RecordBatch::try_new_with_options(self.selection.schema(table), columns, &options)
                .expect("the schema and the builders come from one declaration");
        self.stopped = (self.emit)(table, batch).is_break();
    }
}
