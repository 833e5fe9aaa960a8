//! Merges an archive's small files, and removes what dead writers left.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::Archive;
use super::log::{Change, DataFile, Log, MOST_ATTEMPTS, too_contended};
use super::parts::{new_part, random_id, rewrite};
use crate::{Error, Progress, Result};

/// Replacing one log's rows rewrites its whole part, so parts are not merged beyond this.
const MOST_PART_BYTES: u64 = 1 << 27;

/// What a compaction did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Compacted {
    /// Small files whose rows were moved.
    pub merged: u64,
    /// The files that now hold those rows.
    pub written: u64,
    /// Files of dead writers, which no commit counted, now deleted.
    pub leftovers: u64,
}

/// Compacts an archive. Writers may run meanwhile. `watch` is called between steps, and may stop it.
///
/// # Errors
///
/// If the storage refuses to delete. That is asked before anything is merged.
pub fn compact(
    archive: Archive,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Compacted> {
    let mut log = archive.0;
    log.check_condition(false)?;
    let leftovers = remove_leftovers(&mut log)? + log.store.sweep()?;
    let mut report = Compacted { leftovers, ..Compacted::default() };
    // Parts that arrive meanwhile wait for the next compaction, or this one might never end.
    let mut wanted: HashSet<String> =
        log.state.files.iter().map(|file| file.path.clone()).collect();
    log.check_deletable(groups(&log, &wanted).iter().flatten().map(|file| &file.path))?;
    let mut progress = Progress { done: 0, total: 0 };
    let mut losses = 0;
    while let groups = groups(&log, &wanted)
        && let Some(files) = groups.first()
    {
        progress.total = progress.done + groups.iter().map(|files| bytes(files)).sum::<u64>();
        if watch(progress).is_break() {
            return Err(Error::Interrupted);
        }
        if let Some(written) = merge(&mut log, files)? {
            for file in files {
                wanted.remove(&file.path);
            }
            report.merged += files.len() as u64;
            report.written += written;
            progress.done += bytes(files);
        } else if losses == MOST_ATTEMPTS {
            return Err(too_contended(&log));
        } else {
            losses += 1;
        }
    }
    log.publish_schemas()?;
    Ok(report)
}

fn bytes(files: &[DataFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

/// A file that no commit counts may be a running writer's. Committing its removal first makes that
/// writer lose its race and notice, so that it never commits a file that is gone.
fn remove_leftovers(log: &mut Log) -> Result<u64> {
    let mut remove = log.store.list()?;
    for _ in 0..MOST_ATTEMPTS {
        log.catch_up()?;
        let live: HashSet<&String> = log.state.files.iter().map(|file| &file.path).collect();
        remove.retain(|path| log.is_own_file(path) && !live.contains(path));
        log.check_deletable(&remove)?;
        let change = Change { remove: remove.clone(), ..Change::default() };
        if remove.is_empty() || log.commit(&change)? {
            return Ok(remove.len() as u64);
        }
    }
    Err(too_contended(log))
}

/// The files of each run of small parts that is worth merging.
fn groups(log: &Log, wanted: &HashSet<String>) -> Vec<Vec<DataFile>> {
    let mut parts = log.state.parts();
    parts.retain(|part| wanted.contains(&part[0].path) && bytes(part) < MOST_PART_BYTES / 2);
    let runs = crate::work::runs(&parts, |part| bytes(part), MOST_PART_BYTES);
    runs.filter(|run| run.len() > 1).map(<[_]>::concat).collect()
}

/// How many files were written; `None` if another writer got in the way.
fn merge(log: &mut Log, files: &[DataFile]) -> Result<Option<u64>> {
    let mut change = Change {
        remove: files.iter().map(|file| file.path.clone()).collect(),
        ..Change::default()
    };
    let written =
        rewrite(&*log.store, files, &HashSet::new(), &new_part(random_id()), &mut change.add);
    let _ = log.catch_up();
    for _ in 0..MOST_ATTEMPTS {
        if written.is_err() || log.conflicts_with(&change) {
            break;
        } else if log.commit(&change)? {
            return Ok(Some(change.add.len() as u64));
        }
    }
    let deleted = log.delete_uncounted(change.add.iter().map(|file| &file.path));
    match written {
        Err(error) if !log.conflicts_with(&change) => Err(error),
        _ => deleted.map(|()| None),
    }
}
