//! The log of commits, which alone says what an archive holds.
//!
//! Commits are numbered files. A writer creates the next one with put-if-absent, so of several who
//! try at once exactly one wins. The others catch up, and decide again what they want to commit.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::commit::{Change, Commit, State, encode};
use super::names::{COMMITS_FOLDER, FIRST_COMMIT, SNAPSHOT, commit_path};
use super::{deletion, schema};
use crate::error::{Error, Result};
use crate::storage::Store;

/// A writer gives up after losing so many races in a row.
pub(crate) const MOST_ATTEMPTS: usize = 200;
/// How long to wait for a rival's commit that the store has not finished writing.
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Log {
    pub store: Arc<dyn Store>,
    pub state: State,
}

impl Log {
    /// `None` where there is no archive.
    pub fn open(store: Arc<dyn Store>) -> Result<Option<Self>> {
        let log = Self::read(store)?;
        Ok((log.state.commits > 0).then_some(log))
    }

    /// Opens an archive for writing, or starts one in a place that is empty or missing.
    pub fn open_or_create(store: Arc<dyn Store>) -> Result<Self> {
        // Listed first: an archive's first commit comes before any other file in it.
        let mut other_names = store.top()?;
        other_names.retain(|name| name != COMMITS_FOLDER && name != "lost+found");
        let mut log = Self::read(store)?;
        let mut has_created = false;
        if log.state.commits == 0 {
            if let Some(name) = other_names.first() {
                return Err(Error::Archive(format!(
                    "{} is not an archive and is not empty (it holds {name}); choose a new folder",
                    log.location()
                )));
            }
            has_created = log.make_first_commit()?;
        }
        if log.store_overwrites()? {
            if has_created {
                log.store.delete(FIRST_COMMIT)?;
            }
            return Err(log.unsafe_store());
        }
        Ok(log)
    }

    fn read(store: Arc<dyn Store>) -> Result<Self> {
        let snapshot = store.read(SNAPSHOT)?.and_then(|text| State::from_snapshot(&text));
        let mut log = Self { store, state: snapshot.unwrap_or_default() };
        log.catch_up()?;
        Ok(log)
    }

    /// Says whether this writer made it, and not another.
    fn make_first_commit(&mut self) -> Result<bool> {
        for _ in 0..MOST_ATTEMPTS {
            let has_created = self.commit(&Change::default())?;
            if self.state.commits > 0 {
                return Ok(has_created);
            }
        }
        Err(self.too_contended())
    }

    /// The archive's absolute path or URL.
    pub fn location(&self) -> String {
        self.store.locate("")
    }

    /// Fails if the store ignores put-if-absent, on which every commit rests.
    pub fn check_put_if_absent(&self) -> Result<()> {
        if self.store_overwrites()? { Err(self.unsafe_store()) } else { Ok(()) }
    }

    /// Tries to create the first commit again, with its own bytes, which harms nothing either way.
    fn store_overwrites(&self) -> Result<bool> {
        if !self.store.is_remote() {
            return Ok(false);
        }
        self.store.create(FIRST_COMMIT, identity(&*self.store)?)
    }

    fn unsafe_store(&self) -> Error {
        Error::Archive(format!(
            "the store of {} ignores put-if-absent (If-None-Match), so writers could overwrite each \
             other's commits; use a store that honours it",
            self.location()
        ))
    }

    pub fn too_contended(&self) -> Error {
        Error::Contended { place: self.location() }
    }

    /// Reads the commits of other writers, and says whether there were any.
    pub fn catch_up(&mut self) -> Result<bool> {
        let commits_before = self.state.commits;
        loop {
            let path = commit_path(self.state.commits);
            let Some(text) = self.store.read(&path)? else {
                return Ok(self.state.commits > commits_before);
            };
            let commit = Commit::decode(&text, &self.store.locate(&path))?;
            self.state.apply(commit.change);
        }
    }

    /// Makes the next commit and deletes the files that it removes, unless another writer is in the
    /// way. Says whether it did. Either way the state is the latest.
    ///
    /// After an error the commit may or may not exist, so its files must stay.
    pub fn commit(&mut self, change: &Change) -> Result<bool> {
        let mut commit = Commit::new(change.clone());
        let known = &self.state.schemas;
        commit.change.schemas.retain(|table, columns| schema::adds(known.get(table), columns));
        if !self.put_next(&commit)? {
            // S3 also refuses a write (409) that meets a rival's, and both of them may fail.
            if !self.catch_up()? {
                std::thread::sleep(CONFLICT_PAUSE);
            }
            return Ok(false);
        }
        let has_new_columns = !commit.change.schemas.is_empty();
        self.state.apply(commit.change);
        if self.state.commits > 1 {
            // The commit stands without these.
            let _ = self.save_snapshot();
            if has_new_columns {
                let _ = self.publish_schemas();
            }
        }
        self.delete_uncounted(&change.remove)?;
        Ok(true)
    }

    /// Says whether the next commit is this one now.
    fn put_next(&self, commit: &Commit) -> Result<bool> {
        let path = commit_path(self.state.commits);
        let text = encode(commit)?;
        if self.store.create(&path, text.clone())? {
            return Ok(true);
        }
        // A request whose answer was lost is sent again, and then meets its own commit.
        Ok(self.store.read(&path)? == Some(text))
    }

    fn save_snapshot(&self) -> Result<()> {
        let mut upload = self.store.upload(SNAPSHOT)?;
        upload.write_all(&encode(&self.state)?).map_err(Error::io("write", SNAPSHOT))?;
        upload.finish().map_err(Error::io("write", SNAPSHOT))?;
        Ok(())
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

    /// Deletes those of these files that are the archive's own and that no commit counts.
    pub fn delete_uncounted<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> Result<()> {
        deletion::delete_uncounted(&*self.store, &self.state, paths)
    }

    /// Like [`Log::delete_uncounted`], for work that has failed or will be redone. A file that stays
    /// behind is left to `compact`.
    pub fn discard<'p>(&self, paths: impl IntoIterator<Item = &'p String>) {
        let _ = self.delete_uncounted(paths);
    }

    /// Fails if the storage would refuse to delete these files. It changes nothing.
    pub fn check_deletable<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> Result<()> {
        deletion::check_deletable(&*self.store, paths)
    }
}

/// The bytes of the first commit, which no other archive has.
pub(crate) fn identity(store: &dyn Store) -> Result<Bytes> {
    let missing = || Error::Archive(format!("{} is missing", store.locate(FIRST_COMMIT)));
    store.read(FIRST_COMMIT)?.ok_or_else(missing)
}
