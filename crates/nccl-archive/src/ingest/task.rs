//! A share of an ingest's parsing and writing, which any process may do, and do twice.
//!
//! A task writes all rows of its files, whatever the archive holds. Only the commit decides which of
//! them count, so a task needs neither the log nor the ledger.

use std::collections::btree_map::{BTreeMap, Entry as Slot};
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Jobs, Parser, Request, Table};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::launches::LaunchNotes;
use super::staged::Staged;
use crate::archive::data::{DataFile, DataWriter};
use crate::archive::identity;
use crate::archive::ledger::Record;
use crate::archive::names::{FIRST_COMMIT, new_part, random_id};
use crate::error::{Error, Result};
use crate::source::{Entry, Opener, Parsed, Reading};
use crate::storage::{self, Buckets, Location, StorageOptions, Store};
use crate::work::{Control, guarded};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Some files to parse into one part. It holds no credentials, and can be sent to another machine.
#[derive(Clone, Deserialize, Serialize)]
pub struct Task {
    /// Its place among the ingest's tasks.
    pub(super) number: usize,
    pub(super) entries: Vec<Entry>,
    pub(super) terms: Terms,
}

/// What all tasks of an ingest have in common.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Terms {
    release: String,
    /// A random number that stands for this ingest, in the ledger and in the names of its parts.
    pub run: i64,
    /// An absolute path or a URL.
    archive: OsString,
    /// A hash of the archive's first commit.
    identity: u64,
    reading: Reading,
}

impl Terms {
    pub fn new(store: &dyn Store, archive: &Location, reading: Reading) -> Result<Self> {
        let archive = match archive {
            Location::Local(path) => {
                std::path::absolute(path).map_err(Error::io("find", path.display()))?.into()
            }
            Location::Url(url) => url.to_string().into(),
        };
        let identity = xxh3_64(&identity(store)?);
        Ok(Self { release: RELEASE.to_owned(), run: random_id(), archive, identity, reading })
    }

    /// Opens the archive on a worker.
    fn open_store(&self, options: &StorageOptions) -> Result<Arc<dyn Store>> {
        if self.release != RELEASE {
            let release = &self.release;
            return Err(Error::Invalid(format!("a worker needs the caller's release, {release}")));
        }
        let store = storage::open(&Location::parse(Path::new(&self.archive))?, options)?;
        let identity = store.read(FIRST_COMMIT)?.map(|commit| xxh3_64(&commit));
        // Otherwise this worker would write to a folder of its own, and the commit would name no file.
        if identity != Some(self.identity) {
            return Err(Error::Archive(format!(
                "a worker does not see the archive {}; it must be on shared storage",
                store.locate("")
            )));
        }
        Ok(store)
    }
}

impl Task {
    /// Parses the files and writes their rows into the archive's folders, without committing them.
    ///
    /// # Errors
    ///
    /// If this process has another release than the caller's or does not see the same archive, or if
    /// the storage fails. A file that cannot be read is no error, but a row of `problems`.
    pub fn run(self, options: &StorageOptions) -> Result<Staged> {
        let store = self.terms.open_store(options)?;
        let control = Control::default();
        let opener = Opener { buckets: &Buckets::new(options), control: &control };
        let staged = guarded(|| self.stage(&*store, opener));
        staged.map_err(|error| control.take_failure().unwrap_or(error))
    }

    /// If it was stopped, the error is [`Error::Interrupted`], and the control has the reason.
    pub(super) fn stage(&self, store: &dyn Store, opener: Opener) -> Result<Staged> {
        let control = opener.control;
        let request = self.terms.reading.complete(Request::everything());
        let mut part = PartWriter::new(store, new_part(self.terms.run));
        let mut emit = |table, batch| match part.write(table, batch) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => {
                control.fail(error);
                ControlFlow::Break(())
            }
        };
        let mut parser = Parser::new(&request, &mut emit);
        let mut parsed_files = Vec::with_capacity(self.entries.len());
        for entry in self.entries.iter().take_while(|_| !control.is_stopped()) {
            parsed_files.extend(entry.parse_and_digest(&mut parser, opener));
        }
        parser.finish();
        if control.is_stopped() {
            return Err(Error::Interrupted);
        }
        let records = parsed_files.into_iter().map(|parsed| self.record(parsed, &part.launches));
        Ok(Staged {
            number: self.number,
            records: records.collect(),
            files: part.finish()?,
            part: part.name,
            problems: part.problems,
        })
    }

    fn record(&self, parsed: Parsed, launches: &LaunchNotes) -> Record {
        let Parsed { origin, outcome, is_dump, digest } = parsed;
        Record {
            file_id: origin.file_id,
            run: self.terms.run,
            holder: Some(origin.file_id),
            location: origin.location.unwrap_or_default(),
            size: origin.bytes.unwrap_or(0),
            modified_us: origin.modified_at.map(|time| time.timestamp_micros()),
            is_dump,
            measured: outcome.measured,
            failed: !outcome.whole,
            digest,
            launches: launches.of(origin.file_id),
        }
    }
}

/// Writes a file for each table that gets rows, and keeps what the coordinator must know of them.
struct PartWriter<'s> {
    store: &'s dyn Store,
    name: String,
    writers: BTreeMap<Table, DataWriter>,
    launches: LaunchNotes,
    problems: Vec<RecordBatch>,
}

impl<'s> PartWriter<'s> {
    fn new(store: &'s dyn Store, name: String) -> Self {
        let launches = LaunchNotes::default();
        Self { store, name, writers: BTreeMap::new(), launches, problems: Vec::new() }
    }

    fn write(&mut self, table: Table, batch: RecordBatch) -> Result<()> {
        self.launches.note(table, &batch);
        let writer = match self.writers.entry(table) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => {
                slot.insert(DataWriter::new(self.store, table.name(), &self.name, batch.schema())?)
            }
        };
        writer.write(&batch)?;
        if table == Table::Problems {
            self.problems.push(batch);
        }
        Ok(())
    }

    /// Finishes all files, or none.
    fn finish(&mut self) -> Result<Vec<DataFile>> {
        // Each waits for the disk or the network, which idle threads can do side by side.
        let mut endings = Jobs::default();
        for writer in std::mem::take(&mut self.writers).into_values() {
            endings.add(move || writer.finish());
        }
        let results: Vec<Result<DataFile>> = endings.take_all().collect();
        if results.iter().any(Result::is_err) {
            // What cannot be deleted now is left to `compact`.
            let _ = results.iter().flatten().try_for_each(|file| self.store.delete(&file.path));
        }
        results.into_iter().collect()
    }
}
