//! Decides what each parsed file is to the archive: new, a repeat, or a later state of an old one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::io::{self, Read};
use std::path::Path;

use crate::archive::ledger::{Ledger, Record};
use crate::source::{Digest, Digesting, Entry, modified, uncompressed_name};
use crate::work::Control;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Add,
    /// Its rows take the place of those of these files.
    Replace(Vec<i64>),
    /// The rows of this file stand for it. It is noted, so that it need not be read again.
    Repeats(i64),
    Known,
}

struct Index<'l, K>(HashMap<K, Vec<&'l Record>>);

impl<'l, K: Eq + Hash> Index<'l, K> {
    fn new(pairs: impl Iterator<Item = (K, &'l Record)>) -> Self {
        let mut index = HashMap::<K, Vec<&Record>>::new();
        pairs.for_each(|(key, record)| index.entry(key).or_default().push(record));
        Self(index)
    }

    fn get(&self, key: K) -> impl Iterator<Item = &'l Record> + Clone {
        self.0.get(&key).into_iter().flatten().copied()
    }
}

type Key<'l> = (usize, &'l [u8]);

pub(super) struct Judge<'l> {
    run: i64,
    /// With `reparse`, the ids of all the files that this ingest reads.
    reparsed: Option<&'l HashSet<i64>>,
    by_id: Index<'l, i64>,
    by_place: Index<'l, &'l str>,
    by_content: Index<'l, (u64, u64)>,
    by_state: Index<'l, (&'l str, i64, Option<i64>)>,
    /// Measured texts, by their last marks.
    by_end: Index<'l, Key<'l>>,
    /// The same, by the marks at which some new file ends.
    by_middle: Index<'l, Key<'l>>,
    /// The counts in `by_end`'s keys, so that only these of a new file's marks are looked up.
    end_counts: BTreeSet<usize>,
    replaced: HashSet<i64>,
}

fn name(record: &Record) -> &str {
    record.location.rsplit('/').next().unwrap_or_default()
}

fn state(record: &Record) -> (&str, i64, Option<i64>) {
    (name(record), record.size, record.modified_us.map(|us| us / 1_000_000))
}

fn text(record: &Record) -> Option<&Digest> {
    record.digest.as_ref().filter(|_| record.measured && !record.is_dump)
}

fn end(record: &Record) -> Option<Key<'_>> {
    text(record).and_then(|digest| digest.key(digest.mark_count()))
}

fn keys_at<'l>(digest: &'l Digest, counts: &BTreeSet<usize>) -> impl Iterator<Item = Key<'l>> {
    counts.range(..=digest.mark_count()).filter_map(|&count| digest.key(count))
}

