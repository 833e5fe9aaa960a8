//! An entry is what one worker opens and parses in one go.
//!
//! Only this module tells the kinds of entry apart. Others ask for an entry's source files, its
//! cost, or for it to be parsed, so a new kind is a variant here and a step in the listing.

use std::io::{self, BufRead, Read};
use std::slice;
use std::sync::{Mutex, PoisonError};

use log::debug;
use nccl_parse::{Dump, Origin, Outcome, Parser};
use serde::{Deserialize, Serialize};

use super::file::{Place, SourceFile};
use super::opener::{Opened, Opener};
use crate::digest::{Digest, Digesting, Member};
use crate::storage::uncompressed_name;

/// A file of records is held whole. NPKit's largest has 32 MiB.
const MOST_RECORD_BYTES: u64 = 1 << 27;
/// Opening a file takes as long as parsing so many bytes.
const OPENING_COST: u64 = 1 << 13;
const REQUEST_COST: u64 = 1 << 16;
/// Records and XML give the most rows for their bytes; compressed text has more than it shows.
const DENSE_BYTE_COST: u64 = 6;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) enum Entry {
    File(SourceFile),
    /// An NPKit dump. Its rows are those of the folder, and its members are files or unreadable.
    Dump {
        folder: SourceFile,
        members: Vec<Entry>,
    },
    /// The listing already knows that it cannot be read. It becomes a row of `problems`.
    Unreadable {
        file: SourceFile,
        reason: String,
    },
}

/// A source file as it was parsed.
pub(crate) struct Parsed {
    pub origin: Origin,
    pub outcome: Outcome,
    pub is_dump: bool,
    /// `None` unless all the content that can be had was read.
    pub digest: Option<Digest>,
}

/// An entry's text, decompressed, and what its rows say of it.
pub(super) struct Content<'a> {
    pub origin: Origin,
    pub reader: Box<dyn BufRead + Send + 'a>,
}

impl Entry {
    /// The file or folder that it was listed as.
    pub fn listed(&self) -> &SourceFile {
        match self {
            Entry::File(file) | Entry::Unreadable { file, .. } => file,
            Entry::Dump { folder, .. } => folder,
        }
    }

    /// The source files that it gives rows for, in the order in which they are parsed.
    pub fn files(&self) -> &[SourceFile] {
        slice::from_ref(self.listed())
    }

    pub(super) fn files_mut(&mut self) -> &mut [SourceFile] {
        match self {
            Entry::File(file) | Entry::Unreadable { file, .. } => slice::from_mut(file),
            Entry::Dump { folder, .. } => slice::from_mut(folder),
        }
    }

    pub fn is_dump(&self) -> bool {
        matches!(self, Entry::Dump { .. })
    }

    /// How many bytes there are to read, as stored.
    pub fn size(&self) -> u64 {
        self.listed().stat.size
    }

    /// The work of reading it, in bytes of plain text.
    pub fn cost(&self) -> u64 {
        let file = self.listed();
        let opening_cost = match file.place {
            Place::Local(_) | Place::Member(_) => OPENING_COST,
            Place::Object(_) => REQUEST_COST,
        };
        let openings = match self {
            Entry::File(_) | Entry::Unreadable { .. } => 1,
            Entry::Dump { members, .. } => members.len() as u64,
        };
        let is_compressed = uncompressed_name(&file.reached) != file.reached;
        let is_dense = is_compressed || self.is_dump() || file.reached.ends_with(".xml");
        let byte_cost = if is_dense { DENSE_BYTE_COST } else { 1 };
        self.size().saturating_mul(byte_cost) + openings * opening_cost
    }

    /// Hands its rows to the parser.
    pub fn parse(&self, parser: &mut Parser, opener: Opener) {
        let outcome = match self {
            Entry::Dump { members, .. } => self.parse_dump(members, parser, opener, &|_, _| {}),
            Entry::File(_) | Entry::Unreadable { .. } => match self.content(opener) {
                Ok(mut content) => parser.parse(content.origin, &mut content.reader),
                Err(error) => parser.unreadable(self.listed_origin(), error),
            },
        };
        self.say_if_unrecognised(outcome, opener);
    }

