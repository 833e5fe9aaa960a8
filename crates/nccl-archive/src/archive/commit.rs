//! What a commit says, what the commits add up to, and the JSON of both. Nothing here does any I/O.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::data::DataFile;
use super::names::is_data_path;
use super::schema::{self, Schemas};
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;

/// What a commit changes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Change {
    pub add: Vec<DataFile>,
    pub remove: Vec<String>,
    /// The label columns of the added files.
    pub labels: Vec<String>,
    /// Their columns, for each table that gains any.
    pub schemas: Schemas,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Commit {
    format_version: u32,
    /// Lets a writer know its own commit when the answer to its request was lost.
    #[serde(default)]
    id: String,
    #[serde(default)]
    time: Option<DateTime<Utc>>,
    #[serde(flatten)]
    pub change: Change,
}

impl Commit {
    pub fn new(change: Change) -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string();
        Self { format_version: FORMAT_VERSION, id, time: Some(Utc::now()), change }
    }

    /// `place` is where the text was found, for messages.
    pub fn decode(text: &[u8], place: &str) -> Result<Self> {
        let commit: Self = decode(text, place)?;
        match commit.change.add.iter().find(|file| !is_data_path(&file.path)) {
            Some(file) => Err(Error::damaged(place)(format!("it adds {:?}", file.path))),
            None => Ok(commit),
        }
    }
}

/// The sum of the commits so far.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct State {
    format_version: u32,
    /// How many commits there are, and so the number of the next.
    pub commits: u64,
    /// The files that count.
    pub files: Vec<DataFile>,
    pub labels: Vec<String>,
    pub schemas: Schemas,
    /// Every path that a commit has removed since the snapshot that this state began with.
    #[serde(skip)]
    removed: HashSet<String>,
}

impl State {
    /// `None` for a faulty one. Whatever is wrong with it, the commits will say or do without.
    pub(super) fn from_snapshot(text: &[u8]) -> Option<Self> {
        let state: Self = decode(text, "").ok()?;
        state.files.iter().all(|file| is_data_path(&file.path)).then_some(state)
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.format_version = FORMAT_VERSION;
        self.commits += 1;
        if !change.remove.is_empty() {
            self.removed.extend(change.remove);
            self.files.retain(|file| !self.removed.contains(&file.path));
        }
        self.files.extend(change.add);
        for label in change.labels {
            if !self.labels.contains(&label) {
                self.labels.push(label);
            }
        }
        schema::unite(&mut self.schemas, change.schemas);
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().map(|file| &file.path)
    }

    pub fn files_of(&self, table: &str) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter(move |file| file.table() == table)
    }

    /// The files of each part, oldest part first.
    pub fn parts(&self) -> Vec<Vec<DataFile>> {
        let mut positions = HashMap::new();
        let mut parts: Vec<Vec<DataFile>> = Vec::new();
        for file in &self.files {
            let position = *positions.entry(file.part()).or_insert(parts.len());
            if position == parts.len() {
                parts.push(Vec::new());
            }
            parts[position].push(file.clone());
        }
        parts
    }

    pub fn was_removed(&self, path: &str) -> bool {
        self.removed.contains(path)
    }

    /// Whether a commit has removed a file that the change adds or removes.
    pub fn conflicts_with(&self, change: &Change) -> bool {
        let added = change.add.iter().map(|file| &file.path);
        added.chain(&change.remove).any(|path| self.was_removed(path))
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).map_err(Error::internal)
}

/// The version is looked at first, because a later format may have any other shape.
fn decode<T: DeserializeOwned>(text: &[u8], place: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let versioned: Versioned = serde_json::from_slice(text).map_err(Error::damaged(place))?;
    if versioned.format_version > FORMAT_VERSION {
        return Err(Error::TooNew {
            place: place.to_owned(),
            found: versioned.format_version,
            supported: FORMAT_VERSION,
        });
    }
    serde_json::from_slice(text).map_err(Error::damaged(place))
}
