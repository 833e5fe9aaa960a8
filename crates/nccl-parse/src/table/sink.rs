//! Gathers rows from any number of files into bounded batches.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use chrono::{DateTime, Utc};

use super::column::{Int, Text, repeated};
use super::schema::{Builders, Columns, Row};
use super::{Request, Table};

/// Receives each batch. `Break` ends the parsing early.
pub type Emit<'a> = dyn FnMut(Table, RecordBatch) -> ControlFlow<()> + 'a;

/// Where rows come from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The `file` column: the path below the source.
    pub file: String,
    /// The `file_id` column.
    pub file_id: i64,
    /// A value for each of the request's labels.
    pub labels: Vec<Option<String>>,
    /// The absolute path or URL.
    pub location: Option<String>,
    /// The size as stored.
    pub bytes: Option<i64>,
    /// The time of the last change.
    pub modified_at: Option<DateTime<Utc>>,
}

impl Origin {
    /// An origin of which only the name is known.
    pub fn named(file: impl Into<String>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }
}

/// The rows of one table that await a batch, and the origin of each run of them.
#[derive(Default)]
struct Pending {
    wanted: bool,
    most_rows: usize,
    rows: usize,
    runs: Vec<(Arc<Origin>, usize)>,
}

pub(crate) struct Sink<'a> {
    request: &'a Request,
    emit: &'a mut Emit<'a>,
    builders: Builders,
    pending: Vec<Pending>,
    origin: Arc<Origin>,
    stopped: bool,
    measured: bool,
}

pub(crate) struct Branch<'a> {
    request: &'a Request,
    origin: Arc<Origin>,
}

impl Branch<'_> {
    pub fn sink<'s>(&'s self, emit: &'s mut Emit<'s>) -> Sink<'s> {
        Sink { origin: Arc::clone(&self.origin), ..Sink::new(self.request, emit) }
    }
}

impl<'a> Sink<'a> {
    pub fn new(request: &'a Request, emit: &'a mut Emit<'a>) -> Self {
        let pending = |&table| Pending {
            wanted: request.wants(table),
            most_rows: request.rows_in_batch(table),
            ..Pending::default()
        };
        Self {
            request,
            emit,
            builders: Builders::new(|table, column| request.wants_column(table, column)),
            pending: Table::ALL.iter().map(pending).collect(),
            origin: Arc::default(),
            stopped: false,
            measured: false,
        }
    }

    /// Rows pushed from now on belong to this origin.
    pub fn begin(&mut self, origin: Arc<Origin>) {
        (self.origin, self.measured) = (origin, false);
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
        let mut done = 0;
        while done < count && self.wants(C::TABLE) && !self.stopped {
            let pending = &self.pending[C::TABLE as usize];
            let more = (count - done).min(pending.most_rows - pending.rows);
            fill(C::of(&mut self.builders), pending.rows, done..done + more);
            self.count(C::TABLE, more);
            done += more;
        }
    }

    #[inline(always)]
    fn count(&mut self, table: Table, rows: usize) {
        let pending = &mut self.pending[table as usize];
        pending.rows += rows;
        self.measured |= table.holds_measurements();
        match pending.runs.last_mut() {
            Some((origin, count)) if Arc::ptr_eq(origin, &self.origin) => *count += rows,
            _ => pending.runs.push((Arc::clone(&self.origin), rows)),
        }
        if pending.rows >= pending.most_rows {
            // Problems go ahead, so that whoever stops after this batch has heard of them.
            self.flush(Table::Problems);
            self.flush(table);
        }
    }

    pub fn request(&self) -> &'a Request {
        self.request
    }

    /// What another thread needs to make batches for the same origin.
    pub fn branch(&self) -> Branch<'a> {
        Branch { request: self.request, origin: Arc::clone(&self.origin) }
    }

    /// Passes on a branch's batch, after the rows that came before it.
    pub fn forward(&mut self, table: Table, batch: RecordBatch) {
        self.flush(Table::Problems);
        self.flush(table);
        self.measured |= table.holds_measurements();
        self.stopped = self.stopped || (self.emit)(table, batch).is_break();
    }

    pub fn flush_all(&mut self) {
        self.flush(Table::Problems);
        Table::ALL.iter().for_each(|&table| self.flush(table));
    }

    fn flush(&mut self, table: Table) {
        let pending = &mut self.pending[table as usize];
        let (rows, runs) = (std::mem::take(&mut pending.rows), std::mem::take(&mut pending.runs));
        if rows > 0 {
            let columns = self.builders.finish(table, rows);
            self.send(table, &runs, rows, columns);
        }
    }

    fn send(
        &mut self,
        table: Table,
        runs: &[(Arc<Origin>, usize)],
        rows: usize,
        own: Vec<ArrayRef>,
    ) {
        if self.stopped {
            return;
        }
        let wanted = |column: &str| self.request.wants_column(table, column);
        let mut columns = Vec::new();
        if wanted("file") {
            columns.push(repeated::<Text>(
                runs.iter().map(|(o, n)| (Some(o.file.as_str()), *n)),
                rows,
            ));
        }
        if wanted("file_id") {
            columns.push(repeated::<Int>(runs.iter().map(|(o, n)| (Some(o.file_id), *n)), rows));
        }
        for (index, _) in self.request.labels.iter().enumerate().filter(|(_, name)| wanted(name)) {
            let values =
                runs.iter().map(|(o, n)| (o.labels.get(index).and_then(Option::as_deref), *n));
            columns.push(repeated::<Text>(values, rows));
        }
        columns.extend(own);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch =
            RecordBatch::try_new_with_options(self.request.schema(table), columns, &options)
                .expect("the schema and the builders come from one declaration");
        self.stopped = (self.emit)(table, batch).is_break();
    }
}
