//! A *bundle* is a tar or zip file. Listing reads it once, from start to end, and puts its members
//! in its place. From then on they are files like any others.

mod beside;
mod collector;
mod contents;
mod held;
mod names;
mod tar;
mod zip;

use std::io::{self, Read};
use std::sync::OnceLock;

use rayon::prelude::*;

use self::contents::Contents;
use self::held::{Head, MOST_HELD_BYTES, hold};
pub(super) use self::names::{Role, without_bundle_ending};
use super::entry::Entry;
use super::file::{Place, SourceFile, Stat};
use super::member::Member;
use super::opener::Opener;
use crate::error::{Error, Result};
use crate::storage::Buckets;
use crate::work::Control;

/// The source that stands for standard input, and the `file` of its rows.
pub(super) const STANDARD_INPUT: &str = "-";
const STANDARD_INPUT_LOCATION: &str = "/dev/stdin";

/// A bundle that has been read.
struct Unpacked {
    bundle: SourceFile,
    /// Their `reached` is the bundle's, a slash, and the path within it.
    members: Vec<Entry>,
    /// Why it could not be read to its end.
    failure: Option<String>,
}

impl Unpacked {
    fn into_entries(self) -> impl Iterator<Item = Entry> {
        let rest = self.failure.map(|reason| Entry::Unreadable { file: self.bundle, reason });
        self.members.into_iter().chain(rest)
    }
}

/// Replaces the bundles among the entries with their members.
pub(super) fn expand(entries: &mut Vec<Entry>, role: Role, buckets: &Buckets) -> Result<()> {
    let may_be_bundle = |entry: &mut Entry| match entry {
        Entry::File(file) => role == Role::WholeSource || names::is_bundle_name(file.name()),
        Entry::Dump { .. } | Entry::Unreadable { .. } => false,
    };
    let candidates: Vec<Entry> = entries.extract_if(.., may_be_bundle).collect();
    let control = Control::default();
    let opener = Opener { buckets, control: &control };
    let results: Vec<Option<Unpacked>> =
        candidates.par_iter().map(|entry| unpack_file(entry.listed(), role, opener)).collect();
    let mut bundles = Vec::new();
    for (candidate, result) in candidates.into_iter().zip(results) {
        match result {
            Some(unpacked) => bundles.push(unpacked),
            None => entries.push(candidate),
        }
    }
    beside::leave_out_copies(&mut bundles, entries, opener);
    entries.extend(bundles.into_iter().flat_map(Unpacked::into_entries));
    control.take_failure().map_or(Ok(()), Err)
}

/// `None` if it is no bundle. A file that cannot be opened is reported when it is parsed.
fn unpack_file(file: &SourceFile, role: Role, opener: Opener) -> Option<Unpacked> {
    let mut stored = opener.open(file).ok()?.raw();
    let head = Head::read(&mut stored).ok()?;
    head.format()?;
    Some(unpack(file.clone(), role, &head, &mut stored))
}

fn unpack(bundle: SourceFile, role: Role, head: &Head, rest: &mut dyn Read) -> Unpacked {
    let mut contents = Contents::new(head.bytes.len());
    let failure = contents.add_outermost(head, rest).err().map(|error| error.to_string());
    let members = contents.into_entries(&bundle, role);
    Unpacked { bundle, members, failure }
}

/// What standard input holds. It is kept, because some commands list their source twice.
pub(super) fn standard_input(role: Role) -> Result<Vec<Entry>> {
    static ENTRIES: OnceLock<Result<Vec<Entry>, String>> = OnceLock::new();
    let read = || entries_of(&mut io::stdin().lock(), role).map_err(|error| error.to_string());
    let entries = ENTRIES.get_or_init(read).clone();
    entries.map_err(io::Error::other).map_err(Error::io("read", "standard input"))
}

pub(super) fn entries_of(input: &mut dyn Read, role: Role) -> io::Result<Vec<Entry>> {
    let mut file = SourceFile {
        place: Place::Member(Box::new(Member::at(STANDARD_INPUT_LOCATION.to_owned()))),
        reached: STANDARD_INPUT_LOCATION.to_owned(),
        relative: STANDARD_INPUT.to_owned(),
        stat: Stat::default(),
        labels: Vec::new(),
    };
    let head = Head::read(input)?;
    if head.format().is_some() {
        return Ok(unpack(file, role, &head, input).into_entries().collect());
    }
    let held = hold(STANDARD_INPUT, &head, input, MOST_HELD_BYTES)?;
    file.stat.size = held.size;
    file.place = Place::Member(Box::new(Member { location: file.reached.clone(), ..held.member }));
    Ok(vec![Entry::File(file)])
}
