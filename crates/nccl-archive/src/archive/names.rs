//! The names of an archive's files and folders, and how to tell them from a user's.

pub(super) const COMMITS_FOLDER: &str = "_commits";
/// A place is an archive if it has this file.
pub(crate) const FIRST_COMMIT: &str = "_commits/000000000000.json";
/// The state after some recent commit. It only saves reading the commits before that.
pub(super) const SNAPSHOT: &str = "_commits/snapshot.json";
pub(super) const SCHEMAS_FOLDER: &str = "_schemas";
pub(crate) const LEDGER_TABLE: &str = "_ledger";

pub(super) fn commit_path(number: u64) -> String {
    format!("{COMMITS_FOLDER}/{number:012}.json")
}

pub(crate) fn data_path(table: &str, part: &str) -> String {
    format!("{table}/{part}.parquet")
}

/// Whether a name is `TABLE/PART.parquet`, and so within the archive and none of its bookkeeping.
pub(super) fn is_data_path(path: &str) -> bool {
    let Some((table, name)) = path.split_once('/') else { return false };
    let is_plain =
        |name: &str| !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\']);
    is_plain(table) && is_plain(name) && name.ends_with(".parquet") && table != SCHEMAS_FOLDER
}

pub(crate) fn random_id() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low) as i64
}

/// A name that no other part has. It begins with the writer's `run`, so that it can find its own.
pub(crate) fn new_part(run: i64) -> String {
    format!("{run:016x}-{:016x}", random_id())
}

/// Whether `TABLE/PART.parquet` was named by the writer with this `run`.
pub(crate) fn is_of_run(path: &str, run: i64) -> bool {
    path.contains(&format!("/{run:016x}-"))
}

/// Whether a name has the form that [`new_part`] gives.
pub(super) fn is_part_name(name: &str) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let is_id = |id: &str| id.len() == 16 && id.bytes().all(is_digit);
    name.split_once('-').is_some_and(|(run, part)| is_id(run) && is_id(part))
}
