//! A file's content, into which any number of readers may look before one of them takes it.
//!
//! Reading cannot fail here. When the source does, the content ends at that point, and the error is
//! kept for whoever opened the file. So readers keep their rows so far with no code of their own.

use std::io::{self, Read};

/// How much of a file's start must tell most formats apart.
const HEAD_BYTES: usize = 1024;
/// A piece that stays in the processor's cache, and holds most files whole.
pub(crate) const CHUNK_BYTES: usize = 1 << 16;

pub(crate) struct Input<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// How many bytes at the buffer's start have been handed out by [`Self::next_chunk`].
    taken: usize,
    has_ended: bool,
    error: Option<io::Error>,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        let buffer = Vec::with_capacity(CHUNK_BYTES);
        Self { source, buffer, taken: 0, has_ended: false, error: None }
    }

    /// The first kilobyte, which is left for the next reader.
    pub fn head(&mut self) -> &[u8] {
        self.peek(HEAD_BYTES)
    }

    /// The next `most` bytes, or all that are left. They stay in memory for the next reader.
    pub fn peek(&mut self, most: usize) -> &[u8] {
        let end = self.fill(most);
        &self.buffer[self.taken..end]
    }

    /// Takes the next `most` bytes, or all that are left. No other reader can have them afterwards.
    pub fn next_chunk(&mut self, most: usize) -> &[u8] {
        if self.taken == self.buffer.len() {
            self.buffer.clear();
            self.buffer.reserve_exact(most);
            self.taken = 0;
        }
        let start = self.taken;
        self.taken = self.fill(most);
        &self.buffer[start..self.taken]
    }

    /// Why the content ended early, if it did.
    pub fn into_error(self) -> Option<io::Error> {
        self.error
    }

    /// Buffers the next `most` bytes, as far as there are any, and says where they end.
    fn fill(&mut self, most: usize) -> usize {
        let end = self.taken + most;
        if self.buffer.len() < end && !self.has_ended {
            let missing = (end - self.buffer.len()) as u64;
            self.error = (&mut self.source).take(missing).read_to_end(&mut self.buffer).err();
            self.has_ended = self.error.is_some() || self.buffer.len() < end;
        }
        end.min(self.buffer.len())
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let buffered = self.buffer.len() - self.taken;
        // Taking no more than is there lets the buffer start afresh, where it would otherwise grow.
        let most = if buffered == 0 { buffer.len() } else { buffer.len().min(buffered) };
        self.next_chunk(most).read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_looked_at_can_still_be_taken() {
        let mut source = &b"abcdefg"[..];
        let mut input = Input::new(&mut source);
        assert_eq!(input.peek(4), b"abcd");
        assert_eq!(input.peek(2), b"ab");
        let chunks = [3, 3, 3, 3].map(|most| input.next_chunk(most).to_vec());
        assert_eq!(chunks, [&b"abc"[..], b"def", b"g", b""]);
        assert!(input.into_error().is_none());
    }
}
