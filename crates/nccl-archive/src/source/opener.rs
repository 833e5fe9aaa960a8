//! Opens source files, on disk, in a bucket or in memory.
//! All their bytes pass through here, so this is also where progress is counted and where reading
//! ends once the work is stopped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use super::compression::{Expansion, decompressed};
use super::file::{Place, SourceFile, Stat};
use crate::error::Error;
use crate::storage::{Buckets, ObjectUrl};
use crate::work::Control;

/// It holds most files whole. The larger reads of a huge one bypass it, which spares a copy.
const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) struct Opener<'a> {
    pub buckets: &'a Buckets,
    pub control: &'a Control,
}

/// A file as it is now. What is appended while it is read belongs to a later `file_id`.
pub(crate) struct Opened<'a> {
    pub stat: Stat,
    stored: Stored<'a>,
}

impl<'a> Opener<'a> {
    pub fn open(self, file: &'a SourceFile) -> io::Result<Opened<'a>> {
        let (stat, inner): (Stat, Box<dyn Read + Send>) = match &file.place {
            Place::Local(path) => {
                let handle = File::open(path)?;
                (Stat::of(&handle.metadata()?), Box::new(handle))
            }
            Place::Object(url) => (file.stat, self.download(url)?),
            Place::Member(member) => (file.stat, member.open()?),
        };
        Ok(Opened { stat, stored: Stored { inner, place: &file.place, control: self.control } })
    }

    fn download(self, url: &ObjectUrl) -> io::Result<Box<dyn Read + Send>> {
        self.control.unless_stopped()?;
        let bucket = self.buckets.get(&url.bucket).map_err(|error| {
            // Options that give no client are no fault of this file.
            let reason = io::Error::other(error.to_string());
            self.control.fail(error);
            reason
        })?;
        let download = bucket.download(&url.key);
        Ok(Box::new(
            download.inspect_err(|error| stop_if_server_is_away(url, error, self.control))?,
        ))
    }
}

impl<'a> Opened<'a> {
    /// Its bytes as they are stored.
    pub fn raw(self) -> impl Read + 'a {
        self.stored.take(self.stat.size)
    }

    /// What it holds, decompressed.
    pub fn content(self) -> io::Result<Box<dyn BufRead + Send + 'a>> {
        let control = self.stored.control;
        let capacity = self.stat.size.clamp(1, BUFFER_BYTES as u64) as usize;
        let share = match self.stored.place {
            Place::Member(member) => member.most_expanded_bytes,
            Place::Local(_) | Place::Object(_) => None,
        };
        let expansion =
            share.map_or(Expansion::FILE, |free_bytes| Expansion { free_bytes, ratio: 0 });
        let stored = BufReader::with_capacity(capacity, self.raw());
        Ok(Box::new(decompressed(stored, BUFFER_BYTES, expansion, control)?))
    }
}

/// A server that stays away after all retries is no fault of one file, and ends the whole work.
fn stop_if_server_is_away(url: &ObjectUrl, error: &io::Error, control: &Control) {
    if error.kind() == io::ErrorKind::Other {
        control.fail(Error::io("read", url)(io::Error::other(error.to_string())));
    }
}

struct Stored<'a> {
    inner: Box<dyn Read + Send>,
    place: &'a Place,
    control: &'a Control,
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.unless_stopped()?;
        let result = self.inner.read(buffer);
        match (&result, self.place) {
            (Ok(count), _) => self.control.advance(*count as u64),
            (Err(error), Place::Object(url)) => stop_if_server_is_away(url, error, self.control),
            (Err(_), Place::Local(_) | Place::Member(_)) => {}
        }
        result
    }
}
