//! The log of commits, which alone says what an archive holds.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::schema::{self, Schemas};
use crate::storage::Store;
use crate::{Error, Result};

const FOLDER: &str = "_commits";
pub(crate) const FIRST_COMMIT: &str = "_commits/000000000000.json";
/// The state after some recent commit. It only saves reading the commits before that.
const SNAPSHOT: &str = "_commits/snapshot.json";
const FORMAT_VERSION: u32 = 1;
/// A writer gives up after losing so many races in a row.
pub(super) const MOST_ATTEMPTS: usize = 200;
/// How long to wait for a rival's commit that the store has not finished writing.
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

fn commit_name(number: u64) -> String {
    format!("{FOLDER}/{number:012}.json")
}

/// A Parquet file of some table.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct DataFile {
    /// `TABLE/PART.parquet`
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

impl DataFile {
    pub fn table(&self) -> &str {
        self.path.split_once('/').unwrap_or_default().0
    }

    /// All rows of one source file lie in the files of one part.
    pub fn part(&self) -> &str {
        self.path.split_once('/').unwrap_or_default().1
    }
}

/// What a commit changes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Change {
    pub add: Vec<DataFile>,
    pub remove: Vec<String>,
    /// The label columns of the added files.
    pub labels: Vec<String>,
    /// Their columns, for each table that gains any.
    pub schemas: Schemas,
}

#[derive(Deserialize, Serialize)]
struct Commit {
    format_version: u32,
    /// Lets a writer know its own commit when the answer to its request was lost.
    #[serde(default)]
    id: String,
    #[serde(default)]
    time: Option<DateTime<Utc>>,
    #[serde(flatten)]
    change: Change,
}

/// The sum of the commits so far.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct State {
    format_version: u32,
    /// How many commits there are, and so the number of the next.
    pub commits: u64,
    pub files: Vec<DataFile>,
    pub labels: Vec<String>,
    pub schemas: Schemas,
}

impl State {
    pub fn files_of(&self, table: &str) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter(move |file| file.table() == table)
    }

    /// The files of each part, oldest part first.
    pub fn parts(&self) -> Vec<Vec<DataFile>> {
        let (mut places, mut parts) = (BTreeMap::new(), Vec::<Vec<DataFile>>::new());
        for file in &self.files {
            let place = *places.entry(file.part()).or_insert(parts.len());
            parts.resize_with(parts.len().max(place + 1), Vec::new);
            parts[place].push(file.clone());
        }
        parts
    }
}

#[derive(Clone)]
pub(super) struct Log {
    pub store: Arc<dyn Store>,
    pub state: State,
    /// Every path that a commit has removed since the log was opened.
    removed: HashSet<String>,
}

impl Log {
    /// `None` where there is no archive.
    pub fn open(store: Arc<dyn Store>) -> Result<Option<Self>> {
        let log = Self::read(store)?;
        Ok((log.state.commits > 0).then_some(log))
    }

    fn read(store: Arc<dyn Store>) -> Result<Self> {
        // Whatever is wrong with a snapshot, the commits themselves will say or do without.
        let snapshot = store.read(SNAPSHOT)?.and_then(|text| decode::<State>(&text, "").ok());
        let state =
            snapshot.filter(|state| state.files.iter().all(|file| is_data_path(&file.path)));
        let mut log = Self { store, state: state.unwrap_or_default(), removed: HashSet::new() };
        log.catch_up()?;
        Ok(log)
    }

    /// Opens an archive for writing, or starts one in a place that is empty or missing.
    pub fn open_or_create(store: Arc<dyn Store>) -> Result<Self> {
        // Listed first: an archive's first commit comes before any other file in it.
        let other = store.top()?.into_iter().find(|name| name != FOLDER && name != "lost+found");
        let mut log = Self::read(store)?;
        let mut created = false;
        if log.state.commits == 0 {
            if let Some(name) = other {
                let place = log.store.locate("");
                let why = format!(
                    "{place} is not an archive and is not empty (it holds {name}); choose a new folder"
                );
                return Err(Error::Archive(why));
            }
            created = log.make_first_commit()?;
        }
        log.check_condition(created).map(|()| log)
    }

    /// Says whether this writer made it, and not another.
    fn make_first_commit(&mut self) -> Result<bool> {
        for _ in 0..MOST_ATTEMPTS {
            let created = self.commit(&Change::default())?;
            if self.state.commits > 0 {
                return Ok(created);
            }
        }
        Err(too_contended(self))
    }

    /// Tries to create the first commit again, with its own bytes, which harms nothing either way.
    pub fn check_condition(&self, just_created: bool) -> Result<()> {
        if !self.store.is_remote() || !self.store.create(FIRST_COMMIT, identity(&*self.store)?)? {
            return Ok(());
        } else if just_created {
            self.store.delete(FIRST_COMMIT)?;
        }
        Err(Error::Archive(format!(
            "the store of {} ignores put-if-absent (If-None-Match), so writers could overwrite each \
             other's commits; use a store that honours it",
            self.store.locate("")
        )))
    }

