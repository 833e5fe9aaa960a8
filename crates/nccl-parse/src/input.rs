//! A file's content, into which any number of readers may look before one of them takes it.
//!
//! Reading cannot fail here. When the source does, the content ends at that point, and the error is
//! kept for whoever opened the file. So readers keep their rows so far with no code of their own.

use std::io::{self, Read};

/// How much of a file's start must tell most formats apart.
const HEAD_BYTES: usize = 1024;
/// A piece that stays in the processor's cache, and holds most files whole.
pub(crate) const CHUNK_BYTES: usize = 1 << 16;
/// A usual file of results fits, and the allocator has so much at hand.
const FIRST_CAPACITY: usize = 1 << 13;

pub(crate) struct Input<'a> {
    source: Source<'a>,
    buffer: Vec<u8>,
    /// How many bytes at the buffer's start have been handed out by [`Self::next_chunk`].
    taken: usize,
}

struct Source<'a> {
    reader: &'a mut (dyn Read + Send),
    has_ended: bool,
    error: Option<io::Error>,
}

impl Source<'_> {
    /// Adds `count` bytes to `target`, or all that are left.
    fn read_into(&mut self, target: &mut Vec<u8>, count: usize) {
        let end = target.len() + count;
        self.error = (&mut self.reader).take(count as u64).read_to_end(target).err();
        self.has_ended = self.error.is_some() || target.len() < end;
    }
}

impl<'a> Input<'a> {
    pub fn new(reader: &'a mut (dyn Read + Send)) -> Self {
        let source = Source { reader, has_ended: false, error: None };
        Self { source, buffer: Vec::with_capacity(FIRST_CAPACITY), taken: 0 }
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

    /// Like [`Self::next_chunk`], but it adds the bytes to `block`, and may take fewer.
    pub fn append_to(&mut self, block: &mut Vec<u8>, most: usize) {
        let buffered = self.buffer.len() - self.taken;
        if block.is_empty() && self.taken == 0 && (1..=most).contains(&buffered) {
            // All of a small file is here already.
            *block = std::mem::take(&mut self.buffer);
        } else if buffered > 0 {
            block.extend_from_slice(self.next_chunk(most.min(buffered)));
        } else if !self.source.has_ended {
            block.reserve(most);
            self.source.read_into(block, most);
        }
    }

    /// Whether it is known that nothing is left to take.
    pub fn is_used_up(&self) -> bool {
        self.source.has_ended && self.taken == self.buffer.len()
    }

    /// Why the content ended early, if it did.
    pub fn into_error(self) -> Option<io::Error> {
        self.source.error
    }

    /// Buffers the next `most` bytes, as far as there are any, and says where they end.
    fn fill(&mut self, most: usize) -> usize {
        let end = self.taken + most;
        if self.buffer.len() < end && !self.source.has_ended {
            let missing = end - self.buffer.len();
            self.source.read_into(&mut self.buffer, missing);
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
