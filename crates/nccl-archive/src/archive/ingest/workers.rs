//! Runs an ingest's tasks on this machine's cores.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use rayon::ThreadPool;

use super::{Ingest, IngestOptions, Ingested};
use crate::work::{Control, Progress, guarded, pool_of, reader_count};
use crate::{Error, Result, Sources};

/// Adds the sources' files to the archive at a path or URL, which is created if need be.
///
/// `watch` is called about ten times a second on the calling thread, and may stop the work.
pub fn ingest(
    sources: &Sources,
    archive: impl AsRef<Path>,
    options: IngestOptions,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Ingested> {
    let workers = reader_count(&sources.entries, false);
    let mut ingest = Ingest::plan(sources, archive, options, workers)?;
    let (pool, control) = (pool_of(workers)?, Control::new(ingest.task_bytes().iter().sum()));
    let mut waiting: Vec<usize> = (0..ingest.outstanding).collect();
    while !waiting.is_empty() && !control.is_stopped() {
        waiting = run(&mut ingest, waiting, &pool, &control, &mut watch);
    }
    control.take_failure().map_or_else(|| Ok(ingest.finish()), Err)
}

/// Runs and accepts these tasks, and returns those that must be run again.
fn run(
    ingest: &mut Ingest,
    numbers: Vec<usize>,
    pool: &ThreadPool,
    control: &Control,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Vec<usize> {
    let (tasks, store) = (&*Arc::clone(&ingest.tasks), &*Arc::clone(&ingest.log.store));
    let queue = &Mutex::new(numbers.into_iter());
    let all_started = &Barrier::new(pool.current_num_threads());
    let (sender, results) = channel();
    let mut again = Vec::new();
    pool.in_place_scope(|scope| {
        // One loop a thread, and not a job a task: a thread that waits for its helpers would start
        // another task within its own, which then stands still.
        for sender in vec![sender; pool.current_num_threads()] {
            let work = move || {
                all_started.wait();
                let take = || queue.lock().ok()?.next().filter(|_| !control.is_stopped());
                while let Some(number) = take() {
                    let _ = sender.send(guarded(|| tasks.task(number).stage(store, control)));
                }
            };
            scope.spawn(move |_| control.while_busy(work));
        }
        loop {
            match results.recv_timeout(Duration::from_millis(100)) {
                Ok(Ok(staged)) if control.is_stopped() => ingest.staged.push(staged),
                Ok(result) => match result.and_then(|staged| ingest.accept(staged)) {
                    Ok(lost) => again.extend(lost),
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
    again
}
