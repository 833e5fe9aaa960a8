//! Collects the files of one bundle as they go by, those of bundles within it too, and keeps the
//! limits that hold for them all together.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};

use chrono::{DateTime, Utc};
use nccl_parse::Dump;

use super::collector::{Collector, Header};
use super::held::{BUFFER_BYTES, Format, Head, Held, MOST_HELD_BYTES, hold};
use super::names::{self, Role};
use super::{tar, zip};
use crate::source::compression::{ByteCount, Counted, Expansion, decompressed};
use crate::source::entry::Entry;
use crate::source::file::{Place, SourceFile, Stat};
use crate::source::member::Member;
use crate::work::Control;

const MOST_FILES: usize = 1_000_000;
const MOST_PATH_BYTES: usize = 4096;
/// A bundle in a bundle in a bundle.
const MOST_DEPTH: usize = 3;

#[derive(Clone)]
struct Found {
    modified: Option<DateTime<Utc>>,
    /// Or why it cannot be read.
    held: Result<Held, String>,
}

/// How many bytes went into the outermost bundle's reader, and how many its files have given.
#[derive(Clone, Default)]
struct Meter {
    taken: ByteCount,
    given: ByteCount,
}

impl Meter {
    fn check(&self) -> io::Result<()> {
        Expansion::FILE.check(self.taken.get(), self.given.get())
    }
}

struct Metered<'r> {
    inner: &'r mut dyn Read,
    meter: Meter,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.meter.check()?;
        let count = self.inner.read(buffer)?;
        self.meter.given.add(count);
        Ok(count)
    }
}

#[derive(Default)]
pub(super) struct Contents {
    /// By path. As in unpacking, a later file takes the place of an earlier one.
    files: BTreeMap<String, Found>,
    /// The path that each link in a dump leads to.
    links: BTreeMap<String, String>,
    /// The paths of the inner bundles that are being read, outermost first.
    inner_bundles: Vec<String>,
    held_bytes: u64,
    meter: Meter,
}

impl Contents {
    pub fn new(head_bytes: usize) -> Self {
        let contents = Self::default();
        contents.meter.taken.add(head_bytes);
        contents
    }

    /// What was whole before an error is kept.
    pub fn add_outermost(&mut self, head: &Head, rest: &mut dyn Read) -> io::Result<()> {
        let mut counted = Counted { inner: rest, taken: self.meter.taken.clone() };
        self.add_bundle(head, &mut counted)
    }

