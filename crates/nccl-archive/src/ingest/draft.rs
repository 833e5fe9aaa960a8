//! Turns staged parts and their verdicts into the change that a commit would make.
//!
//! Drafting writes new files only. It deletes none that any commit counts, so a draft that loses its
//! race can be thrown away.

use std::collections::HashSet;

use nccl_parse::{Request, Table};
use rayon::prelude::*;

use super::history::{self, Histories};
use super::holdings::Holdings;
use super::plan::Plan;
use super::probe::FileProbe;
use super::relabel::Relabelling;
use super::report::IgnoredLabel;
use super::skipped::{Skipped, ignored_labels};
use super::staged::Staged;
use super::verdict::{Candidate, Replacement, Verdict, judge};
use crate::archive::data::DataFile;
use crate::archive::ledger::{self, Record};
use crate::archive::names::{LEDGER_TABLE, data_path, new_part};
use crate::archive::parts::{Edit, Rewrite};
use crate::archive::{Change, schema};
use crate::error::Result;
use crate::source::SourceFile;

/// A change that has been written, and what it was made for.
#[derive(Default)]
pub(super) struct Draft {
    /// One for each staged source file.
    pub verdicts: Vec<Verdict>,
    pub change: Change,
    /// The files with the new rows, as against old rows that were only moved.
    pub fresh: Vec<DataFile>,
    pub ignored_labels: Vec<IgnoredLabel>,
}

/// Whether a draft also notes in the ledger every file that its ingest means to read. Then another
/// ingest that finishes the work keeps the copies among them, as this one would have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlanNote {
    Write,
    Omit,
}

/// The ledger's records of a part that is being added.
struct LedgerPart {
    part: String,
    records: Vec<Record>,
}

/// What a draft is made from.
pub(super) struct Drafter<'a> {
    pub holdings: &'a Holdings,
    pub plan: &'a Plan,
    pub staged: &'a [Staged],
}

impl<'a> Drafter<'a> {
    pub fn verdicts(&self) -> Vec<Verdict> {
        let buckets = &*self.plan.sources.buckets;
        let probes: Vec<FileProbe> = self.files().map(|file| FileProbe { file, buckets }).collect();
        let records = self.staged.iter().flat_map(|staged| &staged.records);
        let candidates: Vec<Candidate> =
            records.zip(&probes).map(|(record, probe)| Candidate { record, probe }).collect();
        let archived: Vec<&Record> = self.holdings.ledger.records().collect();
        judge(&archived, &candidates, self.plan.terms.run, self.plan.reparsed.as_ref())
    }

    /// If it fails, it deletes what it has written.
    pub fn write(&self, verdicts: Vec<Verdict>, plan_note: PlanNote) -> Result<Draft> {
        let mut draft = Draft { verdicts, ..Draft::default() };
        match self.fill(&mut draft, plan_note) {
            Ok(()) => Ok(draft),
            Err(error) => {
                self.discard(&draft);
                Err(error)
            }
        }
    }

    /// Deletes what was written for a draft, but not the staged files that it would have added.
    pub fn discard(&self, draft: &Draft) {
        let staged: HashSet<&String> = self.staged.iter().flat_map(Staged::paths).collect();
        let written = draft.change.add.iter().map(|file| &file.path);
        self.holdings.log.discard(written.filter(|path| !staged.contains(path)));
    }

