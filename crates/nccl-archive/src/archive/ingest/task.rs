//! A share of an ingest's parsing and writing, which any process may do, and do twice.

use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry as Slot};
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use nccl_parse::arrow::array::{Array, AsArray, RecordBatch};
use nccl_parse::arrow::datatypes::Int64Type;
use nccl_parse::{Parser, Request, Table};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::launches::LaunchNotes;
use crate::archive::data::DataWriter;
use crate::archive::ledger::{Launches, Record};
use crate::archive::log::{DataFile, identity};
use crate::archive::parts::new_part;
use crate::source::{Entry, Parsed, Reading};
use crate::storage::{self, Bucket, Location, StorageOptions, Store};
use crate::work::{Control, guarded};
use crate::{Error, Result};

/// Some files to parse into one part. It holds no credentials, and can be sent to another machine.
#[derive(Clone, Deserialize, Serialize)]
pub struct Task {
    /// Its place among the ingest's tasks.
    pub(super) number: usize,
    pub(super) entries: Vec<Entry>,
    pub(super) job: Job,
}

/// What all tasks of an ingest have in common.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Job {
    pub release: String,
    pub run: i64,
    pub archive: OsString,
    pub identity: u64,
    pub reading: Reading,
}

/// A row of the `problems` table.
#[allow(missing_docs)]
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Problem {
    pub file: String,
    pub file_id: i64,
    pub severity: String,
    pub code: String,
    pub line: Option<i64>,
    pub message: String,
}

/// A task's result: Parquet files that no commit names yet.
#[derive(Deserialize, Serialize)]
pub struct Staged {
    pub(super) number: usize,
    pub(super) part: String,
    pub(super) files: Vec<DataFile>,
    /// One for each of the task's entries.
    pub(super) records: Vec<Record>,
    pub(super) problems: Vec<Problem>,
}

impl Task {
    /// Parses the files and writes their rows into the archive's folders, without committing them.
    pub fn run(mut self, options: &StorageOptions) -> Result<Staged> {
        if self.job.release != env!("CARGO_PKG_VERSION") {
            return Err(Error::Invalid(format!(
                "a worker needs the caller's release, {}",
                self.job.release
            )));
        }
        let store = storage::open(Path::new(&self.job.archive), options)?;
        // Otherwise this worker would write to a folder of its own, and the commit would name no file.
        if store.read(crate::archive::FIRST_COMMIT)?.map(|first| xxh3_64(&first))
            != Some(self.job.identity)
        {
            let place = store.locate("");
            return Err(Error::Archive(format!(
                "a worker does not see the archive {place}; it must be on shared storage"
            )));
        }
        let mut buckets = HashMap::new();
        self.entries.iter_mut().try_for_each(|entry| connect(entry, &mut buckets, options))?;
        let control = Control::default();
        guarded(|| self.stage(&*store, &control))
            .map_err(|error| control.take_failure().unwrap_or(error))
    }

    pub(super) fn stage(&self, store: &dyn Store, control: &Control) -> Result<Staged> {
        let request = self.job.reading.complete(Request::everything());
        let (part, mut writers, mut problems) =
            (new_part(self.job.run), BTreeMap::new(), Vec::new());
        let mut launches = LaunchNotes::default();
        let mut write = |table: Table, batch: RecordBatch| {
            launches.note(table, &batch);
            let writer = match writers.entry(table) {
                Slot::Occupied(slot) => slot.into_mut(),
                Slot::Vacant(slot) => {
                    slot.insert(DataWriter::new(store, table.name(), &part, batch.schema())?)
                }
            };
            if table == Table::Problems {
                problems.extend(read_problems(&batch));
            }
            writer.helpers = control.helpers();
            writer.write(&batch)
        };
        let mut emit = |table, batch| match write(table, batch) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => {
                control.fail(error);
                ControlFlow::Break(())
            }
        };
        let mut parser = Parser::new(&request, &mut emit);
        let entries = self.entries.iter().take_while(|_| !control.is_stopped());
        let mut records: Vec<Record> = entries
            .filter_map(|entry| Some(self.record(entry, entry.parse(&mut parser, control, true)?)))
            .collect();
        parser.finish();
        if control.is_stopped() {
            return Err(Error::Interrupted);
        }
        for record in &mut records {
            record.launches = launches.of(record.file_id);
        }
        let mut files: Vec<DataFile> = Vec::new();
        for writer in writers.into_values() {
            let file = writer.finish().inspect_err(|_| {
                drop(files.iter().try_for_each(|file| store.delete(&file.path)))
            })?;
            files.push(file);
        }
        Ok(Staged { number: self.number, part, files, records, problems })
    }

    fn record(&self, entry: &Entry, Parsed { origin, outcome, digest }: Parsed) -> Record {
        Record {
            file_id: origin.file_id,
            run: self.job.run,
            holder: Some(origin.file_id),
            location: origin.location.unwrap_or_default(),
            size: origin.bytes.unwrap_or(0),
            modified_us: origin.modified_at.map(|time| time.timestamp_micros()),
            is_dump: entry.is_dump(),
            measured: outcome.measured,
            failed: !outcome.whole,
            digest,
            launches: Launches::default(),
        }
    }
}

impl Job {
    pub fn new(store: &dyn Store, archive: &Path, run: i64, reading: Reading) -> Result<Self> {
        let archive = match Location::of(archive) {
            Location::Local(path) => {
                std::path::absolute(path).map_err(Error::io("find", path.display()))?.into()
            }
            Location::Url(url) => url.into(),
        };
        let (release, identity) =
            (env!("CARGO_PKG_VERSION").to_owned(), xxh3_64(&identity(store)?));
        Ok(Self { release, run, archive, identity, reading })
    }
}

fn connect(
    entry: &mut Entry,
    buckets: &mut HashMap<String, Arc<Bucket>>,
    options: &StorageOptions,
) -> Result<()> {
    if let Location::Url(url) = Location::of(Path::new(&entry.path)) {
        entry.bucket = Some(Bucket::shared(url, buckets, options)?);
    }
    entry.members.iter_mut().try_for_each(|member| connect(member, buckets, options))
}

fn read_problems(batch: &RecordBatch) -> impl Iterator<Item = Problem> {
    (0..batch.num_rows()).map(|row| {
        let text = |name: &str| batch[name].as_string_view().value(row).to_owned();
        let int = |name: &str| batch[name].as_primitive::<Int64Type>().value(row);
        Problem {
            file: text("file"),
            file_id: int("file_id"),
            severity: text("severity"),
            code: text("code"),
            line: batch["line"].is_valid(row).then(|| int("line")),
            message: text("message"),
        }
    })
}
