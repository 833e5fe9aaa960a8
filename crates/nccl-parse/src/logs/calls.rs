//! The operations that a process enqueued, with the algorithm that rank 0 then chose.

use std::collections::VecDeque;

use chrono::NaiveDateTime;

use super::comms::Comms;
use super::processes::Processes;
use super::{Message, Source, row};
use crate::format::Output;
use crate::problem::{Code, quote};
use crate::table::{CallRow, Table};
use crate::text::number::unsigned;

/// A call waits this many others for the line that names its algorithm.
const MOST_WAITING: usize = 64;

/// Spelt as in `perf`, with their bytes.
const DTYPES: [(&str, i64); 12] = [
    ("int8", 1),
    ("uint8", 1),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("half", 2),
    ("float", 4),
    ("double", 8),
    ("bfloat16", 2),
    ("f8e4m3", 1),
    ("f8e5m2", 1),
];
const REDOPS: [&str; 5] = ["sum", "prod", "max", "min", "avg"];
const ALGORITHMS: [&str; 7] =
    ["TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"];
const PROTOCOLS: [&str; 3] = ["LL", "LL128", "SIMPLE"];

pub(super) struct Operation {
    logged: &'static str,
    pub name: &'static str,
    reduces: bool,
    rooted: bool,
    /// Its count is one rank's share.
    shared_out: bool,
}

impl Operation {
    pub fn named(logged: &str) -> Option<&'static Self> {
        const fn of(
            logged: &'static str,
            name: &'static str,
            [reduces, rooted, shared_out]: [bool; 3],
        ) -> Operation {
            Operation { logged, name, reduces, rooted, shared_out }
        }
        static ALL: [Operation; 12] = [
            of("AllReduce", "all_reduce", [true, false, false]),
            of("AllGather", "all_gather", [false, false, true]),
            of("ReduceScatter", "reduce_scatter", [true, false, true]),
            of("Send", "send", [false, true, false]),
            of("Recv", "recv", [false, true, false]),
            of("Broadcast", "broadcast", [false, true, false]),
            of("Reduce", "reduce", [true, true, false]),
            of("AllToAll", "alltoall", [false, false, true]),
            of("AllToAllPivot", "alltoall", [false, false, true]),
            of("AllToAllv", "alltoallv", [false, false, false]),
            of("Gather", "gather", [false, true, true]),
            of("Scatter", "scatter", [false, true, true]),
        ];
        ALL.iter().find(|known| known.logged.eq_ignore_ascii_case(logged))
    }

    /// The size as nccl-tests counts it, from the bytes that the call names.
    pub fn size(&self, bytes: i64, nranks: Option<i64>) -> Option<i64> {
        if self.shared_out { bytes.checked_mul(nranks?) } else { Some(bytes) }
    }
}

struct Call {
    /// One that NCCL has added since keeps its own spelling.
    operation: Result<&'static Operation, Box<str>>,
    process: usize,
    tid: Option<i64>,
    test: Option<i64>,
    line: i64,
    comm: usize,
    seq: i64,
    fields: Fields,
    tuning: Option<[Option<&'static str>; 2]>,
    local_time: Option<NaiveDateTime>,
}

#[derive(Clone, Copy)]
struct Fields {
    op_count: u64,
    count: i64,
    datatype: usize,
    op: usize,
    root: i64,
    comm: u64,
    nranks: Option<i64>,
}

/// A cursor over the bytes of the commonest line of large logs.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    fn number<const RADIX: u64>(&mut self, key: &str) -> Option<u64> {
        let digits = self.0.strip_prefix(key.as_bytes())?;
        let mut value = 0_u64;
        let ends = |&byte: &u8| {
            let digit = char::from(byte).to_digit(RADIX as u32);
            value =
                digit.map_or(value, |digit| value.wrapping_mul(RADIX).wrapping_add(digit.into()));
            digit.is_none()
        };
        let length = digits.iter().position(ends).unwrap_or(digits.len());
        self.0 = &digits[length..];
        (1..=if RADIX == 16 { 16 } else { 18 }).contains(&length).then_some(value)
    }
}