    pub fn was_removed(&self, path: &str) -> bool {
        self.removed.contains(path)
    }

    /// Whether a commit since the log was opened has removed a file that the change adds or removes.
    pub fn conflicts_with(&self, change: &Change) -> bool {
        change
            .add
            .iter()
            .map(|file| &file.path)
            .chain(&change.remove)
            .any(|path| self.was_removed(path))
    }

    /// Makes the next commit and deletes the files that it removes, unless another writer is in the
    /// way. Says whether it did. Either way the state is the latest.
    ///
    /// After an error the commit may or may not exist, so its files must stay.
    pub fn commit(&mut self, change: &Change) -> Result<bool> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let mut change = change.clone();
        change
            .schemas
            .retain(|table, columns| schema::adds(self.state.schemas.get(table), columns));
        let commit = Commit { format_version: FORMAT_VERSION, id, time: Some(Utc::now()), change };
        let (name, text) = (commit_name(self.state.commits), encode(&commit)?);
        if !self.store.create(&name, text.clone())? && self.store.read(&name)? != Some(text) {
            // S3 also refuses a write (409) that meets a rival's, and both of them may fail.
            if !self.catch_up()? {
                std::thread::sleep(CONFLICT_PAUSE);
            }
            return Ok(false);
        }
        let removed = commit.change.remove.clone();
        let new_columns = !commit.change.schemas.is_empty();
        self.apply(commit.change);
        if self.state.commits > 1 {
            // The commit stands without these.
            let _ = self.save_snapshot();
            let _ = new_columns.then(|| self.publish_schemas());
        }
        self.delete_uncounted(&removed)?;
        Ok(true)
    }

    fn save_snapshot(&self) -> Result<()> {
        let mut upload = self.store.upload(SNAPSHOT)?;
        let written = upload.write_all(&encode(&self.state)?).and_then(|()| upload.finish());
        written.map(drop).map_err(Error::io("write", SNAPSHOT))
    }

    /// A slower writer may put back older schemas, so each looks at the log again after writing.
    pub fn publish_schemas(&mut self) -> Result<()> {
        loop {
            let published = self.state.schemas.clone();
            schema::publish(&*self.store, &published)?;
            if !self.catch_up()? || self.state.schemas == published {
                return Ok(());
            }
        }
    }

    /// Reads the commits of other writers, and says whether there were any.
    pub fn catch_up(&mut self) -> Result<bool> {
        let before = self.state.commits;
        while let Some(text) = self.store.read(&commit_name(self.state.commits))? {
            let place = self.store.locate(&commit_name(self.state.commits));
            let commit: Commit = decode(&text, &place)?;
            if let Some(file) = commit.change.add.iter().find(|file| !is_data_path(&file.path)) {
                return Err(Error::Archive(format!("{place} is damaged: it adds {:?}", file.path)));
            }
            self.apply(commit.change);
        }
        Ok(self.state.commits > before)
    }

    fn apply(&mut self, change: Change) {
        let state = &mut self.state;
        (state.format_version, state.commits) = (FORMAT_VERSION, state.commits + 1);
        if !change.remove.is_empty() {
            self.removed.extend(change.remove);
            state.files.retain(|file| !self.removed.contains(&file.path));
        }
        state.files.extend(change.add);
        for label in change.labels {
            if !state.labels.contains(&label) {
                state.labels.push(label);
            }
        }
        schema::unite(&mut state.schemas, change.schemas);
    }
}

/// Whether a name is `TABLE/PART.parquet`, and so within the archive and none of its bookkeeping.
fn is_data_path(path: &str) -> bool {
    path.split_once('/').is_some_and(|(table, name)| {
        let plain =
            |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(['/', '\\']);
        plain(table) && plain(name) && name.ends_with(".parquet") && table != schema::FOLDER
    })
}

/// The bytes of the first commit, which no other archive has.
pub(super) fn identity(store: &dyn Store) -> Result<Bytes> {
    let missing = || Error::Archive(format!("{} is missing", store.locate(FIRST_COMMIT)));
    store.read(FIRST_COMMIT)?.ok_or_else(missing)
}

pub(super) fn too_contended(log: &Log) -> Error {
    Error::Archive(format!("other writers kept changing {}; retry later", log.store.locate("")))
}

fn encode(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).map_err(|error| Error::Internal(error.to_string()))
}

/// The version is looked at first, because a later format may have any other shape.
fn decode<T: DeserializeOwned>(text: &[u8], place: &str) -> Result<T> {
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
