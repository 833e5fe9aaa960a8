//! Appends JSON to a buffer. A trace holds millions of numbers, so they bypass `fmt`.

/// Each method appends one thing, and returns the buffer for the next.
pub(super) struct Json<'a>(pub &'a mut Vec<u8>);

impl Json<'_> {
    /// Text that is JSON already.
    #[inline(always)]
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn int(&mut self, value: i64) -> &mut Self {
        self.raw(itoa::Buffer::new().format(value))
    }

    /// Nanoseconds as microseconds, exactly.
    #[inline]
    pub fn micros(&mut self, ns: i64) -> &mut Self {
        if ns < 0 {
            self.raw("-");
        }
        self.int((ns / 1000).abs());
        let thousandths = (ns % 1000).abs();
        let digit = |place: i64| b'0' + (thousandths / place % 10) as u8;
        self.0.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    pub fn float(&mut self, value: f64) -> &mut Self {
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(&mut *self.0, &value);
        self
    }

    /// A string, quoted and escaped.
    pub fn text(&mut self, text: &str) -> &mut Self {
        // With no early exit, the compiler tests many bytes at a time.
        let is_plain = |byte: u8| (byte >= b' ') & (byte != b'"') & (byte != b'\\');
        if text.bytes().fold(true, |all_plain, byte| all_plain & is_plain(byte)) {
            return self.raw("\"").raw(text).raw("\"");
        }
        let _ = serde_json::to_writer(&mut *self.0, text);
        self
    }
}
