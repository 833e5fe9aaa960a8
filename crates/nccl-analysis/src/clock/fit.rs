//! Decides which syncs to believe, and joins those into the lines that give each row its time.

use std::ops::Range;

use super::rates::{MOST_BOOST, top_rate, usual_rate};
use super::sync::{JITTER_NS, Line, Sync, gap};

/// How many rows before a sync are searched for the last record of the interval that it ends.
const LAST_ROWS_SEARCHED: usize = 8;

/// The lines of one writer's records.
#[derive(Clone, Debug)]
pub struct Clock {
    /// At least one, in row order.
    lines: Vec<Line>,
}

impl Clock {
    /// Fits syncs that are in row order. `ticks_at` gives a row's ticks, and `stated_ghz` is the rate
    /// that the device claims. `None` without a sync, or without any way to know the rate.
    pub fn fit(
        syncs: &[Sync],
        ticks_at: impl Fn(usize) -> Option<i64>,
        stated_ghz: Option<f64>,
    ) -> Option<Self> {
        let last_ticks_between = |from: &Sync, to: &Sync| {
            let last_rows = (from.row..to.row).rev().take(LAST_ROWS_SEARCHED);
            let readings = last_rows.filter_map(&ticks_at);
            readings.filter(|&ticks| ticks <= to.ticks).fold(from.ticks, i64::max)
        };
        let usual_ghz = usual_rate(syncs, stated_ghz, last_ticks_between)?;
        let top_ghz = top_rate(syncs, usual_ghz, stated_ghz);
        let mut anchor = *syncs.first()?;
        let mut lines = Vec::with_capacity(syncs.len());
        // The first later sync with another stamp. It only moves forward, which keeps this linear.
        let mut fresh_index = 0;
        for (index, next) in syncs.iter().enumerate().skip(1) {
            let last_ticks = last_ticks_between(&anchor, next);
            // What a stale stamp takes from one interval, it gives to the next.
            let is_on_time = |later: &Sync| anchor.lead_ns(later, usual_ghz).abs() < JITTER_NS;
            let is_repaid = anchor.lead_ns(next, usual_ghz) > 10.0 * JITTER_NS
                && syncs.get(index + 1).is_some_and(is_on_time);
            let least_ghz = anchor.least_rate_to(next);
            let is_possible = least_ghz <= top_ghz
                && anchor.rate_to(next).is_some_and(|rate| rate <= MOST_BOOST * top_ghz);
            if is_possible && !is_repaid {
                // Just fast enough, if need be, for the last record to precede the next sync.
                let ordering_ghz = gap(anchor.ticks, last_ticks) / anchor.ns_to(next);
                lines.push(Line::new(anchor, usual_ghz.max(least_ghz).max(ordering_ghz)));
                anchor = *next;
                continue;
            }

            // Either the stamp is stale, or the writer moved to a processor with other ticks. It is
            // stale if it precedes what came before it, and carrying on fits what comes after.
            fresh_index = fresh_index.max(index);
            while syncs.get(fresh_index).is_some_and(|later| later.ns == next.ns) {
                fresh_index += 1;
            }
            let steady = Line::new(anchor, usual_ghz);
            let is_early =
                is_repaid || next.ns <= syncs[index - 1].ns || next.ns < steady.time(last_ticks);
            let steady_fits =
                syncs.get(fresh_index).is_none_or(|later| steady.time(next.ticks) <= later.ns);
            let is_stale = next.ticks > anchor.ticks && is_early && steady_fits;
            if !is_stale {
                lines.push(steady);
                anchor = *next;
            }
        }
        lines.push(Line::new(anchor, usual_ghz));
        Some(Self { lines })
    }

    /// A clock that never changes its line.
    pub fn steady(line: Line) -> Self {
        Self { lines: vec![line] }
    }

    /// The first anchored row. Rows before it can only be extrapolated backwards.
    pub fn first_row(&self) -> usize {
        self.lines[0].anchor.row
    }

    fn index_at(&self, row: usize) -> usize {
        self.lines.partition_point(|line| line.anchor.row <= row).saturating_sub(1)
    }

    /// The line that holds at a row.
    pub fn line_at(&self, row: usize) -> Line {
        self.lines[self.index_at(row)]
    }

    /// Splits `rows` into the stretches that share a line.
    pub fn stretches(&self, rows: Range<usize>) -> impl Iterator<Item = (Range<usize>, Line)> {
        let mut start = rows.start;
        (self.index_at(start)..self.lines.len()).map_while(move |index| {
            if start >= rows.end {
                return None;
            }
            let end = match self.lines.get(index + 1) {
                Some(next) => next.anchor.row.min(rows.end),
                None => rows.end,
            };
            let stretch = start..end;
            start = end;
            Some((stretch, self.lines[index]))
        })
    }
}
