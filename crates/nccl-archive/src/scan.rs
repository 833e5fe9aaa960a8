//! Parses files on all cores, and hands their batches over in path order.
//!
//! Workers take runs of neighbouring files. Each run has a short channel of its own, and the
//! channels queue in path order, so the workers can get only a little ahead of the caller.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Barrier, Mutex};
use std::task::Poll;
use std::time::Duration;

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Parser, Request, Table};

use crate::Result;
use crate::source::Entry;
use crate::work::{Control, Progress, guarded, pool_of, reader_count};

type Item = Result<(Table, RecordBatch)>;

/// A run's last batches, one for each table, must fit, or its worker could not move on.
const WAITING_BATCHES: usize = Table::ALL.len() + 2;

/// Batches of every requested table, as they are parsed. Dropping it stops the work.
pub struct Scan {
    runs: Receiver<Receiver<Item>>,
    current: Option<Receiver<Item>>,
    control: Arc<Control>,
}

/// The files that no worker has taken yet.
struct Queue {
    next: usize,
    run_bytes: u64,
    most_run_bytes: u64,
    runs: SyncSender<Receiver<Item>>,
}

impl Queue {
    fn take(&mut self, entries: &[Entry]) -> Option<(Range<usize>, SyncSender<Item>)> {
        let start = self.next;
        let mut bytes = entries.get(start)?.cost();
        self.next += 1;
        while let Some(entry) =
            entries.get(self.next).filter(|e| bytes + e.cost() <= self.run_bytes)
        {
            bytes += entry.cost();
            self.next += 1;
        }
        self.run_bytes = (2 * self.run_bytes).min(self.most_run_bytes);
        let (sender, receiver) = sync_channel(WAITING_BATCHES);
        self.runs.send(receiver).ok()?;
        Some((start..self.next, sender))
    }
}

impl Scan {
    pub(crate) fn start(entries: Arc<[Entry]>, request: Request, sparing: bool) -> Result<Self> {
        let threads = reader_count(&entries, false);
        // While the others wait for their turn, a worker with a huge input shares it with spares.
        let pool = pool_of(2 * threads - 1)?;
        let control = Arc::new(Control::new(entries.iter().map(|entry| entry.size).sum()));
        // Long runs make full batches; short ones share the work evenly.
        let cost: u64 = entries.iter().map(Entry::cost).sum();
        let most_run_bytes = (cost / (8 * threads as u64)).clamp(1 << 18, 1 << 23);
        let run_bytes = if sparing { 1 << 12 } else { most_run_bytes };
        let (sender, runs) = sync_channel(if sparing { 0 } else { 2 * threads });
        let queue = Mutex::new(Queue { next: 0, run_bytes, most_run_bytes, runs: sender });
        let shared =
            Arc::new((entries, request, queue, Arc::clone(&control), Barrier::new(threads)));
        for _ in 0..threads {
            let shared = Arc::clone(&shared);
            pool.spawn(move || {
                let (entries, request, queue, control, all_started) = &*shared;
                // Otherwise one worker could start within another that waits for its spares.
                all_started.wait();
                let take = || queue.lock().ok()?.take(entries);
                while let Some((run, sender)) = take() {
                    if let Err(error) = guarded(|| parse(&entries[run], request, control, &sender))
                    {
                        let _ = sender.send(Err(error));
                    }
                }
            });
        }
        Ok(Self { runs, current: None, control })
    }

    /// Like `next`, but comes back `Pending` after about `patience`, so that the caller can show
    /// progress or notice an interrupt.
    pub fn next_within(&mut self, patience: Duration) -> Poll<Option<Item>> {
        let poll = self.poll(patience);
        // Whatever arrives after a failure may be cut short by it.
        self.control.take_failure().map_or(poll, |error| Poll::Ready(Some(Err(error))))
    }

    fn poll(&mut self, patience: Duration) -> Poll<Option<Item>> {
        loop {
            match self.current.as_ref().map(|run| run.recv_timeout(patience)) {
                Some(Ok(item)) => return Poll::Ready(Some(item)),
                Some(Err(RecvTimeoutError::Timeout)) => return Poll::Pending,
                Some(Err(RecvTimeoutError::Disconnected)) | None => {}
            }
            match self.runs.recv_timeout(patience) {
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

fn parse(
    run: &[Entry],
    request: &Request,
    control: &Control,
    out: &SyncSender<Item>,
) -> Result<()> {
    let mut emit = |table, batch| match out.send(Ok((table, batch))) {
        Ok(()) => ControlFlow::Continue(()),
        Err(_) => ControlFlow::Break(()),
    };
    let mut parser = Parser::new(request, &mut emit);
    for entry in run.iter().take_while(|_| !control.is_stopped()) {
        entry.parse(&mut parser, control, false);
    }
    parser.finish();
    Ok(())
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
