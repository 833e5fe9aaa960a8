//! Turns staged parts into one commit, against writers that race with it.

use std::collections::HashSet;

use nccl_parse::{Request, Table};
use rayon::prelude::*;

use super::verdict::{Judge, Verdict};
use super::{Ingest, Staged};
use crate::Result;
use crate::archive::ledger::{self, Record};
use crate::archive::log::{Change, DataFile, MOST_ATTEMPTS, too_contended};
use crate::archive::parts::{new_part, rewrite};
use crate::archive::schema;

/// A change that has been written, and what it was made for.
#[derive(Default)]
struct Draft {
    verdicts: Vec<Verdict>,
    change: Change,
    /// The files with the new rows, as against old rows that were only moved.
    fresh: Vec<DataFile>,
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
                self.log.discard(change.remove.iter().chain(staged.iter().flat_map(Staged::paths)));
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
        let records: Vec<&Record> = self.staged.iter().flat_map(|staged| &staged.records).collect();
        let entries = self.staged.iter().flat_map(|staged| self.tasks.entries_of(staged.number));
        let mut judge =
            Judge::new(&self.ledger, &records, self.tasks.job.run, self.reparsed.as_ref());
        let verdicts: Vec<Verdict> =
            records.iter().zip(entries).map(|(record, entry)| judge.judge(record, entry)).collect();
        if draft
            .as_ref()
            .is_some_and(|old| old.verdicts == verdicts && !log.conflicts_with(&old.change))
        {
            return Ok(());
        }
        self.drop_draft(draft.take());
        self.write(draft.insert(Draft { verdicts, ..Draft::default() }), !lost.is_empty())
    }

    fn write(&self, draft: &mut Draft, work_is_lost: bool) -> Result<()> {
        let Draft { verdicts, change, fresh } = draft;
        let (store, run) = (&*self.log.store, self.tasks.job.run);
        let (mut verdicts, mut replaced) = (verdicts.iter(), HashSet::new());
        let mut ledgers = Vec::new();
        for staged in &self.staged {
            let (mut records, mut unwanted) = (Vec::new(), HashSet::new());
            for (record, verdict) in staged.records.iter().zip(&mut verdicts) {
                match verdict {
                    Verdict::Add => {}
                    Verdict::Replace(ids) => replaced.extend(ids),
                    Verdict::Repeats(_) | Verdict::Known => unwanted.extend([record.file_id]),
                }
                let holder =
                    if let Verdict::Repeats(holder) = verdict { *holder } else { record.file_id };
                records.extend(
                    (*verdict != Verdict::Known)
                        .then(|| Record { holder: Some(holder), ..record.clone() }),
                );
            }
            // A part's name is never used twice, not even by a draft that was dropped.
            let whole = unwanted.is_empty()
                && !self.log.was_removed(&format!("{}/{}.parquet", ledger::TABLE, staged.part));
            let (part, before) =
                (if whole { staged.part.clone() } else { new_part(run) }, change.add.len());
            if whole {
                change.add.extend(staged.files.iter().cloned());
            } else if unwanted.len() < staged.records.len() {
                rewrite(store, &staged.files, &unwanted, &part, &mut change.add)?;
            }
            fresh.extend_from_slice(&change.add[before..]);
            if !records.is_empty() {
                ledgers.push((part, records));
            }
        }
        // Each waits for the disk or the network. All that were written are noted, to be discarded.
        let write = |(part, records): (String, Vec<Record>)| ledger::write(store, &part, &records);
        let written: Vec<_> = self.pool.install(|| ledgers.into_par_iter().map(write).collect());
        change.add.extend(written.iter().flatten().cloned());
        written.into_iter().try_for_each(|file| file.map(drop))?;
        let parts = self.ledger.parts_of(&replaced);
        for files in self.log.state.parts().iter().filter(|files| parts.contains(files[0].part())) {
            change.remove.extend(files.iter().map(|file| file.path.clone()));
            rewrite(store, files, &replaced, &new_part(run), &mut change.add)?;
        }
        if !change.add.is_empty() && !self.plan_is_noted && (self.outstanding > 0 || work_is_lost) {
            let planned = self.tasks.shares.iter().flatten().map(|&at| self.tasks.entries[at].id());
            let planned: Vec<_> =
                planned.map(|file_id| Record { file_id, run, ..Record::default() }).collect();
            change.add.push(ledger::write(store, &new_part(run), &planned)?);
        }
        if !fresh.is_empty() {
            let request = self.tasks.job.reading.complete(Request::everything());
            let columns =
                |table: &Table| (table.name().to_owned(), schema::columns(&request.schema(*table)));
            change.schemas = Table::ALL.iter().map(columns).collect();
            change.labels.clone_from(&self.tasks.job.reading.labels);
        }
        Ok(())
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
                Verdict::Repeats(_) | Verdict::Known => &mut report.skipped,
            } += 1;
        }
        for file in draft.fresh {
            Table::from_name(file.table())
                .into_iter()
                .for_each(|table| *report.rows.entry(table).or_default() += file.rows);
        }
        report.problems.extend(staged.into_iter().flat_map(|staged| staged.problems));
    }
}
