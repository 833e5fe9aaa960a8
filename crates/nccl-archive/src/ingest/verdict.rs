//! Decides what each parsed file is to the archive: new, a repeat, or a later state of an old one.
//!
//! A verdict of [`Verdict::Replace`] deletes a user's archived rows, and the raw file may be gone. So
//! it is given only for a file that holds all that the old one did. A *twin* is an archived file that
//! is the very same run, and a record is *here* if its file was met at the new one's path.
//!
//! It reads nothing itself: what the ledger does not say, it asks of a [`Probe`]. Where the
//! evidence is short, both files are kept.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use super::catalog::Catalog;
use super::probe::{Presence, Probe, Start};
use crate::archive::ledger::Record;
use crate::storage::is_same_place;

/// In containers every launch prints the same header, so only time tells a launch that went on
/// from one that hung and was run again. After so long without a measurement, it has hung.
const LONGEST_START_US: i64 = 10 * 60 * 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Add,
    Replace(Replacement),
    /// The rows of the holder stand for it. It is noted, so that it need not be read again.
    Repeats {
        holder: i64,
        likeness: Likeness,
    },
    /// The ledger says already that the rows of this file stand for it.
    Known(i64),
}

impl Verdict {
    pub fn replacement(&self) -> Option<&Replacement> {
        match self {
            Verdict::Replace(replacement) => Some(replacement),
            Verdict::Add | Verdict::Repeats { .. } | Verdict::Known(_) => None,
        }
    }
}

/// What a file is to the one that it repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Likeness {
    Copy,
    EarlierState,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Replacement {
    /// The file whose rows give way, and whose labels are carried over.
    pub predecessor: i64,
    pub kinship: Kinship,
    /// Files at the same path of which nothing could be read. They give way too.
    pub unread: Vec<i64>,
}

/// What a file is to its predecessor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kinship {
    SameContent,
    GrownInPlace,
    GrownElsewhere,
}

impl Replacement {
    fn of(old: &Record, kinship: Kinship) -> Self {
        Self { predecessor: old.file_id, kinship, unread: Vec::new() }
    }

    pub fn ids(&self) -> impl Iterator<Item = i64> {
        self.unread.iter().copied().chain([self.predecessor])
    }
}

/// A file that was parsed and awaits its verdict.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'l> {
    pub record: &'l Record,
    pub probe: &'l dyn Probe,
}

/// A verdict for each candidate of the ingest `run`. If that reparses, `reparsed` has the ids of
/// all the files that it reads.
pub(super) fn judge<'l>(
    archived: &[&'l Record],
    candidates: &[Candidate<'l>],
    run: i64,
    reparsed: Option<&'l HashSet<i64>>,
) -> Vec<Verdict> {
    let records: Vec<&Record> = candidates.iter().map(|candidate| candidate.record).collect();
    let catalog = Catalog::new(archived, &records, run);
    // A log that grew in place has the first claim to its old rows, ahead of any copy of it.
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    order.sort_by_cached_key(|&index| catalog.in_place_of(records[index]).is_empty());

    let mut judge = Judge { catalog, run, reparsed, replaced: HashSet::new() };
    let mut verdicts = vec![Verdict::Add; candidates.len()];
    for index in order {
        verdicts[index] = judge.decide(candidates[index]);
        if let Verdict::Replace(replacement) = &verdicts[index] {
            judge.replaced.extend(replacement.ids());
        }
    }
    verdicts
}

struct Judge<'l> {
    catalog: Catalog<'l>,
    run: i64,
    reparsed: Option<&'l HashSet<i64>>,
    replaced: HashSet<i64>,
}

