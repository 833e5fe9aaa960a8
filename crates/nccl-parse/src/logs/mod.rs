//! NCCL's and RCCL's debug records, which may lie among any other output.

mod graphs;
mod paths;
mod processes;

use processes::Processes;

use crate::format::{Kind, Output};
use crate::perf::TextReader;
use crate::text::debug::{self, Record};
use crate::text::{Ending, Piece};

/// NCCL cuts a record at 1,024 bytes, with its line end and terminator.
const CUT_AT_BYTES: usize = 1021;

/// One record's message, and who wrote it.
#[derive(Clone, Copy)]
struct Message<'a> {
    text: &'a str,
    /// Its end may be missing.
    cut: bool,
    line: i64,
    host: &'a str,
    pid: Option<i64>,
    test: Option<i64>,
    /// Numbers the file's hosts and processes.
    host_index: usize,
    process: usize,
    tid: Option<i64>,
}

#[derive(Default)]
pub(crate) struct LogReader {
    processes: Processes,
    paths: paths::Paths,
    graphs: graphs::Graphs,
}

impl LogReader {
    /// Reads a line's first record, whose host's name is known, and any that interrupt it.
    pub fn read(
        &mut self,
        first: Record,
        host: &str,
        piece: Piece,
        tests: &TextReader,
        output: &mut Output,
    ) {
        output.kind.get_or_insert(Kind::NcclLog);
        let (mut record, mut host) = (first, self.processes.trim_host(host, first.pid));
        loop {
            let process = self.processes.find(host, record.pid);
            let next = debug::find(record.message).map(|next| {
                let glued = &next.lead[next.lead.len() - debug::host_length(next.lead)..];
                (next, self.processes.trim_host(glued, next.pid))
            });
            let text = next.map_or(record.message, |(next, host)| {
                debug::before_time(&next.lead[..next.lead.len() - host.len()])
            });
            let full = host.len() + record.head_bytes + text.len() >= CUT_AT_BYTES;
            let message = Message {
                text,
                cut: next.is_some() || piece.ending != Ending::Newline || full,
                line: piece.line,
                host,
                pid: record.pid,
                test: self.processes.test(process, piece.stream, tests),
                host_index: self.processes.host_index(process),
                process,
                tid: record.tid,
            };
            self.dispatch(message, output);
            let Some(next) = next else { return };
            (record, host) = next;
        }
    }

    fn dispatch(&mut self, message: Message, output: &mut Output) {
        match message.text.as_bytes() {
            [b'P', b'a', b't', b't', b'e', b'r', b'n', b' ', ..] => {
                self.graphs.heading(message, output)
            }
            [b' ' | b'0'..=b'9', b'0'..=b'9', b' ', b':', ..] => {
                self.graphs.channel(message, output)
            }
            [b' ' | b'+', ..] => self.graphs.system(message).unwrap_or_default(),
            [_, _, _, b'/', b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F', ..] => {
                self.paths.read(message, output)
            }
            _ => {}
        }
    }

    pub fn finish(self, output: &mut Output) {
        self.graphs.finish(output);
    }
}
