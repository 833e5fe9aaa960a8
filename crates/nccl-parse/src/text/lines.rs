//! Splits a file into clean lines, whatever its line ends and colours.
//!
//! Lines are visited in order, on one thread. Once a file has proved large, the work that needs no
//! earlier line is done beforehand on all threads: the caller's *prepare* step.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use memchr::{memchr2, memchr2_iter, memrchr2};
use rayon::prelude::*;
use regex::{Captures, Regex};

use super::decode::to_text;
use super::log_entry;
use super::pattern::pattern;
use crate::input::{CHUNK_BYTES, Input};
use crate::threads;

/// Longer lines are skipped, which bounds the memory that a file without line ends can take.
pub(crate) const MOST_LINE_BYTES: usize = 1 << 20;
/// Once a file has proved this large, each thread takes so much of it at a time.
const SHARE_BYTES: usize = 1 << 20;
/// A thread's task: small enough for the cache, and so many that they even out.
const PART_BYTES: usize = SHARE_BYTES / 8;

pub(crate) struct Line<'a, P> {
    pub text: &'a str,
    /// Counted from 1, as an editor does.
    pub number: i64,
    /// False for a last line without a line end, which may have been cut anywhere.
    pub is_whole: bool,
    /// What the prepare step made of the line, if it ran.
    pub prepared: Option<&'a P>,
}

/// The lines that were skipped for their length.
pub(crate) struct Overlong {
    pub first_line: i64,
    pub count: i64,
}

/// Visits every line that is not empty, until `visit` breaks.
pub(crate) fn split<P: Send>(
    input: &mut Input,
    prepare: impl Fn(&str) -> Option<P> + Sync,
    visit: impl FnMut(&Line<P>) -> ControlFlow<()>,
) -> Option<Overlong> {
    let mut splitter =
        Splitter { prepare, visit, line_feeds: 0, returns: 0, partial: Vec::new(), overlong: None };
    // Only the visitor breaks, and it knows.
    let _ = splitter.read_all(input);
    splitter.overlong
}

struct Splitter<F, V> {
    prepare: F,
    visit: V,
    line_feeds: i64,
    /// Carriage returns end a line, as in a progress bar, but number it only while there has been
    /// no line feed: such a file has no other line ends.
    returns: i64,
    /// The start of a line whose end has not been read yet.
    partial: Vec<u8>,
    overlong: Option<Overlong>,
}

