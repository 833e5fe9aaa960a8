//! An archive that is being merged into another: its files, their new labels, and its loads.

use std::collections::{HashMap, HashSet};

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Table, runs};

use crate::archive::Archive;
use crate::archive::data::{DataFile, read_columns};
use crate::archive::ledger::Record;
use crate::archive::names::LEDGER_TABLE;
use crate::error::{Error, Result};
use crate::ingest::holdings::Holdings;
use crate::ingest::labelling::{LabelSet, label_set};
use crate::ingest::launches::LaunchNotes;
use crate::labels::Labels;
use crate::source::Options;
use crate::work::WAITING_THREADS;

/// Bounds memory, and the work that a crash can waste. A larger part is a load by itself.
const MOST_LOAD_BYTES: u64 = 1 << 26;

/// Whole parts that are copied in one commit.
pub(super) struct Load {
    /// Without the ledger's.
    pub files: Vec<DataFile>,
    /// The source files whose rows they hold.
    pub records: Vec<Record>,
    pub bytes: u64,
}

pub(super) struct SourceArchive {
    pub holdings: Holdings,
    /// The `file_id`s whose rows it holds.
    pub held: HashSet<i64>,
    /// The names of the labels that the caller's tags and patterns give.
    pub given_names: Vec<String>,
    /// Those labels, by `file_id`.
    pub given: HashMap<i64, LabelSet>,
    pub launches: LaunchNotes,
}

impl SourceArchive {
    pub fn open(archive: &Archive, labelling: Option<&Options>) -> Result<Self> {
        let holdings = Holdings::read(archive.log.clone(), WAITING_THREADS)?;
        let records: Vec<&Record> =
            holdings.ledger.records().filter(|record| record.holds_rows()).collect();
        let labels = match labelling {
            Some(options) => {
                let paths: Vec<String> = records.iter().copied().map(labelled_path).collect();
                Labels::of(&paths, options)?
            }
            None => Labels::default(),
        };
        let mut given = HashMap::new();
        for (record, values) in records.iter().zip(&labels.values) {
            given.insert(record.file_id, label_set(&labels.names, values));
        }
        let held = records.iter().map(|record| record.file_id).collect();
        let mut launches = LaunchNotes::default();
        for file in holdings.log.state.files_of(Table::Tests.name()) {
            let note = |batch: &RecordBatch| launches.note(Table::Tests, batch);
            read_columns(holdings.store(), file, &["file_id", "test", "line"], note)?;
        }
        Ok(Self { holdings, held, given_names: labels.names, given, launches })
    }

    pub fn loads(&self) -> Vec<Load> {
        let parts = self.holdings.log.state.parts();
        let groups = runs(&parts, |part| bytes(part), MOST_LOAD_BYTES);
        groups.map(|group| self.load(group.concat())).collect()
    }

    fn load(&self, mut files: Vec<DataFile>) -> Load {
        let bytes = bytes(&files);
        let mut records = Vec::new();
        for file in files.extract_if(.., |file| file.table() == LEDGER_TABLE) {
            let of_part = self.holdings.ledger.records_of_part(file.part());
            for record in of_part.iter().filter(|record| record.holds_rows()) {
                let mut launches = self.launches.of(record.file_id);
                // Taking the earliest line errs towards keeping both of two files.
                launches.first_measured = record.measured.then_some(0);
                records.push(Record { launches, ..record.clone() });
            }
        }
        Load { files, records, bytes }
    }

    /// Names the cause of an error, if it is that another writer has deleted some of these files.
    pub fn explain(&mut self, error: Error) -> Error {
        let log = &mut self.holdings.log;
        let paths: Vec<String> = log.state.paths().cloned().collect();
        let has_changed = log.catch_up().unwrap_or(false);
        if has_changed && paths.iter().any(|path| log.state.was_removed(path)) {
            return Error::Archive(format!(
                "an ingest or a compaction rewrote files of {} while it was read; ingest it again",
                log.location()
            ));
        }
        error
    }
}

fn bytes(files: &[DataFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

/// A dump is a folder, and its own name may give a label.
fn labelled_path(record: &Record) -> String {
    let ending = if record.is_dump { "/" } else { "" };
    format!("{}{ending}", record.location)
}