impl<'l> Judge<'l> {
    fn decide(&self, candidate: Candidate<'l>) -> Verdict {
        let new = candidate.record;
        let own_records = self.catalog.with_id(new.file_id);
        if let Some(old) = own_records.iter().find(|old| old.holds_rows()) {
            return self.read_again(old, new);
        }
        let noted_holder = own_records.iter().find_map(|old| old.holder);
        if let Some(holder) = noted_holder
            && self.reparsed.is_none()
        {
            return Verdict::Known(holder);
        }

        let here = self.comparable(self.catalog.in_place_of(new), new);
        if let Some(replacement) = self.grown_in_place(&here, candidate) {
            return Verdict::Replace(replacement);
        }
        let twins = self.twins(&here, candidate);
        if let Some(twin) = self.twin_to_reparse(&twins, new) {
            return Verdict::Replace(Replacement::of(twin, Kinship::SameContent));
        }
        let (repeated, likeness) = match twins.first() {
            Some(&twin) => (Some(twin), Likeness::Copy),
            None => (self.later_state(&here, new), Likeness::EarlierState),
        };
        if let Some(holder) = repeated.and_then(|old| old.holder) {
            return noted_holder.map_or(Verdict::Repeats { holder, likeness }, Verdict::Known);
        }
        self.grown_elsewhere(candidate).map_or(Verdict::Add, Verdict::Replace)
    }

    /// The verdict on a file whose own rows the archive holds.
    fn read_again(&self, old: &Record, new: &Record) -> Verdict {
        let read_less = new.failed && (!old.failed || bytes_read(new) < bytes_read(old));
        let mended = old.failed && (!new.failed || old.digest != new.digest);
        if old.run == self.run || read_less {
            Verdict::Known(old.file_id)
        } else if mended {
            Verdict::Replace(Replacement::of(old, Kinship::GrownInPlace))
        } else if self.reparsed.is_some() {
            Verdict::Replace(Replacement::of(old, Kinship::SameContent))
        } else {
            Verdict::Known(old.file_id)
        }
    }

