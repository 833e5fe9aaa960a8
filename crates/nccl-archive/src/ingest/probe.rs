//! Answers the questions about source files that a verdict cannot settle from the ledger alone.

use std::fs::Metadata;
use std::io::{self, BufRead, Read};
use std::path::Path;

use crate::archive::ledger::Record;
use crate::digest::{Digest, Digesting};
use crate::source::{Opener, Place, SourceFile, modified};
use crate::storage::Buckets;
use crate::work::Control;

/// Whether an archived file still lies, unchanged, where it was met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    There,
    Gone,
    Unknown,
}

/// How a file's first bytes compare with an archived text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    /// They are that text, which has so many whole lines.
    Same {
        lines: i64,
    },
    Different,
}

/// Looks at one new file, and at the storage that it lies in.
pub(super) trait Probe {
    fn compare_start(&self, text: &Digest) -> io::Result<Start>;
    fn presence_of(&self, old: &Record) -> Presence;
}

/// The probe that really reads.
pub(super) struct FileProbe<'a> {
    pub file: &'a SourceFile,
    pub buckets: &'a Buckets,
}

impl Probe for FileProbe<'_> {
    fn compare_start(&self, text: &Digest) -> io::Result<Start> {
        let opener = Opener { buckets: self.buckets, control: &Control::default() };
        let content = opener.open(self.file)?.content()?;
        let mut start = Digesting::new(content.take(text.bytes));
        let mut lines = 0;
        loop {
            let buffer = start.fill_buf()?;
            if buffer.is_empty() {
                break;
            }
            lines += memchr::memchr_iter(b'\n', buffer).count() as i64;
            let length = buffer.len();
            start.consume(length);
        }
        Ok(if start.finish().has_content_of(text) {
            Start::Same { lines }
        } else {
            Start::Different
        })
    }

    fn presence_of(&self, old: &Record) -> Presence {
        match &self.file.place {
            Place::Local(_) => presence_on_disk(old),
            Place::Object(url) => presence_in_bucket(old, &url.bucket, self.buckets),
            Place::Member(_) if old.location.contains("://") => Presence::Unknown,
            Place::Member(_) => presence_on_disk(old),
        }
    }
}

/// Only the new file's own bucket is asked: the caller gave no leave to reach any other.
fn presence_in_bucket(old: &Record, bucket: &str, buckets: &Buckets) -> Presence {
    let key = old.location.strip_prefix(bucket).and_then(|rest| rest.strip_prefix('/'));
    let (Some(key), Ok(client)) = (key, buckets.get(bucket)) else { return Presence::Unknown };
    match client.head(key) {
        Ok(_) => Presence::There,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Presence::Gone,
        Err(_) => Presence::Unknown,
    }
}

fn presence_on_disk(old: &Record) -> Presence {
    let path = Path::new(&old.location);
    let is_real_path = path.canonicalize().is_ok_and(|real| real == path);
    let is_unchanged = |metadata: Metadata| {
        let modified_us = modified(&metadata).map(|time| time.timestamp_micros());
        metadata.is_dir() || modified_us == old.modified_us
    };
    if is_real_path && path.metadata().is_ok_and(is_unchanged) {
        Presence::There
    } else {
        Presence::Gone
    }
}
