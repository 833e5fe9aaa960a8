//! Spreads one large input over the current rayon pool, and keeps its rows in order.
//!
//! The input's parts are joined into groups of about a batch. Each thread reads one group into
//! batches of its own, and these are passed on in the order of the groups.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use rayon::prelude::*;

use crate::format::Output;
use crate::problem::Problems;
use crate::runs::runs;
use crate::table::Table;
use crate::threads;

/// About a batch of rows. A few such groups wait in memory at a time.
pub(crate) const GROUP_BYTES: u64 = 1 << 20;

/// What a thread made of one group.
struct GroupResult {
    batches: Vec<(Table, RecordBatch)>,
    problems: Problems,
}

/// Has the effect of calling `read` on each part in turn.
pub(crate) fn in_order<P: Sync>(
    parts: &[P],
    bytes: impl Fn(&P) -> u64,
    output: &mut Output,
    read: impl Fn(&P, &mut Output) + Sync,
) {
    let groups: Vec<&[P]> = runs(parts, &bytes, GROUP_BYTES).collect();
    // A huge part's rows must leave as they are made, so it is read alone.
    let is_modest = |group: &[P]| bytes(&group[0]) <= 2 * GROUP_BYTES;
    let shareable = groups.chunk_by(|group, next| is_modest(group) && is_modest(next));
    let thread_count = threads::available();
    for window in shareable.flat_map(|groups| groups.chunks(thread_count)) {
        if output.sink.stopped() {
            return;
        }
        match window {
            [group] => group.iter().for_each(|part| read(part, output)),
            groups => read_side_by_side(groups, output, &read),
        }
    }
}

fn read_side_by_side<P: Sync>(
    groups: &[&[P]],
    output: &mut Output,
    read: &(impl Fn(&P, &mut Output) + Sync),
) {
    let branch = output.sink.branch();
    let read_group = |group: &&[P]| {
        let mut batches = Vec::new();
        let mut keep = |table, batch| {
            batches.push((table, batch));
            ControlFlow::Continue(())
        };
        let mut sink = branch.sink(&mut keep);
        let mut group_output = Output::new(&mut sink);
        for part in *group {
            read(part, &mut group_output);
        }
        let problems = group_output.problems;
        sink.flush_all();
        GroupResult { batches, problems }
    };
    let results: Vec<GroupResult> = groups.par_iter().map(read_group).collect();
    for GroupResult { batches, problems } in results {
        output.problems.merge(problems);
        for (table, batch) in batches {
            output.sink.forward(table, batch);
        }
    }
}
