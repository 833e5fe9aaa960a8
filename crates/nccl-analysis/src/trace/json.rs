//! Appends JSON to a buffer. A trace holds millions of numbers, so they bypass `fmt`.

pub(super) struct Json<'a>(pub &'a mut Vec<u8>);

impl Json<'_> {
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
        let (whole, part) = ((ns / 1000).abs(), (ns % 1000).abs());
        self.raw(if ns < 0 { "-" } else { "" }).int(whole);
        let digit = |place: i64| b'0' + (part / place % 10) as u8;
        self.0.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    pub fn float(&mut self, value: f64) -> &mut Self {
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(&mut *self.0, &value);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        if text.bytes().fold(true, |plain, b| plain & (b >= b' ') & (b != b'"') & (b != b'\\')) {
            return self.raw("\"").raw(text).raw("\"");
        }
        let _ = serde_json::to_writer(&mut *self.0, text);
        self
    }
}
