//! Spreads the rows of one large input over the current rayon pool, and keeps them in order.
//!
//! A thread writes a *share* of the rows into batches of its own, and the reader passes these on.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;

use crate::format::Output;
use crate::jobs::Jobs;
use crate::problem::Problems;
use crate::runs::runs;
use crate::table::{Branch, Table};

/// Parts are joined up to this size. A larger one has batches of its own, whose constant columns
/// cost nothing.
const GROUP_BYTES: u64 = 1 << 18;
/// A few shares wait in memory at a time, so a part over this size is none.
const MOST_SHARE_BYTES: u64 = 1 << 21;

pub(crate) struct Share {
    batches: Vec<(Table, RecordBatch)>,
    problems: Problems,
}

impl Share {
    /// Keeps what `write` writes.
    pub fn of(branch: &Branch, write: impl FnOnce(&mut Output)) -> Self {
        let mut batches = Vec::new();
        let mut keep = |table, batch| {
            batches.push((table, batch));
            ControlFlow::Continue(())
        };
        let mut sink = branch.sink(&mut keep);
        let mut output = Output::new(&mut sink);
        write(&mut output);
        let problems = output.problems;
        sink.flush_all();
        Self { batches, problems }
    }

    pub fn pass_on(self, output: &mut Output) {
        output.problems.merge(self.problems);
        for (table, batch) in self.batches {
            output.sink.forward(table, batch);
        }
    }
}

/// Has the effect of calling `read` on each part in turn. Neighbouring parts form a share.
pub(crate) fn in_order<P: Sync>(
    parts: &[P],
    bytes: impl Fn(&P) -> u64,
    output: &mut Output,
    read: impl Fn(&P, &mut Output) + Sync,
) {
    let read_group = &|group: &[P], output: &mut Output| {
        for part in group {
            if !output.sink.stopped() {
                read(part, output);
            }
        }
    };
    let groups: Vec<&[P]> = runs(parts, &bytes, GROUP_BYTES).collect();
    if groups.len() == 1 {
        return read_group(parts, output);
    }
    let branch = &output.sink.branch();
    rayon::in_place_scope(|scope| {
        let mut shares = Jobs::<Share>::default();
        for group in groups {
            if bytes(&group[0]) > MOST_SHARE_BYTES {
                // A huge part's rows must leave as they are made, so it is read here.
                shares.take_all().for_each(|share| share.pass_on(output));
                read_group(group, output);
            } else {
                let read_share = move || Share::of(branch, |output| read_group(group, output));
                shares.add_in(scope, read_share);
                shares.take_due().for_each(|share| share.pass_on(output));
            }
            if output.sink.stopped() {
                return;
            }
        }
        shares.take_all().for_each(|share| share.pass_on(output));
    });
}