impl<P, F, V> Splitter<F, V>
where
    P: Send,
    F: Fn(&str) -> Option<P> + Sync,
    V: FnMut(&Line<P>) -> ControlFlow<()>,
{
    fn read_all(&mut self, input: &mut Input) -> ControlFlow<()> {
        let mut bytes_read = 0;
        let mut shares = 0;
        loop {
            let is_large = bytes_read >= SHARE_BYTES;
            let chunk = if is_large {
                // Chunks grow, so that many files of middling size do not each hold a huge one.
                shares = (shares + 1).min(threads::available());
                input.next_chunk(shares * SHARE_BYTES)
            } else {
                input.next_chunk(CHUNK_BYTES)
            };
            if chunk.is_empty() {
                break;
            }
            bytes_read += chunk.len();
            if is_large {
                self.read_chunk(chunk, Self::read_prepared_block)?;
            } else {
                self.read_chunk(chunk, Self::read_block)?;
            }
        }
        let last_line = std::mem::take(&mut self.partial);
        self.clean_and_visit(&last_line, None)
    }

    /// Completes the partial line, gives the whole ones to `read_block`, and keeps the rest.
    fn read_chunk(
        &mut self,
        mut chunk: &[u8],
        read_block: impl Fn(&mut Self, &[u8]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if !self.partial.is_empty()
            && let Some(end) = memchr2(b'\n', b'\r', chunk)
        {
            let mut line = std::mem::take(&mut self.partial);
            append_within_limit(&mut line, &chunk[..end]);
            line.push(chunk[end]);
            chunk = &chunk[end + 1..];
            self.read_block(&line)?;
        }
        let block_end = memrchr2(b'\n', b'\r', chunk).map_or(0, |end| end + 1);
        let (block, tail) = chunk.split_at(block_end);
        read_block(self, block)?;
        append_within_limit(&mut self.partial, tail);
        ControlFlow::Continue(())
    }

    /// A *block* is any number of lines, and ends with a line end.
    fn read_block(&mut self, block: &[u8]) -> ControlFlow<()> {
        lines_of(block).try_for_each(|line| self.read_line(&line, None))
    }

    /// Like [`Self::read_block`], but first lets all threads prepare the lines.
    fn read_prepared_block(&mut self, block: &[u8]) -> ControlFlow<()> {
        let parts = parts_of(block);
        let prepare = &self.prepare;
        let prepared_parts: Vec<_> = match threads::available() {
            1 => parts.into_iter().map(|part| prepare_part(part, prepare)).collect(),
            _ => parts.into_par_iter().map(|part| prepare_part(part, prepare)).collect(),
        };
        let mut lines = prepared_parts.iter().flatten();
        lines.try_for_each(|(line, prepared)| self.read_line(line, prepared.as_ref()))
    }

    #[inline(always)]
    fn read_line(&mut self, line: &RawLine, prepared: Option<&P>) -> ControlFlow<()> {
        match line.content {
            Content::Clean(text) => {
                let number = self.line_number();
                self.visit_unquoted(&Line { text, number, is_whole: true, prepared })?;
            }
            Content::Other(bytes) => self.clean_and_visit(bytes, Some(line.end))?,
        }
        match line.end {
            b'\n' => self.line_feeds += 1,
            _ => self.returns += 1,
        }
        ControlFlow::Continue(())
    }

    /// Visits the line or, if it is a log service's entry among plain lines, the lines it quotes.
    #[inline(always)]
    fn visit_unquoted(&mut self, line: &Line<P>) -> ControlFlow<()> {
        if line.text.ends_with('}')
            && let Some(text) = quoted_text(line.text)
        {
            return text.split(['\n', '\r']).filter(|text| !text.is_empty()).try_for_each(|text| {
                let text = &clean(text);
                (self.visit)(&Line { text, number: line.number, is_whole: true, prepared: None })
            });
        }
        (self.visit)(line)
    }

    fn line_number(&self) -> i64 {
        let earlier_lines = if self.line_feeds > 0 { self.line_feeds } else { self.returns };
        earlier_lines + 1
    }

    fn clean_and_visit(&mut self, bytes: &[u8], line_end: Option<u8>) -> ControlFlow<()> {
        let number = self.line_number();
        if bytes.len() > MOST_LINE_BYTES {
            self.overlong.get_or_insert(Overlong { first_line: number, count: 0 }).count += 1;
        } else if !bytes.is_empty() {
            let text = to_text(bytes);
            // A crash pads a file with zeros, so a line that ends in one may have been cut.
            let is_whole = line_end.is_some() && !text.ends_with('\0');
            self.visit_unquoted(&Line { text: &clean(&text), number, is_whole, prepared: None })?;
        }
        ControlFlow::Continue(())
    }
}

/// What the entry at a line's end quotes, if that holds one of NCCL's debug records.
#[cold]
fn quoted_text(line: &str) -> Option<String> {
    if !log_entry::has_debug_record(line) {
        return None;
    }
    let (prefix, json) = line.split_at(line.find("{\"")?);
    if log_entry::has_debug_record(prefix) {
        return None;
    }
    log_entry::from_json(json).map(|entry| entry.text)
}

struct RawLine<'a> {
    content: Content<'a>,
    /// A line feed or a carriage return.
    end: u8,
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Clean(&'a str),
    /// A line that is empty, too long, or needs cleaning.
    Other(&'a [u8]),
}

#[inline]
fn lines_of(block: &[u8]) -> impl Iterator<Item = RawLine<'_>> {
    // Checking a whole block at once spares nearly every line its own check.
    let clean_block = as_clean_text(block);
    let mut next_start = 0;
    memchr2_iter(b'\n', b'\r', block).map(move |end| {
        let start = std::mem::replace(&mut next_start, end + 1);
        let bytes = &block[start..end];
        let text = match clean_block {
            Some(block) => Some(&block[start..end]),
            None => as_clean_text(bytes),
        };
        let content = match text {
            Some(text) if (1..=MOST_LINE_BYTES).contains(&text.len()) => Content::Clean(text),
            _ => Content::Other(bytes),
        };
        RawLine { content, end: block[end] }
    })
}

/// The bytes as text, if [`clean`] would surely leave them alone.
fn as_clean_text(bytes: &[u8]) -> Option<&str> {
    const ESCAPE: u8 = 0x1b;
    if !bytes.is_ascii() || memchr2(ESCAPE, 0, bytes).is_some() {
        return None;
    }
    str::from_utf8(bytes).ok()
}

/// Splits a block into blocks of about [`PART_BYTES`].
fn parts_of(mut block: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while !block.is_empty() {
        let least = PART_BYTES.min(block.len() - 1);
        let line_end = memchr2(b'\n', b'\r', &block[least..]);
        let (part, rest) = block.split_at(line_end.map_or(block.len(), |end| least + end + 1));
        parts.push(part);
        block = rest;
    }
    parts
}

fn prepare_part<'a, P>(
    part: &'a [u8],
    prepare: &impl Fn(&str) -> Option<P>,
) -> Vec<(RawLine<'a>, Option<P>)> {
    const USUAL_LINE_BYTES: usize = 128;
    let mut lines = Vec::with_capacity(part.len() / USUAL_LINE_BYTES);
    for line in lines_of(part) {
        let prepared = match line.content {
            Content::Clean(text) => prepare(text),
            Content::Other(_) => None,
        };
        lines.push((line, prepared));
    }
    lines
}

/// Keeps one byte past the limit, which is enough to know that the line is too long.
fn append_within_limit(line: &mut Vec<u8>, more: &[u8]) {
    let room = (MOST_LINE_BYTES + 1).saturating_sub(line.len());
    line.extend_from_slice(&more[..more.len().min(room)]);
}

/// Drops terminal escapes and invisible marks, and makes a web page's fixed spaces ordinary.
///
/// A byte-order mark is among them, because `cat` leaves one wherever it joined two files.
fn clean(text: &str) -> Cow<'_, str> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            // Colours and cursor moves, window titles, and changes of character set.
            r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[()][0-9A-Z]",
            r"|[\x00\x1b\u{feff}\u{200b}\u{a0}]",
        ))
    });
    NOISE.replace_all(text, |noise: &Captures| if &noise[0] == "\u{a0}" { " " } else { "" })
}
