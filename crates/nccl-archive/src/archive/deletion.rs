//! Which of an archive's files may be deleted, and what happens where the storage refuses.
//!
//! Other Parquet readers take every file in a table's folder. To them, a file that no commit counts
//! and that is still there is a second copy of its rows.

use std::collections::{BTreeSet, HashSet};

use nccl_parse::Table;

use super::ledger;
use super::log::Log;
use super::parts::{new_part, random_id};
use crate::storage::LocalStore;
use crate::{Error, Result};

impl Log {
    /// Whether a writer of this archive made a file: it has a part's name, in a table's folder.
    pub fn is_own_file(&self, path: &str) -> bool {
        let Some((folder, name)) = path.split_once('/') else { return false };
        let is_table = folder == ledger::TABLE
            || Table::from_name(folder).is_some()
            || self.state.schemas.contains_key(folder);
        is_table && name.strip_suffix(".parquet").is_some_and(is_part_name)
    }

    /// Fails if the storage would refuse to delete these files. It changes nothing.
    pub fn check_deletable<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> Result<()> {
        let mut paths = paths.into_iter();
        let checked = if self.store.is_remote() {
            // A store looks at the right to delete before it looks for the object.
            let folders: BTreeSet<&str> =
                paths.filter_map(|path| Some(path.split_once('/')?.0)).collect();
            let absent_part = new_part(random_id());
            let probe = |folder| self.store.delete(&format!("{folder}/{absent_part}.parquet"));
            folders.into_iter().try_for_each(probe)
        } else {
            paths.try_for_each(|path| LocalStore::check_deletable(&self.store.locate(path)))
        };
        checked.map_err(|error| match error {
            Error::Io { cause, .. } => Error::Io {
                action: format!("delete files in {}, so none was rewritten", self.store.locate("")),
                cause,
            },
            other => other,
        })
    }

    /// Deletes those of these files that are the archive's own and that no commit counts.
    pub fn delete_uncounted<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> Result<()> {
        let live: HashSet<&String> = self.state.files.iter().map(|file| &file.path).collect();
        for path in paths {
            let is_own = self.is_own_file(path) || self.was_removed(path);
            if is_own && !live.contains(path) {
                self.store.delete(path).map_err(with_consequence)?;
            }
        }
        Ok(())
    }

    /// Like [`Log::delete_uncounted`], for work that has failed or will be redone. A file that stays
    /// behind is left to `compact`.
    pub fn discard<'p>(&self, paths: impl IntoIterator<Item = &'p String>) {
        let _ = self.delete_uncounted(paths);
    }
}

/// Whether a name has the form that [`new_part`] gives.
fn is_part_name(name: &str) -> bool {
    let is_id = |id: &str| id.len() == 16 && id.bytes().all(|b| b"0123456789abcdef".contains(&b));
    name.split_once('-').is_some_and(|(run, part)| is_id(run) && is_id(part))
}

/// Adds to a failed delete what it means for the user.
fn with_consequence(error: Error) -> Error {
    let Error::Io { action, cause } = error else { return error };
    let message = format!(
        "{cause}. No row is lost, but other Parquet readers see some rows twice until `compact` \
         runs with the right to delete"
    );
    Error::Io { action, cause: std::io::Error::new(cause.kind(), message) }
}
