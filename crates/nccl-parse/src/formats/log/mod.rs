//! Logs: any text, in which results lie among other output.
//!
//! This is the driver. It splits the file into lines, and decides who gets each:
//!
//! 1. a foreign reader, if the line is its JSON object, whose strings may quote anything;
//! 2. RAS's reader, and then nccl-tests', which takes its own text and leaves the rest;
//! 3. NCCL's reader, for a debug record or a banner;
//! 4. the readers of other tools' tables, and the foreign readers, for what other programs wrote;
//! 5. NCCL's reader again, because a proxy dump has no mark of its own.
//!
//! A new kind of line changes nothing here. A message of NCCL's is a `Topic` in
//! `nccl/topic.rs`, and another program's line is an entry in the list of `foreign/mod.rs`.

mod foreign;
mod nccl;
mod openings;
mod ray;
mod source;
mod tools;

use std::ops::ControlFlow;

use foreign::ForeignReaders;
use nccl::{NcclReader, Plain};
use source::{NCCL_LOG, Source};
use tools::ToolReaders;

use super::nccl_tests::{Rest, TextReader};
use super::ras::RasReader;
use crate::format::{Claim, Output};
use crate::input::Input;
use crate::problem::Code;
use crate::record::{self, Record};
use crate::text::lines::{self, Line, MOST_LINE_BYTES};
use crate::text::piece::{self, Ending, Piece};

const LINE_TOO_LONG: Code = Code::warning("line_too_long");

pub(super) fn read(input: &mut Input, output: &mut Output) -> Claim {
    let head = input.head();
    // A tar file looks like text too, but reading it would count what was unpacked beside it twice.
    if is_binary(head) || is_tar(head) {
        return Claim::Declined;
    }
    let mut log = Log {
        tests: TextReader::for_file(output.sink.file()),
        nccl: NcclReader::default(),
        ras: RasReader::default(),
        tools: ToolReaders::for_file(output.sink.file()),
        foreign: ForeignReaders::for_file(output.sink.file()),
    };
    let overlong = lines::split(input, Plain::parse, |line| {
        log.read_line(line, output);
        if output.sink.stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    log.finish(output);
    // Long lines are no problem in a file that holds nothing of ours.
    if let Some(overlong) = overlong
        && output.kind.is_some()
    {
        output.problems.add_many(LINE_TOO_LONG, Some(overlong.first_line), overlong.count, || {
            format!("skipped a line of more than {MOST_LINE_BYTES} bytes")
        });
    }
    Claim::Taken
}

/// Whether over 2% are control codes that no terminal gets. NUL is none: a crash leaves it in logs.
fn is_binary(head: &[u8]) -> bool {
    let control_codes = head.iter().filter(|byte| matches!(byte, 1..=6 | 14..=26)).count();
    control_codes * 50 > head.len()
}

fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// The readers that share one file.
struct Log {
    tests: TextReader,
    nccl: NcclReader,
    foreign: ForeignReaders,
    ras: RasReader,
    tools: ToolReaders,
}

impl Log {
    #[inline]
    fn read_line(&mut self, line: &Line<Plain>, output: &mut Output) {
        if let Some(plain) = line.prepared
            && self.nccl.read_plain(plain, line, &self.tests, output) == Claim::Taken
        {
            return;
        }
        self.read_any_line(line, output);
    }

    #[inline(never)]
    fn read_any_line(&mut self, line: &Line<Plain>, output: &mut Output) {
        let text = line.text();
        if text.starts_with('{')
            && self.foreign.read_object(text, line.number, output) == Claim::Taken
        {
            return;
        }
        self.foreign.note_repeats(text, line.number, output);
        piece::by_writer(line, openings::is_message, |piece| {
            if self.ras.read(piece, output) == Claim::Taken {
                return;
            }
            match self.tests.read(piece, output) {
                // A heading such as `Failures:` passes for a prefix with nothing behind it.
                Rest::Nothing if piece.text.is_empty() => {
                    let _ = self.foreign.read_text(piece, text, self.source(piece), output);
                }
                Rest::Nothing => {}
                Rest::Record { record, host } => {
                    self.read_record(record, host, piece, text, output);
                }
                Rest::Text => self.read_text(piece, text, output),
            }
        });
    }

    /// Reads a piece that holds a record. `whole_line` is the line with its prefixes.
    fn read_record(
        &mut self,
        record: Record,
        host: &str,
        piece: Piece,
        whole_line: &str,
        output: &mut Output,
    ) {
        output.kind.get_or_insert(NCCL_LOG);
        let host = self.nccl.trim_host(host, record.pid);
        let before = record::without_closing_time(record.before_host(host));
        if !before.is_empty() {
            // A proxy dump is printed without a flush, so a record can follow any part of it, as it
            // can another program's line.
            let line_before = match whole_line.strip_suffix(piece.text) {
                Some(prefixes) => &whole_line[..prefixes.len() + before.len()],
                None => before,
            };
            let piece_before = Piece { text: before, ending: Ending::Interrupted, ..piece };
            self.read_text(piece_before, line_before, output);
        }
        self.nccl.read_records(record, host, piece, &self.tests, output);
    }

    /// Reads a piece that is no record and no part of a test.
    fn read_text(&mut self, piece: Piece, whole_line: &str, output: &mut Output) {
        if self.tools.read(piece, whole_line, output) == Claim::Taken {
            return;
        }
        let source = self.source(piece);
        if self.nccl.read_bare_banner(piece, source, output) == Claim::Taken {
            return;
        }
        if self.foreign.read_text(piece, whole_line, source, output) == Claim::Declined {
            self.nccl.read_proxy_line(piece, source, output);
        }
    }

    fn source(&self, piece: Piece) -> Source<'static> {
        let test = self.tests.test_of(piece.stream, None);
        Source { test, line: piece.line, host: None, pid: None }
    }

    fn finish(self, output: &mut Output) {
        let free_test = self.tests.free_number();
        self.tests.finish(output);
        self.nccl.finish(output);
        self.ras.finish(output);
        self.foreign.finish(output);
        self.tools.finish(free_test, output);
    }
}
