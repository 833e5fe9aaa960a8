//! Proxy dumps: the lists of unfinished transfers that NCCL's network thread prints on a signal.
//!
//! A dump runs from `ACTIVE OPS` to `[X]`. Its lines name no process, so each stream can have one
//! dump open, which belongs to whoever last wrote a record there.

use std::collections::HashMap;

use super::message::CUT_LOG_LINE;
use super::processes::Version;
use super::proxy_grammar::{self, Place, SubOperation};
use crate::format::Output;
use crate::formats::log::source::{NCCL_LOG, Source, row};
use crate::problem::quote;
use crate::table::{ProxyDumpRow, ProxyOpRow, Sink};
use crate::text::piece::{Ending, Piece};
use crate::text::prefix::Stream;

/// Before this, a collective prints its root where the peer should be.
const FIRST_WITH_PEERS: Version = Version { major: 2, minor: 23 };

/// The likeliest writer of a line.
pub(super) struct Writer<'a> {
    pub source: Source<'a>,
    pub version: Option<Version>,
    /// This takes a search, and few lines need it.
    pub find_rank: &'a dyn Fn() -> Option<i64>,
}

/// What the sub-operations of one operation share.
#[derive(Clone, Copy, Default)]
struct Operation {
    op_count: Option<i64>,
    /// It waits behind the head of its list.
    is_queued: bool,
}

struct Dump {
    number: i64,
    test: Option<i64>,
    line: i64,
    host: Option<String>,
    pid: Option<i64>,
    rank: Option<i64>,
    sub_operations: i64,
    has_ended: bool,
    /// For sub-operations that stand on lines of their own.
    latest_operation: Operation,
}

impl Dump {
    fn source(&self, line: i64) -> Source<'_> {
        Source { test: self.test, line, host: self.host.as_deref(), pid: self.pid }
    }
}

#[derive(Default)]
pub(super) struct Dumps {
    all: Vec<Dump>,
    open: HashMap<Stream, usize>,
    /// RCCL has just said that it got the signal. So do many other programs.
    signalled: Option<Stream>,
}

impl Dumps {
    pub fn read(&mut self, piece: Piece, writer: &Writer, output: &mut Output) {
        let text = piece.text.trim_end();
        let follows_signal = self.signalled.take() == Some(piece.stream);
        let is_start = text.ends_with("ACTIVE OPS");
        if !is_start && !text.contains(['[', '/']) {
            if text.starts_with("received signal ") {
                self.signalled = Some(piece.stream);
            }
            return;
        }
        let is_end = proxy_grammar::is_end(text);
        let is_open = self.open.contains_key(&piece.stream);
        let place = if is_open || is_end { Place::InDump } else { Place::Anywhere };
        let heading = proxy_grammar::heading(text);
        let subs = proxy_grammar::sub_operations(text, heading, place);

        // Not every dump announces itself. Two signs of one are enough.
        let signs = [follows_signal, is_end, !subs.is_empty()];
        let has_two_signs = signs.into_iter().filter(|&is_there| is_there).count() >= 2;
        if is_start || (!is_open && has_two_signs) {
            self.begin(piece.stream, writer);
        }
        if is_start || !subs.is_empty() {
            output.kind.get_or_insert(NCCL_LOG);
        }
        let mut dump = self.open.get(&piece.stream).map(|&index| &mut self.all[index]);
        let is_cut = piece.ending != Ending::Newline && !text.ends_with(']');
        if dump.is_some() && heading.is_some() && (subs.is_empty() || is_cut) {
            output.problems.add(CUT_LOG_LINE, Some(piece.line), || {
                format!("expected a whole proxy operation, found {}", quote(text))
            });
        }

        let mut operation = Operation {
            op_count: heading.map(|heading| heading.op_count),
            is_queued: text.starts_with("->") || text.contains("`->"),
        };
        for sub in subs {
            if let Some(dump) = &mut dump {
                if operation.op_count.is_none() {
                    operation = dump.latest_operation;
                }
                dump.latest_operation = operation;
                dump.sub_operations += 1;
                dump.rank = sub.rank.or(dump.rank);
            }
            write(&sub, operation, dump.as_deref(), writer, output.sink);
        }
        if is_end && let Some(index) = self.open.remove(&piece.stream) {
            self.all[index].has_ended = true;
        }
    }

    fn begin(&mut self, stream: Stream, writer: &Writer) {
        let Source { test, line, host, pid } = writer.source;
        let index = self.all.len();
        self.open.insert(stream, index);
        self.all.push(Dump {
            number: index as i64,
            test,
            line,
            host: host.map(str::to_owned),
            pid,
            rank: (writer.find_rank)(),
            sub_operations: 0,
            has_ended: false,
            latest_operation: Operation::default(),
        });
    }

    pub fn finish(self, output: &mut Output) {
        // Any program may print a signal and a number, so an empty dump needs more of NCCL's.
        if output.kind.is_none() {
            return;
        }
        for dump in &self.all {
            output.sink.push(row!(ProxyDumpRow from dump.source(dump.line);
                dump: Some(dump.number),
                rank: dump.rank,
                ops: Some(dump.sub_operations),
                completed: Some(dump.has_ended),
            ));
        }
    }
}

/// `dump` is `None` for a line that was pasted without the rest of its dump.
fn write(
    sub: &SubOperation,
    operation: Operation,
    dump: Option<&Dump>,
    writer: &Writer,
    sink: &mut Sink,
) {
    let (source, writer_rank) = match dump {
        Some(dump) => (dump.source(writer.source.line), dump.rank),
        None => (writer.source, (writer.find_rank)()),
    };
    let peer_is_root = sub.kind == Some("collective")
        && sub.direction.is_none()
        && writer.version.is_some_and(|version| version < FIRST_WITH_PEERS);
    sink.push(row!(ProxyOpRow from source;
        dump: dump.map(|dump| dump.number),
        rank: sub.rank.or(writer_rank),
        op_count: sub.op_count.or(operation.op_count),
        kind: sub.kind,
        direction: sub.direction,
        queued: Some(operation.is_queued),
        peer: if peer_is_root { None } else { sub.peer },
        state: sub.state(),
        channel: sub.channel,
        steps: sub.counters.steps,
        posted: sub.counters.posted,
        received: sub.counters.received,
        transmitted: sub.counters.transmitted,
        done: sub.counters.done,
    ));
}
