//! The first pass over the spans, which finds what a trace's plan needs.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;

use super::columns::{Ints, Texts};

/// The ranks and events that occur.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// By `file_id` and rank: the `file`, and the earliest start if any span has a clock.
    pub ranks: BTreeMap<(i64, i64), (String, Option<i64>)>,
    /// The events that have names.
    pub events: BTreeSet<String>,
}

impl Survey {
    /// Takes a batch with `file`, `file_id`, `rank`, `event` and `start_ns`.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        let (file_id, rank) = (Ints::of(batch, "file_id")?, Ints::of(batch, "rank")?);
        let (file, start) = (Texts::of(batch, "file")?, Ints::of(batch, "start_ns")?);
        let key = |row| (file_id.value(row), rank.value(row));
        let mut row = 0;
        while row < batch.num_rows() {
            let own = key(row);
            let end =
                (row..batch.num_rows()).find(|&at| key(at) != own).unwrap_or(batch.num_rows());
            let name = || (file.get(row).unwrap_or_default().to_owned(), None);
            let first = &mut self.ranks.entry(own).or_insert_with(name).1;
            *first = (row..end).filter_map(|at| start.get(at)).chain(*first).min();
            row = end;
        }
        self.events.extend(Texts::of(batch, "event")?.distinct().into_iter().map(str::to_owned));
        Ok(())
    }
}
