//! Splits a stream into clean lines, whatever its line ends, colours and buffer sizes.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use memchr::{memchr2, memchr2_iter, memrchr2};
use rayon::prelude::*;
use regex::Regex;

use super::plain::Plain;
use crate::parallel;

/// NCCL cuts its own lines near 1 KiB; this bounds the memory that anything else can take.
pub(super) const MAX_LINE_BYTES: usize = 1 << 20;
/// Once a file has proved this large, each thread takes so much of it at a time.
const SHARE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// Counted from 1, as an editor does.
    pub number: i64,
    /// False for a last line without a line end, which may have been cut anywhere.
    pub whole: bool,
    /// Looked for only in large files.
    pub plain: Option<&'a Plain>,
}

#[derive(Default)]
pub(super) struct Splitter {
    line_feeds: i64,
    /// Carriage returns end a line, as in a progress bar, but number it only while there has been
    /// no line feed: such a file has no other line ends.
    returns: i64,
    /// The start of a line whose end has not been read yet.
    partial: Vec<u8>,
    /// The first line that was too long, and how many were.
    pub overlong: Option<(i64, i64)>,
}

impl Splitter {
    /// Visits every line that is not empty.
    pub fn split(
        &mut self,
        input: &mut dyn BufRead,
        mut visit: impl FnMut(Line) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut done = 0;
        let result = loop {
            if done >= SHARE_BYTES {
                break self.split_large(input, &mut visit);
            }
            let chunk = match input.fill_buf() {
                Ok([]) => break Ok(ControlFlow::Continue(())),
                Ok(chunk) => &chunk[..chunk.len().min(SHARE_BYTES)],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => break Err(error),
            };
            if self.chunk(chunk, Self::block, &mut visit).is_break() {
                return Ok(());
            }
            let used = chunk.len();
            input.consume(used);
            done += used;
        };
        if !matches!(result, Ok(ControlFlow::Break(()))) {
            let partial = std::mem::take(&mut self.partial);
            let _ = self.visit(&partial, false, &mut visit);
        }
        result.map(drop)
    }

