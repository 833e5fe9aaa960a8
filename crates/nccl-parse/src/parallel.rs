//! Spreads one large input over the current rayon pool, and keeps its rows in order.

use std::ops::ControlFlow;

use rayon::prelude::*;

use crate::format::Output;
use crate::problem::Problems;

/// About a batch of rows. A few such groups wait in memory at a time.
pub(crate) const GROUP_BYTES: u64 = 1 << 20;

/// How many threads can help. Outside a pool, rayon would start a global one, which a forked child
/// could not use.
pub(crate) fn width() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

/// Has the effect of calling `read` on each part in turn.
pub(crate) fn in_order<P: Sync>(
    parts: &[P],
    bytes: impl Fn(&P) -> u64,
    output: &mut Output,
    read: impl Fn(&P, &mut Output) + Sync,
) {
    let mut so_far = 0;
    let groups = parts.chunk_by(|part, next| {
        so_far += bytes(part);
        let joins = so_far + bytes(next) <= GROUP_BYTES;
        so_far *= u64::from(joins);
        joins
    });
    let groups: Vec<&[P]> = groups.collect();
    // A huge part's rows must leave as they are made, so it is read alone.
    let modest = |group: &[P]| bytes(&group[0]) <= 2 * GROUP_BYTES;
    let width = width();
    for window in groups.chunk_by(|a, b| modest(a) && modest(b)).flat_map(|run| run.chunks(width)) {
        if output.sink.stopped() {
            return;
        } else if let [group] = window {
            group.iter().for_each(|part| read(part, output));
            continue;
        }
        let branch = output.sink.branch();
        let aside = |group: &&[P]| {
            let mut batches = Vec::new();
            let mut keep = |table, batch| {
                batches.push((table, batch));
                ControlFlow::Continue(())
            };
            let mut sink = branch.sink(&mut keep);
            let mut output = Output { sink: &mut sink, problems: Problems::default(), kind: None };
            group.iter().for_each(|part| read(part, &mut output));
            let problems = output.problems;
            sink.flush_all();
            (batches, problems)
        };
        for (batches, problems) in window.par_iter().map(aside).collect::<Vec<_>>() {
            output.problems.merge(problems);
            batches.into_iter().for_each(|(table, batch)| output.sink.forward(table, batch));
        }
    }
}
