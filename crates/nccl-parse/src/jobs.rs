//! A queue of work that idle threads may take over, and whose results come back in order.
//!
//! The thread that fills the queue is its *owner*. Each job is offered to the rayon pool on which
//! the owner runs, and the owner does it itself if nobody has come. So a huge file gets every idle
//! core, while in a busy pool each thread keeps to its own file, and little waits in memory.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, thread};

use rayon::Scope;

use crate::threads;

/// Two for each thread, so that one that finishes finds the next job waiting.
const JOBS_PER_THREAD: usize = 2;

enum State<'w, T> {
    Waiting(Box<dyn FnOnce() -> T + Send + 'w>),
    Done(thread::Result<T>),
    Taken,
}

impl<T> State<'_, T> {
    fn run(&mut self) {
        *self = match mem::replace(self, State::Taken) {
            // On a pool's thread a panic would end the process, so it is left to the owner.
            State::Waiting(work) => State::Done(catch_unwind(AssertUnwindSafe(work))),
            other => other,
        };
    }
}

enum Stage {
    Waiting,
    Running,
    Done,
}

/// Whoever runs it holds its lock meanwhile.
struct Job<'w, T>(Mutex<State<'w, T>>);

impl<T> Job<'_, T> {
    fn stage(&self) -> Stage {
        match self.0.try_lock().as_deref() {
            Ok(State::Waiting(_)) => Stage::Waiting,
            Ok(State::Done(_) | State::Taken) => Stage::Done,
            Err(_) => Stage::Running,
        }
    }

    /// Runs it, unless another thread is doing so. Says whether it is done.
    fn try_run(&self) -> bool {
        self.0.try_lock().map(|mut state| state.run()).is_ok()
    }

    /// Runs it, or waits for the thread that does.
    fn result(&self) -> T {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.run();
        match mem::replace(&mut *state, State::Taken) {
            State::Done(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
            _ => unreachable!("only the owner takes a result, and only once"),
        }
    }
}

/// Jobs whose results have not been taken. Dropping the queue drops those that have not begun.
///
/// ```
/// let mut jobs = nccl_parse::Jobs::default();
/// let mut squares = Vec::new();
/// for number in 1..4 {
///     jobs.add(move || number * number);
///     squares.extend(jobs.take_due());
/// }
/// squares.extend(jobs.take_all());
/// assert_eq!(squares, [1, 4, 9]);
/// ```
pub struct Jobs<'w, T> {
    queue: VecDeque<Arc<Job<'w, T>>>,
    /// How many jobs may stay. It grows while other threads take them, and shrinks while none does.
    depth: usize,
}

impl<T> Default for Jobs<'_, T> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), depth: 1 }
    }
}

impl<T: Send + 'static> Jobs<'static, T> {
    /// Adds a job at the end.
    pub fn add(&mut self, work: impl FnOnce() -> T + Send + 'static) {
        if let Some(offer) = self.enqueue(work) {
            rayon::spawn(offer);
        }
    }
}

impl<'w, T: Send + 'w> Jobs<'w, T> {
    /// Like [`Jobs::add`], for work that borrows.
    pub(crate) fn add_in(&mut self, scope: &Scope<'w>, work: impl FnOnce() -> T + Send + 'w) {
        if let Some(offer) = self.enqueue(work) {
            scope.spawn(|_| offer());
        }
    }

    /// Gives what another thread calls to take the job over, if there are other threads.
    fn enqueue<W>(&mut self, work: W) -> Option<impl FnOnce() + Send + use<'w, T, W>>
    where
        W: FnOnce() -> T + Send + 'w,
    {
        let job = Arc::new(Job(Mutex::new(State::Waiting(Box::new(work)))));
        let offered = Arc::downgrade(&job);
        self.queue.push_back(job);
        let offer = move || {
            if let Some(job) = offered.upgrade() {
                job.try_run();
            }
        };
        (threads::available() > 1).then_some(offer)
    }

    /// The results that are ready, and those that must not stay any longer. Call it after each job.
    pub fn take_due(&mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| if self.is_first_due() { self.take_first() } else { None })
    }

    /// All results, each as soon as it is ready.
    pub fn take_all(&mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.take_first())
    }

    fn is_first_due(&mut self) -> bool {
        let Some(first) = self.queue.front() else { return false };
        let thread_count = threads::available();
        if thread_count == 1 {
            return true;
        }
        match first.stage() {
            Stage::Done => true,
            _ if self.queue.len() <= self.depth => false,
            Stage::Waiting => {
                self.depth = (self.depth - 1).max(1);
                true
            }
            Stage::Running if self.depth < JOBS_PER_THREAD * thread_count => {
                self.depth += 1;
                false
            }
            Stage::Running => true,
        }
    }

    fn take_first(&mut self) -> Option<T> {
        let first = self.queue.pop_front()?;
        // Doing a later job is better than waiting for another thread to finish the first.
        for later in &self.queue {
            if first.try_run() {
                break;
            }
            later.try_run();
        }
        Some(first.result())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn on_pool<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
    }

    #[test]
    fn results_keep_their_order_and_few_wait() {
        for threads in [1, 2, 5] {
            let results = on_pool(threads, || {
                let mut jobs = Jobs::default();
                let mut results = Vec::new();
                for number in 0..500_usize {
                    jobs.add(move || vec![number; number % 7 * 5000 + 1][0]);
                    results.extend(jobs.take_due());
                    assert!(number + 1 - results.len() <= JOBS_PER_THREAD * threads);
                }
                results.extend(jobs.take_all());
                results
            });
            assert!(results.into_iter().eq(0..500));
        }
    }

    #[test]
    fn two_jobs_run_at_once() {
        let results: Vec<bool> = on_pool(2, || {
            let meeting = Arc::new(Barrier::new(2));
            let mut jobs = Jobs::default();
            for meeting in [Arc::clone(&meeting), meeting] {
                jobs.add(move || meeting.wait().is_leader());
            }
            jobs.take_all().collect()
        });
        assert_ne!(results[0], results[1]);
    }

    #[test]
    #[should_panic(expected = "in a job")]
    fn a_panic_reaches_the_owner() {
        on_pool(3, || {
            let mut jobs = Jobs::<()>::default();
            jobs.add(|| panic!("in a job"));
            jobs.take_all().count()
        });
    }
}
