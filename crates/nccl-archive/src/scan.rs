//! Parses files on all cores, and hands their batches over in path order.
//!
//! Workers take *runs* of neighbouring files. Each run has a short channel of its own, and the
//! channels queue in path order, so the workers can get only a little ahead of the caller.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::task::Poll;
use std::time::Duration;

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Parser, Request, Table, runs};

use crate::error::Result;
use crate::source::{Entry, Opener, Sources};
use crate::work::{Control, Progress, WorkQueue, guarded, pool_of};

type Item = Result<(Table, RecordBatch)>;

/// A run's last batches, one for each table, must fit, or its worker could not move on.
const WAITING_BATCHES: usize = Table::ALL.len() + 2;
/// Long runs make full batches, and short ones share the work evenly.
const RUNS_PER_THREAD: u64 = 8;
const LEAST_RUN_COST: u64 = 1 << 18;
const MOST_RUN_COST: u64 = 1 << 23;
/// For a caller who may stop early. Each run after it is twice as long.
const FIRST_SPARING_RUN_COST: u64 = 1 << 12;

impl Sources {
    /// Starts parsing the files. The request's labels and event names are replaced by these files'.
    ///
    /// # Errors
    ///
    /// If the threads cannot be started. Later failures come as items.
    pub fn scan(&self, request: Request) -> Result<Scan> {
        Scan::start(self, request, ReadAhead::Full)
    }

    /// Like [`Sources::scan`], for a caller who may want only the first rows: it reads less ahead.
    ///
    /// # Errors
    ///
    /// As for [`Sources::scan`].
    pub fn scan_head(&self, request: Request) -> Result<Scan> {
        Scan::start(self, request, ReadAhead::Sparing)
    }
}

/// How far the workers may get ahead of the caller.
enum ReadAhead {
    Full,
    Sparing,
}

/// Batches of every requested table, as they are parsed. Dropping it stops the work.
pub struct Scan {
    channels: Receiver<Receiver<Item>>,
    current: Option<Receiver<Item>>,
    control: Arc<Control>,
}

struct Run {
    entries: Range<usize>,
    batches: SyncSender<Item>,
}

/// The runs that no worker has taken yet. Taking one waits while the caller is far behind.
struct Runs {
    entries: Arc<[Entry]>,
    next_entry: usize,
    next_cost: u64,
    most_cost: u64,
    channels: SyncSender<Receiver<Item>>,
}

impl Iterator for Runs {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        let start = self.next_entry;
        let length = runs(&self.entries[start..], Entry::cost, self.next_cost).next()?.len();
        self.next_entry += length;
        self.next_cost = (2 * self.next_cost).min(self.most_cost);
        let (sender, receiver) = sync_channel(WAITING_BATCHES);
        self.channels.send(receiver).ok()?;
        Some(Run { entries: start..self.next_entry, batches: sender })
    }
}

/// What the workers of a scan share.
struct Workers {
    sources: Sources,
    request: Request,
    queue: WorkQueue<Runs>,
    control: Arc<Control>,
}

impl Workers {
    fn serve(&self) {
        self.queue.serve(&self.control, |run| {
            let outcome = guarded(|| {
                self.parse(&run);
                Ok(())
            });
            if let Err(error) = outcome {
                // If nobody listens any more, nobody needs to know.
                let _ = run.batches.send(Err(error));
            }
        });
    }

    fn parse(&self, run: &Run) {
        let mut emit = |table, batch| match run.batches.send(Ok((table, batch))) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        };
        let opener = Opener { buckets: &self.sources.buckets, control: &self.control };
        let mut parser = Parser::new(&self.request, &mut emit);
        for entry in &self.sources.entries[run.entries.clone()] {
            if self.control.is_stopped() {
                break;
            }
            entry.parse(&mut parser, opener);
        }
        parser.finish();
    }
}

impl Scan {
    fn start(sources: &Sources, request: Request, read_ahead: ReadAhead) -> Result<Self> {
        let entries = Arc::clone(&sources.entries);
        let threads = sources.medium().reader_count();
        // While the others wait for their turn, a worker with a huge input shares it with spares.
        let pool = pool_of(2 * threads - 1)?;
        let control = Arc::new(Control::new(entries.iter().map(Entry::size).sum()));

        let total_cost: u64 = entries.iter().map(Entry::cost).sum();
        let even_cost = total_cost / (RUNS_PER_THREAD * threads as u64);
        let most_cost = even_cost.clamp(LEAST_RUN_COST, MOST_RUN_COST);
        let (next_cost, waiting_runs) = match read_ahead {
            ReadAhead::Full => (most_cost, 2 * threads),
            ReadAhead::Sparing => (FIRST_SPARING_RUN_COST, 0),
        };
        let (sender, channels) = sync_channel(waiting_runs);
        let runs = Runs { entries, next_entry: 0, next_cost, most_cost, channels: sender };

        let workers = Arc::new(Workers {
            sources: sources.clone(),
            request: sources.reading.complete(request),
            queue: WorkQueue::new(runs, threads),
            control: Arc::clone(&control),
        });
        for _ in 0..threads {
            let workers = Arc::clone(&workers);
            pool.spawn(move || workers.serve());
        }
        Ok(Self { channels, current: None, control })
    }

    /// Like `next`, but comes back `Pending` after about `patience`, so that the caller can show
    /// progress or notice an interrupt.
    pub fn next_within(&mut self, patience: Duration) -> Poll<Option<Item>> {
        let poll = self.poll(patience);
        // Whatever arrives after a failure may be cut short by it.
        match self.control.take_failure() {
            Some(error) => Poll::Ready(Some(Err(error))),
            None => poll,
        }
    }

    fn poll(&mut self, patience: Duration) -> Poll<Option<Item>> {
        loop {
            match self.current.as_ref().map(|run| run.recv_timeout(patience)) {
                Some(Ok(item)) => return Poll::Ready(Some(item)),
                Some(Err(RecvTimeoutError::Timeout)) => return Poll::Pending,
                Some(Err(RecvTimeoutError::Disconnected)) | None => {}
            }
            match self.channels.recv_timeout(patience) {
                Ok(run) => self.current = Some(run),
                Err(RecvTimeoutError::Timeout) => return Poll::Pending,
                Err(RecvTimeoutError::Disconnected) => return Poll::Ready(None),
            }
        }
    }

    /// How much has been read.
    pub fn progress(&self) -> Progress {
        self.control.progress()
    }
}

impl Iterator for Scan {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        loop {
            if let Poll::Ready(item) = self.next_within(Duration::from_secs(60)) {
                return item;
            }
        }
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        self.control.stop();
    }
}
