//! Which of an archive's files may be deleted, and what happens where the storage refuses.
//!
//! Other Parquet readers take every file in a table's folder. To them, a file that no commit counts
//! and that is still there is a second copy of its rows.

use std::collections::{BTreeSet, HashSet};
use std::io;

use nccl_parse::Table;

use super::commit::State;
use super::names::{LEDGER_TABLE, data_path, is_part_name, new_part, random_id};
use crate::error::{Error, Result};
use crate::storage::{LocalStore, Store};

/// Whether a writer of this archive made a file: it has a part's name, in a table's folder.
pub(super) fn is_own_file(state: &State, path: &str) -> bool {
    let Some((folder, name)) = path.split_once('/') else { return false };
    let is_table = folder == LEDGER_TABLE
        || Table::from_name(folder).is_some()
        || state.schemas.contains_key(folder);
    is_table && name.strip_suffix(".parquet").is_some_and(is_part_name)
}

pub(super) fn check_deletable<'p>(
    store: &dyn Store,
    paths: impl IntoIterator<Item = &'p String>,
) -> Result<()> {
    let mut paths = paths.into_iter();
    let answer = if store.is_remote() {
        // A store looks at the right to delete before it looks for the object.
        let tables: BTreeSet<&str> =
            paths.filter_map(|path| Some(path.split_once('/')?.0)).collect();
        let absent_part = new_part(random_id());
        tables.into_iter().try_for_each(|table| store.delete(&data_path(table, &absent_part)))
    } else {
        paths.try_for_each(|path| LocalStore::check_deletable(&store.locate(path)))
    };
    answer.map_err(|error| match error {
        Error::Io { cause, .. } => {
            let action = format!("delete files in {}, so none was rewritten", store.locate(""));
            Error::Io { action, cause }
        }
        other => other,
    })
}

pub(super) fn delete_uncounted<'p>(
    store: &dyn Store,
    state: &State,
    paths: impl IntoIterator<Item = &'p String>,
) -> Result<()> {
    let counted: HashSet<&String> = state.paths().collect();
    for path in paths {
        let is_own = is_own_file(state, path) || state.was_removed(path);
        if is_own && !counted.contains(path) {
            store.delete(path).map_err(with_consequence)?;
        }
    }
    Ok(())
}

/// Adds to a failed delete what it means for the user.
fn with_consequence(error: Error) -> Error {
    let Error::Io { action, cause } = error else { return error };
    let message = format!(
        "{cause}. No row is lost, but other Parquet readers see some rows twice until `compact` \
         runs with the right to delete"
    );
    Error::Io { action, cause: io::Error::new(cause.kind(), message) }
}
