//! One listed file, and the way to its content.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use flate2::bufread::MultiGzDecoder;
use nccl_parse::{Kind, Origin, Parser};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::work::Control;

/// Small enough to stay in the processor's cache between the read and the parse.
const BUFFER_BYTES: usize = 1 << 18;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// Absolute, with links resolved.
    pub path: PathBuf,
    /// The absolute path by which the file was reached, which gives its labels and its order.
    pub reached: String,
    /// The path below the source.
    pub file: String,
    pub size: u64,
    pub modified: Option<DateTime<Utc>>,
    pub labels: Vec<Option<String>>,
    /// Why the listing already knows that it cannot be read.
    pub fault: Option<String>,
}

pub(super) fn modified(metadata: &Metadata) -> Option<DateTime<Utc>> {
    // The conversion that chrono offers panics on times that a file system can hold.
    let since = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    DateTime::from_timestamp(since.as_secs().try_into().ok()?, since.subsec_nanos())
}

impl Entry {
    /// The `file_id` that the file had when it was listed.
    pub fn id(&self) -> i64 {
        self.id_at(self.size, self.modified)
    }

    /// The work of reading the file, in bytes. Opening one is worth a few thousand.
    pub fn cost(&self) -> u64 {
        self.size + 4096
    }

    fn id_at(&self, size: u64, modified: Option<DateTime<Utc>>) -> i64 {
        let micros = modified.map_or(0, |time| time.timestamp_micros());
        let state = xxh3_64_with_seed(&micros.to_le_bytes(), size);
        xxh3_64_with_seed(self.path.as_os_str().as_encoded_bytes(), state) as i64
    }

    fn origin(&self, size: u64, modified: Option<DateTime<Utc>>) -> Origin {
        Origin {
            file: self.file.clone(),
            file_id: self.id_at(size, modified),
            labels: self.labels.clone(),
            location: Some(self.path.to_string_lossy().into_owned()),
            bytes: size.try_into().ok().filter(|_| self.fault.is_none()),
            modified_at: modified,
        }
    }

    /// The file as it is now. What is appended while it is read belongs to a later `file_id`.
    pub fn open(&self) -> io::Result<(Origin, io::Take<File>)> {
        if let Some(fault) = &self.fault {
            return Err(io::Error::other(fault.clone()));
        }
        let file = File::open(&self.path)?;
        let metadata = file.metadata()?;
        Ok((self.origin(metadata.len(), modified(&metadata)), file.take(metadata.len())))
    }

    /// Parses the first `most` stored bytes.
    pub fn parse(&self, parser: &mut Parser, control: &Control, most: u64) -> Option<Kind> {
        let opened = self.open().and_then(|(origin, file)| {
            let capacity = file.limit().clamp(1, BUFFER_BYTES as u64) as usize;
            let stored = Watched { inner: file.take(most), control };
            Ok((origin, decompressed(BufReader::with_capacity(capacity, stored))?))
        });
        match opened {
            Ok((origin, mut content)) => parser.parse(origin, &mut content),
            Err(error) => {
                parser.unreadable(self.origin(self.size, self.modified), error);
                None
            }
        }
    }
}

/// Compression is told by content, like formats: names lie.
fn decompressed<'a>(mut stored: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let inner: Box<dyn Read> = match stored.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stored)),
        // pzstd opens with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(stored)?)
        }
        _ => return Ok(Box::new(stored)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, inner)))
}

/// Counts what is read, and gives up when the job is stopped.
struct Watched<'a, R> {
    inner: R,
    control: &'a Control,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.control.is_stopped() {
            return Err(io::Error::other("the work was stopped"));
        }
        let count = self.inner.read(buffer)?;
        self.control.advance(count as u64);
        Ok(count)
    }
}
