//! Logs: text in which results lie among any other output.

pub(crate) mod debug;
pub(crate) mod decode;
mod lines;
pub(crate) mod number;
pub(crate) mod plain;
pub(crate) mod prefix;
pub(crate) mod words;

use std::io::{self, BufRead};
use std::ops::ControlFlow;

use lines::Line;
use prefix::Stream;

use crate::format::{Format, Output};
use crate::logs::{LogReader, commands};
use crate::perf::{Rest, TextReader};
use crate::problem::Code;

/// What follows a piece of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Newline,
    /// Another message, on the same line.
    Interrupted,
    /// The end of the file, which may have come in the middle of a word.
    Cut,
}

/// What one writer put on one line, without launcher prefixes.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub text: &'a str,
    pub line: i64,
    pub stream: Stream,
    pub ending: Ending,
}

pub(crate) const FORMAT: Format = Format { recognises: is_text, read };

/// A crash can leave NUL bytes in a log, so only a start with other control codes means binary.
fn is_text(head: &[u8]) -> bool {
    let control = head
        .iter()
        .map(|&b| u16::from((b.wrapping_sub(1) < 6) | (b.wrapping_sub(14) < 13)))
        .sum::<u16>();
    // A tar file looks like text too, but reading it would count what was unpacked beside it twice.
    usize::from(control) * 50 <= head.len() && head.get(257..262) != Some(b"ustar")
}

fn read(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    let (mut tests, mut logs) = (TextReader::default(), LogReader::default());
    let mut splitter = lines::Splitter::default();
    let result = splitter.split(input, |line| {
        if line.text.starts_with(commands::OPENING) {
            commands::read(line.text, line.number, output);
        } else if !line
            .plain
            .is_some_and(|plain| logs.plain(plain, line.text, line.number, &tests, output))
        {
            by_writer(line, |piece| match tests.read(piece, output) {
                Rest::Nothing => {}
                Rest::Record(record, host) => {
                    logs.read(record, host, piece, line.text, &tests, output)
                }
                Rest::Text => logs.other(piece, line.text, &tests, output),
            });
        }
        if output.sink.stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    tests.finish(output);
    logs.finish(output);
    if let (Some(_), Some((line, count))) = (output.kind, splitter.overlong) {
        output.problems.add_many(Code::LineTooLong, Some(line), count, || {
            format!("skipped a line of more than {} bytes", lines::MAX_LINE_BYTES)
        });
    }
    result
}

fn by_writer(line: Line, mut visit: impl FnMut(Piece)) {
    // Markdown's closing backtick shows that the text before it is whole.
    let ending = if line.whole || line.text.ends_with('`') { Ending::Newline } else { Ending::Cut };
    let (mut stream, mut text) = prefix::strip(line.text);
    let mut joined = String::new();
    while let Some((start, end)) = stream.rank.and_then(|_| prefix::next_tag(text)) {
        joined.push_str(&text[..start]);
        let next = prefix::strip(&text[start..end]).0;
        if next.rank != stream.rank {
            visit(Piece {
                text: words::skip_blanks(&joined),
                line: line.number,
                stream,
                ending: Ending::Interrupted,
            });
            joined.clear();
            stream = next;
        }
        text = &text[end..];
    }
    if !joined.is_empty() {
        joined.push_str(text);
        text = &joined;
    }
    visit(Piece { text: words::skip_blanks(text), line: line.number, stream, ending });
}
