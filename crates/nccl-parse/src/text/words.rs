//! A cursor over the blank-separated words of a line.

/// Bars and backticks count as blanks: Markdown puts them around pasted cells and lines.
#[inline]
fn is_blank(byte: u8) -> bool {
    byte <= b' ' || byte == b'|' || byte == b'`'
}

/// `text` without its leading blanks.
#[inline]
pub(crate) fn skip_blanks(text: &str) -> &str {
    let bytes = text.as_bytes();
    let mut at = 0;
    // Tables are half padding, which goes eight bytes at a time.
    while let Some(word) = bytes[at..].first_chunk::<8>() {
        let others = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8]);
        at += others.trailing_zeros() as usize / 8;
        if others != 0 {
            break;
        }
    }
    while at < bytes.len() && is_blank(bytes[at]) {
        at += 1;
    }
    &text[at..]
}

#[derive(Clone, Copy)]
pub(crate) struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// What has not been read yet, from its first word on.
    pub fn rest(self) -> &'a str {
        skip_blanks(self.0)
    }

    pub fn is_empty(self) -> bool {
        self.rest().is_empty()
    }

    /// Reads the next word only if it is `expected`.
    #[inline]
    pub fn eat(&mut self, expected: &str) -> bool {
        self.read(|word| (word == expected).then_some(())).is_some()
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
        let (word, rest) = text.split_at(text.bytes().position(is_blank).unwrap_or(text.len()));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}
