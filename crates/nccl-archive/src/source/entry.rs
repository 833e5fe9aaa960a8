//! One listed file, and the way to its content.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use flate2::bufread::MultiGzDecoder;
use nccl_parse::{Dump, Kind, Origin, Parser};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::work::Control;

/// Small enough to stay in the processor's cache between the read and the parse.
const BUFFER_BYTES: usize = 1 << 18;
/// A file of records is held whole. NPKit's largest has 32 MiB.
const MOST_RECORD_BYTES: u64 = 1 << 29;

#[derive(Clone, Debug, Default)]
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
    /// The files of an NPKit dump, for which this entry is the folder.
    pub members: Vec<Entry>,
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

    pub fn is_dump(&self) -> bool {
        !self.members.is_empty()
    }

    /// The last part of the path by which it was reached.
    pub fn name(&self) -> &str {
        self.reached.rsplit('/').next().unwrap_or_default()
    }

    /// What the first `most` stored bytes hold.
    pub fn content<'a>(
        &self,
        control: &'a Control,
        most: u64,
    ) -> io::Result<(Origin, Box<dyn BufRead + 'a>)> {
        let (origin, file) = self.open()?;
        let capacity = file.limit().clamp(1, BUFFER_BYTES as u64) as usize;
        let stored =
            BufReader::with_capacity(capacity, Watched { inner: file.take(most), control });
        Ok((origin, decompressed(stored)?))
    }

    /// The start of a dump's file. Records can look like any magic number, so here the name decides.
    fn records(&self, control: &Control, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size.min(most).min(MOST_RECORD_BYTES) as usize);
        let content: Box<dyn Read> = match self.name().contains('.') {
            true => self.content(control, u64::MAX)?.1,
            false => Box::new(Watched { inner: self.open()?.1, control }),
        };
        content.take(most.min(MOST_RECORD_BYTES + 1)).read_to_end(&mut bytes)?;
        match bytes.len() as u64 > MOST_RECORD_BYTES {
            true => Err(io::Error::other("it is far larger than any buffer of NPKit")),
            false => Ok(bytes),
        }
    }

    /// Parses the first `most` stored bytes, or a whole dump.
    pub fn parse(&self, parser: &mut Parser, control: &Control, most: u64) -> Option<Kind> {
        if self.is_dump() {
            let files = self.members.iter().map(|member| (member.name(), member.size)).collect();
            let read = |index: usize, most| self.members[index].records(control, most);
            return parser
                .parse_dump(self.origin(self.size, self.modified), &Dump { files, read: &read });
        }
        match self.content(control, most) {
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
