//! The ledger: what an archive knows about each source file that it has met.
//!
//! It is a table for writers alone, with a file in each part. A record's *holder* is the source
//! file whose rows stand for it: the file itself, or one that it repeats.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nccl_parse::arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, RecordBatch, StringArray,
};
use rayon::ThreadPool;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::data::{self, DataFile, DataWriter, int_at, ints, texts};
use super::log::Log;
use super::names::LEDGER_TABLE;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::storage::Store;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Record {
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
pub(crate) struct Launches {
    pub any: bool,
    /// The line at which the first launch with a measurement starts.
    pub first_measured: Option<i64>,
}

impl Record {
    pub fn holds_rows(&self) -> bool {
        self.holder == Some(self.file_id)
    }
}

pub(crate) fn write(store: &dyn Store, part: &str, records: &[Record]) -> Result<DataFile> {
    let int_column = |value: fn(&Record) -> Option<i64>| -> ArrayRef {
        Arc::new(records.iter().map(value).collect::<Int64Array>())
    };
    let flag_column = |value: fn(&Record) -> bool| -> ArrayRef {
        Arc::new(records.iter().map(|record| Some(value(record))).collect::<BooleanArray>())
    };
    let locations = StringArray::from_iter_values(records.iter().map(|record| &record.location));
    let marks: BinaryArray =
        records.iter().map(|record| Some(&record.digest.as_ref()?.marks)).collect();
    let columns = [
        ("file_id", int_column(|record| Some(record.file_id))),
        ("run", int_column(|record| Some(record.run))),
        ("holder", int_column(|record| record.holder)),
        ("location", Arc::new(locations)),
        ("size", int_column(|record| Some(record.size))),
        ("modified_us", int_column(|record| record.modified_us)),
        ("is_dump", flag_column(|record| record.is_dump)),
        ("measured", flag_column(|record| record.measured)),
        ("failed", flag_column(|record| record.failed)),
        ("content_hash", int_column(|record| Some(record.digest.as_ref()?.hash as i64))),
        ("content_bytes", int_column(|record| Some(record.digest.as_ref()?.bytes as i64))),
        ("marks", Arc::new(marks)),
    ];
    let nullable_columns = columns.map(|(name, array)| (name, array, true));
    let batch =
        RecordBatch::try_from_iter_with_nullable(nullable_columns).map_err(Error::internal)?;
    let mut writer = DataWriter::new(store, LEDGER_TABLE, part, batch.schema())?;
    writer.write(&batch)?;
    writer.finish()
}

/// `None` if a column is missing, or of another type.
fn records_of(batch: &RecordBatch) -> Option<impl Iterator<Item = Record>> {
    let flags = |name| batch.column_by_name(name)?.as_boolean_opt();
    let file_ids = ints(batch, "file_id")?;
    let runs = ints(batch, "run")?;
    let holders = ints(batch, "holder")?;
    let locations = texts(batch, "location")?;
    let sizes = ints(batch, "size")?;
    let times = ints(batch, "modified_us")?;
    let is_dump = flags("is_dump")?;
    let measured = flags("measured")?;
    let failed = flags("failed")?;
    let hashes = ints(batch, "content_hash")?;
    let lengths = ints(batch, "content_bytes")?;
    let marks: &BinaryArray = batch.column_by_name("marks")?.as_binary_opt()?;

    let digest = move |row| {
        Some(Digest {
            hash: int_at(Some(hashes), row)? as u64,
            bytes: int_at(Some(lengths), row)? as u64,
            marks: marks.value(row).to_vec(),
        })
    };
    Some((0..batch.num_rows()).map(move |row| Record {
        file_id: int_at(Some(file_ids), row).unwrap_or(0),
        run: int_at(Some(runs), row).unwrap_or(0),
        holder: int_at(Some(holders), row),
        location: locations.value(row).to_owned(),
        size: int_at(Some(sizes), row).unwrap_or(0),
        modified_us: int_at(Some(times), row),
        is_dump: is_dump.value(row),
        measured: measured.value(row),
        failed: failed.value(row),
        digest: digest(row),
        launches: Launches::default(),
    }))
}

fn read(store: &dyn Store, file: &DataFile) -> Result<Vec<Record>> {
    let place = store.locate(&file.path);
    let mut records = Vec::new();
    for batch in data::read(store, file)?.build().map_err(Error::damaged(&place))? {
        let batch = batch.map_err(Error::damaged(&place))?;
        let batch_records = records_of(&batch).ok_or("a column is missing");
        records.extend(batch_records.map_err(Error::damaged(&place))?);
    }
    Ok(records)
}

#[derive(Default)]
pub(crate) struct Ledger {
    records_by_part: HashMap<String, Vec<Record>>,
}

impl Ledger {
    /// Brings the log and the ledger up to the latest commit.
    pub fn sync(&mut self, log: &mut Log, pool: &ThreadPool) -> Result<()> {
        log.catch_up()?;
        while let Err(error) = self.load(log, pool) {
            // Another writer may have rewritten the part meanwhile.
            if !log.catch_up()? {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Forgets the parts that no longer count, and reads the new ones.
    fn load(&mut self, log: &Log, pool: &ThreadPool) -> Result<()> {
        let mut files: Vec<&DataFile> = log.state.files_of(LEDGER_TABLE).collect();
        let parts: HashSet<&str> = files.iter().map(|file| file.part()).collect();
        self.records_by_part.retain(|part, _| parts.contains(part.as_str()));
        files.retain(|file| !self.records_by_part.contains_key(file.part()));
        let read_part = |file: &&DataFile| Ok((file.part().to_owned(), read(&*log.store, file)?));
        let new_parts: Result<Vec<_>> = pool.install(|| files.par_iter().map(read_part).collect());
        self.records_by_part.extend(new_parts?);
        Ok(())
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.records_by_part.values().flatten()
    }

    /// `part` is as [`DataFile::part`] gives it.
    pub fn records_of_part(&self, part: &str) -> &[Record] {
        self.records_by_part.get(part).map(Vec::as_slice).unwrap_or_default()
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
        if ids.is_empty() {
            return HashSet::new();
        }
        let is_wanted = |record: &Record| record.holds_rows() && ids.contains(&record.file_id);
        let parts = self.records_by_part.iter();
        let parts = parts.filter(|(_, records)| records.iter().any(is_wanted));
        parts.map(|(part, _)| part.as_str()).collect()
    }

    /// By `file_id`, the path or URL of each file whose rows the archive holds.
    pub fn locations(&self) -> HashMap<i64, &str> {
        let holders = self.records().filter(|record| record.holds_rows());
        holders.map(|record| (record.file_id, record.location.as_str())).collect()
    }
}
