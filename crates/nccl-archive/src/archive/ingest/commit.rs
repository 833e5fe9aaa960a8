//! Turns staged parts into one commit, against writers that race with it.

use std::collections::HashSet;

use nccl_parse::{Request, Table};
use rayon::prelude::*;

use super::history::Histories;
use super::skipped::{IgnoredLabel, Skipped};
use super::verdict::{Candidate, Replacement, Verdict, judge};
use super::{Ingest, Staged};
use crate::Result;
use crate::archive::ledger::{self, Record};
use crate::archive::log::{Change, DataFile, MOST_ATTEMPTS, too_contended};
use crate::archive::parts::{Edit, new_part, rewrite, rewrite_edited};
use crate::archive::schema;
use crate::source::Entry;

/// A change that has been written, and what it was made for.
#[derive(Default)]
struct Draft {
    verdicts: Vec<Verdict>,
    change: Change,
    /// The files with the new rows, as against old rows that were only moved.
    fresh: Vec<DataFile>,
    ignored_labels: Vec<IgnoredLabel>,
}

/// The ledger's records of a part that is being added.
struct LedgerPart {
    part: String,
    records: Vec<Record>,
}

impl Ingest {
    /// Commits what is staged. Returns the numbers of the tasks whose files a compaction has removed.
    pub(super) fn commit(&mut self) -> Result<Vec<usize>> {
        let (mut lost, mut draft) = (Vec::new(), None::<Draft>);
        for _ in 0..MOST_ATTEMPTS {
            let ready = self.prepare(&mut draft, &mut lost);
            let Some(Draft { change, .. }) = draft.as_ref().filter(|_| ready.is_ok()) else {
                self.drop_draft(draft.take());
                // Files vanish only after a commit, so without a new one the fault is real.
                if !self.log.catch_up().unwrap_or(false) {
                    ready?;
                }
                continue;
            };
            // From here on an error leaves every file in place, as the commit may exist.
            let staged = std::mem::take(&mut self.staged);
            if change.add.is_empty() || self.log.commit(change)? {
                self.log.delete_uncounted(staged.iter().flat_map(Staged::paths))?;
                self.count(draft.unwrap_or_default(), staged);
                return Ok(lost);
            }
            self.staged = staged;
        }
        self.drop_draft(draft);
        Err(too_contended(&self.log))
    }

    /// Makes `draft` fit the latest commit, keeping it if nothing that it rests on has changed.
    fn prepare(&mut self, draft: &mut Option<Draft>, lost: &mut Vec<usize>) -> Result<()> {
        self.ledger.sync(&mut self.log, &self.pool)?;
        let log = &self.log;
        for gone in
            self.staged.extract_if(.., |staged| staged.paths().any(|path| log.was_removed(path)))
        {
            log.discard(gone.paths());
            lost.push(gone.number);
        }
        let records = self.staged.iter().flat_map(|staged| &staged.records);
        let candidates: Vec<Candidate> = records
            .zip(self.staged_entries())
            .map(|(record, entry)| Candidate { record, probe: entry })
            .collect();
        let archived: Vec<&Record> = self.ledger.records().collect();
        let verdicts = judge(&archived, &candidates, self.tasks.job.run, self.reparsed.as_ref());
        if draft
            .as_ref()
            .is_some_and(|old| old.verdicts == verdicts && !log.conflicts_with(&old.change))
        {
            return Ok(());
        }
        self.drop_draft(draft.take());
        self.write(draft.insert(Draft { verdicts, ..Draft::default() }), !lost.is_empty())
    }

    fn staged_entries(&self) -> impl Iterator<Item = &Entry> {
        self.staged.iter().flat_map(|staged| self.tasks.entries_of(staged.number))
    }

