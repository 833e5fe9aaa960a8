//! The first pass over the spans, which finds what a trace's plan needs.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;

use super::columns::{Ints, Texts};
use super::plan::RankId;
use crate::error::Error;

/// The ranks and events that occur.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The ranks that have a span.
    pub ranks: BTreeMap<RankId, SurveyedRank>,
    /// The events that have names.
    pub events: BTreeSet<String>,
}

/// What a survey knows of one rank.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SurveyedRank {
    /// The name of its dump.
    pub file: String,
    /// Its earliest start in Unix nanoseconds, if any of its spans has a clock.
    pub first_start_ns: Option<i64>,
}

impl Survey {
    /// Takes a batch with `file`, `file_id`, `rank`, `event` and `start_ns`.
    ///
    /// # Errors
    ///
    /// [`Error::Column`] if one of those is missing or of another type.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let file = Texts::of(batch, "file")?;
        let file_id = Ints::of(batch, "file_id")?;
        let rank = Ints::of(batch, "rank")?;
        let event = Texts::of(batch, "event")?;
        let start_ns = Ints::of(batch, "start_ns")?;
        let owner_at = |row| RankId { file_id: file_id.value(row), rank: rank.value(row) };
        // A rank's rows come in long runs, and each run needs only one look-up.
        let row_count = batch.num_rows();
        let mut run_start = 0;
        while run_start < row_count {
            let owner = owner_at(run_start);
            let run_end = (run_start..row_count).find(|&row| owner_at(row) != owner);
            let run_end = run_end.unwrap_or(row_count);
            let surveyed = self.ranks.entry(owner).or_insert_with(|| SurveyedRank {
                file: file.get(run_start).unwrap_or_default().to_owned(),
                first_start_ns: None,
            });
            let starts = (run_start..run_end).filter_map(|row| start_ns.get(row));
            surveyed.first_start_ns = starts.chain(surveyed.first_start_ns).min();
            run_start = run_end;
        }
        self.events.extend(event.distinct().into_iter().map(str::to_owned));
        Ok(())
    }
}
