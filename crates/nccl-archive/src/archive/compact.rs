//! Merges an archive's small files, and removes what dead writers left.
//!
//! Each merge is one commit that changes no row, so it can stop anywhere and race with any writer.

use std::collections::HashSet;
use std::ops::ControlFlow;

use nccl_parse::runs;

use super::commit::Change;
use super::data::DataFile;
use super::deletion::is_own_file;
use super::log::{Log, MOST_ATTEMPTS};
use super::names::{new_part, random_id};
use super::parts::Rewrite;
use super::reader::Archive;
use crate::error::{Error, Result};
use crate::work::Progress;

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
/// If the storage fails, a file is damaged, other writers keep winning, or `watch` says to stop.
/// Whether the storage allows deleting is asked before anything is merged.
pub fn compact(
    archive: Archive,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Compacted> {
    let mut log = archive.log;
    log.check_put_if_absent()?;
    let leftovers = remove_leftovers(&mut log)? + log.store.delete_abandoned()?;
    let mut report = Compacted { leftovers, ..Compacted::default() };
    // Parts that arrive meanwhile wait for the next compaction, or this one might never end.
    let mut unmerged: HashSet<String> = log.state.paths().cloned().collect();
    log.check_deletable(groups(&log, &unmerged).iter().flatten().map(|file| &file.path))?;
    let mut merged_bytes = 0;
    let mut lost_races = 0;
    loop {
        let groups = groups(&log, &unmerged);
        let Some(files) = groups.first() else { break };
        let remaining_bytes: u64 = groups.iter().map(|files| bytes(files)).sum();
        let progress = Progress { done: merged_bytes, total: merged_bytes + remaining_bytes };
        if watch(progress).is_break() {
            return Err(Error::Interrupted);
        }
        let Some(written) = merge(&mut log, files)? else {
            lost_races += 1;
            if lost_races > MOST_ATTEMPTS {
                return Err(log.too_contended());
            }
            continue;
        };
        for file in files {
            unmerged.remove(&file.path);
        }
        report.merged += files.len() as u64;
        report.written += written;
        merged_bytes += bytes(files);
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
    let mut leftovers = log.store.list()?;
    for _ in 0..MOST_ATTEMPTS {
        log.catch_up()?;
        let counted: HashSet<&String> = log.state.paths().collect();
        leftovers.retain(|path| is_own_file(&log.state, path) && !counted.contains(path));
        log.check_deletable(&leftovers)?;
        let change = Change { remove: leftovers.clone(), ..Change::default() };
        if leftovers.is_empty() || log.commit(&change)? {
            return Ok(leftovers.len() as u64);
        }
    }
    Err(log.too_contended())
}

/// The files of each group of small, neighbouring parts that is worth merging.
fn groups(log: &Log, unmerged: &HashSet<String>) -> Vec<Vec<DataFile>> {
    let mut parts = log.state.parts();
    parts.retain(|part| unmerged.contains(&part[0].path) && bytes(part) < MOST_PART_BYTES / 2);
    let groups = runs(&parts, |part| bytes(part), MOST_PART_BYTES);
    groups.filter(|group| group.len() > 1).map(|group| group.concat()).collect()
}

/// How many files were written; `None` if another writer got in the way.
fn merge(log: &mut Log, files: &[DataFile]) -> Result<Option<u64>> {
    let mut change = Change {
        remove: files.iter().map(|file| file.path.clone()).collect(),
        ..Change::default()
    };
    let rewrite = Rewrite { files, without: &HashSet::new(), edit: None };
    let outcome = rewrite.write(&*log.store, &new_part(random_id()), &mut change.add);
    // A rival's commit may be why a file could not be read.
    let _ = log.catch_up();
    for _ in 0..MOST_ATTEMPTS {
        if outcome.is_err() || log.state.conflicts_with(&change) {
            break;
        }
        if log.commit(&change)? {
            return Ok(Some(change.add.len() as u64));
        }
    }
    let deletion = log.delete_uncounted(change.add.iter().map(|file| &file.path));
    match outcome {
        Err(error) if !log.state.conflicts_with(&change) => Err(error),
        _ => deletion.map(|()| None),
    }
}
