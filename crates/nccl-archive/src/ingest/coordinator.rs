//! Plans an ingest, takes its tasks' results, and commits them against writers that race with it.
//!
//! A race is lost in two ways. Another writer takes the next commit, and then the verdicts are
//! checked against what it did. Or a compaction takes staged files for leftovers, and then their
//! tasks must run again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nccl_parse::Table;

use super::draft::{Draft, Drafter, PlanNote};
use super::explain::Explainer;
use super::holdings::Holdings;
use super::plan::{self, Plan};
use super::report::Ingested;
use super::skipped::{Skipped, ignored_labels};
use super::staged::Staged;
use super::task::{Task, Terms};
use super::verdict::Verdict;
use crate::archive::names::is_of_run;
use crate::archive::{Log, MOST_ATTEMPTS};
use crate::error::{Error, Result};
use crate::source::{Entry, SourceFile, Sources};
use crate::storage::{self, Location, StorageOptions};
use crate::work::Medium;

/// How to ingest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IngestOptions {
    /// Read again the files that the archive holds, and replace their rows. The labels given take
    /// the place of archived ones of the same name; the others stay.
    pub reparse: bool,
    /// Commit nothing if there is any problem.
    pub strict: bool,
    /// How long finished work may wait for the rest before it is committed.
    pub commit_interval: Duration,
    /// How to reach the archive, if it is in an object store.
    pub storage: StorageOptions,
}

impl Default for IngestOptions {
    fn default() -> Self {
        Self {
            reparse: false,
            strict: false,
            commit_interval: Duration::from_secs(10),
            storage: StorageOptions::default(),
        }
    }
}

/// An ingest under way, for a caller who runs its tasks elsewhere. `ingest` does it all here.
///
/// Dropping it deletes what is staged and not committed.
pub struct Ingest {
    pub(super) holdings: Holdings,
    pub(super) plan: Arc<Plan>,
    options: IngestOptions,
    /// How many tasks have not been accepted yet.
    outstanding: usize,
    staged: Vec<Staged>,
    has_committed: bool,
    last_commit: Instant,
    /// How often a compaction has taken staged files.
    losses: usize,
    report: Ingested,
}

impl Ingest {
    /// Opens or creates the archive, and shares the files that may be new among `workers`.
    /// Sources that are archives are left to [`merge`](crate::merge()), which should run first.
    ///
    /// # Errors
    ///
    /// If all sources are archives, if the place holds something else than an archive, or if the
    /// archive cannot be read or written.
    pub fn plan(
        sources: &Sources,
        archive: impl AsRef<Path>,
        options: IngestOptions,
        workers: usize,
    ) -> Result<Self> {
        if let Some(source) = sources.archives().first()
            && sources.file_count() == 0
        {
            return Err(Error::Invalid(format!(
                "{} is an archive, which `merge` takes",
                source.location()
            )));
        }
        let location = Location::parse(archive.as_ref())?;
        let log = Log::open_or_create(storage::open(&location, &options.storage)?)?;
        let medium = if log.store.is_remote() { Medium::ObjectStore } else { sources.medium() };
        let holdings = Holdings::read(log, medium.reader_count())?;

        let mut holders = HashMap::new();
        let mut reparsed = None;
        if options.reparse {
            holdings.log.check_deletable(holdings.log.state.paths())?;
            reparsed = Some(sources.files().map(SourceFile::id).collect());
        } else {
            holders = holdings.ledger.settled_holders();
        }
        let (settled, unsettled) = split_settled(&sources.entries, &holders);
        let plan = Plan {
            terms: Terms::new(holdings.store(), &location, sources.reading.clone())?,
            sources: sources.clone(),
            shares: plan::shares(&sources.entries, &unsettled, workers),
            reparsed,
        };
        let mut ingest = Self {
            holdings,
            outstanding: plan.shares.len(),
            plan: Arc::new(plan),
            options,
            staged: Vec::new(),
            has_committed: false,
            last_commit: Instant::now(),
            losses: 0,
            report: Ingested::default(),
        };
        ingest.count_settled(&settled)?;
        Ok(ingest)
    }

