//! Adds the rows of other archives to an archive, which is called the *target*.
//!
//! A source is copied a *load* at a time: some of its parts, which become one part and one commit of
//! the target. So memory is bounded, and a merge that was cut short goes on where it ended.

mod labels;
mod source;
mod verdicts;

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use nccl_parse::Table;

use self::labels::MergedLabels;
use self::source::{Load, SourceArchive};
use super::coordinator::IngestOptions;
use super::draft::{Draft, declare_schemas};
use super::history;
use super::holdings::Holdings;
use super::report::Ingested;
use super::verdict::Verdict;
use crate::archive::ledger::{self, Record};
use crate::archive::names::{new_part, random_id};
use crate::archive::parts::Rewrite;
use crate::archive::{Archive, Change, Log, MOST_ATTEMPTS, schema};
use crate::error::{Error, Result};
use crate::source::Options;
use crate::storage::{self, Location};
use crate::work::{Progress, WAITING_THREADS};

/// Adds the files of some archives, with their labels, to the archive at a path or URL, which is
/// created if need be.
///
/// `labelling` labels each file anew by its location. With `reparse`, a source's rows replace those
/// that the target has of the same file. `watch` is called between commits, and may stop the work.
///
/// # Errors
///
/// If a source is the target itself, or records a problem and `strict` is set. If an archive cannot
/// be read or written, a source is rewritten meanwhile, other writers keep winning, or `watch` says
/// to stop. What was committed by then stays.
pub fn merge(
    sources: &[Archive],
    labelling: Option<&Options>,
    archive: impl AsRef<Path>,
    options: &IngestOptions,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Ingested> {
    let store = storage::open(&Location::parse(archive.as_ref())?, &options.storage)?;
    for source in sources {
        let place = source.location();
        if real_place(&place) == real_place(&store.locate("")) {
            return Err(Error::Invalid(format!("{place} cannot be ingested into itself")));
        }
        if options.strict && source.rows(Table::Problems) > 0 {
            return Err(Error::Invalid(format!("{place} records problems")));
        }
    }
    let target = Holdings::read(Log::open_or_create(store)?, WAITING_THREADS)?;
    if options.reparse {
        target.log.check_deletable(target.log.state.paths())?;
    }
    let mut merger = Merger { target, options, run: random_id(), report: Ingested::default() };
    let all_files = sources.iter().flat_map(|source| &source.log.state.files);
    let total: u64 = all_files.map(|file| file.bytes).sum();
    let mut done = 0;
    for archive in sources {
        let mut source = SourceArchive::open(archive, labelling)?;
        for load in source.loads() {
            if watch(Progress { done: total.min(done), total }).is_break() {
                return Err(Error::Interrupted);
            }
            merger.add_load(&source, &load).map_err(|error| source.explain(error))?;
            done += load.bytes;
        }
        merger.add_notes(&source)?;
    }
    merger.report.ignored_labels.sort_by(|left, right| left.file.cmp(&right.file));
    Ok(merger.report)
}

/// A path without links, or a URL as it is.
fn real_place(place: &str) -> PathBuf {
    std::fs::canonicalize(place).unwrap_or_else(|_| place.into())
}

struct Merger<'o> {
    target: Holdings,
    options: &'o IngestOptions,
    run: i64,
    report: Ingested,
}

