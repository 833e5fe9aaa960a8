//! The log of commits, which alone says what an archive holds.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::{Error, Result};

const FOLDER: &str = "_commits";
const FORMAT_VERSION: u32 = 1;

pub(super) fn commit_name(number: u64) -> String {
    format!("{FOLDER}/{number:012}.json")
}

/// A Parquet file of some table.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct DataFile {
    /// `TABLE/NAME.parquet`
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

impl DataFile {
    pub fn table(&self) -> &str {
        self.path.split_once('/').map_or("", |(table, _)| table)
    }
}

/// What a commit changes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Change {
    pub add: Vec<DataFile>,
    pub remove: Vec<String>,
    /// The label columns of the added files.
    pub labels: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Commit {
    format_version: u32,
    time: DateTime<Utc>,
    #[serde(flatten)]
    change: Change,
}

/// The sum of the commits so far.
#[derive(Clone, Debug, Default)]
pub(super) struct State {
    /// How many commits there are, and so the number of the next.
    commits: u64,
    files: Vec<DataFile>,
    pub labels: Vec<String>,
}

impl State {
    /// `None` where there is no archive.
    pub fn read(store: &dyn Store) -> Result<Option<Self>> {
        let mut state = Self::default();
        state.catch_up(store)?;
        Ok((state.commits > 0).then_some(state))
    }

    pub fn read_or_create(store: &dyn Store) -> Result<Self> {
        // Listed first: an archive's first commit comes before any other file in it.
        let other = store.top()?.into_iter().find(|name| name != FOLDER && name != "lost+found");
        let mut state = Self::default();
        state.catch_up(store)?;
        if state.commits > 0 {
            return Ok(state);
        } else if let Some(name) = other {
            return Err(Error::Archive(format!(
                "{} is not an archive and is not empty (it holds {name}); choose a new folder",
                store.locate("")
            )));
        }
        state.commit(store, &Change::default())?;
        Ok(state)
    }

    pub fn files_of(&self, table: &str) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter(move |file| file.table() == table)
    }

    /// Makes the next commit, unless another writer has. Either way the state moves on.
    pub fn commit(&mut self, store: &dyn Store, change: &Change) -> Result<bool> {
        let commit =
            Commit { format_version: FORMAT_VERSION, time: Utc::now(), change: change.clone() };
        let text = serde_json::to_vec(&commit).map_err(|e| Error::Internal(e.to_string()))?;
        let won = store.create(&commit_name(self.commits), text.into())?;
        match won {
            true => self.apply(commit.change),
            false => self.catch_up(store)?,
        }
        Ok(won)
    }

    fn catch_up(&mut self, store: &dyn Store) -> Result<()> {
        while let Some(text) = store.read(&commit_name(self.commits))? {
            let commit: Commit = decode(&text, &store.locate(&commit_name(self.commits)))?;
            self.apply(commit.change);
        }
        Ok(())
    }

    fn apply(&mut self, change: Change) {
        self.commits += 1;
        self.files.retain(|file| !change.remove.contains(&file.path));
        self.files.extend(change.add);
        for label in change.labels {
            if !self.labels.contains(&label) {
                self.labels.push(label);
            }
        }
    }
}

/// The version is looked at first, because a later format may have any other shape.
fn decode<T: serde::de::DeserializeOwned>(text: &[u8], place: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let damaged = |error| Error::Archive(format!("{place} is damaged: {error}"));
    let Versioned { format_version } = serde_json::from_slice(text).map_err(damaged)?;
    if format_version > FORMAT_VERSION {
        return Err(Error::Archive(format!(
            "{place} has archive format {format_version}, and this release reads up to \
             {FORMAT_VERSION}; upgrade polars-nccl"
        )));
    }
    serde_json::from_slice(text).map_err(damaged)
}
