//! Finds the archived files that a new one may be kin to, without looking at all the others.
//!
//! A *mark* is a short hash of a text up to some line; see [`Digest`]. A *holder* is a record whose
//! rows are in the archive, as against a note that a file repeated another.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use crate::archive::ledger::Record;
use crate::digest::{Digest, MarkKey};
use crate::storage::{Address, is_same_place, uncompressed_name};

struct Index<'l, K> {
    records: HashMap<K, Vec<&'l Record>>,
}

impl<'l, K: Eq + Hash> Index<'l, K> {
    fn new(pairs: impl Iterator<Item = (K, &'l Record)>) -> Self {
        let mut records = HashMap::<K, Vec<&Record>>::new();
        for (key, record) in pairs {
            records.entry(key).or_default().push(record);
        }
        Self { records }
    }

    fn get(&self, key: K) -> Vec<&'l Record> {
        self.records.get(&key).cloned().unwrap_or_default()
    }
}

/// A digest's hash and length.
#[derive(PartialEq, Eq, Hash)]
struct Content {
    hash: u64,
    bytes: u64,
}

/// What stays the same when a file is moved.
#[derive(PartialEq, Eq, Hash)]
struct Stamp<'l> {
    name: &'l str,
    size: i64,
    modified_s: Option<i64>,
}

pub(super) struct Catalog<'l> {
    by_id: Index<'l, i64>,
    by_place: Index<'l, Address<'l>>,
    by_content: Index<'l, Content>,
    by_stamp: Index<'l, Stamp<'l>>,
    /// Measured texts, by their last marks.
    by_end: Index<'l, MarkKey<'l>>,
    /// The same, by the marks at which some new file ends.
    by_middle: Index<'l, MarkKey<'l>>,
    /// The counts in `by_end`'s keys, so that only these of a new file's marks are looked up.
    end_counts: BTreeSet<usize>,
}

impl<'l> Catalog<'l> {
    /// Only [`Catalog::with_id`] finds the records of the ingest `run` itself.
    pub fn new(archived: &[&'l Record], new: &[&'l Record], run: i64) -> Self {
        let new_ids: HashSet<i64> = new.iter().map(|record| record.file_id).collect();
        let new_ends: HashSet<MarkKey> = new.iter().filter_map(|record| end(record)).collect();
        let new_counts: BTreeSet<usize> = new_ends.iter().map(|key| key.count).collect();

        let all = || archived.iter().copied();
        let relevant = all().filter(|old| old.holds_rows() || new_ids.contains(&old.file_id));
        let met = || all().filter(|old| old.holder.is_some() && old.run != run);
        let holders = || met().filter(|old| old.holds_rows());
        let middles = holders().flat_map(|old| {
            let keys = keys_at(old, &new_counts).filter(|key| new_ends.contains(key));
            keys.map(move |key| (key, old))
        });
        let by_end = Index::new(holders().filter_map(|old| Some((end(old)?, old))));
        Self {
            by_id: Index::new(relevant.map(|old| (old.file_id, old))),
            by_place: Index::new(met().map(|old| (Address::of(place(old)), old))),
            by_content: Index::new(holders().filter_map(|old| Some((content(old)?, old)))),
            by_stamp: Index::new(met().filter(|old| !old.measured).map(|old| (stamp(old), old))),
            by_middle: Index::new(middles),
            end_counts: by_end.records.keys().map(|key| key.count).collect(),
            by_end,
        }
    }

    pub fn with_id(&self, file_id: i64) -> Vec<&'l Record> {
        self.by_id.get(file_id)
    }

    /// The files that were met at its path, compressed or not.
    pub fn in_place_of(&self, new: &'l Record) -> Vec<&'l Record> {
        let mut records = self.by_place.get(Address::of(place(new)));
        records.retain(|old| is_same_place(place(old), place(new)));
        records
    }

    pub fn with_content_of(&self, new: &Record) -> Vec<&'l Record> {
        content(new).map(|key| self.by_content.get(key)).unwrap_or_default()
    }

    /// The files without measurements that had its name, size and time, to the second.
    pub fn with_stamp_of(&self, new: &'l Record) -> Vec<&'l Record> {
        self.by_stamp.get(stamp(new))
    }

    /// The measured texts that may begin with this one.
    pub fn continuations_of(&self, new: &'l Record) -> Vec<&'l Record> {
        end(new).map(|key| self.by_middle.get(key)).unwrap_or_default()
    }

    /// The measured texts that this one may begin with.
    pub fn starts_of(&self, new: &'l Record) -> Vec<&'l Record> {
        keys_at(new, &self.end_counts).flat_map(|key| self.by_end.get(key)).collect()
    }
}

fn place(record: &Record) -> &str {
    uncompressed_name(&record.location)
}

fn content(record: &Record) -> Option<Content> {
    record.digest.as_ref().map(|digest| Content { hash: digest.hash, bytes: digest.bytes })
}

fn stamp(record: &Record) -> Stamp<'_> {
    Stamp {
        name: record.location.rsplit('/').next().unwrap_or_default(),
        size: record.size,
        modified_s: record.modified_us.map(|micros| micros / 1_000_000),
    }
}

fn measured_text(record: &Record) -> Option<&Digest> {
    record.digest.as_ref().filter(|_| record.measured && !record.is_dump)
}

fn end(record: &Record) -> Option<MarkKey<'_>> {
    measured_text(record).and_then(|digest| digest.key(digest.mark_count()))
}

fn keys_at<'l>(record: &'l Record, counts: &BTreeSet<usize>) -> impl Iterator<Item = MarkKey<'l>> {
    measured_text(record).into_iter().flat_map(move |digest| {
        counts.range(..=digest.mark_count()).filter_map(move |&count| digest.key(count))
    })
}
