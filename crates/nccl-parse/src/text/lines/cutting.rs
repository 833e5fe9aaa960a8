//! Cuts a file into blocks at its line ends. Only the last block may lack one.

use memchr::memrchr2;

use super::block::MOST_LINE_BYTES;
use crate::input::{CHUNK_BYTES, Input};

/// A fuzzer's inputs are short, and must make many blocks too.
const FIRST_BLOCK_BYTES: usize = if cfg!(fuzzing) { 1 << 12 } else { CHUNK_BYTES };
/// Small enough for the cache, and large enough to be worth waking a thread for.
const MOST_BLOCK_BYTES: usize = if cfg!(fuzzing) { 1 << 8 } else { 1 << 19 };

pub(super) struct Cutter<'i, 'a> {
    input: &'i mut Input<'a>,
    /// The start of a line whose end has not been read yet.
    partial: Vec<u8>,
    /// It doubles, so that a file of middling size does not get a large block.
    block_bytes: usize,
}

impl<'i, 'a> Cutter<'i, 'a> {
    pub fn new(input: &'i mut Input<'a>) -> Self {
        Self { input, partial: Vec::new(), block_bytes: FIRST_BLOCK_BYTES }
    }

    pub fn has_ended(&self) -> bool {
        self.input.is_used_up() && self.partial.is_empty()
    }
}

impl Iterator for Cutter<'_, '_> {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let mut block = std::mem::take(&mut self.partial);
        loop {
            let start = block.len();
            self.input.append_to(&mut block, self.block_bytes);
            self.block_bytes = (2 * self.block_bytes).min(MOST_BLOCK_BYTES);
            if self.input.is_used_up() {
                return Some(block).filter(|block| !block.is_empty());
            }
            if let Some(line_end) = memrchr2(b'\n', b'\r', &block[start..]) {
                self.partial = block.split_off(start + line_end + 1);
                return Some(block);
            }
            // One byte past the limit is enough to know that the line is too long.
            block.truncate(MOST_LINE_BYTES + 1);
        }
    }
}
