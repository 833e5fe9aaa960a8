//! Archives: Parquet files in a folder per table, and a log of commits that says which ones count.
//!
//! `docs/archive.md` in the repository specifies the format.

mod data;
mod ingest;
mod log;
mod store;

use std::path::Path;
use std::sync::Arc;

pub use ingest::{Ingested, ingest};
use log::State;
use nccl_parse::Table;
use store::{LocalStore, Store};

use crate::{Error, Result};

pub(crate) fn is_archive(folder: &Path) -> bool {
    folder.join(log::commit_name(0)).is_file()
}

/// An archive as of its latest commit when it was opened.
#[derive(Clone)]
pub struct Archive {
    store: Arc<dyn Store>,
    state: State,
}

impl Archive {
    /// Reads an archive's log.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        let store = Arc::new(LocalStore::new(location.as_ref())?);
        let state = State::read(&*store)?
            .ok_or_else(|| Error::Archive(format!("{} is not an archive", store.locate(""))))?;
        Ok(Self { store, state })
    }

    /// Opens an archive, or starts one in a place that is empty or missing.
    fn open_or_create(location: &Path) -> Result<Self> {
        let store = Arc::new(LocalStore::new(location)?);
        let state = State::read_or_create(&*store)?;
        Ok(Self { store, state })
    }

    /// The archive's absolute path.
    pub fn location(&self) -> String {
        self.store.locate("")
    }

    /// The names of the label columns. Each Parquet file has those of its own ingest.
    pub fn labels(&self) -> &[String] {
        &self.state.labels
    }

    /// The absolute paths of a table's Parquet files.
    pub fn files(&self, table: Table) -> Vec<String> {
        self.state.files_of(table.name()).map(|file| self.store.locate(&file.path)).collect()
    }

    /// How many rows a table has.
    pub fn rows(&self, table: Table) -> u64 {
        self.state.files_of(table.name()).map(|file| file.rows).sum()
    }
}
