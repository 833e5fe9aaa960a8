//! The operations that a process enqueued, with the algorithm that rank 0 then chose.

use chrono::NaiveDateTime;

use super::comms::Comms;
use super::operation::{DTYPES, Logged, Operation, REDOPS};
use super::processes::Processes;
use super::{Message, Source, row};
use crate::format::Output;
use crate::parallel::{self, GROUP_BYTES};
use crate::problem::{Code, quote};
use crate::table::{CallRow, Table};
use crate::text::number::unsigned;

/// A call waits this many others for the line that names its algorithm.
const MOST_WAITING: usize = 64;

const ALGORITHMS: [&str; 7] =
    ["TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"];
const PROTOCOLS: [&str; 3] = ["LL", "LL128", "SIMPLE"];

struct Call {
    logged: Logged,
    /// An operation that NCCL has added since keeps its own spelling.
    own_name: Option<Box<str>>,
    process: usize,
    comm: usize,
    line: i64,
    seq: i64,
    tid: Option<i32>,
    test: Option<i32>,
    nnodes: Option<i32>,
    /// Indices into `ALGORITHMS` and `PROTOCOLS`.
    tuning: Option<[Option<u8>; 2]>,
    local_time: Option<NaiveDateTime>,
}

/// Millions of calls pass through memory, so they are kept small.
fn narrow(number: Option<i64>) -> Option<i32> {
    number?.try_into().ok()
}

fn batch_rows(output: &Output) -> usize {
    output.sink.request().rows_in_batch(Table::Calls).clamp(1 << 10, 1 << 16)
}

#[derive(Default)]
pub(super) struct Calls {
    waiting: Vec<Call>,
    /// How many to gather before they are written: a batch for each thread, in the end.
    due: usize,
}

impl Calls {
    pub fn logged(
        &mut self,
        message: Message,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        match Logged::parse(message.text) {
            Some(logged) => self.add(logged, &message, comms, processes, output),
            None => output.problems.add(Code::CutLogLine, Some(message.source.line), || {
                format!(
                    "expected a call's count, type and communicator, found {}",
                    quote(message.text)
                )
            }),
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        logged: Logged,
        message: &Message,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        let (index, comm) = comms.at(message, logged.comm);
        comm.calls += 1;
        if !output.sink.wants(Table::Calls) {
            return;
        }
        let own_name = || message.text.split(':').next().map(Box::from);
        self.waiting.push(Call {
            logged: Logged {
                rank: narrow(comm.rank).or(logged.rank.filter(|_| !message.cut)),
                ..logged
            },
            own_name: logged.operation.map_or_else(own_name, |_| None),
            process: message.process,
            comm: index,
            line: message.source.line,
            seq: comm.calls - 1,
            tid: narrow(message.tid),
            test: narrow(message.source.test),
            nnodes: narrow(comm.nnodes),
            tuning: None,
            local_time: message.local_time(),
        });
        if self.waiting.len() >= self.due + MOST_WAITING {
            self.flush(MOST_WAITING, comms, processes, output);
            let batch = batch_rows(output);
            self.due = (self.due + batch).min(parallel::width() * batch);
        }
    }

    /// Reads `{NAME: }4 Bytes -> Algo TREE proto LL …`, which names no call but follows its own.
    pub fn tuned(&mut self, message: Message) {
        let mut words = message.text.split(' ').peekable();
        let operation = words
            .next_if(|word| word.ends_with(':'))
            .map(|word| Operation::named(&word[..word.len() - 1]));
        let (bytes, algorithm, protocol) =
            (words.next().and_then(unsigned), words.nth(3), words.nth(1));
        let index = |names: &[&str], word: Option<&str>| {
            let named = || Some(names.iter().position(|&name| Some(name) == word)? as i64);
            unsigned(word?).or_else(named)?.try_into().ok()
        };
        let fits = |call: &&mut Call| {
            (call.process, call.tid) == (message.process, narrow(message.tid))
                && call.tuning.is_none()
                && operation.is_none_or(|named| {
                    named.map(|o| o.name) == call.logged.operation.map(|o| o.name)
                })
                && (call.logged.size() == bytes || call.logged.bytes() == bytes)
        };
        let mut recent = self.waiting.iter_mut().rev().take(MOST_WAITING);
        if let Some(call) = recent.find(fits).filter(|_| words.next().is_some()) {
            call.tuning = Some([index(&ALGORITHMS, algorithm), index(&PROTOCOLS, protocol)]);
        }
    }

    /// Writes the oldest calls, until only `keep` are left.
    #[inline(never)]
    pub fn flush(
        &mut self,
        keep: usize,
        comms: &Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        let count = self.waiting.len().saturating_sub(keep);
        let batch = batch_rows(output);
        let batches: Vec<_> = self.waiting[..count].chunks(batch).collect();
        parallel::in_order(
            &batches,
            |_| GROUP_BYTES,
            output,
            |calls, output| {
                calls.iter().for_each(|call| output.sink.push(call.row(comms, processes)));
            },
        );
        self.waiting.drain(..count);
    }
}

impl Call {
    #[inline(always)]
    fn row<'a>(&'a self, comms: &'a Comms, processes: &'a Processes) -> CallRow<'a> {
        let (comm, process, logged) = (&comms[self.comm], &processes[self.process], &self.logged);
        let source = Source {
            test: self.test.map(i64::from),
            line: self.line,
            host: Some(&process.host),
            pid: process.pid,
        };
        let name =
            |names: &[&'static str], index: Option<u8>| names.get(usize::from(index?)).copied();
        let ([algorithm, protocol], operation) =
            (self.tuning.unwrap_or_default(), logged.operation);
        row!(CallRow from source;
            origin: Some("log"),
            comm: comm.number,
            comm_id: comm.id.as_deref(),
            rank: logged.rank.map(i64::from),
            nranks: logged.nranks.map(i64::from),
            nnodes: self.nnodes.map(i64::from),
            seq: Some(self.seq),
            op_count: logged.op_count.try_into().ok(),
            collective: operation.map(|known| known.name).or(self.own_name.as_deref()),
            count: Some(logged.count),
            dtype: DTYPES.get(usize::from(logged.datatype)).map(|dtype| dtype.0),
            redop: name(&REDOPS, Some(logged.op)).filter(|_| operation.is_none_or(|o| o.reduces)),
            root: operation.is_none_or(|o| o.rooted).then_some(logged.root.into()),
            size_bytes: logged.size(),
            algorithm: name(&ALGORITHMS, algorithm),
            protocol: name(&PROTOCOLS, protocol),
            local_time: self.local_time,
        )
    }
}
