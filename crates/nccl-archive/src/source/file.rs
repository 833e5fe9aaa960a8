//! What is known of a source file before it is read: where it lies, its names, size and labels.
//!
//! This is plain data without clients or credentials, so it can be sent to another machine.

use std::ffi::OsString;
use std::fs::Metadata;
use std::path::Path;
use std::time::UNIX_EPOCH;

use chrono::{DateTime, Utc};
use nccl_parse::Origin;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::member::Member;
use crate::storage::ObjectUrl;

/// Where a file's bytes lie.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) enum Place {
    /// An absolute path with links resolved. Serde would refuse a `PathBuf` that is not UTF-8.
    Local(OsString),
    Object(ObjectUrl),
    Member(Box<Member>),
}

impl Place {
    /// The folder that it lies in.
    pub fn parent(&self) -> Self {
        match self {
            Place::Local(path) => {
                Place::Local(Path::new(path).parent().unwrap_or(Path::new("")).into())
            }
            Place::Object(url) => Place::Object(url.parent()),
            Place::Member(member) => {
                let (folder, _) = member.location.rsplit_once('/').unwrap_or_default();
                Place::Member(Box::new(Member::at(folder.to_owned())))
            }
        }
    }

    /// The `location` column.
    pub fn location(&self) -> String {
        match self {
            Place::Local(path) => path.to_string_lossy().into_owned(),
            Place::Object(url) => url.to_string(),
            Place::Member(member) => member.location.clone(),
        }
    }

    fn hash_with_seed(&self, seed: u64) -> u64 {
        match self {
            Place::Local(path) => xxh3_64_with_seed(path.as_encoded_bytes(), seed),
            Place::Object(url) => xxh3_64_with_seed(url.to_string().as_bytes(), seed),
            Place::Member(member) => {
                xxh3_64_with_seed(member.location.as_bytes(), seed ^ member.hash)
            }
        }
    }
}

/// The size and the time of the last change, which tell one state of a file from another.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Stat {
    /// As stored.
    pub size: u64,
    pub modified: Option<DateTime<Utc>>,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: modified(metadata) }
    }
}

pub(crate) fn modified(metadata: &Metadata) -> Option<DateTime<Utc>> {
    // The conversion that chrono offers panics on times that a file system can hold.
    let since_epoch = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    DateTime::from_timestamp(since_epoch.as_secs().try_into().ok()?, since_epoch.subsec_nanos())
}

/// A file, or the folder of a dump.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct SourceFile {
    pub place: Place,
    /// The absolute path or URL by which it was reached, which gives its labels and its order.
    pub reached: String,
    /// The `file` column: its path below the source.
    pub relative: String,
    /// As it was listed.
    pub stat: Stat,
    pub labels: Vec<Option<String>>,
}

impl SourceFile {
    /// The last part of the path by which it was reached.
    pub fn name(&self) -> &str {
        self.reached.rsplit('/').next().unwrap_or_default()
    }

    /// The `file_id` that it had when it was listed.
    pub fn id(&self) -> i64 {
        self.id_at(self.stat)
    }

    fn id_at(&self, stat: Stat) -> i64 {
        let micros = stat.modified.map_or(0, |time| time.timestamp_micros());
        let seed = xxh3_64_with_seed(&micros.to_le_bytes(), stat.size);
        self.place.hash_with_seed(seed) as i64
    }

    /// What its rows say of it, if it is read in this state.
    pub fn origin(&self, stat: Stat) -> Origin {
        Origin {
            file: self.relative.clone(),
            file_id: self.id_at(stat),
            labels: self.labels.clone(),
            location: Some(self.place.location()),
            bytes: stat.size.try_into().ok(),
            modified_at: stat.modified,
        }
    }
}
