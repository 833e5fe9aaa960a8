//! The operations that a process enqueued, with the algorithm that rank 0 then chose.
//!
//! That choice, the *tuning*, comes on a later line. So calls wait here for a while, and are then
//! written to `calls` a batch at a time, by any idle thread.

use std::sync::Arc;

use chrono::NaiveDateTime;
use foldhash::HashMap;
use nccl_analysis::Collective;

use super::call_line::CallLine;
use super::comms::Comms;
use super::message::{CUT_LOG_LINE, Message, ThreadId};
use super::processes::Processes;
use super::tuning_line::{Tuning, TuningLine};
use crate::format::Output;
use crate::formats::log::source::{Source, row};
use crate::jobs::Jobs;
use crate::parallel::Share;
use crate::problem::quote;
use crate::table::{CallRow, Table};

/// A call waits this many others for its tuning.
const MOST_WAITING: usize = 64;

/// Who logged a call, where and when.
#[derive(Clone, Copy)]
pub(super) struct Occasion {
    pub thread: ThreadId,
    pub test: Option<i64>,
    pub line: i64,
    pub local_time: Option<NaiveDateTime>,
}

/// Millions of these pass through memory, so they are kept small.
struct Call {
    logged: CallLine,
    /// An operation that NCCL has added since keeps its own spelling.
    unknown_name: Option<Box<str>>,
    process: usize,
    comm: usize,
    line: i64,
    seq: i64,
    tid: Option<i32>,
    test: Option<i32>,
    nnodes: Option<i32>,
    tuning: Option<Tuning>,
    local_time: Option<NaiveDateTime>,
}

#[derive(Default)]
pub(super) struct Calls {
    waiting: Vec<Call>,
    /// How many may wait. The first call sets it.
    room: usize,
    shares: Jobs<'static, Share>,
}

impl Calls {
    pub fn read(
        &mut self,
        message: &Message,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        let Some(mut logged) = CallLine::parse(message.text) else {
            return output.problems.add(CUT_LOG_LINE, Some(message.source.line), || {
                format!(
                    "expected a call's count, type and communicator, found {}",
                    quote(message.text)
                )
            });
        };
        // The rank ends the line, so a cut may have taken some of its digits.
        logged.rank = logged.rank.filter(|_| !message.is_cut);
        let occasion = Occasion {
            thread: message.thread(),
            test: message.source.test,
            line: message.source.line,
            local_time: message.local_time(),
        };
        self.add(&logged, occasion, comms, processes, output);
        // Some calls always stay, so the last is this one.
        if logged.collective.is_none()
            && let Some(call) = self.waiting.last_mut()
        {
            call.unknown_name = message.text.split(':').next().map(Box::from);
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        logged: &CallLine,
        occasion: Occasion,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        let Occasion { thread, test, line, local_time } = occasion;
        let (comm_index, comm) = comms.at(thread.process, test, logged.comm);
        let seq = comm.calls;
        comm.calls += 1;
        if !output.sink.wants(Table::Calls) {
            return;
        }
        let mut logged = *logged;
        logged.rank = narrow(comm.rank).or(logged.rank);
        self.waiting.push(Call {
            logged,
            unknown_name: None,
            process: thread.process,
            comm: comm_index,
            line,
            seq,
            tid: narrow(thread.tid),
            test: narrow(test),
            nnodes: narrow(comm.nnodes),
            tuning: None,
            local_time,
        });
        if self.waiting.len() >= self.room {
            self.make_room(comms, processes, output);
        }
    }

    /// Gives the tuning to the latest call of this thread that it fits.
    #[inline]
    pub fn add_tuning(&mut self, logged: &TuningLine, thread: ThreadId) {
        let is_its_call = |call: &&mut Call| {
            call.process == thread.process
                && call.tid == narrow(thread.tid)
                && call.tuning.is_none()
                && logged.fits(&call.logged)
        };
        if let Some(call) = self.waiting.iter_mut().rev().take(MOST_WAITING).find(is_its_call) {
            call.tuning = Some(logged.tuning);
        }
    }

    /// Hands a full batch of the oldest calls to another thread, if there are so many.
    #[inline(never)]
    fn make_room(&mut self, comms: &Comms, processes: &Processes, output: &mut Output) {
        let batch_rows =
            output.sink.selection().rows_in_batch(Table::Calls).clamp(1 << 10, 1 << 16);
        self.room = batch_rows + MOST_WAITING;
        if self.waiting.len() < self.room {
            return;
        }
        let mut newest = Vec::with_capacity(self.room);
        newest.extend(self.waiting.drain(batch_rows..));
        let batch = Batch::new(std::mem::replace(&mut self.waiting, newest), comms, processes);
        let branch = output.sink.branch();
        self.shares.add(move || Share::of(&branch, |output| batch.write(output)));
        self.shares.take_due().for_each(|share| share.pass_on(output));
    }

    pub fn finish(mut self, comms: &Comms, processes: &Processes, output: &mut Output) {
        self.shares.take_all().for_each(|share| share.pass_on(output));
        Batch::new(self.waiting, comms, processes).write(output);
    }
}

/// Calls with all that their rows need, so that the reader can go on meanwhile.
struct Batch {
    calls: Vec<Call>,
    /// By the indices of the process and the communicator.
    callers: HashMap<(usize, usize), Caller>,
}

/// None of this changes once a communicator has had a call.
struct Caller {
    host: Arc<str>,
    pid: Option<i64>,
    comm_number: Option<i64>,
    comm_id: Option<String>,
}

impl Batch {
    fn new(calls: Vec<Call>, comms: &Comms, processes: &Processes) -> Self {
        let mut callers = HashMap::default();
        for call in &calls {
            callers.entry((call.process, call.comm)).or_insert_with(|| Caller {
                host: Arc::clone(&processes[call.process].host),
                pid: processes[call.process].pid,
                comm_number: comms[call.comm].number,
                comm_id: comms[call.comm].id.clone(),
            });
        }
        Self { calls, callers }
    }

    fn write(&self, output: &mut Output) {
        for call in &self.calls {
            output.sink.push(call.row(&self.callers[&(call.process, call.comm)]));
        }
    }
}

impl Call {
    #[inline(always)]
    fn row<'a>(&'a self, caller: &'a Caller) -> CallRow<'a> {
        let logged = &self.logged;
        let tuning = self.tuning.unwrap_or_default();
        let source = Source {
            test: self.test.map(i64::from),
            line: self.line,
            host: Some(&caller.host),
            pid: caller.pid,
        };
        row!(CallRow from source;
            origin: Some("log"),
            comm: caller.comm_number,
            comm_id: caller.comm_id.as_deref(),
            rank: logged.rank.map(i64::from),
            nranks: logged.nranks.map(i64::from),
            nnodes: self.nnodes.map(i64::from),
            seq: Some(self.seq),
            op_count: logged.op_count.try_into().ok(),
            collective: logged.collective.map(Collective::name).or(self.unknown_name.as_deref()),
            count: Some(logged.count),
            dtype: logged.dtype(),
            redop: logged.redop(),
            root: logged.root(),
            size_bytes: logged.size(),
            algorithm: tuning.algorithm(),
            protocol: tuning.protocol(),
            local_time: self.local_time,
        )
    }
}

fn narrow(number: Option<i64>) -> Option<i32> {
    number?.try_into().ok()
}
