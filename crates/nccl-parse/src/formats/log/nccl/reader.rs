//! Follows NCCL's processes through a log, and hands each message to the module that knows it.

use super::banners;
use super::calls::{Calls, Occasion};
use super::comms::Comms;
use super::graphs::Graphs;
use super::message::{CUT_AT_BYTES, Message, ThreadId};
use super::notes::{self, Notes};
use super::paths::Paths;
use super::plain::{Content, Plain};
use super::processes::Processes;
use super::proxy::{Dumps, Writer};
use super::topic::Topic;
use super::tuning_line::TuningLine;
use super::{connections, settings, warnings};
use crate::format::{Claim, Output};
use crate::formats::log::ray::split_repeats;
use crate::formats::log::source::Source;
use crate::formats::nccl_tests::TextReader;
use crate::record::{self, Level, Record};
use crate::text::lines::Line;
use crate::text::piece::{Ending, Piece};
use crate::text::words::split_first_word;

#[derive(Default)]
pub(crate) struct NcclReader {
    processes: Processes,
    comms: Comms,
    calls: Calls,
    notes: Notes,
    paths: Paths,
    graphs: Graphs,
    proxy_dumps: Dumps,
}

impl NcclReader {
    fn read_info(&mut self, message: &Message, output: &mut Output) {
        let text = message.text;
        let (word, rest) = split_first_word(text);
        if notes::is_note(word, rest) {
            self.notes.read(word, message, &self.comms, output);
        }
        let Some(topic) = Topic::of(text, word) else { return };
        match topic {
            Topic::Call => self.calls.read(message, &mut self.comms, &self.processes, output),
            Topic::Tuning => {
                if let Some(logged) = TuningLine::parse(text) {
                    self.calls.add_tuning(&logged, message.thread());
                }
            }
            Topic::Connection => connections::read(message, &self.comms, output),
            Topic::GraphHeading => self.graphs.read_heading(message, output),
            Topic::GraphChannel => self.graphs.read_channel(message, output),
            Topic::SystemLine => self.graphs.read_system_line(message),
            Topic::Banner if message.is_cut => {}
            Topic::Banner => {
                let process = &mut self.processes[message.process];
                banners::read(text, message.source, Some(process), output);
            }
            Topic::DriverVersion => self.processes.expect_banner_from(message.process),
            Topic::Network => self.comms.read_network(message),
            Topic::Paths => self.paths.read(message, output),
            Topic::Setting => settings::read(message, output),
            Topic::Timings => self.comms.read_timings(message),
            Topic::CommEvent => self.comms.read_event(message, &mut self.processes, output),
        }
    }

    fn read_message(&mut self, message: &Message, output: &mut Output) {
        match message.record.level {
            Level::Info => self.read_info(message, output),
            Level::Warn => warnings::read(message, &self.comms, output),
            Level::Other => {}
        }
    }

    /// Takes off the start of `word` whatever other output has been glued to a known host's name.
    pub fn trim_host<'a>(&self, word: &'a str, pid: Option<i64>) -> &'a str {
        self.processes.trim_host(word, pid)
    }

    /// Reads a piece's first record, whose host's name is known, and any that interrupt it.
    pub fn read_records<'a>(
        &mut self,
        mut record: Record<'a>,
        mut host: &'a str,
        piece: Piece,
        tests: &TextReader,
        output: &mut Output,
    ) {
        loop {
            let process = self.processes.find(host, record.pid, piece.stream);
            let next = record::find(record.message)
                .map(|next| (next, self.trim_host(record::possible_host(next.lead), next.pid)))
                .or_else(|| Some((record::find_torn(record.message)?, "")));
            let text = match next {
                Some((next, next_host)) => {
                    record::without_closing_time(next.before_host(next_host))
                }
                None => record.message,
            };
            let (text, repeats) = split_repeats(text);
            let is_interrupted = next.is_some() || piece.ending != Ending::Newline;
            let message = Message {
                text,
                is_cut: is_interrupted || fills_buffer(host, &record, text),
                repeats,
                source: Source {
                    test: self.processes.test(process, piece.stream, tests),
                    line: piece.line,
                    host: Some(host).filter(|host| !host.is_empty()),
                    pid: record.pid,
                },
                process,
                host_run: self.processes[process].host_run,
                record: &record,
                before_host: record.before_host(host),
            };
            self.read_message(&message, output);
            let Some(next) = next else { return };
            (record, host) = next;
        }
    }

    /// A short cut through [`Self::read_records`]. It declines a process's first line.
    #[inline]
    pub fn read_plain(
        &mut self,
        plain: &Plain,
        line: &Line<Plain>,
        tests: &TextReader,
        output: &mut Output,
    ) -> Claim {
        let Some(process) = self.processes.find_known(plain.process, plain.stream) else {
            return Claim::Declined;
        };
        let test = self.processes.test(process, plain.stream, tests);
        let thread = ThreadId { process, tid: Some(plain.tid.into()) };
        match &plain.content {
            Content::Call { logged, local_time } => {
                let occasion =
                    Occasion { thread, test, line: line.number, local_time: *local_time };
                self.calls.add(logged, occasion, &mut self.comms, &self.processes, output);
            }
            Content::Tuning(logged) => self.calls.add_tuning(logged, thread),
            Content::Unread => {}
            Content::Other(parts) => {
                let (record, host) = parts.record(line.text());
                let message = Message {
                    text: record.message,
                    is_cut: false,
                    repeats: None,
                    source: Source { test, line: line.number, host: Some(host), pid: record.pid },
                    process,
                    host_run: self.processes[process].host_run,
                    record: &record,
                    before_host: record.before_host(host),
                };
                self.read_info(&message, output);
            }
        }
        Claim::Taken
    }

    /// Reads a banner that stands in no record, as NCCL printed it until 2.21.
    pub fn read_bare_banner(&mut self, piece: Piece, source: Source, output: &mut Output) -> Claim {
        if record::after_banner_opening(piece.text).is_none() {
            return Claim::Declined;
        }
        let writer = self.processes.banner_writer(piece.stream);
        if piece.ending == Ending::Cut {
            return Claim::Declined;
        }
        let process = writer.map(|index| &mut self.processes[index]);
        let (text, _) = split_repeats(piece.text);
        banners::read(text, source, process, output);
        Claim::Taken
    }

    /// Reads a line that nobody else took, in case it belongs to a proxy dump.
    pub fn read_proxy_line(&mut self, piece: Piece, source: Source, output: &mut Output) {
        let index = self.processes.last_writer(piece.stream);
        let process = index.map(|index| &self.processes[index]);
        let find_rank =
            || index.and_then(|index| self.comms.rank_of(index, None)).or(piece.stream.rank);
        let writer = Writer {
            source: Source {
                host: process.map(|process| &*process.host),
                pid: process.and_then(|process| process.pid),
                ..source
            },
            version: process.and_then(|process| process.version),
            find_rank: &find_rank,
        };
        self.proxy_dumps.read(piece, &writer, output);
    }

    pub fn finish(self, output: &mut Output) {
        self.calls.finish(&self.comms, &self.processes, output);
        self.comms.finish(&self.processes, output);
        self.graphs.finish(output);
        self.proxy_dumps.finish(output);
    }
}

/// Whether the record is so long that NCCL may have cut it.
#[inline]
fn fills_buffer(host: &str, record: &Record, text: &str) -> bool {
    host.len() + record.head.len() + text.len() >= CUT_AT_BYTES
}
