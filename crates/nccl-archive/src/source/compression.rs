//! Opens gzip, zstd, xz and bzip2, and refuses what expands beyond belief.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bzip2::bufread::MultiBzDecoder;
use either::Either;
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
pub(super) fn decompressed<R: BufRead>(
    mut stored: R,
    capacity: usize,
    expansion: Expansion,
    control: &Control,
) -> io::Result<Decompressed<'_, R>> {
    let Some(compression) = Compression::of(stored.fill_buf()?) else {
        return Ok(Either::Left(stored));
    };
    let taken = ByteCount::default();
    let stored = Counted { inner: stored, taken: taken.clone() };
    let decoder = match compression {
        Compression::Gzip => Decoder::Gzip(Box::new(MultiGzDecoder::new(stored))),
        Compression::Zstd => Decoder::Zstd(zstd::Decoder::with_buffer(stored)?),
        Compression::Xz => Decoder::Xz(MultiXzDecoder::new(stored)),
        Compression::Bzip2 => Decoder::Bzip2(MultiBzDecoder::new(stored)),
    };
    let bounded = Bounded { decoder, taken, given: 0, expansion, control };
    Ok(Either::Right(BufReader::with_capacity(capacity, bounded)))
}

/// It is no trait object, so that it can go to another thread whenever `R` can.
pub(super) type Decompressed<'a, R> = Either<R, BufReader<Bounded<'a, R>>>;

enum Decoder<R> {
    Gzip(Box<MultiGzDecoder<R>>),
    Zstd(zstd::Decoder<'static, R>),
    Xz(MultiXzDecoder<R>),
    Bzip2(MultiBzDecoder<R>),
}

/// A count that its clones share.
#[derive(Clone, Default)]
pub(super) struct ByteCount(Arc<AtomicU64>);

impl ByteCount {
    pub fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Counts the bytes that a decoder takes.
pub(super) struct Counted<R> {
    pub inner: R,
    pub taken: ByteCount,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&count| self.taken.add(count))
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.taken.add(count);
        self.inner.consume(count);
    }
}

/// Fails once a decoder has given too much for what it has taken.
pub(super) struct Bounded<'a, R> {
    decoder: Decoder<Counted<R>>,
    taken: ByteCount,
    given: u64,
    expansion: Expansion,
    control: &'a Control,
}

impl<R: BufRead> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.unless_stopped()?;
        self.expansion.check(self.taken.get(), self.given)?;
        let count = match &mut self.decoder {
            Decoder::Gzip(decoder) => decoder.read(buffer),
            Decoder::Zstd(decoder) => decoder.read(buffer),
            Decoder::Xz(decoder) => decoder.read(buffer),
            Decoder::Bzip2(decoder) => decoder.read(buffer),
        }?;
        self.given += count as u64;
        Ok(count)
    }
}