    /// Leaves out the records that say nothing about the new file. Among them are copies that one
    /// ingest found together: they are all kept, also if another has to finish its work.
    fn comparable(&self, mut records: Vec<&'l Record>, new: &Record) -> Vec<&'l Record> {
        let mut plans = self.catalog.with_id(new.file_id);
        plans.retain(|record| record.holder.is_none());
        records.retain(|old| {
            old.is_dump == new.is_dump && plans.iter().all(|plan| plan.run != old.run)
        });
        records
    }

    /// The files whose rows stand for these records and have not been replaced yet, longest first.
    /// A note that a file repeated the start of another says nothing about how it went on.
    fn standing(&self, records: &[&'l Record]) -> Vec<&'l Record> {
        let ids: BTreeSet<i64> = records.iter().filter_map(|old| old.holder).collect();
        let ids = ids.into_iter().filter(|id| !self.replaced.contains(id));
        let holder = |id| self.catalog.with_id(id).into_iter().find(|old| old.holds_rows());
        let mut holders: Vec<&Record> = ids.filter_map(holder).collect();
        holders.sort_by_key(|old| Reverse((bytes_read(old), old.modified_us)));
        holders
    }

    fn grown_in_place(&self, here: &[&'l Record], candidate: Candidate) -> Option<Replacement> {
        let new = candidate.record;
        // A run that was put back is no later state of the shorter one that had overwritten it.
        let was_here_before = |old: &&Record| old.holds_rows() && old.digest == new.digest;
        if new.measured && here.iter().any(was_here_before) {
            return None;
        }
        let standing = self.standing(here);
        let (unread, mut read): (Vec<&Record>, Vec<&Record>) =
            standing.into_iter().partition(|old| old.failed && old.digest.is_none());
        // Many runs begin alike, so one without measurements can go on only until it is overwritten.
        let last_written = read.iter().filter_map(|old| old.modified_us).max();
        read.retain(|old| old.measured || old.modified_us >= last_written);

        let grown = read.into_iter().find(|old| {
            let is_own = here.iter().any(|met| met.file_id == old.file_id);
            let lives_elsewhere = || candidate.probe.presence_of(old) == Presence::There;
            (is_own || !lives_elsewhere()) && has_grown(old, candidate)
        });
        let mut ids = grown.into_iter().chain(unread).map(|old| old.file_id);
        let predecessor = ids.next()?;
        Some(Replacement { predecessor, kinship: Kinship::GrownInPlace, unread: ids.collect() })
    }

    /// A file that still lies where it was keeps its rows, though a longer one begins with it.
    fn grown_elsewhere(&self, candidate: Candidate<'l>) -> Option<Replacement> {
        let new = candidate.record;
        let starts = self.comparable(self.catalog.starts_of(new), new);
        let old = self.standing(&starts).into_iter().find(|old| {
            candidate.probe.presence_of(old) != Presence::There && has_grown(old, candidate)
        })?;
        Some(Replacement::of(old, Kinship::GrownElsewhere))
    }

    /// The archived files that are this very run: equal measurements, or a file moved or compressed.
    fn twins(&self, here: &[&'l Record], candidate: Candidate<'l>) -> Vec<&'l Record> {
        let new = candidate.record;
        let mut twins = if new.measured { self.catalog.with_content_of(new) } else { Vec::new() };
        let moved = self.catalog.with_stamp_of(new).into_iter().filter(|old| same_time(old, new));
        let packed =
            here.iter().copied().filter(|old| old.location != new.location && new.digest.is_some());
        twins.extend(moved.chain(packed).filter(|old| {
            // One object gets a second id where its URL is spelt otherwise, or where a store tells
            // its time to the second, and at other times more finely.
            let is_same_file =
                is_same_place(&old.location, &new.location) && old.file_id != new.file_id;
            let is_gone = || candidate.probe.presence_of(old) == Presence::Gone;
            old.digest == new.digest && (is_same_file || is_gone())
        }));
        self.comparable(twins, new)
    }

    /// In a reparse another path stands for a twin, unless that is being read again itself.
    fn twin_to_reparse(&self, twins: &[&'l Record], new: &Record) -> Option<&'l Record> {
        let reparsed = self.reparsed?;
        let is_free = |old: &&Record| old.digest == new.digest && !reparsed.contains(&old.file_id);
        self.standing(twins).into_iter().find(is_free)
    }

    /// An archived file that the new one went on to become.
    fn later_state(&self, here: &[&'l Record], new: &'l Record) -> Option<&'l Record> {
        let elsewhere = self.comparable(self.catalog.continuations_of(new), new);
        let mut longer = here.iter().copied().chain(elsewhere).filter(|old| starts(new, old));
        longer.find(|old| could_have_become(new, old))
    }
}

fn bytes_read(record: &Record) -> u64 {
    record.digest.as_ref().map_or(0, |digest| digest.bytes)
}

fn starts(shorter: &Record, longer: &Record) -> bool {
    match (&shorter.digest, &longer.digest) {
        (Some(start), Some(whole)) if shorter.is_dump => start.starts_dump(whole),
        (Some(start), Some(whole)) => start.starts(whole),
        _ => false,
    }
}

/// How long after the first file the second was last written.
fn microseconds_between(first: &Record, second: &Record) -> Option<i64> {
    Some(second.modified_us?.saturating_sub(first.modified_us?))
}

/// Whether the times allow that a file went on to become a longer one that begins with it.
fn could_have_become(shorter: &Record, longer: &Record) -> bool {
    // The ticks that a dump begins with belong to one run.
    if shorter.is_dump {
        return true;
    }
    match microseconds_between(shorter, longer) {
        None => false,
        Some(gap) if shorter.measured => gap >= 0,
        Some(gap) if shorter.launches.any => gap > 0 && gap <= LONGEST_START_US,
        Some(gap) => gap > 0,
    }
}

/// Whether the candidate is a later state of an old file, and so holds all that it did.
fn has_grown(old: &Record, candidate: Candidate) -> bool {
    let Candidate { record: new, probe } = candidate;
    let Some(text) = old.digest.as_ref().filter(|_| starts(old, new)) else { return false };
    if new.is_dump {
        return true;
    }
    // Marks do not reach the last bytes, and rows are about to be deleted: so compare them all.
    let Ok(Start::Same { lines }) = probe.compare_start(text) else { return false };
    let old_launch_measures_now = new.launches.first_measured.is_some_and(|line| line <= lines);
    if old.measured || !old_launch_measures_now {
        return true;
    }
    microseconds_between(old, new).is_some_and(|gap| (0..=LONGEST_START_US).contains(&gap))
}

/// For two times within one second. Moving to another file system may drop the fraction of a second.
fn same_time(old: &Record, new: &Record) -> bool {
    let (Some(old_us), Some(new_us)) = (old.modified_us, new.modified_us) else { return false };
    let is_whole_second = |micros: i64| micros % 1_000_000 == 0;
    old_us == new_us || is_whole_second(old_us) || is_whole_second(new_us)
}

#[cfg(test)]
mod tests;
