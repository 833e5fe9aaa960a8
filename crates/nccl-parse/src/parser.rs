//! The entry point: from a file's bytes to its rows in every table.
//!
//! The parser decodes and unwraps the bytes, offers them to the formats, and then writes what every file gets:
//! its problems and its row in `files`. What holds for all formats belongs here.

use std::io::{self, BufRead};
use std::sync::Arc;

use crate::format::{Kind, Output};
use crate::formats;
use crate::formats::npkit::Dump;
use crate::input::Input;
use crate::problem::UNREADABLE_FILE;
use crate::request::Request;
use crate::table::{Emit, FileRow, Origin, Sink};
use crate::text::decode::decode;
use crate::wrappers;

/// What became of one file.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// `None` if it was not recognised.
    pub kind: Option<Kind>,
    /// It could be read to its end.
    pub whole: bool,
    /// It gave rows of measurements to the requested tables, and not only a record of a failure.
    /// Then its content alone tells it from other runs' files. That is never so for a flight
    /// recorder's dump, whose rank is in its name.
    pub measured: bool,
}

/// Parses files one after another, gathering their rows into shared batches.
pub struct Parser<'a> {
    request: &'a Request,
    sink: Sink<'a>,
}

impl<'a> Parser<'a> {
    /// A parser that hands the requested tables to `emit`.
    pub fn new(request: &'a Request, emit: &'a mut Emit<'a>) -> Self {
        Self { request, sink: Sink::new(&request.selection, emit) }
    }

    /// Reads one file. On a thread of a rayon pool, a large log is spread over that pool.
    ///
    /// If `bytes` fails, the rows so far are kept and the failure becomes a problem.
    pub fn parse(&mut self, origin: Origin, bytes: &mut (dyn BufRead + Send)) -> Outcome {
        self.record(origin, |output| {
            let mut content = decode(bytes);
            let mut input = Input::new(&mut content);
            wrappers::read(&mut input, output, formats::read);
            if let Some(error) = input.into_error() {
                output.problems.add_unreadable(error);
            }
        })
    }

    /// Reads an NPKit dump. On a thread of a rayon pool, a large one is spread over that pool.
    pub fn parse_dump(&mut self, origin: Origin, dump: &Dump) -> Outcome {
        let given_events = self.request.npkit_events.as_ref();
        self.record(origin, |output| dump.read_into(given_events, output))
    }

    /// Records a file that could not be opened.
    pub fn unreadable(&mut self, origin: Origin, error: io::Error) -> Outcome {
        self.record(origin, |output| output.problems.add_unreadable(error))
    }

    /// Emits the rows that have not filled a batch. More files may follow.
    pub fn flush(&mut self) {
        self.sink.flush_all();
    }

    /// Like [`Parser::flush`], after the last file.
    pub fn finish(mut self) {
        self.flush();
    }

    /// Lets `read` write one file's rows, and adds its problems and its row in `files`.
    fn record(&mut self, origin: Origin, read: impl FnOnce(&mut Output)) -> Outcome {
        let origin = Arc::new(origin);
        self.sink.begin(Arc::clone(&origin));
        let mut output = Output::new(&mut self.sink);
        read(&mut output);
        let Output { problems, kind, is_told_by_name, .. } = output;
        let outcome = Outcome {
            kind,
            whole: !problems.has(UNREADABLE_FILE),
            measured: self.sink.measured() && !is_told_by_name,
        };
        problems.write(&mut self.sink);
        self.sink.push(FileRow {
            kind: kind.map(Kind::name),
            bytes: origin.bytes,
            location: origin.location.as_deref(),
            modified_at: origin.modified_at,
        });
        outcome
    }
}
