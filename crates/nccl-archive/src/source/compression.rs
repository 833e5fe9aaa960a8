//! Opens gzip and zstd, and refuses what expands beyond belief.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use flate2::bufread::MultiGzDecoder;

use crate::work::Control;

/// Logs shrink some tens of times. A file may expand to so many bytes, and then this many times.
const FREE_BYTES: u64 = 1 << 28;
const MOST_RATIO: u64 = 500;

enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// It is told by content, like formats: names lie.
    fn of(first_bytes: &[u8]) -> Option<Self> {
        match first_bytes {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Compression::Zstd),
            // pzstd opens with a frame that is to be skipped.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            _ => None,
        }
    }
}

/// A file that is not compressed comes back as it is. `capacity` is that of the output's buffer.
pub(super) fn decompressed<'a>(
    mut stored: impl BufRead + 'a,
    capacity: usize,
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
    };
    Ok(Box::new(BufReader::with_capacity(capacity, Bounded { inner, taken, given: 0, control })))
}

/// Counts the bytes that a decoder takes.
struct Counted<R> {
    inner: R,
    taken: Rc<Cell<u64>>,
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
    control: &'a Control,
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.unless_stopped()?;
        if self.given > FREE_BYTES + MOST_RATIO * self.taken.get() {
            return Err(io::Error::other(format!(
                "it expands more than {MOST_RATIO} times; if it is a real log, decompress it first"
            )));
        }
        self.inner.read(buffer).inspect(|&count| self.given += count as u64)
    }
}
