//! The entry point: from a file's bytes to its rows in every table.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;

use crate::format::{FORMATS, Kind, Output};
use crate::npkit::{self, Dump};
use crate::problem::{Code, Problems};
use crate::table::{Emit, FileRow, Origin, Request, Sink};

/// How much of a file's start decides its format.
pub(crate) const HEAD_BYTES: usize = 1024;

/// What became of one file.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// `None` if it was not recognised.
    pub kind: Option<Kind>,
    /// It could be read to its end.
    pub whole: bool,
    /// It gave rows of measurements to the requested tables, and not only a record of a failure.
    pub measured: bool,
}

/// Parses files one after another, gathering their rows into shared batches.
pub struct Parser<'a> {
    sink: Sink<'a>,
}

impl<'a> Parser<'a> {
    /// A parser that hands the requested tables to `emit`.
    pub fn new(request: &'a Request, emit: &'a mut Emit<'a>) -> Self {
        Self { sink: Sink::new(request, emit) }
    }

    /// Reads one file.
    ///
    /// If `input` fails, the rows so far are kept and the failure becomes a problem.
    pub fn parse(&mut self, origin: Origin, input: &mut dyn BufRead) -> Outcome {
        self.record(origin, |output| read(input, output))
    }

    /// Reads an NPKit dump. On a thread of a rayon pool, a large one is spread over that pool.
    pub fn parse_dump(&mut self, origin: Origin, dump: &Dump) -> Outcome {
        let given = self.sink.request().npkit_events.as_ref();
        self.record(origin, |output| {
            npkit::read(dump, given, output);
            Ok(())
        })
    }

    /// Records a file that could not be opened.
    pub fn unreadable(&mut self, origin: Origin, error: io::Error) -> Outcome {
        self.record(origin, |_| Err(error))
    }

    /// Emits the rows that have not filled a batch.
    pub fn finish(mut self) {
        self.sink.flush_all();
    }

    fn record(
        &mut self,
        origin: Origin,
        read: impl FnOnce(&mut Output) -> io::Result<()>,
    ) -> Outcome {
        let origin = Arc::new(origin);
        self.sink.begin(Arc::clone(&origin));
        let mut output = Output { sink: &mut self.sink, problems: Problems::default(), kind: None };
        if let Err(error) = read(&mut output) {
            output
                .problems
                .add(Code::UnreadableFile, None, || format!("could not read the file: {error}"));
        }
        let Output { problems, kind, .. } = output;
        let outcome = Outcome {
            kind,
            whole: !problems.has(Code::UnreadableFile),
            measured: self.sink.measured(),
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

fn read(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    // A first byte like this may open a byte-order mark. Other files skip the decoder's copy.
    if matches!(input.fill_buf()?.first(), Some(0xEF | 0xFE | 0xFF)) {
        return dispatch(&mut BufReader::new(DecodeReaderBytes::new(input)), output);
    }
    dispatch(input, output)
}

fn dispatch(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    let format_of = |head: &[u8]| FORMATS.iter().find(|format| (format.recognises)(head));
    if let Some(head) = input.fill_buf()?.get(..HEAD_BYTES) {
        return format_of(head).map_or(Ok(()), |format| (format.read)(input, output));
    }
    let mut head = Vec::with_capacity(HEAD_BYTES);
    let filled = input.take(HEAD_BYTES as u64).read_to_end(&mut head);
    if let Some(format) = format_of(&head) {
        (format.read)(&mut head.as_slice().chain(input), output)?;
    }
    filled.map(drop)
}
