//! Listed sources as bytes, so that another process can scan the very same files and commits.

use std::borrow::Cow;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::options::Reading;
use super::sources::Sources;
use crate::archive::SavedArchive;
use crate::error::{Error, Result};
use crate::storage::{Buckets, StorageOptions};

/// The fastest of zstd's ordinary levels. Paths repeat so much that it is enough.
const LEVEL: i32 = 1;

#[derive(Deserialize, Serialize)]
struct Saved<'s> {
    entries: Cow<'s, [Entry]>,
    reading: Reading,
    unmatched_patterns: Vec<String>,
    archives: Vec<SavedArchive>,
}

impl Sources {
    /// The listing, with the content of bundles and of standard input, but no storage option and no
    /// credentials. Only the same release can restore it.
    ///
    /// # Errors
    ///
    /// Only for a fault in this library.
    pub fn save(&self) -> Result<Vec<u8>> {
        let saved = Saved {
            entries: Cow::Borrowed(&self.entries),
            reading: self.reading.clone(),
            unmatched_patterns: self.unmatched_patterns.clone(),
            archives: self.archives.iter().map(SavedArchive::of).collect(),
        };
        let mut bytes = Vec::new();
        let encoder = zstd::Encoder::new(&mut bytes, LEVEL).map_err(Error::internal)?;
        serde_json::to_writer(BufWriter::new(encoder.auto_finish()), &saved)
            .map_err(Error::internal)?;
        Ok(bytes)
    }

    /// The sources that [`Sources::save`] was called on. It lists and reads nothing.
    ///
    /// # Errors
    ///
    /// If the bytes are not from `save`, or the options give no client for an archive's bucket.
    pub fn restore(bytes: &[u8], storage: &StorageOptions) -> Result<Self> {
        let damaged = "a saved listing";
        let decoder = zstd::Decoder::with_buffer(bytes).map_err(Error::damaged(damaged))?;
        let saved: Saved =
            serde_json::from_reader(BufReader::new(decoder)).map_err(Error::damaged(damaged))?;
        let archives = saved.archives.into_iter().map(|archive| archive.restore(storage));
        Ok(Self {
            entries: saved.entries.into_owned().into(),
            buckets: Arc::new(Buckets::new(storage)),
            reading: saved.reading,
            unmatched_patterns: saved.unmatched_patterns,
            archives: archives.collect::<Result<_>>()?,
        })
    }
}
