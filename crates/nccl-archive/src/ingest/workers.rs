//! Runs an ingest's tasks on this machine's cores, while the calling thread commits their results.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rayon::ThreadPool;

use super::coordinator::{Ingest, IngestOptions};
use super::report::Ingested;
use crate::error::{Error, Result};
use crate::source::{Opener, Sources};
use crate::work::{Control, Progress, WorkQueue, guarded, pool_of};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Adds the sources' files to the archive at a path or URL, which is created if need be.
///
/// `watch` is called about ten times a second on the calling thread, and may stop the work.
///
/// # Errors
///
/// As for [`Ingest::plan`] and [`Ingest::accept`], and if `watch` says to stop. What was committed
/// by then stays. A file that cannot be read is no error, but a row of `problems`.
pub fn ingest(
    sources: &Sources,
    archive: impl AsRef<Path>,
    options: IngestOptions,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Ingested> {
    let workers = sources.medium().reader_count();
    let mut ingest = Ingest::plan(sources, archive, options, workers)?;
    let pool = pool_of(workers)?;
    let task_bytes = ingest.task_bytes();
    let control = Control::new(task_bytes.iter().sum());
    let mut waiting: Vec<usize> = (0..task_bytes.len()).collect();
    while !waiting.is_empty() && !control.is_stopped() {
        waiting = run_tasks(&mut ingest, waiting, &pool, &control, &mut watch);
    }
    match control.take_failure() {
        Some(error) => Err(error),
        None => Ok(ingest.finish()),
    }
}

/// Runs and accepts these tasks, and returns those that must be run again.
fn run_tasks(
    ingest: &mut Ingest,
    numbers: Vec<usize>,
    pool: &ThreadPool,
    control: &Control,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Vec<usize> {
    let plan = Arc::clone(&ingest.plan);
    let store = Arc::clone(&ingest.holdings.log.store);
    let opener = Opener { buckets: &plan.sources.buckets, control };
    let stage = |number| guarded(|| plan.task(number).stage(&*store, opener));
    let threads = pool.current_num_threads();
    let queue = &WorkQueue::new(numbers.into_iter(), threads);
    let (sender, results) = channel();
    let mut lost = Vec::new();
    pool.in_place_scope(|scope| {
        // The channel closes when the last worker is done, so no other sender may stay.
        for sender in vec![sender; threads] {
            let work = move |number| {
                let _ = sender.send(stage(number));
            };
            scope.spawn(move |_| queue.serve(control, work));
        }
        loop {
            match results.recv_timeout(WATCH_INTERVAL) {
                Ok(Ok(staged)) if control.is_stopped() => ingest.abandon(staged),
                Ok(result) => match result.and_then(|staged| ingest.accept(staged)) {
                    Ok(numbers) => lost.extend(numbers),
                    Err(error) => control.fail(error),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if watch(control.progress()).is_break() {
                control.fail(Error::Interrupted);
            }
        }
    });
    lost
}
