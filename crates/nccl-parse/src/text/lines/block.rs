//! Finds and cleans the lines of one block, which takes no knowledge of the others.

use std::borrow::Cow;
use std::iter;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr, memchr2, memchr2_iter};
use regex::{Captures, Regex};

use crate::text::decode::to_text;
use crate::text::log_entry;
use crate::text::pattern::pattern;

/// Longer lines are skipped, which bounds the memory that a file without line ends can take.
pub(crate) const MOST_LINE_BYTES: usize = 1 << 20;
const USUAL_LINE_BYTES: usize = 48;

#[derive(Clone, Copy, Default)]
pub(super) struct LineEnds {
    line_feeds: i64,
    /// Carriage returns end a line, as in a progress bar, but number it only while there has been
    /// no line feed: such a file has no other line ends.
    returns: i64,
}

impl LineEnds {
    #[inline]
    pub fn and(self, more: Self) -> Self {
        Self { line_feeds: self.line_feeds + more.line_feeds, returns: self.returns + more.returns }
    }

    /// The number of the line that follows them.
    #[inline]
    pub fn line_number(self) -> i64 {
        let earlier_lines = if self.line_feeds > 0 { self.line_feeds } else { self.returns };
        earlier_lines + 1
    }
}

/// Where a line stands in its block.
pub(super) struct Place {
    range: Range<u32>,
    pub ends_before: LineEnds,
    pub is_whole: bool,
}

impl Place {
    #[inline]
    pub fn text<'t>(&self, block_text: &'t str) -> &'t str {
        &block_text[self.range.start as usize..self.range.end as usize]
    }
}

pub(super) struct Block<P> {
    pub text: String,
    /// The lines that are not empty.
    pub places: Vec<Place>,
    /// One for each place, or none at all.
    pub prepared: Vec<Option<P>>,
    /// For each line that is too long, the line ends before it.
    pub overlong: Vec<LineEnds>,
    pub ends: LineEnds,
}

impl<P> Block<P> {
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut block = Self {
            text: String::new(),
            places: Vec::with_capacity(bytes.len() / USUAL_LINE_BYTES),
            prepared: Vec::new(),
            overlong: Vec::new(),
            ends: LineEnds::default(),
        };
        // Checking a whole block at once spares nearly every line its own check, and its copy.
        match into_clean_text(bytes) {
            Ok(text) => {
                block.text = text;
                block.find_lines();
            }
            Err(bytes) => block.copy_lines(&bytes),
        }
        block
    }

    pub fn prepared_by(mut self, prepare: fn(&str) -> Option<P>) -> Self {
        let prepare_whole =
            |place: &Place| if place.is_whole { prepare(place.text(&self.text)) } else { None };
        self.prepared = self.places.iter().map(prepare_whole).collect();
        self
    }

    /// Notes the lines of the text, which is clean.
    fn find_lines(&mut self) {
        let text = std::mem::take(&mut self.text);
        // Quoted lines go behind the others.
        let mut quoted = String::new();
        for line in lines_of(text.as_bytes()) {
            if self.is_readable(&line) {
                match quoted_text(&text[line.range.clone()]) {
                    Some(quotation) => self.add_quoted(&quotation, &mut quoted, text.len()),
                    None => self.places.push(Place {
                        is_whole: line.end.is_some(),
                        ..self.whole_line(line.range)
                    }),
                }
            }
            self.count(line.end);
        }
        self.text = text + &quoted;
    }

    /// Makes the text from these lines, cleaned.
    fn copy_lines(&mut self, bytes: &[u8]) {
        let mut text = String::with_capacity(bytes.len());
        for line in lines_of(bytes) {
            if self.is_readable(&line) {
                let decoded = to_text(&bytes[line.range]);
                let cleaned = clean(&decoded);
                if let Some(quotation) = quoted_text(&cleaned) {
                    self.add_quoted(&quotation, &mut text, 0);
                } else {
                    // A crash pads a file with zeros, so a line that ends in one may have been cut.
                    let is_whole = line.end.is_some() && !decoded.ends_with('\0');
                    let range = text.len()..text.len() + cleaned.len();
                    self.places.push(Place { is_whole, ..self.whole_line(range) });
                    text.push_str(&cleaned);
                }
            }
            self.count(line.end);
        }
        self.text = text;
    }

    /// Notes the line if it is too long.
    #[inline]
    fn is_readable(&mut self, line: &RawLine) -> bool {
        if line.range.len() > MOST_LINE_BYTES {
            self.overlong.push(self.ends);
            return false;
        }
        !line.range.is_empty()
    }

    #[inline]
    fn whole_line(&self, range: Range<usize>) -> Place {
        let range = range.start as u32..range.end as u32;
        Place { range, ends_before: self.ends, is_whole: true }
    }

    /// Appends a quotation's lines to `text`, which begins `offset` bytes into the block's text.
    #[cold]
    fn add_quoted(&mut self, quotation: &str, text: &mut String, offset: usize) {
        for line in quotation.split(['\n', '\r']).filter(|line| !line.is_empty()) {
            let start = offset + text.len();
            text.push_str(&clean(line));
            self.places.push(self.whole_line(start..offset + text.len()));
        }
    }

    #[inline]
    fn count(&mut self, line_end: Option<u8>) {
        match line_end {
            Some(b'\n') => self.ends.line_feeds += 1,
            Some(_) => self.ends.returns += 1,
            None => {}
        }
    }
}

struct RawLine {
    range: Range<usize>,
    /// A line feed or a carriage return. The last line has none, and is mostly empty.
    end: Option<u8>,
}

#[inline]
fn lines_of(bytes: &[u8]) -> impl Iterator<Item = RawLine> {
    let mut next_start = 0;
    memchr2_iter(b'\n', b'\r', bytes).chain(iter::once(bytes.len())).map(move |end| {
        let start = std::mem::replace(&mut next_start, end + 1);
        RawLine { range: start..end, end: bytes.get(end).copied() }
    })
}

/// For a log service's entry among plain lines: what it quotes, if that holds a debug record.
#[inline(always)]
fn quoted_text(line: &str) -> Option<String> {
    // NCCL's own lines end with a brace too, but have no quotes.
    let may_be_entry = line.ends_with('}') && memchr(b'"', line.as_bytes()).is_some();
    if may_be_entry { text_of_entry(line) } else { None }
}

#[cold]
fn text_of_entry(line: &str) -> Option<String> {
    let (prefix, json) = line.split_at(line.find("{\"")?);
    if !log_entry::has_debug_record(line) || log_entry::has_debug_record(prefix) {
        return None;
    }
    log_entry::from_json(json).map(|entry| entry.text)
}

/// Whether [`clean`] would surely leave the bytes alone.
fn is_clean(bytes: &[u8]) -> bool {
    const ESCAPE: u8 = 0x1b;
    bytes.is_ascii() && memchr2(ESCAPE, 0, bytes).is_none()
}

fn into_clean_text(bytes: Vec<u8>) -> Result<String, Vec<u8>> {
    if !is_clean(&bytes) {
        return Err(bytes);
    }
    String::from_utf8(bytes).map_err(|error| error.into_bytes())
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
    if is_clean(text.as_bytes()) {
        return Cow::Borrowed(text);
    }
    NOISE.replace_all(text, |noise: &Captures| if &noise[0] == "\u{a0}" { " " } else { "" })
}
