//! A cursor over the blank-separated words of a line.
//!
//! Every cell of every table passes through here, so numbers are read where they stand, in the
//! same pass that finds their end.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::number::{self, MOST_DIGITS, digits};

/// Bars and backticks count as blanks: Markdown puts them around pasted cells and lines.
#[inline(always)]
fn is_blank(byte: u8) -> bool {
    byte <= b' ' || byte == b'|' || byte == b'`'
}

#[inline(always)]
fn is_word_end(bytes: &[u8], position: usize) -> bool {
    bytes.get(position).is_none_or(|&byte| is_blank(byte))
}

/// `text` without its leading blanks.
#[inline(always)]
pub(crate) fn skip_blanks(text: &str) -> &str {
    let bytes = text.as_bytes();
    let mut position = 0;
    // Tables are half padding, which goes eight bytes at a time.
    while let Some(word) = bytes[position..].first_chunk::<8>() {
        let others = u64::from_le_bytes(*word) ^ in_each_byte(b' ');
        position += others.trailing_zeros() as usize / 8;
        if others != 0 {
            break;
        }
    }
    while position < bytes.len() && is_blank(bytes[position]) {
        position += 1;
    }
    &text[position..]
}

const fn in_each_byte(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// The length of the word with which `bytes` opens. It looks at eight bytes at a time.
#[inline(always)]
fn word_length(bytes: &[u8]) -> usize {
    // Sets the top bit of the first byte that is below `limit`, and of none before it.
    let below =
        |chunk: u64, limit| chunk.wrapping_sub(in_each_byte(limit)) & !chunk & in_each_byte(0x80);
    let mut length = 0;
    while let Some(chunk) = bytes[length..].first_chunk::<8>() {
        let chunk = u64::from_le_bytes(*chunk);
        let equal = |byte| below(chunk ^ in_each_byte(byte), 1);
        let blanks = below(chunk, b' ' + 1) | equal(b'|') | equal(b'`');
        if blanks != 0 {
            return length + blanks.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + bytes[length..].iter().take_while(|&&byte| !is_blank(byte)).count()
}

#[derive(Clone, Copy)]
pub(crate) struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// What has not been read yet, from its first word on.
    #[inline(always)]
    pub fn rest(self) -> &'a str {
        skip_blanks(self.0)
    }

    pub fn is_empty(self) -> bool {
        self.rest().is_empty()
    }

    /// Reads the next word only if it is `expected`.
    #[inline(always)]
    pub fn eat(&mut self, expected: &str) -> bool {
        let rest = self.rest().strip_prefix(expected);
        let rest = rest.filter(|rest| is_word_end(rest.as_bytes(), 0));
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    /// Reads the next words only if they are those of `phrase`.
    #[inline]
    pub fn eat_phrase(&mut self, phrase: &str) -> bool {
        // Its blanks are mostly the single spaces that it has here.
        if self.eat(phrase) {
            return true;
        }
        let mut ahead = *self;
        let is_there = Words(phrase).all(|word| ahead.eat(word));
        if is_there {
            *self = ahead;
        }
        is_there
    }

    /// The words that follow `phrase`, if it comes next.
    #[inline(always)]
    pub fn after(mut self, phrase: &str) -> Option<Self> {
        self.eat_phrase(phrase).then_some(self)
    }

    /// Reads the next word only if it is an integer without a sign.
    #[inline(always)]
    pub fn unsigned(&mut self) -> Option<i64> {
        let text = self.rest();
        let (value, end) = digits(text.as_bytes(), 0, 0);
        if !(1..=MOST_DIGITS).contains(&end) || !is_word_end(text.as_bytes(), end) {
            return None;
        }
        self.0 = &text[end..];
        Some(value as i64)
    }

    /// Reads the next word only if it is a number.
    #[inline(always)]
    pub fn float(&mut self) -> Option<f64> {
        const SCALES: [f64; 7] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];
        let text = self.rest();
        let bytes = text.as_bytes();
        let (integer_part, point) = digits(bytes, 0, 0);
        if point > 0 && bytes.get(point) == Some(&b'.') {
            let (all_digits, end) = digits(bytes, point + 1, integer_part);
            if let Some(scale) = SCALES.get(end - point - 1)
                && end <= 16
                && is_word_end(bytes, end)
            {
                self.0 = &text[end..];
                // Both are exact as floats, so their quotient is the nearest float to the decimal.
                return Some(all_digits as i64 as f64 / scale);
            }
        }
        self.read(number::float)
    }

    /// Reads the next word only if `parse` accepts it.
    #[inline]
    pub fn read<T>(&mut self, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = parse(ahead.next()?)?;
        *self = ahead;
        Some(value)
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        let text = skip_blanks(self.0);
        let (word, rest) = text.split_at(word_length(text.as_bytes()));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}

/// The text up to its first space, and the rest, which starts with that space.
#[inline]
pub(crate) fn split_first_word(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| byte == b' ').unwrap_or(text.len()))
}

/// Whether the text holds a run of blanks, as the columns of a table do.
pub(crate) fn is_padded(text: &str) -> bool {
    static PADDING: LazyLock<Finder> = LazyLock::new(|| Finder::new("    "));
    PADDING.find(text.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_equal_the_standard_parser() {
        let mut digits = 7_u64;
        for round in 0..20_000 {
            digits = digits.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let mut text = (digits >> (round % 60)).to_string();
            text.insert(text.len().saturating_sub(round % 8), '.');
            assert_eq!(Words::new(&text).float(), text.parse().ok(), "{text}");
        }
    }

    #[test]
    fn words_end_at_every_blank_and_at_no_other_character() {
        for length in 1..20 {
            for other in ('\0'..='\u{1ff}').chain(['█']) {
                let text = format!("{}{other}!é {other}end", "a".repeat(length));
                let expected = text.split(|c: char| c.is_ascii() && is_blank(c as u8));
                assert!(Words::new(&text).eq(expected.filter(|word| !word.is_empty())), "{text:?}");
            }
        }
    }

    #[test]
    fn a_number_must_be_the_whole_word() {
        for text in ["1.5x", "12ab", "x", "", "1.2.3"] {
            assert_eq!((Words::new(text).float(), Words::new(text).unsigned()), (None, None));
        }
    }
}