    fn write(&self, draft: &mut Draft, work_is_lost: bool) -> Result<()> {
        let Draft { verdicts, change, fresh, ignored_labels } = draft;
        let (store, run) = (&*self.log.store, self.tasks.job.run);
        let replacements = || {
            verdicts.iter().filter_map(|verdict| match verdict {
                Verdict::Replace(replacement) => Some(replacement),
                _ => None,
            })
        };
        let replaced: HashSet<i64> = replacements().flat_map(Replacement::ids).collect();
        let predecessors = replacements().map(|replacement| replacement.predecessor).collect();
        let histories = self.histories(&predecessors)?;
        *ignored_labels = self.ignored_labels(&self.skipped(verdicts, &replaced))?;

        change.labels.clone_from(&self.tasks.job.reading.labels);
        let mut ledgers = Vec::new();
        let mut remaining = verdicts.as_slice();
        for staged in &self.staged {
            let (own, others) = remaining.split_at(staged.records.len());
            remaining = others;
            ledgers.push(self.add_staged(staged, own, &histories, change)?);
        }
        ledgers.retain(|ledger| !ledger.records.is_empty());
        fresh.clone_from(&change.add);
        // Each waits for the disk or the network. All that were written are noted, to be discarded.
        let write = |LedgerPart { part, records }| ledger::write(store, &part, &records);
        let written: Vec<_> = self.pool.install(|| ledgers.into_par_iter().map(write).collect());
        change.add.extend(written.iter().flatten().cloned());
        written.into_iter().try_for_each(|file| file.map(drop))?;
        for files in &self.parts_holding(&replaced) {
            change.remove.extend(files.iter().map(|file| file.path.clone()));
            rewrite(store, files, &replaced, &new_part(run), &mut change.add)?;
        }
        if !change.add.is_empty() && !self.plan_is_noted && (self.outstanding > 0 || work_is_lost) {
            let planned = self.tasks.shares.iter().flatten().map(|&at| self.tasks.entries[at].id());
            let planned: Vec<_> =
                planned.map(|file_id| Record { file_id, run, ..Record::default() }).collect();
            change.add.push(ledger::write(store, &new_part(run), &planned)?);
        }
        if fresh.is_empty() {
            change.labels.clear();
        } else {
            let request = Request::everything().labels(change.labels.clone());
            let columns =
                |table: &Table| (table.name().to_owned(), schema::columns(&request.schema(*table)));
            change.schemas = Table::ALL.iter().map(columns).collect();
        }
        Ok(())
    }

    /// Adds a task's files to the change: as they are, or written anew with fewer rows or other labels.
    fn add_staged(
        &self,
        staged: &Staged,
        verdicts: &[Verdict],
        histories: &Histories,
        change: &mut Change,
    ) -> Result<LedgerPart> {
        let (mut records, mut unwanted) = (Vec::new(), HashSet::new());
        for (record, verdict) in staged.records.iter().zip(verdicts) {
            match *verdict {
                Verdict::Add | Verdict::Replace(_) => records.push(record.clone()),
                Verdict::Repeats(holder) => {
                    records.push(Record { holder: Some(holder), ..record.clone() });
                    unwanted.insert(record.file_id);
                }
                Verdict::Known(_) => {
                    unwanted.insert(record.file_id);
                }
            }
        }
        let relabelling = self.relabelling(staged, verdicts, histories)?;
        // A part's name is never used twice, not even by a draft that was dropped.
        let name_is_spent =
            self.log.was_removed(&format!("{}/{}.parquet", ledger::TABLE, staged.part));
        if unwanted.is_empty() && relabelling.is_none() && !name_is_spent {
            change.add.extend(staged.files.iter().cloned());
            return Ok(LedgerPart { part: staged.part.clone(), records });
        }

        let edit = relabelling.as_ref().map(|relabelling| relabelling as &dyn Edit);
        for name in edit.map(Edit::text_columns).unwrap_or_default() {
            if !change.labels.contains(name) {
                change.labels.push(name.clone());
            }
        }
        let part = new_part(self.tasks.job.run);
        if unwanted.len() < staged.records.len() {
            let store = &*self.log.store;
            rewrite_edited(store, &staged.files, &unwanted, edit, &part, &mut change.add)?;
        }
        Ok(LedgerPart { part, records })
    }

    /// The staged files that are skipped in favour of rows that this ingest leaves as they are.
    fn skipped(&self, verdicts: &[Verdict], replaced: &HashSet<i64>) -> Vec<Skipped<'_>> {
        let is_reparsed = |id| self.reparsed.as_ref().is_some_and(|ids| ids.contains(&id));
        let mut skipped = Vec::new();
        for (entry, verdict) in self.staged_entries().zip(verdicts) {
            if let Verdict::Repeats(holder) | Verdict::Known(holder) = *verdict
                && !replaced.contains(&holder)
                && !is_reparsed(holder)
            {
                skipped.push(Skipped { entry, holder });
            }
        }
        skipped
    }

    /// Deletes what was written for a draft, but not the staged files that it would have added.
    fn drop_draft(&self, draft: Option<Draft>) {
        let staged: HashSet<&String> = self.staged.iter().flat_map(Staged::paths).collect();
        let written = draft.iter().flat_map(|draft| &draft.change.add).map(|file| &file.path);
        self.log.discard(written.filter(|path| !staged.contains(path)));
    }

    fn count(&mut self, draft: Draft, staged: Vec<Staged>) {
        self.plan_is_noted |= !draft.change.add.is_empty();
        let report = &mut self.report;
        for verdict in draft.verdicts {
            *match verdict {
                Verdict::Add => &mut report.added,
                Verdict::Replace(_) => &mut report.replaced,
                Verdict::Repeats(_) | Verdict::Known(_) => &mut report.skipped,
            } += 1;
        }
        for file in draft.fresh {
            Table::from_name(file.table())
                .into_iter()
                .for_each(|table| *report.rows.entry(table).or_default() += file.rows);
        }
        report.ignored_labels.extend(draft.ignored_labels);
        report.problems.extend(staged.into_iter().flat_map(|staged| staged.problems));
    }
}
