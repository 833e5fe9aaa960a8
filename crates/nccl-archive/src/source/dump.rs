//! Gathers the files of each NPKit dump into one entry.

use std::collections::BTreeMap;
use std::path::Path;

use nccl_parse::Dump;

use super::Entry;

pub(super) fn gather(entries: Vec<Entry>) -> Vec<Entry> {
    let (members, mut entries): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| Dump::holds(entry.name()));
    let mut dumps = BTreeMap::new();
    for member in members {
        let folder =
            Path::new(&member.path).parent().map(Path::as_os_str).unwrap_or_default().to_owned();
        let dump = dumps.entry(folder).or_insert_with_key(|path| {
            let reached = member.reached.strip_suffix(member.name()).unwrap_or_default();
            // A dump that is the source itself goes by its folder's name, as a single file does.
            let own_name = || reached.rsplit('/').nth(1).unwrap_or_default();
            Entry {
                path: path.clone(),
                reached: reached.to_owned(),
                file: member
                    .file
                    .rsplit_once('/')
                    .map_or_else(own_name, |(above, _)| above)
                    .to_owned(),
                bucket: member.bucket.clone(),
                ..Entry::default()
            }
        });
        dump.size += member.size;
        dump.modified = dump.modified.max(member.modified);
        dump.members.push(member);
    }
    entries.extend(dumps.into_values().map(|mut dump| {
        dump.members.sort_by(|a, b| a.reached.cmp(&b.reached));
        dump
    }));
    entries
}
