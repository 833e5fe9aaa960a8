//! One listed file, and the way to its content.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use nccl_parse::{Dump, Origin, Outcome, Parser};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::compression::decompressed;
use super::digest::{Digest, Digesting, Member};
use crate::Error;
use crate::storage::Bucket;
use crate::work::Control;

/// Small enough to stay in the processor's cache between the read and the parse.
const BUFFER_BYTES: usize = 1 << 18;
/// A file of records is held whole. NPKit's largest has 32 MiB.
const MOST_RECORD_BYTES: u64 = 1 << 27;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Entry {
    /// Absolute, with links resolved; or a URL.
    pub path: OsString,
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
    #[serde(skip)]
    pub bucket: Option<Arc<Bucket>>,
}

pub(crate) fn modified(metadata: &Metadata) -> Option<DateTime<Utc>> {
    // The conversion that chrono offers panics on times that a file system can hold.
    let since = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    DateTime::from_timestamp(since.as_secs().try_into().ok()?, since.subsec_nanos())
}

/// A file as it was parsed.
pub(crate) struct Parsed {
    pub origin: Origin,
    pub outcome: Outcome,
    /// `None` unless all the content that can be had was read.
    pub digest: Option<Digest>,
}

impl Entry {
    /// The `file_id` that the file had when it was listed.
    pub fn id(&self) -> i64 {
        self.id_at(self.size, self.modified)
    }

    /// The work of reading the file, in bytes. Opening one is worth thousands, and a request more.
    pub fn cost(&self) -> u64 {
        let opening = if self.bucket.is_some() { 1 << 16 } else { 1 << 13 };
        // Records and XML give the most rows for their bytes; compressed text has more than it shows.
        let packed = super::uncompressed_name(&self.reached) != self.reached;
        let weight = if packed || self.is_dump() || self.reached.ends_with(".xml") { 6 } else { 1 };
        self.size.saturating_mul(weight) + opening * self.members.len().max(1) as u64
    }

    fn id_at(&self, size: u64, modified: Option<DateTime<Utc>>) -> i64 {
        let micros = modified.map_or(0, |time| time.timestamp_micros());
        let state = xxh3_64_with_seed(&micros.to_le_bytes(), size);
        xxh3_64_with_seed(self.path.as_encoded_bytes(), state) as i64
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

    pub fn is_dump(&self) -> bool {
        !self.members.is_empty()
    }

    /// The last part of the path by which it was reached.
    pub fn name(&self) -> &str {
        self.reached.rsplit('/').next().unwrap_or_default()
    }

    /// The file as it is now. What is appended while it is read belongs to a later `file_id`.
    pub fn open<'a>(&'a self, control: &'a Control) -> io::Result<(Origin, io::Take<Stored<'a>>)> {
        let mut stored = Stored { inner: Box::new(io::empty()), entry: self, control };
        let (mut size, mut time) = (self.size, self.modified);
        if let Some(fault) = &self.fault {
            return Err(io::Error::other(fault.clone()));
        } else if let Some(bucket) = &self.bucket {
            control.unless_stopped()?;
            let download = bucket.download(&self.reached[bucket.url.len() + 1..]);
            stored.inner = Box::new(download.map_err(|error| stored.failed(error))?);
        } else {
            let file = File::open(&self.path)?;
            let metadata = file.metadata()?;
            (size, time, stored.inner) = (metadata.len(), modified(&metadata), Box::new(file));
        }
        Ok((self.origin(size, time), stored.take(size)))
    }

    /// What the file holds, decompressed.
    pub fn content<'a>(
        &'a self,
        control: &'a Control,
    ) -> io::Result<(Origin, Box<dyn BufRead + 'a>)> {
        let (origin, stored) = self.open(control)?;
        let capacity = stored.limit().clamp(1, BUFFER_BYTES as u64) as usize;
        Ok((
            origin,
            decompressed(BufReader::with_capacity(capacity, stored), BUFFER_BYTES, control)?,
        ))
    }

    /// The start of a dump's file. Records can look like any magic number, so here the name decides.
    fn records(&self, control: &Control, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size.min(most).min(MOST_RECORD_BYTES) as usize);
        let content: Box<dyn Read> = match self.name().contains('.') {
            true => self.content(control)?.1,
            false => Box::new(self.open(control)?.1),
        };
        content.take(most.min(MOST_RECORD_BYTES + 1)).read_to_end(&mut bytes)?;
        match bytes.len() as u64 > MOST_RECORD_BYTES {
            true => Err(io::Error::other("it has over 128 MiB, far more than any buffer of NPKit")),
            false => Ok(bytes),
        }
    }

    /// Parses the file or the dump. Only if it is to `digest` it too, it says what it found.
    pub fn parse(&self, parser: &mut Parser, control: &Control, digest: bool) -> Option<Parsed> {
        let listed = || self.origin(self.size, self.modified);
        let keep = |origin: &Origin| digest.then(|| origin.clone());
        let (origin, outcome, digest) = if self.is_dump() {
            let members = Mutex::new(Vec::new());
            let read = |index: usize, most| {
                let member = &self.members[index];
                let bytes = member.records(control, most)?;
                if digest && (bytes.len() as u64) < most {
                    let member = Member::new(member.name(), &bytes);
                    members.lock().into_iter().for_each(|mut members| members.push(member));
                }
                Ok(bytes)
            };
            let files = self.members.iter().map(|member| (member.name(), member.size)).collect();
            let outcome = parser.parse_dump(listed(), &Dump { files, read: &read });
            (keep(&listed()), outcome, members.into_inner().ok().map(Digest::of_dump))
        } else {
            match self.content(control) {
                Ok((origin, mut content)) if !digest => {
                    (None, parser.parse(origin, &mut content), None)
                }
                Ok((origin, content)) => {
                    let mut content = Digesting::new(content);
                    let (kept, outcome) = (keep(&origin), parser.parse(origin, &mut content));
                    // A parser leaves a file that is none of ours after its first bytes.
                    let all = !outcome.whole || content.fill_buf().is_ok_and(<[u8]>::is_empty);
                    (kept, outcome, all.then(|| content.finish()))
                }
                Err(error) => (keep(&listed()), parser.unreadable(listed(), error), None),
            }
        };
        origin.map(|origin| Parsed { origin, outcome, digest })
    }
}

/// A file's bytes as stored. It counts what is read, and gives up when the job is stopped.
pub(crate) struct Stored<'a> {
    inner: Box<dyn Read>,
    entry: &'a Entry,
    control: &'a Control,
}

impl Stored<'_> {
    /// A server that stays away after all retries is no fault of this file, and ends the whole job.
    fn failed(&self, error: io::Error) -> io::Error {
        if self.entry.bucket.is_some() && error.kind() == io::ErrorKind::Other {
            let cause = io::Error::other(error.to_string());
            self.control.fail(Error::io("read", &self.entry.reached)(cause));
        }
        error
    }
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.unless_stopped()?;
        let count = self.inner.read(buffer).map_err(|error| self.failed(error))?;
        self.control.advance(count as u64);
        Ok(count)
    }
}