    /// The staged source files, in the order of their verdicts.
    fn files(&self) -> impl Iterator<Item = &'a SourceFile> {
        self.staged.iter().flat_map(|staged| self.plan.files_of(staged.number))
    }

    fn fill(&self, draft: &mut Draft, plan_note: PlanNote) -> Result<()> {
        let verdicts = draft.verdicts.as_slice();
        let change = &mut draft.change;
        let labels = self.plan.sources.labels();
        let replacements = || verdicts.iter().filter_map(Verdict::replacement);
        let replaced: HashSet<i64> = replacements().flat_map(Replacement::ids).collect();
        let predecessors = replacements().map(|replacement| replacement.predecessor).collect();
        let histories = history::read(self.holdings, &predecessors)?;
        let skipped = self.skipped(verdicts, &replaced);
        draft.ignored_labels = ignored_labels(self.holdings, labels, &skipped)?;

        change.labels = labels.to_vec();
        let mut ledgers = Vec::new();
        let mut remaining_verdicts = verdicts;
        for staged in self.staged {
            let (part_verdicts, later_verdicts) = remaining_verdicts.split_at(staged.records.len());
            remaining_verdicts = later_verdicts;
            ledgers.push(self.add_staged(staged, part_verdicts, &histories, change)?);
        }
        draft.fresh = change.add.clone();
        self.add_ledgers(ledgers, change)?;
        self.holdings.remove_rows(&replaced, self.plan.terms.run, change)?;
        if plan_note == PlanNote::Write && !change.add.is_empty() {
            change.add.push(self.write_plan_note()?);
        }
        if draft.fresh.is_empty() {
            change.labels.clear();
        } else {
            declare_schemas(change);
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
        let mut records = Vec::new();
        let mut unwanted = HashSet::new();
        for (record, verdict) in staged.records.iter().zip(verdicts) {
            match *verdict {
                Verdict::Add | Verdict::Replace(_) => records.push(record.clone()),
                Verdict::Repeats { holder, .. } => {
                    records.push(Record { holder: Some(holder), ..record.clone() });
                    unwanted.insert(record.file_id);
                }
                Verdict::Known(_) => {
                    unwanted.insert(record.file_id);
                }
            }
        }
        let store = self.holdings.store();
        let relabelling = Relabelling::of(store, self.plan, staged, verdicts, histories)?;
        // A part's name is never used twice, not even by a draft that was dropped.
        let name_is_spent =
            self.holdings.log.state.was_removed(&data_path(LEDGER_TABLE, &staged.part));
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
        let part = new_part(self.plan.terms.run);
        if unwanted.len() < staged.records.len() {
            let rewrite = Rewrite { files: &staged.files, without: &unwanted, edit };
            rewrite.write(store, &part, &mut change.add)?;
        }
        Ok(LedgerPart { part, records })
    }

    /// Writes them in parallel, as each waits for the disk or the network.
    fn add_ledgers(&self, mut ledgers: Vec<LedgerPart>, change: &mut Change) -> Result<()> {
        ledgers.retain(|ledger| !ledger.records.is_empty());
        let store = self.holdings.store();
        let write = |ledger: &LedgerPart| ledger::write(store, &ledger.part, &ledger.records);
        let results: Vec<Result<DataFile>> =
            self.holdings.pool.install(|| ledgers.par_iter().map(write).collect());
        // Even if one failed, the others join the change, so that they are discarded with it.
        change.add.extend(results.iter().flatten().cloned());
        results.into_iter().find_map(Result::err).map_or(Ok(()), Err)
    }

    fn write_plan_note(&self) -> Result<DataFile> {
        let run = self.plan.terms.run;
        let planned = |file: &SourceFile| Record { file_id: file.id(), run, ..Record::default() };
        let records: Vec<Record> = self.plan.files().map(planned).collect();
        ledger::write(self.holdings.store(), &new_part(run), &records)
    }

    /// The staged files that are skipped in favour of rows that this ingest leaves as they are.
    fn skipped(&self, verdicts: &[Verdict], replaced: &HashSet<i64>) -> Vec<Skipped<'a>> {
        let is_reparsed = |id| self.plan.reparsed.as_ref().is_some_and(|ids| ids.contains(&id));
        let mut skipped = Vec::new();
        for (file, verdict) in self.files().zip(verdicts) {
            if let Verdict::Repeats { holder, .. } | Verdict::Known(holder) = *verdict
                && !replaced.contains(&holder)
                && !is_reparsed(holder)
            {
                skipped.push(Skipped { file, holder });
            }
        }
        skipped
    }
}

/// Gives the change the columns of every table, with its labels.
pub(super) fn declare_schemas(change: &mut Change) {
    let request = Request::everything().labels(change.labels.clone());
    for &table in Table::ALL {
        change.schemas.insert(table.name().to_owned(), schema::columns(&request.schema(table)));
    }
}
