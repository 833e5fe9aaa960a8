//! Archives: Parquet files in a folder per table, and a log of commits that says which ones count.
//!
//! `docs/archive-format.md` in the repository specifies the format.

mod compact;
mod data;
mod deletion;
mod ingest;
mod ledger;
mod log;
mod parts;
mod row_group;
mod schema;

use std::path::Path;
use std::sync::Arc;

pub use compact::{Compacted, compact};
pub use ingest::{IgnoredLabel, Ingest, IngestOptions, Ingested, Problem, Staged, Task, ingest};
pub(crate) use log::FIRST_COMMIT;
use log::Log;
use nccl_parse::Table;

use crate::storage::{self, StorageOptions, Store};
use crate::{Error, Result};

pub(crate) fn is_archive(folder: &Path) -> bool {
    folder.join(FIRST_COMMIT).is_file()
}

/// An archive as of its latest commit when it was opened.
#[derive(Clone)]
pub struct Archive(Log);

impl Archive {
    /// Reads the log of the archive at a path or URL.
    pub fn open(location: impl AsRef<Path>, options: &StorageOptions) -> Result<Self> {
        let store = storage::open(location.as_ref(), options)?;
        let place = store.locate("");
        Self::open_in(store)?
            .ok_or_else(|| Error::Archive(format!("there is no archive at {place}")))
    }

    pub(crate) fn open_in(store: Arc<dyn Store>) -> Result<Option<Self>> {
        Ok(Log::open(store)?.map(Self))
    }

    /// The archive's absolute path or URL.
    pub fn location(&self) -> String {
        self.0.store.locate("")
    }

    /// The names of the label columns. Each Parquet file has only some of them.
    pub fn labels(&self) -> &[String] {
        &self.0.state.labels
    }

    /// The absolute paths or URLs of a table's Parquet files.
    pub fn files(&self, table: Table) -> Vec<String> {
        self.0.state.files_of(table.name()).map(|file| self.0.store.locate(&file.path)).collect()
    }

    /// How many rows a table has.
    pub fn rows(&self, table: Table) -> u64 {
        self.0.state.files_of(table.name()).map(|file| file.rows).sum()
    }

    /// Whether a later commit has removed a file of this table, so that reading it may fail.
    pub fn is_outdated(&self, table: Table) -> Result<bool> {
        let mut later = self.0.clone();
        later.catch_up()?;
        Ok(self.0.state.files_of(table.name()).any(|file| later.was_removed(&file.path)))
    }
}
