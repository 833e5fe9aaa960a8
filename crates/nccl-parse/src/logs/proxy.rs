//! Proxy dumps, from `ACTIVE OPS` to `[X]`. They carry no prefix of their own.

mod grammar;

use std::collections::HashMap;

use grammar::{Sub, subs};

use super::{Source, row};
use crate::format::{Kind, Output};
use crate::problem::{Code, quote};
use crate::table::{ProxyDumpRow, ProxyOpRow};
use crate::text::number::unsigned;
use crate::text::prefix::Stream;
use crate::text::{Ending, Piece};

struct Dump {
    number: i64,
    test: Option<i64>,
    line: i64,
    host: Option<String>,
    pid: Option<i64>,
    rank: Option<i64>,
    ops: i64,
    ended: bool,
    /// The last operation's count, and whether it is queued, for sub-operations on their own lines.
    latest: (Option<i64>, bool),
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
    pub fn read(
        &mut self,
        piece: Piece,
        source: Source,
        rank: impl Fn() -> Option<i64>,
        version: Option<(i64, i64)>,
        output: &mut Output,
    ) {
        let text = piece.text.trim_end();
        let signalled = self.signalled.take() == Some(piece.stream);
        let start = text.ends_with("ACTIVE OPS");
        if !start && !text.contains(['[', '/']) {
            self.signalled = text.starts_with("received signal ").then_some(piece.stream);
            return;
        }
        let count =
            text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).and_then(unsigned);
        let end = text.ends_with("[X]") || count.is_some();
        let is_open = self.open.contains_key(&piece.stream);
        let found = subs(text, is_open || end);
        let unannounced =
            !is_open && (signalled || end) && (!found.is_empty() || (signalled && end));
        if start || unannounced {
            let Source { test, line, host, pid } = source;
            let (number, host) = (self.all.len() as i64, host.map(str::to_owned));
            self.open.insert(piece.stream, self.all.len());
            self.all.push(Dump {
                number,
                test,
                line,
                host,
                pid,
                rank: rank(),
                ops: 0,
                ended: false,
                latest: (None, false),
            });
        }
        if start || !found.is_empty() {
            output.kind.get_or_insert(Kind::NcclLog);
        }
        let mut dump = self.open.get(&piece.stream).map(|&at| &mut self.all[at]);
        let broken = grammar::heading(text).is_some()
            && (found.is_empty() || piece.ending != Ending::Newline && !text.ends_with(']'));
        if broken && dump.is_some() {
            output.problems.add(Code::CutLogLine, Some(piece.line), || {
                format!("expected a whole proxy operation, found {}", quote(text))
            });
        }
        // An arrow marks an operation that waits behind its list's head.
        let mut latest = (
            grammar::heading(text).map(|(count, _)| count),
            text.starts_with("->") || text.contains("`->"),
        );
        for sub in found {
            if let Some(dump) = &mut dump {
                latest = if latest.0.is_some() { latest } else { dump.latest };
                (dump.latest, dump.ops, dump.rank) = (latest, dump.ops + 1, sub.rank.or(dump.rank));
            }
            let Sub {
                kind,
                direction,
                channel,
                counters: [steps, posted, received, transmitted, done],
                ..
            } = sub;
            // Before 2.23 a collective prints its root where the peer should be.
            let is_root = kind == Some("collective")
                && direction.is_none()
                && version.is_some_and(|version| version < (2, 23));
            let dump = dump.as_deref();
            output.sink.push(
                row!(ProxyOpRow from dump.map_or(source, |dump| dump.source(piece.line));
                    dump: dump.map(|dump| dump.number),
                    rank: sub.rank.or(dump.map_or_else(&rank, |dump| dump.rank)),
                    op_count: sub.op_count.or(latest.0),
                    kind,
                    direction,
                    queued: Some(latest.1),
                    peer: sub.peer.filter(|_| !is_root),
                    state: sub.state(),
                    channel,
                    steps,
                    posted,
                    received,
                    transmitted,
                    done,
                ),
            );
        }
        if let Some(at) = end.then(|| self.open.remove(&piece.stream)).flatten() {
            self.all[at].ended = true;
        }
    }

    pub fn finish(self, output: &mut Output) {
        for dump in &self.all {
            output.sink.push(row!(ProxyDumpRow from dump.source(dump.line);
                dump: Some(dump.number),
                rank: dump.rank,
                ops: Some(dump.ops),
                completed: Some(dump.ended),
            ));
        }
    }
}
