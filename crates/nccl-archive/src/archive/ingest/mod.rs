//! Adds the tables of some files to an archive: tasks parse and write, and the caller commits.

mod catalog;
mod commit;
mod history;
mod labelling;
mod launches;
mod probe;
mod relabel;
mod rows;
mod skipped;
mod task;
mod verdict;
mod workers;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nccl_parse::Table;
use rayon::ThreadPool;
pub use skipped::IgnoredLabel;
use skipped::Skipped;
use task::Job;
pub use task::{Problem, Staged, Task};
pub use workers::ingest;

use super::ledger::Ledger;
use super::log::{DataFile, Log, MOST_ATTEMPTS, too_contended};
use super::parts::random_id;
use crate::source::Entry;
use crate::storage::{self, StorageOptions};
use crate::work::{self, pool_of};
use crate::{Error, Result, Sources};

/// Bounds a part's size, and the work that a crash can waste.
const MOST_SHARE_BYTES: u64 = 1 << 26;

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
        let (commit_interval, storage) = (Duration::from_secs(10), StorageOptions::default());
        Self { reparse: false, strict: false, commit_interval, storage }
    }
}

/// What an ingest did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ingested {
    /// Files that are new in the archive.
    pub added: u64,
    /// Files whose rows took the place of older ones.
    pub replaced: u64,
    /// Files that it held already.
    pub skipped: u64,
    /// The rows written to each table.
    pub rows: BTreeMap<Table, u64>,
    /// The problems of the files that were read.
    pub problems: Vec<Problem>,
    /// One for each skipped file that came with other labels than the archive has for it.
    pub ignored_labels: Vec<IgnoredLabel>,
}

/// An ingest under way, for a caller who runs its tasks elsewhere. [`ingest`] does it all here.
///
/// Dropping it deletes what is staged and not committed.
pub struct Ingest {
    log: Log,
    ledger: Ledger,
    /// For the ledger. Tasks need a pool of their own, as they hold its threads until the end.
    pool: ThreadPool,
    options: IngestOptions,
    tasks: Arc<Tasks>,
    reparsed: Option<HashSet<i64>>,
    /// How many tasks have not been accepted yet.
    outstanding: usize,
    staged: Vec<Staged>,
    plan_is_noted: bool,
    last_commit: Instant,
    losses: usize,
    report: Ingested,
}

/// The work, as it was shared out.
struct Tasks {
    job: Job,
    entries: Arc<[Entry]>,
    /// Each task's indices into `entries`.
    shares: Vec<Vec<usize>>,
}

impl Tasks {
    fn entries_of(&self, number: usize) -> impl Iterator<Item = &Entry> {
        self.shares[number].iter().map(|&at| &self.entries[at])
    }

    fn task(&self, number: usize) -> Task {
        Task { number, entries: self.entries_of(number).cloned().collect(), job: self.job.clone() }
    }
}

impl Staged {
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().map(|file| &file.path)
    }
}