    /// Like [`Entry::parse`], and says what it found in each of [`Entry::files`].
    pub fn parse_and_digest(&self, parser: &mut Parser, opener: Opener) -> Vec<Parsed> {
        let parsed = match self {
            Entry::Dump { members, .. } => self.digest_dump(members, parser, opener),
            Entry::File(_) | Entry::Unreadable { .. } => self.digest_text(parser, opener),
        };
        self.say_if_unrecognised(parsed.outcome, opener);
        vec![parsed]
    }

    pub(super) fn open<'a>(&'a self, opener: Opener<'a>) -> io::Result<Opened<'a>> {
        match self {
            Entry::File(file) => opener.open(file),
            Entry::Dump { .. } => Err(io::ErrorKind::IsADirectory.into()),
            Entry::Unreadable { reason, .. } => Err(io::Error::other(reason.clone())),
        }
    }

    pub(super) fn content<'a>(&'a self, opener: Opener<'a>) -> io::Result<Content<'a>> {
        let opened = self.open(opener)?;
        let origin = self.listed().origin(opened.stat);
        Ok(Content { origin, reader: opened.content()? })
    }

    fn listed_origin(&self) -> Origin {
        let origin = self.listed().origin(self.listed().stat);
        match self {
            Entry::File(_) | Entry::Dump { .. } => origin,
            Entry::Unreadable { .. } => Origin { bytes: None, ..origin },
        }
    }

    fn digest_text(&self, parser: &mut Parser, opener: Opener) -> Parsed {
        let Content { origin, reader } = match self.content(opener) {
            Ok(content) => content,
            Err(error) => {
                let outcome = parser.unreadable(self.listed_origin(), error);
                return Parsed {
                    origin: self.listed_origin(),
                    outcome,
                    is_dump: false,
                    digest: None,
                };
            }
        };
        let mut reader = Digesting::new(reader);
        let outcome = parser.parse(origin.clone(), &mut reader);
        // A parser leaves a file that is none of ours after its first bytes.
        let has_read_all = !outcome.whole || reader.fill_buf().is_ok_and(<[u8]>::is_empty);
        Parsed { origin, outcome, is_dump: false, digest: has_read_all.then(|| reader.finish()) }
    }

    fn digest_dump(&self, members: &[Entry], parser: &mut Parser, opener: Opener) -> Parsed {
        let digests = Mutex::new(Vec::new());
        let note = |name: &str, content: &[u8]| {
            let digest = Member::new(name, content);
            digests.lock().unwrap_or_else(PoisonError::into_inner).push(digest);
        };
        let outcome = self.parse_dump(members, parser, opener, &note);
        let digest = digests.into_inner().ok().map(Digest::of_dump);
        Parsed { origin: self.listed_origin(), outcome, is_dump: true, digest }
    }

    /// `on_whole_member` gets the name and the content of each member that is read to its end.
    fn parse_dump(
        &self,
        members: &[Entry],
        parser: &mut Parser,
        opener: Opener,
        on_whole_member: &(dyn Fn(&str, &[u8]) + Sync),
    ) -> Outcome {
        let read = |index: usize, most_bytes: u64| {
            let member = &members[index];
            let bytes = member.records(opener, most_bytes)?;
            if (bytes.len() as u64) < most_bytes {
                on_whole_member(member.listed().name(), &bytes);
            }
            Ok(bytes)
        };
        let files = members.iter().map(|member| (member.listed().name(), member.size())).collect();
        parser.parse_dump(self.listed_origin(), &Dump { files, read: &read })
    }

    /// The start of a dump's member.
    fn records(&self, opener: Opener, most_bytes: u64) -> io::Result<Vec<u8>> {
        let opened = self.open(opener)?;
        // Records can look like any magic number, so here the name decides about compression.
        let has_extension = self.listed().name().contains('.');
        let reader: Box<dyn Read> =
            if has_extension { opened.content()? } else { Box::new(opened.raw()) };
        let capacity = self.size().min(most_bytes).min(MOST_RECORD_BYTES);
        let mut bytes = Vec::with_capacity(capacity as usize);
        reader.take(most_bytes.min(MOST_RECORD_BYTES + 1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MOST_RECORD_BYTES {
            return Err(io::Error::other("it has over 128 MiB, far more than any buffer of NPKit"));
        }
        Ok(bytes)
    }

    fn say_if_unrecognised(&self, outcome: Outcome, opener: Opener) {
        // A parser that was stopped has not looked at all of it.
        if outcome.kind.is_none() && outcome.whole && !opener.control.is_stopped() {
            debug!("skipped {}: nothing in it was recognised", self.listed().reached);
        }
    }
}
