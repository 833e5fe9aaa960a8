//! Gathers the files of each NPKit dump into one entry. They are told by their names, and those in
//! one folder are one dump.

use std::collections::HashMap;

use nccl_parse::Dump;

use super::bundle::without_bundle_ending;
use super::entry::Entry;
use super::file::{Place, SourceFile, Stat};

/// The entries come back in no particular order.
pub(super) fn gather(listed: Vec<Entry>) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(listed.len());
    let mut members_by_folder: HashMap<Place, Vec<Entry>> = HashMap::new();
    for entry in listed {
        let file = entry.listed();
        if Dump::holds(file.name()) {
            members_by_folder.entry(file.place.parent()).or_default().push(entry);
        } else {
            entries.push(entry);
        }
    }
    for (place, mut members) in members_by_folder {
        let folder = folder_of(place, &members);
        members.sort_by(|left, right| left.listed().reached.cmp(&right.listed().reached));
        entries.push(Entry::Dump { folder, members });
    }
    entries
}

/// A dump's folder, named after the way in which its first member was reached.
fn folder_of(mut place: Place, members: &[Entry]) -> SourceFile {
    let first = members[0].listed();
    let reached = first.reached.strip_suffix(first.name()).unwrap_or_default();
    let relative = match first.relative.rsplit_once('/') {
        Some((folder, _)) => folder,
        // A dump that is the source itself goes by its folder's name, as a single file does.
        None => without_bundle_ending(reached.rsplit('/').nth(1).unwrap_or_default()),
    };
    // In a bundle, a dump's `file_id` follows its content, as a file's does.
    for member in members {
        if let (Place::Member(folder), Place::Member(file)) = (&mut place, &member.listed().place) {
            folder.hash = folder.hash.wrapping_add(file.hash);
        }
    }
    let stat = Stat {
        size: members.iter().map(Entry::size).sum(),
        modified: members.iter().filter_map(|member| member.listed().stat.modified).max(),
    };
    SourceFile {
        place,
        reached: reached.to_owned(),
        relative: relative.to_owned(),
        stat,
        labels: Vec::new(),
    }
}
