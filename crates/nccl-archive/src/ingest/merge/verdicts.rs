//! Decides what each file of a source archive is to the target, from the two ledgers alone.

use std::collections::HashMap;
use std::io;

use super::source::{Load, SourceArchive};
use crate::archive::ledger::Record;
use crate::archive::names::random_id;
use crate::digest::Digest;
use crate::ingest::coordinator::IngestOptions;
use crate::ingest::holdings::Holdings;
use crate::ingest::probe::{Presence, Probe, Start};
use crate::ingest::verdict::{Candidate, Kinship, Replacement, Verdict, judge};

/// A verdict for each of the load's records.
pub(super) fn decide(
    target: &Holdings,
    source: &SourceArchive,
    load: &Load,
    options: &IngestOptions,
) -> Vec<Verdict> {
    let known = known_files(target);
    // The source has judged its own files against each other, and what it kept is kept here too.
    let is_foreign = |old: &&Record| old.holder.is_some_and(|id| !source.held.contains(&id));
    let archived: Vec<&Record> = target.ledger.records().filter(is_foreign).collect();
    let unknown = load.records.iter().filter(|new| !known.contains_key(&new.file_id));
    let candidates: Vec<Candidate> =
        unknown.map(|record| Candidate { record, probe: &LedgerProbe }).collect();
    let mut judged = judge(&archived, &candidates, random_id(), None).into_iter();
    let verdict = |new: &Record| match known.get(&new.file_id) {
        Some(old) => met_again(old, new, options),
        None => judged.next().expect("a verdict for each candidate"),
    };
    load.records.iter().map(verdict).collect()
}

/// By `file_id`, the files that have rows in an archive or repeat one that has.
pub(super) fn known_files(holdings: &Holdings) -> HashMap<i64, &Record> {
    let mut known = HashMap::new();
    for record in holdings.ledger.records().filter(|record| record.holder.is_some()) {
        if record.holds_rows() || !known.contains_key(&record.file_id) {
            known.insert(record.file_id, record);
        }
    }
    known
}

fn met_again(old: &Record, new: &Record, options: &IngestOptions) -> Verdict {
    let is_wanted = old.failed || options.reparse;
    if old.holds_rows() && is_wanted && !new.failed {
        let kinship = Kinship::SameContent;
        Verdict::Replace(Replacement { predecessor: old.file_id, kinship, unread: Vec::new() })
    } else {
        Verdict::Known(old.holder.unwrap_or(old.file_id))
    }
}

/// Answers without the raw files, which may be gone or on another machine.
struct LedgerProbe;

impl Probe for LedgerProbe {
    /// It is asked only where the marks agree, and they are all the evidence there is.
    fn compare_start(&self, text: &Digest) -> io::Result<Start> {
        let is_unmarked = text.marks.is_empty() && text.bytes > 0;
        Ok(if is_unmarked { Start::Different } else { Start::Same { lines: i64::MAX } })
    }

    /// So a file gives way only to a later state at its own path.
    fn presence_of(&self, _: &Record) -> Presence {
        Presence::There
    }
}