impl Fields {
    /// Reads ` opCount 1e7 sendbuff PTR recvbuff PTR count 16 datatype 7 op 0 root 0 comm PTR [nranks=16]`.
    #[inline]
    fn parse(text: &str) -> Option<Self> {
        let mut cursor = Cursor(text.as_bytes());
        let op_count = cursor.number::<16>(" opCount ")?;
        // No pointer holds an `o`, and the buffers' names hold none either.
        cursor.0 = &cursor.0[memchr::memchr(b'o', cursor.0)?.checked_sub(2)?..];
        let count = cursor.number::<10>(" count ")? as i64;
        let (datatype, op) =
            (cursor.number::<10>(" datatype ")? as usize, cursor.number::<10>(" op ")? as usize);
        let (root, comm) =
            (cursor.number::<10>(" root ")? as i64, cursor.number::<16>(" comm 0x")?);
        cursor.0.starts_with(b" ").then_some(())?;
        let nranks = cursor.number::<10>(" [nranks=").filter(|_| cursor.0.starts_with(b"]"));
        Some(Self { op_count, count, datatype, op, root, comm, nranks: nranks.map(|n| n as i64) })
    }

    fn bytes(&self) -> Option<i64> {
        self.count.checked_mul(DTYPES.get(self.datatype)?.1)
    }
}

impl Call {
    fn size(&self) -> Option<i64> {
        self.operation.as_ref().ok()?.size(self.fields.bytes()?, self.fields.nranks)
    }
}

#[derive(Default)]
pub(super) struct Calls(VecDeque<Call>);

impl Calls {
    pub fn logged(
        &mut self,
        message: Message,
        comms: &mut Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        let (name, rest) = message.text.split_at(message.text.find(':').unwrap_or(0));
        let Some(fields) = rest.get(1..).and_then(Fields::parse) else {
            return output.problems.add(Code::CutLogLine, Some(message.source.line), || {
                format!(
                    "expected a call's count, type and communicator, found {}",
                    quote(message.text)
                )
            });
        };
        let (index, comm) = comms.at(&message, fields.comm);
        comm.calls += 1;
        if output.sink.wants(Table::Calls) {
            self.0.push_back(Call {
                operation: Operation::named(name).ok_or_else(|| name.into()),
                process: message.process,
                tid: message.tid,
                test: message.source.test,
                line: message.source.line,
                comm: index,
                seq: comm.calls - 1,
                fields,
                tuning: None,
                local_time: message.local_time(),
            });
            self.flush(MOST_WAITING, comms, processes, output);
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
        let name = |names: &[&'static str], word: Option<&str>| {
            let numbered = unsigned(word?).and_then(|number| names.get(number as usize));
            numbered.or_else(|| names.iter().find(|name| Some(**name) == word)).copied()
        };
        let fits = |call: &&mut Call| {
            (call.process, call.tid) == (message.process, message.tid)
                && call.tuning.is_none()
                && operation.is_none_or(|named| {
                    named.map(|o| o.name) == call.operation.as_ref().ok().map(|o| o.name)
                })
                && (call.size() == bytes || call.fields.bytes() == bytes)
        };
        if let Some(call) = self.0.iter_mut().rfind(fits).filter(|_| words.next().is_some()) {
            call.tuning = Some([name(&ALGORITHMS, algorithm), name(&PROTOCOLS, protocol)]);
        }
    }

    /// Writes the oldest calls, until only `keep` are left.
    pub fn flush(
        &mut self,
        keep: usize,
        comms: &Comms,
        processes: &Processes,
        output: &mut Output,
    ) {
        while self.0.len() > keep
            && let Some(call) = self.0.pop_front()
        {
            let (comm, process, fields) =
                (&comms[call.comm], &processes[call.process], call.fields);
            let source = Source {
                test: call.test,
                line: call.line,
                host: Some(&process.host),
                pid: process.pid,
            };
            let [algorithm, protocol] = call.tuning.unwrap_or_default();
            let operation = call.operation.as_ref().ok();
            output.sink.push(row!(CallRow from source;
                origin: Some("log"),
                comm: comm.number,
                comm_id: comm.id.as_deref(),
                rank: comm.rank,
                nranks: fields.nranks,
                nnodes: comm.nnodes,
                seq: Some(call.seq),
                op_count: fields.op_count.try_into().ok(),
                collective: Some(call.operation.as_ref().map_or_else(|own| &**own, |known| known.name)),
                count: Some(fields.count),
                dtype: DTYPES.get(fields.datatype).map(|dtype| dtype.0),
                redop: REDOPS.get(fields.op).copied().filter(|_| operation.is_none_or(|o| o.reduces)),
                root: operation.is_none_or(|o| o.rooted).then_some(fields.root),
                size_bytes: call.size(),
                algorithm,
                protocol,
                local_time: call.local_time,
            ));
        }
    }
}
