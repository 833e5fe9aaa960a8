//! What NCCL, RCCL and their launchers log, which may lie among any other output.

mod calls;
pub(crate) mod commands;
mod comms;
mod graphs;
mod inspector;
mod notes;
mod operation;
mod paths;
mod processes;
mod proxy;
mod warnings;

use chrono::NaiveDateTime;
pub(crate) use operation::Logged;
use processes::Processes;
use regex::Regex;

use crate::format::{Kind, Output};
use crate::perf::TextReader;
use crate::text::debug::{self, Level, Record};
use crate::text::plain::Plain;
use crate::text::{Ending, Piece};

/// NCCL cuts a record at 1,024 bytes, with its line end and terminator.
const CUT_AT_BYTES: usize = 1021;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

/// Where a row comes from, as far as that is known.
#[derive(Clone, Copy, Default)]
struct Source<'a> {
    test: Option<i64>,
    line: i64,
    host: Option<&'a str>,
    pid: Option<i64>,
}

/// Fills in a row's `test`, `line`, `host` and `pid`; fields that are not given are null.
macro_rules! row {
    ($row:ident from $source:expr; $($field:ident $(: $value:expr)?),* $(,)?) => {{
        let crate::logs::Source { test, line, host, pid } = $source;
        let host = host.filter(|host| !host.is_empty());
        #[allow(clippy::needless_update)]
        $row { test, line: Some(line), host, pid, $($field $(: $value)?,)* ..$row::default() }
    }};
}
use row;

/// One record's message, and who wrote it.
#[derive(Clone, Copy)]
struct Message<'a> {
    text: &'a str,
    /// Its end may be missing.
    cut: bool,
    source: Source<'a>,
    /// Numbers the file's processes, and the runs on each of its hosts.
    process: usize,
    host_run: usize,
    tid: Option<i64>,
    record: &'a Record<'a>,
    /// What stands before the host, which may end with the time.
    before: &'a str,
}

impl Message<'_> {
    fn local_time(&self) -> Option<NaiveDateTime> {
        debug::time_before(self.before)
    }
}

#[derive(Default)]
pub(crate) struct LogReader {
    processes: Processes,
    comms: comms::Comms,
    calls: calls::Calls,
    paths: paths::Paths,
    graphs: graphs::Graphs,
    proxy: proxy::Dumps,
    last_errors: warnings::LastErrors,
}

impl LogReader {
    /// Reads a line's first record, whose host's name is known, and any that interrupt it.
    ///
    /// `line` is the piece with its prefixes.
    pub fn read(
        &mut self,
        first: Record,
        host: &str,
        piece: Piece,
        line: &str,
        tests: &TextReader,
        output: &mut Output,
    ) {
        output.kind.get_or_insert(Kind::NcclLog);
        let (mut record, mut host) = (first, self.processes.trim_host(host, first.pid));
        let before = debug::before_time(&first.lead[..first.lead.len() - host.len()]);
        if !before.is_empty() {
            // A proxy dump is printed without a flush, so a record can follow any part of it, as it
            // can a line of PyTorch's or Slurm's.
            let line_before = match line.strip_suffix(piece.text) {
                Some(prefixes) => &line[..prefixes.len() + before.len()],
                None => before,
            };
            self.other(
                Piece { text: before, ending: Ending::Interrupted, ..piece },
                line_before,
                tests,
                output,
            );
        }
        loop {
            let process = self.processes.find(host, record.pid, piece.stream);
            let next = debug::find(record.message).map(|next| {
                let glued = &next.lead[next.lead.len() - debug::host_length(next.lead)..];
                (next, self.processes.trim_host(glued, next.pid))
            });
            let text = next.map_or(record.message, |(next, host)| {
                debug::before_time(&next.lead[..next.lead.len() - host.len()])
            });
            let full = host.len() + record.head.len() + text.len() >= CUT_AT_BYTES;
            let test = self.processes.test(process, piece.stream, tests);
            let message = Message {
                text,
                cut: next.is_some() || piece.ending != Ending::Newline || full,
                source: Source {
                    test,
                    line: piece.line,
                    host: Some(host).filter(|host| !host.is_empty()),
                    pid: record.pid,
                },
                process,
                host_run: self.processes[process].host_run,
                tid: record.tid,
                record: &record,
                before: &record.lead[..record.lead.len() - host.len()],
            };
            self.dispatch(message, output);
            let Some(next) = next else { return };
            (record, host) = next;
        }
    }

