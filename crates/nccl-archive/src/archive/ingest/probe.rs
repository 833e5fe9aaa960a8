//! Answers the questions about source files that a verdict cannot settle from the ledger alone.

use std::io::{self, BufRead, Read};
use std::path::Path;

use crate::archive::ledger::Record;
use crate::source::{Digest, Digesting, Entry, modified};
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

impl Probe for Entry {
    fn compare_start(&self, text: &Digest) -> io::Result<Start> {
        let control = Control::default();
        let (_, content) = self.content(&control)?;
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
        Ok(if start.finish().is(text) { Start::Same { lines } } else { Start::Different })
    }

    fn presence_of(&self, old: &Record) -> Presence {
        let Some(bucket) = &self.bucket else { return presence_on_disk(old) };
        let key = old.location.strip_prefix(&bucket.url).and_then(|key| key.strip_prefix('/'));
        match key.map(|key| bucket.head(key)) {
            Some(Ok(_)) => Presence::There,
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Presence::Gone,
            _ => Presence::Unknown,
        }
    }
}

fn presence_on_disk(old: &Record) -> Presence {
    let path = Path::new(&old.location);
    let stayed = path.canonicalize().is_ok_and(|real| real == path)
        && path.metadata().is_ok_and(|now| {
            now.is_dir() || modified(&now).map(|time| time.timestamp_micros()) == old.modified_us
        });
    if stayed { Presence::There } else { Presence::Gone }
}
