//! Splits a stream into clean lines, whatever its line ends, colours and buffer sizes.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use memchr::{memchr2_iter, memrchr2};
use regex::Regex;

/// NCCL cuts its own lines near 1 KiB; this bounds the memory that anything else can take.
pub(super) const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// Counted from 1, as an editor does.
    pub number: i64,
    /// False for a last line without a line end, which may have been cut anywhere.
    pub whole: bool,
}

#[derive(Default)]
pub(super) struct Splitter {
    line_feeds: i64,
    /// Carriage returns end a line, as in a progress bar, but number it only while there has been
    /// no line feed: such a file has no other line ends.
    returns: i64,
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
        let mut partial = Vec::new();
        let result = loop {
            let chunk = match input.fill_buf() {
                Ok([]) => break Ok(()),
                Ok(chunk) => chunk,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => break Err(error),
            };
            let mut rest = chunk;
            if !partial.is_empty()
                && let Some(end) = memchr::memchr2(b'\n', b'\r', rest)
            {
                keep(&mut partial, &rest[..end]);
                partial.push(rest[end]);
                rest = &rest[end + 1..];
                if self.block(&partial, &mut visit).is_break() {
                    return Ok(());
                }
                partial.clear();
            }
            let (lines, tail) =
                rest.split_at(memrchr2(b'\n', b'\r', rest).map_or(0, |end| end + 1));
            if self.block(lines, &mut visit).is_break() {
                return Ok(());
            }
            keep(&mut partial, tail);
            let used = chunk.len();
            input.consume(used);
        };
        let _ = self.visit(&partial, false, &mut visit);
        result
    }

    /// `block` ends with a line end.
    fn block(
        &mut self,
        block: &[u8],
        visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        // Checking a whole block at once spares nearly every line the cleaning.
        let plain = block.is_ascii() && memchr::memchr2(0x1b, 0, block).is_none();
        let plain = plain.then(|| str::from_utf8(block).ok()).flatten();
        let mut start = 0;
        for end in memchr2_iter(b'\n', b'\r', block) {
            match plain {
                Some(text) if (1..=MAX_LINE_BYTES).contains(&(end - start)) => {
                    visit(Line { text: &text[start..end], number: self.number(), whole: true })?;
                }
                _ => self.visit(&block[start..end], true, visit)?,
            }
            match block[end] {
                b'\n' => self.line_feeds += 1,
                _ => self.returns += 1,
            }
            start = end + 1;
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
            visit(Line { text: &clean(&text), number, whole })?;
        }
        ControlFlow::Continue(())
    }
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
