//! The archive as an ingest sees it: its log, and the ledger as of the same commit.

use std::collections::HashSet;

use rayon::ThreadPool;

use crate::archive::data::DataFile;
use crate::archive::ledger::Ledger;
use crate::archive::names::new_part;
use crate::archive::parts::Rewrite;
use crate::archive::{Change, Log};
use crate::error::Result;
use crate::storage::Store;
use crate::work::pool_of;

pub(super) struct Holdings {
    pub log: Log,
    pub ledger: Ledger,
    /// For reading and writing small files. Tasks have their own, as they hold its threads throughout.
    pub pool: ThreadPool,
}

impl Holdings {
    pub fn read(log: Log, threads: usize) -> Result<Self> {
        let mut holdings = Self { log, ledger: Ledger::default(), pool: pool_of(threads)? };
        holdings.sync()?;
        Ok(holdings)
    }

    pub fn store(&self) -> &dyn Store {
        &*self.log.store
    }

    /// Catches up with the latest commit.
    pub fn sync(&mut self) -> Result<()> {
        self.ledger.sync(&mut self.log, &self.pool)
    }

    /// Replaces, in the change, each part that has rows of these source files by one without them.
    pub fn remove_rows(&self, ids: &HashSet<i64>, run: i64, change: &mut Change) -> Result<()> {
        for files in &self.parts_holding(ids) {
            change.remove.extend(files.iter().map(|file| file.path.clone()));
            let rewrite = Rewrite { files, without: ids, edit: None };
            rewrite.write(self.store(), &new_part(run), &mut change.add)?;
        }
        Ok(())
    }

    /// The files of each part that holds rows of any of these source files.
    pub fn parts_holding(&self, ids: &HashSet<i64>) -> Vec<Vec<DataFile>> {
        let names = self.ledger.parts_of(ids);
        let mut parts = self.log.state.parts();
        parts.retain(|files| names.contains(files[0].part()));
        parts
    }
}
