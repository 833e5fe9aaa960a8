//! Threads, and what they share with the caller: progress and the wish to stop.
//!
//! Each scan or ingest makes its own pool, because one that lives on has no threads in a forked
//! child.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Barrier, Mutex};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// How many threads share work that mostly waits for a disk or a network, however few the cores.
pub(crate) const WAITING_THREADS: usize = 8;

/// A new pool, as large as `RAYON_NUM_THREADS` or `POLARS_MAX_THREADS` says, or else a thread a core.
///
/// # Errors
///
/// If the system refuses to start the threads.
pub fn thread_pool() -> Result<ThreadPool> {
    pool_of(thread_count())
}

fn thread_count() -> usize {
    let limit = ["RAYON_NUM_THREADS", "POLARS_MAX_THREADS"]
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok().filter(|&count| count > 0));
    limit.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}

pub(crate) fn pool_of(threads: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("nccl-{index}"))
        .build()
        .map_err(io::Error::other)
        .map_err(Error::io("start", "threads"))
}

/// What files are read from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    Disk,
    ObjectStore,
}

impl Medium {
    /// How many threads should read. Requests to an object store mostly wait, so they are more.
    pub fn reader_count(self) -> usize {
        match self {
            Medium::Disk => thread_count(),
            Medium::ObjectStore => thread_count().max(WAITING_THREADS),
        }
    }
}

/// Runs `work` so that a panic becomes an error. On a pool's thread it would end the process.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let constant = panic.downcast_ref::<&str>().copied();
        Err(Error::internal(formatted.or(constant).unwrap_or("a panic")))
    })
}

/// Pieces of work that a fixed number of a pool's threads take in turn.
///
/// A thread that waits for rayon to finish part of its piece runs other jobs of the pool meanwhile.
/// If such a job were another piece, the first would stand still until that is done. So each thread
/// runs one loop over all pieces, and none begins before every loop has its own thread.
pub(crate) struct WorkQueue<Pieces> {
    pieces: Mutex<Pieces>,
    all_started: Barrier,
}

impl<Pieces: Iterator> WorkQueue<Pieces> {
    /// Exactly `threads` threads must call [`WorkQueue::serve`].
    pub fn new(pieces: Pieces, threads: usize) -> Self {
        Self { pieces: Mutex::new(pieces), all_started: Barrier::new(threads) }
    }

    /// Works on pieces until none is left, or the work is stopped.
    pub fn serve(&self, control: &Control, mut work: impl FnMut(Pieces::Item)) {
        self.all_started.wait();
        while !control.is_stopped()
            && let Some(piece) = self.take()
        {
            work(piece);
        }
    }

    fn take(&self) -> Option<Pieces::Item> {
        self.pieces.lock().ok()?.next()
    }
}

/// How far the reading has come, in bytes as stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Read so far.
    pub done: u64,
    /// To be read in all.
    pub total: u64,
}

/// The link between the readers of one scan or ingest and its caller.
#[derive(Default)]
pub(crate) struct Control {
    done: AtomicU64,
    total: u64,
    stopped: AtomicBool,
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

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Stops the work. The first reason is kept: later ones are its effects.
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

    pub fn unless_stopped(&self) -> io::Result<()> {
        if self.is_stopped() { Err(io::Error::other("the work was stopped")) } else { Ok(()) }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}
