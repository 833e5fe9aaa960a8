//! Opens gzip, zstd, xz and bzip2, and refuses what expands beyond belief.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;

use super::xz::MultiXzDecoder;
use crate::work::Control;

const MOST_RATIO: u64 = 500;

/// A file may expand to `free_bytes`, and beyond that `ratio` times.
#[derive(Clone, Copy)]
pub(super) struct Expansion {
    pub free_bytes: u64,
    pub ratio: u64,
}

impl Expansion {
    /// Logs shrink some tens of times.
    pub const FILE: Self = Self { free_bytes: 1 << 28, ratio: MOST_RATIO };

    pub fn most_bytes(self, taken: u64) -> u64 {
        self.free_bytes + self.ratio * taken
    }

    pub fn check(self, taken: u64, given: u64) -> io::Result<()> {
        if given > self.most_bytes(taken) {
            return Err(io::Error::other(format!(
                "it expands more than {MOST_RATIO} times; if it is a real log, decompress it first"
            )));
        }
        Ok(())
    }
}

enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    /// It is told by content, like formats: names lie.
    fn of(first_bytes: &[u8]) -> Option<Self> {
        match first_bytes {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Compression::Zstd),
            // pzstd opens with a frame that is to be skipped.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
            // After the level comes the mark of a block, or that of the end.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, ..] => Some(Compression::Bzip2),
            _ => None,
        }
    }
}

pub(super) fn is_compressed(first_bytes: &[u8]) -> bool {
    Compression::of(first_bytes).is_some()
}

/// A file that is not compressed comes back as it is. `capacity` is that of the output's buffer.
pub(super) fn decompressed<'a>(
    mut stored: impl BufRead + 'a,
    capacity: usize,
    expansion: Expansion,
    control: &'a Control,
) -> io::Result<Box<dyn BufRead + 'a>> {
    let Some(compression) = Compression::of(stored.fill_buf()?) else {
        return Ok(Box::new(stored));
    };
    let taken = Rc::new(Cell::new(0));
    let stored = Counted { inner: stored, taken: Rc::clone(&taken) };
    let inner: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(MultiGzDecoder::new(stored)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?),
        Compression::Xz => Box::new(MultiXzDecoder::new(stored)),
        Compression::Bzip2 => Box::new(MultiBzDecoder::new(stored)),
    };
    let bounded = Bounded { inner, taken, given: 0, expansion, control };
    Ok(Box::new(BufReader::with_capacity(capacity, bounded)))
}

/// Counts the bytes that a decoder takes.
pub(super) struct Counted<R> {
    pub inner: R,
    pub taken: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&count| self.taken.update(|old| old + count as u64))
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.taken.update(|old| old + count as u64);
        self.inner.consume(count);
    }
}

/// Fails once a decoder has given too much for what it has taken.
struct Bounded<'a> {
    inner: Box<dyn Read + 'a>,
    taken: Rc<Cell<u64>>,
    given: u64,
    expansion: Expansion,
    control: &'a Control,
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.unless_stopped()?;
        self.expansion.check(self.taken.get(), self.given)?;
        self.inner.read(buffer).inspect(|&count| self.given += count as u64)
    }
}