    /// A short cut through [`Self::read`], for a process that has just written. Says if it applied.
    #[inline]
    pub fn plain(
        &mut self,
        plain: &Plain,
        text: &str,
        line: i64,
        tests: &TextReader,
        output: &mut Output,
    ) -> bool {
        let (record, host) = plain.record(text);
        let Some(process) = self.processes.find_recent(host, record.pid, plain.stream) else {
            return false;
        };
        let test = self.processes.test(process, plain.stream, tests);
        let message = Message {
            text: record.message,
            cut: host.len() + record.head.len() + record.message.len() >= CUT_AT_BYTES,
            source: Source { test, line, host: Some(host), pid: record.pid },
            process,
            host_run: self.processes[process].host_run,
            tid: record.tid,
            record: &record,
            before: &record.lead[..record.lead.len() - host.len()],
        };
        match plain.call {
            Some(call) => self.calls.add(call, &message, &mut self.comms, &self.processes, output),
            None => self.dispatch(message, output),
        }
        true
    }

    fn dispatch(&mut self, message: Message, output: &mut Output) {
        let text = message.text;
        match message.record.level {
            Level::Warn => return warnings::nccl(message, &self.comms, output),
            Level::Other => return,
            Level::Info => {}
        }
        let (word, rest) =
            text.split_at(text.bytes().position(|b| b == b' ').unwrap_or(text.len()));
        match (word, word.as_bytes()) {
            (_, [.., b':']) if rest.starts_with(" opCount ") => {
                self.calls.logged(message, &mut self.comms, &self.processes, output);
            }
            (_, [.., b':' | b'0'..=b'9'])
                if matches!(rest.as_bytes(), [_, b'B' | b'0'..=b'9', ..])
                    && rest.contains(" Bytes -> Algo ") =>
            {
                self.calls.tuned(message)
            }
            ("Channel" | "Ring" | "CollNet", _) => notes::connection(message, &self.comms, output),
            ("Pattern", _) => self.graphs.heading(message, output),
            _ if matches!(text.as_bytes(), [b' ' | b'0'..=b'9', b'0'..=b'9', b' ', b':', ..]) => {
                self.graphs.channel(message, output)
            }
            ("" | "+", _) => self.graphs.system(message).unwrap_or_default(),
            ("NCCL" | "RCCL", _) if !message.cut => notes::banner(
                text,
                message.source,
                Some(&mut self.processes[message.process]),
                output,
            ),
            ("cudaDriverVersion", _) => self.processes.expects_banner = Some(message.process),
            ("Using" | "NET/IB" | "NET/IB:" | "NET/Socket", _) => self.comms.network(message),
            (_, [_, _, _, b'/', b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F', ..]) => {
                self.paths.read(message, output)
            }
            _ if rest.starts_with(" set by env") => notes::setting(message, word, rest, output),
            ("Init", _) => self.comms.timings(message).unwrap_or_default(),
            _ if word == "comm" || word == "[Rank" || word.starts_with("ncclComm") => {
                self.comms.event(message, &mut self.processes, output);
            }
            _ => {}
        }
    }

    /// Reads text that is no record and no part of a test. `line` has its prefixes too.
    pub fn other(&mut self, piece: Piece, line: &str, tests: &TextReader, output: &mut Output) {
        let is_banner =
            piece.text.starts_with("NCCL version ") || piece.text.starts_with("RCCL version ");
        let process = self.processes.writer(piece.stream, is_banner);
        let mut source = Source {
            line: piece.line,
            test: tests.test_of(piece.stream, None),
            ..Source::default()
        };
        if is_banner && piece.ending != Ending::Cut {
            let process = process.map(|index| &mut self.processes[index]);
            return notes::banner(piece.text, source, process, output);
        } else if inspector::is_record(piece.text, output) {
            return inspector::read(piece, output);
        } else if warnings::launcher(piece, line, source, output)
            || self.last_errors.read(piece, source, output)
        {
            return;
        }
        let writer = process.map(|index| &self.processes[index]);
        (source.host, source.pid) = (writer.map(|p| &*p.host), writer.and_then(|p| p.pid));
        let rank =
            || process.and_then(|index| self.comms.rank_of(index, None)).or(piece.stream.rank);
        self.proxy.read(piece, source, rank, writer.and_then(|p| p.version), output);
    }

    pub fn finish(mut self, output: &mut Output) {
        self.calls.flush(0, &self.comms, &self.processes, output);
        self.comms.finish(&self.processes, output);
        self.graphs.finish(output);
        self.proxy.finish(output);
    }
}
