//! An archive as its readers see it: which Parquet files make up each table.

use std::path::Path;
use std::sync::Arc;

use nccl_parse::Table;
use serde::{Deserialize, Serialize};

use super::commit::State;
use super::log::Log;
use super::names::FIRST_COMMIT;
use crate::error::{Error, Result};
use crate::storage::{self, Location, StorageOptions, Store};

pub(crate) fn is_archive(folder: &Path) -> bool {
    folder.join(FIRST_COMMIT).is_file()
}

/// An archive as of its latest commit when it was opened.
#[derive(Clone)]
pub struct Archive {
    pub(crate) log: Log,
}

/// An [`Archive`] without the means to reach it, which can be sent to another machine.
#[derive(Deserialize, Serialize)]
pub(crate) struct SavedArchive {
    location: String,
    state: State,
}

impl SavedArchive {
    pub fn of(archive: &Archive) -> Self {
        Self { location: archive.location(), state: archive.log.state.clone() }
    }

    /// The archive as of the same commit. It reads nothing.
    pub fn restore(self, options: &StorageOptions) -> Result<Archive> {
        let store = storage::open(&Location::parse(Path::new(&self.location))?, options)?;
        Ok(Archive { log: Log { store, state: self.state } })
    }
}

impl Archive {
    /// Reads the log of the archive at a path or URL.
    ///
    /// # Errors
    ///
    /// If there is no archive, or its log cannot be read, is damaged or is too new.
    pub fn open(location: impl AsRef<Path>, options: &StorageOptions) -> Result<Self> {
        let store = storage::open(&Location::parse(location.as_ref())?, options)?;
        let place = store.locate("");
        Self::open_in(store)?
            .ok_or_else(|| Error::Archive(format!("there is no archive at {place}")))
    }

    /// `None` where there is no archive.
    pub(crate) fn open_in(store: Arc<dyn Store>) -> Result<Option<Self>> {
        Ok(Log::open(store)?.map(|log| Self { log }))
    }

    /// The archive's absolute path or URL.
    pub fn location(&self) -> String {
        self.log.location()
    }

    /// The names of the label columns. Each Parquet file has only some of them.
    pub fn labels(&self) -> &[String] {
        &self.log.state.labels
    }

    /// The absolute paths or URLs of a table's Parquet files.
    pub fn files(&self, table: Table) -> Vec<String> {
        let files = self.log.state.files_of(table.name());
        files.map(|file| self.log.store.locate(&file.path)).collect()
    }

    /// How many rows a table has.
    pub fn rows(&self, table: Table) -> u64 {
        self.log.state.files_of(table.name()).map(|file| file.rows).sum()
    }

    /// Whether a later commit has removed a file of this table, so that reading it may fail.
    ///
    /// # Errors
    ///
    /// If a later commit cannot be read, is damaged or is too new.
    pub fn is_outdated(&self, table: Table) -> Result<bool> {
        let mut later = self.log.clone();
        later.catch_up()?;
        Ok(self.log.state.files_of(table.name()).any(|file| later.state.was_removed(&file.path)))
    }
}