    fn add_bundle(&mut self, head: &Head, rest: &mut dyn Read) -> io::Result<()> {
        let control = Control::default();
        let stored = BufReader::with_capacity(BUFFER_BYTES, head.bytes.as_slice().chain(rest));
        let mut content = decompressed(stored, BUFFER_BYTES, Expansion::FILE, &control)?;
        let result = match head.format() {
            Some(Format::Zip) => zip::read(&mut content, self),
            Some(Format::Tar) | None => tar::read(&mut content, self),
        };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other(format!("the bundle is cut short ({error})"))
            }
            _ => error,
        })
    }

    fn drain(bytes: &mut Metered) -> io::Result<()> {
        io::copy(bytes, &mut io::sink()).map(drop)
    }

    /// The path below the outermost bundle, unless one more file would be past the limits.
    fn path_of(&self, written: &str) -> io::Result<String> {
        if written.len() > MOST_PATH_BYTES {
            return Err(io::Error::other("a path in it has over 4,096 bytes"));
        }
        if self.files.len() + self.links.len() >= MOST_FILES {
            return Err(io::Error::other("it has over a million files; unpack it first"));
        }
        let mut path = names::tidy(written);
        if path.is_empty() {
            path.push('_');
        }
        Ok(match self.inner_bundles.last() {
            Some(bundle) => format!("{bundle}/{path}"),
            None => path,
        })
    }

    fn keep(
        &mut self,
        path: &str,
        modified: Option<DateTime<Utc>>,
        bytes: &mut dyn Read,
    ) -> io::Result<()> {
        if names::is_macos_attributes(path) {
            return Ok(());
        }
        let head = Head::read(bytes)?;
        if names::is_bundle_name(path) && head.format().is_some() {
            if let Err(error) = self.add_inner_bundle(path, &head, bytes) {
                let found = Found { modified, held: Err(error.to_string()) };
                self.files.insert(path.to_owned(), found);
            }
            return Ok(());
        }
        let held = hold(path, &head, bytes, MOST_HELD_BYTES - self.held_bytes)?;
        self.held_bytes += held.member.held.len() as u64;
        self.files.insert(path.to_owned(), Found { modified, held: Ok(held) });
        Ok(())
    }

    fn add_inner_bundle(&mut self, path: &str, head: &Head, rest: &mut dyn Read) -> io::Result<()> {
        if self.inner_bundles.len() + 1 == MOST_DEPTH {
            return Err(io::Error::other("it is a bundle within three others; unpack them first"));
        }
        self.inner_bundles.push(path.to_owned());
        let result = self.add_bundle(head, rest);
        self.inner_bundles.pop();
        result
    }

    pub fn into_entries(mut self, bundle: &SourceFile, role: Role) -> Vec<Entry> {
        for (path, target) in std::mem::take(&mut self.links) {
            let missing = || Found {
                modified: None,
                held: Err("it is a link to a file that the bundle lacks".to_owned()),
            };
            let found = self.files.get(&target).cloned().unwrap_or_else(missing);
            self.files.insert(path, found);
        }
        self.share_expansion();
        let entry = |(path, found): (String, Found)| found.into_entry(&path, bundle, role);
        self.files.into_iter().map(entry).collect()
    }

    /// Compressed files share, by their sizes, what the bundle may still expand to.
    fn share_expansion(&mut self) {
        let most_bytes = Expansion::FILE.most_bytes(self.meter.taken.get());
        let spare_bytes = most_bytes.saturating_sub(self.meter.given.get());
        let held = self.files.values_mut().filter_map(|found| found.held.as_mut().ok());
        let compressed: Vec<&mut Held> = held.filter(|held| held.is_compressed).collect();
        let total_size: u64 = compressed.iter().map(|held| held.size).sum();
        for held in compressed {
            let share = spare_bytes as f64 * held.size as f64 / total_size as f64;
            held.member.most_expanded_bytes = Some(share as u64);
        }
    }
}

impl Collector for Contents {
    fn add_file(&mut self, header: &Header, bytes: &mut dyn Read) -> io::Result<()> {
        let path = self.path_of(&header.path)?;
        let mut bytes = Metered { inner: bytes, meter: self.meter.clone() };
        let result = self.keep(&path, header.modified, &mut bytes);
        result
            .and_then(|()| Self::drain(&mut bytes))
            .map_err(|error| io::Error::new(error.kind(), format!("at {path}: {error}")))
    }

    fn skip(&self, bytes: &mut dyn Read) -> io::Result<()> {
        Self::drain(&mut Metered { inner: bytes, meter: self.meter.clone() })
    }

    fn add_unreadable(&mut self, header: &Header, reason: String) -> io::Result<()> {
        let path = self.path_of(&header.path)?;
        if !names::is_macos_attributes(&path) {
            self.files.insert(path, Found { modified: header.modified, held: Err(reason) });
        }
        Ok(())
    }

    fn add_link(&mut self, path: &str, target: &str) -> io::Result<()> {
        let path = self.path_of(path)?;
        if Dump::holds(names::last_name(&path)) {
            let target = self.path_of(target)?;
            self.links.insert(path, target);
        }
        Ok(())
    }
}

impl Found {
    fn into_entry(self, path: &str, bundle: &SourceFile, role: Role) -> Entry {
        let location = format!("{}/{path}", bundle.place.location());
        let file = |member: Member, size: u64| SourceFile {
            place: Place::Member(Box::new(member)),
            reached: format!("{}/{path}", bundle.reached),
            relative: match role {
                Role::WholeSource => path.to_owned(),
                Role::AmongOthers => format!("{}/{path}", bundle.relative),
            },
            stat: Stat { size, modified: self.modified },
            labels: Vec::new(),
        };
        match self.held {
            Ok(held) => Entry::File(file(Member { location, ..held.member }, held.size)),
            Err(reason) => Entry::Unreadable { file: file(Member::at(location), 0), reason },
        }
    }
}
