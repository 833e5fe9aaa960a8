//! Threads, and what they share with the caller: progress and the wish to stop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::source::Entry;
use crate::{Error, Result};

/// How many threads share work that mostly waits for a disk or a network, however few the cores.
pub(crate) const WAITING_THREADS: usize = 8;

/// A pool as large as `RAYON_NUM_THREADS` or `POLARS_MAX_THREADS` says, or else a thread a core.
///
/// Each job makes its own, because a pool that lives on has no threads in a forked child.
pub fn thread_pool() -> Result<ThreadPool> {
    pool_of(thread_count())
}

fn thread_count() -> usize {
    let limit = ["RAYON_NUM_THREADS", "POLARS_MAX_THREADS"]
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok().filter(|&count| count > 0));
    limit.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// How many threads should read. Requests to an object store mostly wait, so there they are more.
pub(crate) fn reader_count(entries: &[Entry], remote: bool) -> usize {
    let remote = remote || entries.iter().any(|entry| entry.bucket.is_some());
    thread_count().max(if remote { WAITING_THREADS } else { 1 })
}

/// Splits items into runs of neighbours that weigh at most `most` together, or are alone.
pub(crate) fn runs<T>(
    items: &[T],
    weight: impl Fn(&T) -> u64,
    most: u64,
) -> impl Iterator<Item = &[T]> {
    let mut so_far = 0;
    items.chunk_by(move |item, next| {
        so_far += weight(item);
        let joins = so_far + weight(next) <= most;
        so_far *= u64::from(joins);
        joins
    })
}

pub(crate) fn pool_of(threads: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("nccl-{index}"))
        .build()
        .map_err(|error| Error::io("start", "threads")(std::io::Error::other(error)))
}

/// Runs `work` so that a panic becomes an error. On a pool's thread it would end the process.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(text.unwrap_or("a panic").to_owned()))
    })
}

/// How far the reading has come, in bytes as stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Read so far.
    pub done: u64,
    /// To be read in all.
    pub total: u64,
}

/// One job's link between its readers and its caller.
#[derive(Default)]
pub(crate) struct Control {
    done: AtomicU64,
    total: u64,
    stopped: AtomicBool,
    /// The threads of an ingest's pool that have not run out of tasks.
    busy: AtomicUsize,
    failure: Mutex<Option<Error>>,
}

impl Control {
    pub fn new(total: u64) -> Self {
        Self { total, ..Self::default() }
    }

    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    pub fn progress(&self) -> Progress {
        Progress { done: self.done.load(Relaxed).min(self.total), total: self.total }
    }

    /// Runs `work`, and counts this thread as busy meanwhile.
    pub fn while_busy(&self, work: impl FnOnce()) {
        self.busy.fetch_add(1, Relaxed);
        work();
        self.busy.fetch_sub(1, Relaxed);
    }

    /// A busy thread's share of the idle ones in its pool.
    pub fn helpers(&self) -> usize {
        match self.busy.load(Relaxed) {
            0 => 0,
            busy => rayon::current_num_threads().saturating_sub(busy).div_ceil(busy),
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Stops the job. The first reason is kept: later ones are its effects.
    pub fn fail(&self, error: Error) {
        if let Ok(mut failure) = self.failure.lock()
            && !self.stopped.swap(true, Relaxed)
        {
            *failure = Some(error);
        }
    }

    pub fn take_failure(&self) -> Option<Error> {
        self.failure.lock().ok()?.take()
    }

    pub fn unless_stopped(&self) -> std::io::Result<()> {
        if self.is_stopped() { Err(std::io::Error::other("the work was stopped")) } else { Ok(()) }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}
