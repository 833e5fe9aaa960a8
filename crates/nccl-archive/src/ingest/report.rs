//! What an ingest tells its caller when it is done.

use std::collections::BTreeMap;

use nccl_parse::Table;
use nccl_parse::arrow::array::RecordBatch;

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
    /// The rows of [`Table::Problems`] for the files that were read, in no particular order.
    pub problems: Vec<RecordBatch>,
    /// One for each skipped file that came with other labels than the archive has for it.
    pub ignored_labels: Vec<IgnoredLabel>,
}

/// A label that a skipped file came with, and that its archived rows lack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IgnoredLabel {
    /// The skipped file's path below the source.
    pub file: String,
    /// The path or URL of the file whose rows stand for it, which may be itself.
    pub archived_file: String,
    /// The label's name.
    pub name: String,
    /// The value that the file came with.
    pub given: String,
    /// The value in the archive.
    pub archived: Option<String>,
}