    /// How much each task has to read.
    pub fn task_bytes(&self) -> Vec<u64> {
        let bytes = |number| self.plan.entries_of(number).map(Entry::size).sum();
        (0..self.plan.shares.len()).map(bytes).collect()
    }

    /// The task with this index into [`Ingest::task_bytes`].
    ///
    /// # Panics
    ///
    /// If there is no such task.
    pub fn task(&self, number: usize) -> Task {
        self.plan.task(number)
    }

    /// Takes one result of each task, and commits when it is time. Returns the numbers of tasks that
    /// must be run and accepted again, because a compaction took their files for leftovers.
    ///
    /// # Errors
    ///
    /// If the storage fails, the archive is damaged, or other writers keep winning.
    ///
    /// # Panics
    ///
    /// If it is given more results than there are tasks.
    pub fn accept(&mut self, staged: Staged) -> Result<Vec<usize>> {
        self.outstanding = self.outstanding.checked_sub(1).expect("one result for each task");
        self.staged.push(staged);
        if !self.is_time_to_commit() {
            return Ok(Vec::new());
        }
        let lost = self.commit()?;
        self.last_commit = Instant::now();
        if !lost.is_empty() {
            self.outstanding += lost.len();
            self.losses += 1;
        }
        if self.losses > MOST_ATTEMPTS {
            return Err(self.holdings.log.too_contended());
        }
        Ok(lost)
    }

    /// Deletes what tasks wrote that ran twice or died. Call it once every task has been accepted.
    ///
    /// # Errors
    ///
    /// If the storage refuses to list or to delete.
    pub fn tidy(&self) -> Result<()> {
        let mut paths = self.holdings.store().list()?;
        paths.retain(|path| is_of_run(path, self.plan.terms.run));
        self.holdings.log.delete_uncounted(&paths)
    }

    /// What was committed. With `strict`, the problems that kept it from committing.
    pub fn finish(mut self) -> Ingested {
        let mut report = std::mem::take(&mut self.report);
        for staged in &mut self.staged {
            report.problems.append(&mut staged.problems);
        }
        report.ignored_labels.sort_by(|left, right| left.file.cmp(&right.file));
        report
    }

    /// Takes a result that will not be committed, so that its files are deleted in the end.
    pub(super) fn abandon(&mut self, staged: Staged) {
        self.staged.push(staged);
    }

    fn is_time_to_commit(&self) -> bool {
        let is_last = self.outstanding == 0;
        if self.options.strict {
            return is_last && !self.staged.iter().any(Staged::has_problems);
        }
        // Files that wait are exposed to a compaction, so after one loss none waits again.
        is_last || self.losses > 0 || self.last_commit.elapsed() >= self.options.commit_interval
    }

    /// Commits what is staged. Returns the numbers of the tasks whose files a compaction has removed.
    fn commit(&mut self) -> Result<Vec<usize>> {
        let mut lost = Vec::new();
        let mut earlier_draft = None;
        for _ in 0..MOST_ATTEMPTS {
            let draft = match self.prepare(earlier_draft.take(), &mut lost) {
                Ok(draft) => draft,
                // Files vanish only after a commit, so without a new one the fault is real.
                Err(_) if self.holdings.log.catch_up().unwrap_or(false) => continue,
                Err(error) => return Err(error),
            };
            // From here on an error leaves every file in place, as the commit may exist.
            let staged = std::mem::take(&mut self.staged);
            if draft.change.add.is_empty() || self.holdings.log.commit(&draft.change)? {
                self.holdings.log.delete_uncounted(staged.iter().flat_map(Staged::paths))?;
                self.count_committed(draft, staged);
                return Ok(lost);
            }
            self.staged = staged;
            earlier_draft = Some(draft);
        }
        self.discard(earlier_draft);
        Err(self.holdings.log.too_contended())
    }