    fn split_large<V: FnMut(Line) -> ControlFlow<()>>(
        &mut self,
        input: &mut dyn BufRead,
        visit: &mut V,
    ) -> io::Result<ControlFlow<()>> {
        let mut window = Vec::new();
        // Windows grow, so that many files of middling size do not each hold a huge one.
        for shares in (1..).map(|round: usize| round.min(parallel::width())) {
            window.clear();
            window.reserve_exact(shares * SHARE_BYTES);
            let read = input.take((shares * SHARE_BYTES) as u64).read_to_end(&mut window);
            if self.chunk(&window, Self::shared_block, visit).is_break() {
                return Ok(ControlFlow::Break(()));
            } else if read? == 0 {
                break;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Completes the partial line, gives the whole ones to `block`, and keeps the rest.
    fn chunk<V: FnMut(Line) -> ControlFlow<()>>(
        &mut self,
        mut rest: &[u8],
        block: impl Fn(&mut Self, &[u8], &mut V) -> ControlFlow<()>,
        visit: &mut V,
    ) -> ControlFlow<()> {
        if !self.partial.is_empty()
            && let Some(end) = memchr2(b'\n', b'\r', rest)
        {
            let mut line = std::mem::take(&mut self.partial);
            keep(&mut line, &rest[..end]);
            line.push(rest[end]);
            rest = &rest[end + 1..];
            self.block(&line, visit)?;
        }
        let (lines, tail) = rest.split_at(memrchr2(b'\n', b'\r', rest).map_or(0, |end| end + 1));
        block(self, lines, visit)?;
        keep(&mut self.partial, tail);
        ControlFlow::Continue(())
    }

    /// `block` ends with a line end.
    fn block(
        &mut self,
        block: &[u8],
        visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        lines_of(block).try_for_each(|raw| self.line(&raw, None, visit))
    }

    /// Like `block`, but first lets all threads look for plain records.
    fn shared_block(
        &mut self,
        mut block: &[u8],
        visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut parts = Vec::new();
        while !block.is_empty() {
            // Parts are small enough for the cache, and many enough to even out.
            let least = (SHARE_BYTES / 8).min(block.len() - 1);
            let end =
                memchr2(b'\n', b'\r', &block[least..]).map_or(block.len(), |at| least + at + 1);
            parts.extend(block.split_off(..end));
        }
        let prepared: Vec<_> = match parallel::width() {
            1 => parts.into_iter().map(prepare).collect(),
            _ => parts.into_par_iter().map(prepare).collect(),
        };
        prepared.iter().flatten().try_for_each(|(raw, plain)| self.line(raw, plain.as_ref(), visit))
    }

    #[inline(always)]
    fn line(
        &mut self,
        raw: &Raw,
        plain: Option<&Plain>,
        visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match raw.text {
            Ok(text) => visit(Line { text, number: self.number(), whole: true, plain })?,
            Err(bytes) => self.visit(bytes, true, visit)?,
        }
        match raw.end {
            b'\n' => self.line_feeds += 1,
            _ => self.returns += 1,
        }
        ControlFlow::Continue(())
    }

    fn number(&self) -> i64 {
        1 + if self.line_feeds > 0 { self.line_feeds } else { self.returns }
    }

    fn visit(
        &mut self,
        bytes: &[u8],
        whole: bool,
        visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let number = self.number();
        if bytes.len() > MAX_LINE_BYTES {
            self.overlong.get_or_insert((number, 0)).1 += 1;
        } else if !bytes.is_empty() {
            let text = String::from_utf8_lossy(bytes);
            // A crash pads a file with zeros, so a line that ends in one may have been cut.
            let whole = whole && !text.ends_with('\0');
            visit(Line { text: &clean(&text), number, whole, plain: None })?;
        }
        ControlFlow::Continue(())
    }
}

struct Raw<'a> {
    /// The bytes of a line that is empty, too long, or needs cleaning.
    text: Result<&'a str, &'a [u8]>,
    end: u8,
}

#[inline]
fn lines_of(block: &[u8]) -> impl Iterator<Item = Raw<'_>> {
    fn clean_already(bytes: &[u8]) -> Option<&str> {
        let clean = bytes.is_ascii() && memchr2(0x1b, 0, bytes).is_none();
        clean.then(|| str::from_utf8(bytes).ok()).flatten()
    }
    // Checking a whole block at once spares nearly every line its own check.
    let whole = clean_already(block);
    let mut next = 0;
    memchr2_iter(b'\n', b'\r', block).map(move |end| {
        let range = std::mem::replace(&mut next, end + 1)..end;
        let bytes = &block[range.clone()];
        let text = whole.map(|text| &text[range]).or_else(|| clean_already(bytes));
        let text = text.filter(|text| (1..=MAX_LINE_BYTES).contains(&text.len()));
        Raw { text: text.ok_or(bytes), end: block[end] }
    })
}

fn prepare(part: &[u8]) -> Vec<(Raw<'_>, Option<Plain>)> {
    let mut lines = Vec::with_capacity(part.len() / 128);
    for raw in lines_of(part) {
        let plain = raw.text.ok().and_then(Plain::parse);
        lines.push((raw, plain));
    }
    lines
}

/// Keeps one byte past the limit, which is enough to know that the line is too long.
fn keep(partial: &mut Vec<u8>, more: &[u8]) {
    let room = (MAX_LINE_BYTES + 1).saturating_sub(partial.len());
    partial.extend_from_slice(&more[..more.len().min(room)]);
}

/// Drops terminal escapes and invisible marks, and makes a web page's fixed spaces ordinary.
fn clean(text: &str) -> Cow<'_, str> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[()][0-9A-Z]|[\x00\x1b\u{feff}\u{200b}\u{a0}]")
            .expect("a constant pattern")
    });
    NOISE.replace_all(text, |found: &regex::Captures| if &found[0] == "\u{a0}" { " " } else { "" })
}
