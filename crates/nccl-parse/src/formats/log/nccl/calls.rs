//! The operations that a process enqueued, with the algorithm that rank 0 then chose.
//!
//! That choice, the *tuning*, comes on a later line. So calls wait here for a while, and are then
//! written to `calls` in bulk, on all threads.

use chrono::NaiveDateTime;
use nccl_analysis::Collective;

use super::call_line::CallLine;
use super::comms::Comms;
use super::message::{CUT_LOG_LINE, Message};
use super::processes::Processes;
use crate::format::Output;
use crate::formats::log::source::{Source, row};
use crate::parallel::{self, GROUP_BYTES};
use crate::problem::quote;
use crate::table::{CallRow, Table};
use crate::text::number::unsigned;
use crate::threads;

/// A call waits this many others for its tuning.
const MOST_WAITING: usize = 64;

const ALGORITHMS: [&str; 7] =
    ["TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"];
const PROTOCOLS: [&str; 3] = ["LL", "LL128", "SIMPLE"];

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

/// Indices into [`ALGORITHMS`] and [`PROTOCOLS`].
#[derive(Clone, Copy, Default)]
struct Tuning {
    algorithm: Option<u8>,
    protocol: Option<u8>,
}

#[derive(Default)]
pub(super) struct Calls {
    waiting: Vec<Call>,
    /// How many to gather before they are written: a batch for each thread, in the end.
    due: usize,
}

/// Tells a call by its first word and the rest.
#[inline]
pub(super) fn is_call(word: &str, rest: &str) -> bool {
    word.ends_with(':') && rest.starts_with(" opCount ")
}

/// Tells a tuning likewise. The first two tests spare most other messages the search.
#[inline]
pub(super) fn is_tuning(word: &str, rest: &str) -> bool {
    matches!(word.as_bytes(), [.., b':' | b'0'..=b'9'])
        && matches!(rest.as_bytes(), [_, b'B' | b'0'..=b'9', ..])
        && rest.contains(" Bytes -> Algo ")
}

impl Calls {
    pub fn read(
        &mut self,
        message: &Message,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        match CallLine::parse(message.text) {
            Some(logged) => self.add(logged, message, comms, processes, output),
            None => output.problems.add(CUT_LOG_LINE, Some(message.source.line), || {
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
        logged: CallLine,
        message: &Message,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        let (comm_index, comm) = comms.at(message, logged.comm);
        let seq = comm.calls;
        comm.calls += 1;
        if !output.sink.wants(Table::Calls) {
            return;
        }
        // The rank ends the line, so a cut may have taken some of its digits.
        let printed_rank = logged.rank.filter(|_| !message.is_cut);
        let mut logged = logged;
        logged.rank = narrow(comm.rank).or(printed_rank);
        let unknown_name = match logged.collective {
            Some(_) => None,
            None => message.text.split(':').next().map(Box::from),
        };
        self.waiting.push(Call {
            logged,
            unknown_name,
            process: message.process,
            comm: comm_index,
            line: message.source.line,
            seq,
            tid: narrow(message.record.tid),
            test: narrow(message.source.test),
            nnodes: narrow(comm.nnodes),
            tuning: None,
            local_time: message.local_time(),
        });
        if self.waiting.len() >= self.due + MOST_WAITING {
            self.flush(MOST_WAITING, comms, processes, output);
            let batch_rows = batch_rows(output);
            self.due = (self.due + batch_rows).min(threads::available() * batch_rows);
        }
    }

    /// Reads `{NAME: }4 Bytes -> Algo TREE proto LL …`, which names no call but follows its own.
    pub fn read_tuning(&mut self, message: &Message) {
        let mut words = message.text.split(' ').peekable();
        let name =
            words.next_if(|word| word.ends_with(':')).and_then(|word| word.strip_suffix(':'));
        let collective = name.and_then(Collective::from_logged);
        let bytes = words.next().and_then(unsigned);
        let algorithm = words.nth(3).and_then(|word| index_in(&ALGORITHMS, word));
        let protocol = words.nth(1).and_then(|word| index_in(&PROTOCOLS, word));
        // Only a further word shows that the protocol is whole.
        if words.next().is_none() {
            return;
        }
        let is_its_call = |call: &&mut Call| {
            call.process == message.process
                && call.tid == narrow(message.record.tid)
                && call.tuning.is_none()
                && (name.is_none() || collective == call.logged.collective)
                && (call.logged.size() == bytes || call.logged.bytes() == bytes)
        };
        if let Some(call) = self.waiting.iter_mut().rev().take(MOST_WAITING).find(is_its_call) {
            call.tuning = Some(Tuning { algorithm, protocol });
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
        let batches: Vec<&[Call]> = self.waiting[..count].chunks(batch_rows(output)).collect();
        let write_batch = |calls: &&[Call], output: &mut Output| {
            for call in *calls {
                output.sink.push(call.row(comms, processes));
            }
        };
        // Each batch counts as a full group, and so gets a thread to itself.
        parallel::in_order(&batches, |_| GROUP_BYTES, output, write_batch);
        self.waiting.drain(..count);
    }
}

impl Call {
    #[inline(always)]
    fn row<'a>(&'a self, comms: &'a Comms, processes: &'a Processes) -> CallRow<'a> {
        let comm = &comms[self.comm];
        let process = &processes[self.process];
        let logged = &self.logged;
        let tuning = self.tuning.unwrap_or_default();
        let source = Source {
            test: self.test.map(i64::from),
            line: self.line,
            host: Some(&process.host),
            pid: process.pid,
        };
        row!(CallRow from source;
            origin: Some("log"),
            comm: comm.number,
            comm_id: comm.id.as_deref(),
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
            algorithm: name_at(&ALGORITHMS, tuning.algorithm),
            protocol: name_at(&PROTOCOLS, tuning.protocol),
            local_time: self.local_time,
        )
    }
}

fn narrow(number: Option<i64>) -> Option<i32> {
    number?.try_into().ok()
}

fn batch_rows(output: &Output) -> usize {
    output.sink.selection().rows_in_batch(Table::Calls).clamp(1 << 10, 1 << 16)
}

/// Older versions print the index itself, and newer ones the name.
fn index_in(names: &[&str], word: &str) -> Option<u8> {
    match unsigned(word) {
        Some(index) => index.try_into().ok(),
        None => names.iter().position(|&name| name == word)?.try_into().ok(),
    }
}

#[inline]
fn name_at(names: &[&'static str], index: Option<u8>) -> Option<&'static str> {
    names.get(usize::from(index?)).copied()
}