    /// A draft that fits the latest commit: the earlier one, if nothing that it rests on has changed.
    fn prepare(&mut self, earlier: Option<Draft>, lost: &mut Vec<usize>) -> Result<Draft> {
        if let Err(error) = self.holdings.sync() {
            self.discard(earlier);
            return Err(error);
        }
        let log = &self.holdings.log;
        let is_lost = |staged: &mut Staged| staged.paths().any(|path| log.state.was_removed(path));
        for staged in self.staged.extract_if(.., is_lost) {
            log.discard(staged.paths());
            lost.push(staged.number);
        }

        let verdicts = self.drafter().verdicts();
        match earlier {
            Some(draft)
                if draft.verdicts == verdicts && !log.state.conflicts_with(&draft.change) =>
            {
                return Ok(draft);
            }
            outdated => self.discard(outdated),
        }
        let is_work_left = self.outstanding > 0 || !lost.is_empty();
        let plan_note =
            if is_work_left && !self.has_committed { PlanNote::Write } else { PlanNote::Omit };
        self.drafter().write(verdicts, plan_note)
    }

    fn drafter(&self) -> Drafter<'_> {
        Drafter { holdings: &self.holdings, plan: &self.plan, staged: &self.staged }
    }

    fn discard(&self, draft: Option<Draft>) {
        if let Some(draft) = draft {
            self.drafter().discard(&draft);
        }
    }

    /// Reports on the files that the ledger knows, and that no task reads.
    fn count_settled(&mut self, settled: &[Skipped]) -> Result<()> {
        self.report.skipped = settled.len() as u64;
        if let Some(explainer) = Explainer::new(&self.holdings.ledger) {
            for skipped in settled {
                explainer.explain(skipped.file, &Verdict::Known(skipped.holder));
            }
        }
        self.report.ignored_labels = loop {
            match ignored_labels(&self.holdings, self.plan.sources.labels(), settled) {
                Ok(labels) => break labels,
                // Another writer may have rewritten a part meanwhile.
                Err(_) if self.holdings.log.catch_up()? => self.holdings.sync()?,
                Err(error) => return Err(error),
            }
        };
        Ok(())
    }

    fn count_committed(&mut self, draft: Draft, staged: Vec<Staged>) {
        if !draft.change.add.is_empty() {
            self.has_committed = true;
        }
        if let Some(explainer) = Explainer::new(&self.holdings.ledger) {
            let files = staged.iter().flat_map(|staged| self.plan.files_of(staged.number));
            for (file, verdict) in files.zip(&draft.verdicts) {
                explainer.explain(file, verdict);
            }
        }
        let report = &mut self.report;
        for verdict in draft.verdicts {
            match verdict {
                Verdict::Add => report.added += 1,
                Verdict::Replace(_) => report.replaced += 1,
                Verdict::Repeats { .. } | Verdict::Known(_) => report.skipped += 1,
            }
        }
        for file in draft.fresh {
            if let Some(table) = Table::from_name(file.table()) {
                *report.rows.entry(table).or_default() += file.rows;
            }
        }
        report.ignored_labels.extend(draft.ignored_labels);
        report.problems.extend(staged.into_iter().flat_map(|staged| staged.problems));
    }
}

impl Drop for Ingest {
    fn drop(&mut self) {
        self.holdings.log.discard(self.staged.iter().flat_map(Staged::paths));
    }
}

/// The files that need not be read, because each file of their entry has a holder, and the indices
/// of the other entries.
fn split_settled<'e>(
    entries: &'e [Entry],
    holders: &HashMap<i64, i64>,
) -> (Vec<Skipped<'e>>, Vec<usize>) {
    let as_settled =
        |file: &'e SourceFile| Some(Skipped { file, holder: *holders.get(&file.id())? });
    let mut settled = Vec::new();
    let mut unsettled = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        match entry.files().iter().map(as_settled).collect::<Option<Vec<_>>>() {
            Some(files) => settled.extend(files),
            None => unsettled.push(index),
        }
    }
    (settled, unsettled)
}