impl Merger<'_> {
    fn add_load(&mut self, source: &SourceArchive, load: &Load) -> Result<()> {
        let draft = self.commit(
            |merger| verdicts::decide(&merger.target, source, load, merger.options),
            |merger, draft| merger.write_load(source, load, draft),
        )?;
        for verdict in draft.verdicts {
            match verdict {
                Verdict::Add => self.report.added += 1,
                Verdict::Replace(_) => self.report.replaced += 1,
                Verdict::Repeats { .. } | Verdict::Known(_) => self.report.skipped += 1,
            }
        }
        for file in draft.fresh {
            if let Some(table) = Table::from_name(file.table()) {
                *self.report.rows.entry(table).or_default() += file.rows;
            }
        }
        self.report.ignored_labels.extend(draft.ignored_labels);
        Ok(())
    }

    /// Copies the source's notes that a file repeats another, so that the target skips it too.
    fn add_notes(&mut self, source: &SourceArchive) -> Result<()> {
        let write = |merger: &Self, draft: &mut Draft| {
            let known = verdicts::known_files(&merger.target);
            let mut notes = Vec::new();
            for record in source.holdings.ledger.records() {
                let Some(holder) = record.holder else { continue };
                if !record.holds_rows() && !known.contains_key(&record.file_id) {
                    let holder = known.get(&holder).and_then(|old| old.holder).or(Some(holder));
                    notes.push(Record { holder, ..record.clone() });
                }
            }
            merger.write_ledger(&new_part(merger.run), &notes, &mut draft.change)
        };
        self.commit(|_| Vec::new(), write).map(drop)
    }

    /// Commits a draft. After a lost race it is written again only if what it rests on has changed.
    fn commit(
        &mut self,
        decide: impl Fn(&Self) -> Vec<Verdict>,
        write: impl Fn(&Self, &mut Draft) -> Result<()>,
    ) -> Result<Draft> {
        let mut earlier: Option<Draft> = None;
        for _ in 0..MOST_ATTEMPTS {
            self.target.sync().inspect_err(|_| self.discard(earlier.as_ref()))?;
            let verdicts = decide(self);
            let state = &self.target.log.state;
            let draft = match earlier.take() {
                Some(old) if old.verdicts == verdicts && !state.conflicts_with(&old.change) => old,
                outdated => {
                    self.discard(outdated.as_ref());
                    let mut draft = Draft { verdicts, ..Draft::default() };
                    if let Err(error) = write(self, &mut draft) {
                        self.discard(Some(&draft));
                        // Files vanish only after a commit, so without a new one the fault is real.
                        if self.target.log.catch_up().unwrap_or(false) {
                            continue;
                        }
                        return Err(error);
                    }
                    draft
                }
            };
            // An error here leaves every file in place, as the commit may exist.
            if draft.change.add.is_empty() || self.target.log.commit(&draft.change)? {
                return Ok(draft);
            }
            earlier = Some(draft);
        }
        self.discard(earlier.as_ref());
        Err(self.target.log.too_contended())
    }

    fn discard(&self, draft: Option<&Draft>) {
        if let Some(draft) = draft {
            self.target.log.discard(draft.change.add.iter().map(|file| &file.path));
        }
    }

    fn write_load(&self, source: &SourceArchive, load: &Load, draft: &mut Draft) -> Result<()> {
        let mut records = Vec::new();
        let mut replaced = HashSet::new();
        // By the `file_id` in the source, the target's file that gives way to it, or stands for it.
        let mut predecessors = HashMap::new();
        let mut holders = HashMap::new();
        for (record, verdict) in load.records.iter().zip(&draft.verdicts) {
            match verdict {
                Verdict::Add => records.push(record.clone()),
                Verdict::Replace(replacement) => {
                    records.push(record.clone());
                    replaced.extend(replacement.ids());
                    predecessors.insert(record.file_id, replacement.predecessor);
                }
                Verdict::Repeats { holder, .. } => {
                    records.push(Record { holder: Some(*holder), ..record.clone() });
                    holders.insert(record.file_id, *holder);
                }
                Verdict::Known(holder) => {
                    holders.insert(record.file_id, *holder);
                }
            }
        }
        draft.ignored_labels = labels::ignored(&self.target, source, &holders)?;

        let store = self.target.store();
        let change = &mut draft.change;
        let part = new_part(self.run);
        if holders.len() < load.records.len() {
            let histories = history::read(&self.target, &predecessors.values().copied().collect())?;
            let labels = MergedLabels::new(source, predecessors, histories, self.options);
            let skipped: HashSet<i64> = holders.into_keys().collect();
            let rewrite = Rewrite { files: &load.files, without: &skipped, edit: Some(&labels) };
            rewrite.copy(source.holdings.store(), store, &part, &mut change.add)?;
            draft.fresh = change.add.clone();
            change.labels = labels.all_names();
            declare_schemas(change);
            // The source may have tables and columns that this release does not know.
            schema::unite(&mut change.schemas, source.holdings.log.state.schemas.clone());
        }
        self.write_ledger(&part, &records, change)?;
        self.target.remove_rows(&replaced, self.run, change)
    }

    fn write_ledger(&self, part: &str, records: &[Record], change: &mut Change) -> Result<()> {
        if !records.is_empty() {
            change.add.push(ledger::write(self.target.store(), part, records)?);
        }
        Ok(())
    }
}
