//! The ledger: what an archive knows about each source file that it has met.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nccl_parse::arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Int64Array, RecordBatch, StringArray,
};
use rayon::ThreadPool;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::data::{self, DataWriter};
use super::log::{DataFile, Log};
use crate::source::Digest;
use crate::storage::Store;
use crate::{Error, Result};

pub(super) const TABLE: &str = "_ledger";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Record {
    pub file_id: i64,
    /// The ingest that wrote this record.
    pub run: i64,
    /// The file whose rows stand for this one: itself, or one that it repeats. `None` for a file
    /// that the ingest had only planned to read.
    pub holder: Option<i64>,
    pub location: String,
    pub size: i64,
    pub modified_us: Option<i64>,
    pub is_dump: bool,
    /// It holds measurements, which no other run can have repeated byte for byte.
    pub measured: bool,
    /// It could not be read to its end, and is tried again.
    pub failed: bool,
    pub digest: Option<Digest>,
    /// Known only of a file that was just parsed: the ledger does not store it.
    pub launches: Launches,
}

/// What a file holds of nccl-tests launches.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Launches {
    pub any: bool,
    /// The line at which the first launch with a measurement starts.
    pub first_measured: Option<i64>,
}

impl Record {
    pub fn holds_rows(&self) -> bool {
        self.holder == Some(self.file_id)
    }
}

pub(super) fn write(store: &dyn Store, part: &str, records: &[Record]) -> Result<DataFile> {
    let ints = |get: fn(&Record) -> Option<i64>| {
        Arc::new(records.iter().map(get).collect::<Int64Array>()) as ArrayRef
    };
    let flags = |get: fn(&Record) -> bool| {
        Arc::new(records.iter().map(|r| Some(get(r))).collect::<BooleanArray>()) as ArrayRef
    };
    let marks: BinaryArray = records.iter().map(|r| Some(&r.digest.as_ref()?.marks)).collect();
    let columns = [
        ("file_id", ints(|r| Some(r.file_id))),
        ("run", ints(|r| Some(r.run))),
        ("holder", ints(|r| r.holder)),
        ("location", Arc::new(StringArray::from_iter_values(records.iter().map(|r| &r.location)))),
        ("size", ints(|r| Some(r.size))),
        ("modified_us", ints(|r| r.modified_us)),
        ("is_dump", flags(|r| r.is_dump)),
        ("measured", flags(|r| r.measured)),
        ("failed", flags(|r| r.failed)),
        ("content_hash", ints(|r| Some(r.digest.as_ref()?.hash as i64))),
        ("content_bytes", ints(|r| Some(r.digest.as_ref()?.bytes as i64))),
        ("marks", Arc::new(marks)),
    ];
    let batch =
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)));
    let batch = batch.map_err(|error| Error::Internal(error.to_string()))?;
    let mut writer = DataWriter::new(store, TABLE, part, batch.schema())?;
    writer.write(&batch)?;
    writer.finish()
}

fn records(batch: &RecordBatch) -> Option<impl Iterator<Item = Record>> {
    fn column<'a, A: 'static>(batch: &'a RecordBatch, name: &str) -> Option<&'a A> {
        batch.column_by_name(name)?.as_any().downcast_ref()
    }
    let ints = |name| {
        column::<Int64Array>(batch, name).map(|a| move |row| a.is_valid(row).then(|| a.value(row)))
    };
    let flags = |name| column::<BooleanArray>(batch, name);
    let (file_id, run, holder, size) =
        (ints("file_id")?, ints("run")?, ints("holder")?, ints("size")?);
    let (modified, hash, bytes) =
        (ints("modified_us")?, ints("content_hash")?, ints("content_bytes")?);
    let (is_dump, measured, failed) = (flags("is_dump")?, flags("measured")?, flags("failed")?);
    let (location, marks) =
        (column::<StringArray>(batch, "location")?, column::<BinaryArray>(batch, "marks")?);
    Some((0..batch.num_rows()).map(move |row| Record {
        file_id: file_id(row).unwrap_or(0),
        run: run(row).unwrap_or(0),
        holder: holder(row),
        location: location.value(row).to_owned(),
        size: size(row).unwrap_or(0),
        modified_us: modified(row),
        is_dump: is_dump.value(row),
        measured: measured.value(row),
        failed: failed.value(row),
        digest: hash(row).zip(bytes(row)).map(|(hash, bytes)| Digest {
            hash: hash as u64,
            bytes: bytes as u64,
            marks: marks.value(row).to_vec(),
        }),
        launches: Launches::default(),
    }))
}

fn read(store: &dyn Store, file: &DataFile) -> Result<Vec<Record>> {
    let damaged =
        |why: String| Error::Archive(format!("{} is damaged: {why}", store.locate(&file.path)));
    let mut all = Vec::new();
    for batch in data::read(store, file)?.build().map_err(|error| damaged(error.to_string()))? {
        let batch = batch.map_err(|error| damaged(error.to_string()))?;
        all.extend(records(&batch).ok_or_else(|| damaged("a column is missing".to_owned()))?);
    }
    Ok(all)
}

/// The records of each part.
#[derive(Default)]
pub(super) struct Ledger(HashMap<String, Vec<Record>>);

impl Ledger {
    /// Brings the log and the ledger up to the latest commit.
    pub fn sync(&mut self, log: &mut Log, pool: &ThreadPool) -> Result<()> {
        log.catch_up()?;
        loop {
            let parts: HashSet<&str> = log.state.files_of(TABLE).map(DataFile::part).collect();
            self.0.retain(|part, _| parts.contains(part.as_str()));
            let new: Vec<_> = log
                .state
                .files_of(TABLE)
                .filter(|file| !self.0.contains_key(file.part()))
                .collect();
            let load = |file: &&DataFile| Ok((file.part().to_owned(), read(&*log.store, file)?));
            match pool.install(|| new.par_iter().map(load).collect::<Result<Vec<_>>>()) {
                Ok(loaded) => break self.0.extend(loaded),
                // Another writer may have rewritten the part meanwhile.
                Err(error) => log.catch_up()?.then_some(()).ok_or(error)?,
            }
        }
        Ok(())
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.0.values().flatten()
    }

    /// For each file that need not be read again, the file whose rows stand for it.
    pub fn settled_holders(&self) -> HashMap<i64, i64> {
        let mut holders = HashMap::new();
        for record in self.records().filter(|record| !record.failed) {
            // A reparse gives a repeat rows of its own, and leaves the note about it.
            if let Some(holder) = record.holder
                && (record.holds_rows() || !holders.contains_key(&record.file_id))
            {
                holders.insert(record.file_id, holder);
            }
        }
        holders
    }

    /// The parts that hold the rows of any of these files.
    pub fn parts_of(&self, ids: &HashSet<i64>) -> HashSet<&str> {
        let holds = |record: &Record| record.holds_rows() && ids.contains(&record.file_id);
        let parts =
            self.0.iter().filter(|(_, records)| !ids.is_empty() && records.iter().any(holds));
        parts.map(|(part, _)| part.as_str()).collect()
    }
}