impl Ingest {
    /// Opens or creates the archive, and shares the files that may be new among `workers`.
    pub fn plan(
        sources: &Sources,
        archive: impl AsRef<Path>,
        options: IngestOptions,
        workers: usize,
    ) -> Result<Self> {
        if let Some(source) = sources.archives().first() {
            let why =
                format!("{} is an archive already; to move it, copy its files", source.location());
            return Err(Error::Invalid(why));
        }
        let mut log = Log::open_or_create(storage::open(archive.as_ref(), &options.storage)?)?;
        let entries = Arc::clone(&sources.entries);
        let pool = pool_of(work::reader_count(&entries, log.store.is_remote()))?;
        let mut ledger = Ledger::default();
        ledger.sync(&mut log, &pool)?;
        if options.reparse {
            log.check_deletable(log.state.files.iter().map(|file| &file.path))?;
        }
        let holders = if options.reparse { HashMap::new() } else { ledger.settled_holders() };
        let (mut settled, mut new) = (Vec::new(), Vec::new());
        for (at, entry) in sources.entries.iter().enumerate() {
            match holders.get(&entry.id()) {
                Some(&holder) => settled.push(Skipped { entry, holder }),
                None => new.push(at),
            }
        }
        let cost = |at: &usize| entries[*at].cost();
        let total: u64 = new.iter().map(cost).sum();
        // Equal shares, and the same number of them for each worker.
        let rounds = total.div_ceil(MOST_SHARE_BYTES * workers.max(1) as u64).max(1);
        let share = (total / (rounds * workers.max(1) as u64) * 21 / 20).max(1 << 20);
        let shares: Vec<Vec<usize>> = work::runs(&new, cost, share).map(<[_]>::to_vec).collect();
        let job = Job::new(&*log.store, archive.as_ref(), random_id(), sources.reading.clone())?;
        let mut ingest = Self {
            reparsed: options.reparse.then(|| entries.iter().map(Entry::id).collect()),
            report: Ingested::default(),
            outstanding: shares.len(),
            staged: Vec::new(),
            plan_is_noted: false,
            last_commit: Instant::now(),
            losses: 0,
            log,
            ledger,
            pool,
            options,
            tasks: Arc::new(Tasks { job, entries, shares }),
        };
        ingest.note_settled(&settled)?;
        Ok(ingest)
    }

    /// The files of each part that holds rows of any of these source files.
    fn parts_holding(&self, ids: &HashSet<i64>) -> Vec<Vec<DataFile>> {
        let names = self.ledger.parts_of(ids);
        let mut parts = self.log.state.parts();
        parts.retain(|files| names.contains(files[0].part()));
        parts
    }

    /// How much each task has to read.
    pub fn task_bytes(&self) -> Vec<u64> {
        let bytes = |number| self.tasks.entries_of(number).map(|entry| entry.size).sum();
        (0..self.tasks.shares.len()).map(bytes).collect()
    }

    /// The task with this index into [`Ingest::task_bytes`].
    ///
    /// # Panics
    ///
    /// If there is no such task.
    pub fn task(&self, number: usize) -> Task {
        self.tasks.task(number)
    }

    /// Takes one result of each task, and commits when it is time. Returns the numbers of tasks that
    /// must be run and accepted again, because a compaction took their files for leftovers.
    ///
    /// # Panics
    ///
    /// If it is given more results than there are tasks.
    pub fn accept(&mut self, staged: Staged) -> Result<Vec<usize>> {
        self.outstanding = self.outstanding.checked_sub(1).expect("one result for each task");
        self.staged.push(staged);
        if self.options.strict && self.staged.iter().any(|staged| !staged.problems.is_empty()) {
            return Ok(Vec::new());
        }
        // Files that wait are exposed to a compaction, so after one loss none waits again.
        let due = self.losses > 0 || self.last_commit.elapsed() >= self.options.commit_interval;
        if self.outstanding > 0 && (self.options.strict || !due) {
            return Ok(Vec::new());
        }
        let lost = self.commit()?;
        self.last_commit = Instant::now();
        self.outstanding += lost.len();
        self.losses += usize::from(!lost.is_empty());
        if self.losses > MOST_ATTEMPTS { Err(too_contended(&self.log)) } else { Ok(lost) }
    }

    /// Deletes what tasks wrote that ran twice or died. Call it once every task has been accepted.
    pub fn tidy(&self) -> Result<()> {
        let own = format!("/{:016x}-", self.tasks.job.run);
        self.log.delete_uncounted(self.log.store.list()?.iter().filter(|path| path.contains(&own)))
    }

    /// What was committed. With `strict`, the problems that kept it from committing.
    pub fn finish(mut self) -> Ingested {
        let refused = self.staged.iter().flat_map(|staged| staged.problems.iter().cloned());
        self.report.problems.extend(refused);
        self.report.problems.sort_by(|a, b| a.file.cmp(&b.file));
        self.report.ignored_labels.sort_by(|a, b| a.file.cmp(&b.file));
        std::mem::take(&mut self.report)
    }
}

impl Drop for Ingest {
    fn drop(&mut self) {
        self.log.discard(self.staged.iter().flat_map(Staged::paths));
    }
}