impl<'l> Judge<'l> {
    pub fn new(
        ledger: &'l Ledger,
        new: &[&'l Record],
        run: i64,
        reparsed: Option<&'l HashSet<i64>>,
    ) -> Self {
        let ids: HashSet<i64> = new.iter().map(|record| record.file_id).collect();
        let met = || ledger.records().filter(|record| record.holder.is_some() && record.run != run);
        let holders = || met().filter(|record| record.holds_rows());
        let ends: HashSet<Key> = new.iter().filter_map(|record| end(record)).collect();
        let counts: BTreeSet<usize> = ends.iter().map(|key| key.0).collect();
        let middles = holders().filter_map(|record| Some((text(record)?, record))).flat_map(
            |(digest, record)| {
                keys_at(digest, &counts)
                    .filter(|key| ends.contains(key))
                    .map(move |key| (key, record))
            },
        );
        let by_end = Index::new(holders().filter_map(|r| Some((end(r)?, r))));
        let relevant = |record: &&Record| record.holds_rows() || ids.contains(&record.file_id);
        Self {
            run,
            reparsed,
            by_id: Index::new(ledger.records().filter(relevant).map(|r| (r.file_id, r))),
            by_place: Index::new(met().map(|r| (uncompressed_name(&r.location), r))),
            by_content: Index::new(
                holders().filter_map(|r| r.digest.as_ref().map(|d| ((d.hash, d.bytes), r))),
            ),
            by_state: Index::new(met().filter(|r| !r.measured).map(|r| (state(r), r))),
            end_counts: by_end.0.keys().map(|key| key.0).collect(),
            by_end,
            by_middle: Index::new(middles),
            replaced: HashSet::new(),
        }
    }

    pub fn judge(&mut self, new: &'l Record, entry: &Entry) -> Verdict {
        let verdict = self.decide(new, entry);
        if let Verdict::Replace(ids) = &verdict {
            self.replaced.extend(ids);
        }
        verdict
    }

    fn decide(&self, new: &'l Record, entry: &Entry) -> Verdict {
        let own = || self.by_id.get(new.file_id);
        if let Some(old) = own().find(|old| old.holds_rows()) {
            let mended = old.failed && (!new.failed || old.digest != new.digest);
            let again = old.run != self.run && (mended || self.reparsed.is_some());
            return if again { Verdict::Replace(vec![old.file_id]) } else { Verdict::Known };
        }
        let noted = own().any(|old| old.holder.is_some());
        if noted && self.reparsed.is_none() {
            return Verdict::Known;
        }
        // Copies that one ingest found together are all kept, also if another has to finish its work.
        let found_together =
            |old: &Record| own().any(|plan| plan.holder.is_none() && plan.run == old.run);
        let earlier = |old: &&Record| old.is_dump == new.is_dump && !found_together(old);
        let here = self.by_place.get(uncompressed_name(&new.location)).filter(earlier);

        let grown = outgrown(self.standing(here.clone()), new, entry);
        if !grown.is_empty() {
            return Verdict::Replace(grown);
        }
        let same =
            new.digest.iter().flat_map(|digest| self.by_content.get((digest.hash, digest.bytes)));
        let moved = self.by_state.get(state(new)).filter(|old| same_time(old, new));
        let packed =
            here.clone().filter(|old| old.location != new.location && new.digest.is_some());
        let unchanged = |old: &&Record| old.digest == new.digest && is_gone(old, entry);
        let twins = same.filter(|_| new.measured).chain(moved.chain(packed).filter(unchanged));
        let twins: Vec<&Record> = twins.filter(earlier).collect();
        if let Some(reparsed) = self.reparsed {
            // Another path now stands for the twin, unless that is being read again itself.
            let free = |old: &&Record| old.digest == new.digest && !reparsed.contains(&old.file_id);
            if let Some(old) = self.standing(twins.iter().copied()).into_iter().find(free) {
                return Verdict::Replace(vec![old.file_id]);
            }
        }
        let elsewhere =
            end(new).into_iter().flat_map(|key| self.by_middle.get(key)).filter(earlier);
        let mut longer = here.chain(elsewhere).filter(|old| starts(new, old));
        match twins.first().copied().or_else(|| longer.next()).and_then(|old| old.holder) {
            Some(_) if noted => return Verdict::Known,
            Some(holder) => return Verdict::Repeats(holder),
            None => {}
        }
        let keys = text(new).into_iter().flat_map(|digest| keys_at(digest, &self.end_counts));
        let shorter = keys.flat_map(|key| self.by_end.get(key)).filter(earlier);
        let grown = outgrown(self.standing(shorter), new, entry);
        if grown.is_empty() { Verdict::Add } else { Verdict::Replace(grown) }
    }

    /// The files whose rows stand for these records, and have not been replaced yet. A note that a
    /// file repeated the start of another says nothing about how it went on, so only they count.
    fn standing(&self, records: impl Iterator<Item = &'l Record>) -> Vec<&'l Record> {
        let ids: BTreeSet<i64> = records.filter_map(|old| old.holder).collect();
        let ids = ids.into_iter().filter(|id| !self.replaced.contains(id));
        ids.filter_map(|id| self.by_id.get(id).find(|old| old.holds_rows())).collect()
    }
}

fn starts(shorter: &Record, longer: &Record) -> bool {
    shorter.digest.as_ref().zip(longer.digest.as_ref()).is_some_and(|(a, b)| {
        match shorter.is_dump {
            true => a.starts_dump(b),
            false => a.starts(b),
        }
    })
}

/// The ids of the old files of which the new one is a later state.
fn outgrown(old: Vec<&Record>, new: &Record, entry: &Entry) -> Vec<i64> {
    let is_start = |old: &&Record| match &old.digest {
        None => old.failed,
        // Marks do not reach the last bytes, and rows are about to be deleted: so compare them all.
        Some(digest) => {
            starts(old, new) && (new.is_dump || begins_with(entry, digest).unwrap_or(true))
        }
    };
    old.into_iter().filter(is_start).map(|old| old.file_id).collect()
}

fn begins_with(entry: &Entry, start: &Digest) -> io::Result<bool> {
    let control = Control::default();
    let mut content = Digesting::new(entry.content(&control)?.1.take(start.bytes));
    io::copy(&mut content, &mut io::sink())?;
    Ok(content.finish().is(start))
}

/// Moving to another file system may drop the fraction of a second.
fn same_time(a: &Record, b: &Record) -> bool {
    a.modified_us
        .zip(b.modified_us)
        .is_some_and(|(a, b)| a == b || a % 1_000_000 == 0 || b % 1_000_000 == 0)
}

/// Whether a file is no longer where it was. `new` gives the way to its bucket, if it is in one.
fn is_gone(old: &Record, new: &Entry) -> bool {
    if let Some(bucket) = &new.bucket {
        let key = old.location.strip_prefix(&bucket.url).and_then(|key| key.strip_prefix('/'));
        return key.is_some_and(|key| {
            bucket.head(key).is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
        });
    }
    let path = Path::new(&old.location);
    let stayed = path.canonicalize().is_ok_and(|real| real == path)
        && path.metadata().is_ok_and(|now| {
            now.is_dir() || modified(&now).map(|t| t.timestamp_micros()) == old.modified_us
        });
    !stayed
}
