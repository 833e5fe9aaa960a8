//! Splits a line into *pieces*: what each writer put on it, without launcher prefixes.
//!
//! Nearly every line is one piece. It has more where mpirun joined the unfinished lines of several
//! processes, each behind its own tag.

use super::lines::Line;
use super::prefix::{self, IsMessage, Stream};
use super::words::skip_blanks;

/// What follows a piece of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Newline,
    /// Another message, on the same line.
    Interrupted,
    /// The end of the file, which may have come in the middle of a word.
    Cut,
}

#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub text: &'a str,
    pub line: i64,
    pub stream: Stream,
    pub ending: Ending,
}

/// Visits the line's pieces from left to right.
#[inline]
pub(crate) fn by_writer<P>(line: &Line<P>, is_message: IsMessage, mut visit: impl FnMut(Piece)) {
    let mut text = line.text();
    let mut stream = Stream::default();
    // A comment has no prefix, and most lines of most files are comments.
    if !text.starts_with('#') {
        (stream, text) = prefix::strip(text, is_message);
    }
    // What the present writer wrote before `text`.
    let mut joined = String::new();
    while stream.rank.is_some()
        && let Some(tag) = prefix::next_tag(text)
    {
        joined.push_str(&text[..tag.start]);
        let (next_stream, _) = prefix::strip(&text[tag.clone()], is_message);
        if next_stream.rank != stream.rank {
            let text = skip_blanks(&joined);
            visit(Piece { text, line: line.number, stream, ending: Ending::Interrupted });
            joined.clear();
            stream = next_stream;
        }
        text = &text[tag.end..];
    }
    if !joined.is_empty() {
        joined.push_str(text);
        text = &joined;
    }
    // Markdown's closing backtick shows that the text before it is whole.
    let is_whole = line.is_whole() || line.text().ends_with('`');
    let ending = if is_whole { Ending::Newline } else { Ending::Cut };
    visit(Piece { text: skip_blanks(text), line: line.number, stream, ending });
}
