//! Leaves out the members that the sources also hold unpacked, or their rows would count twice.
//!
//! Equal content alone proves nothing, since equal machines write equal files. So a copy must also
//! lie where unpacking would put it: beside the bundle, or in a folder of the bundle's name. Any
//! other folder must hold the whole bundle.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use nccl_parse::Dump;
use xxhash_rust::xxh3::Xxh3;

use super::Unpacked;
use super::names::{folder_of, without_bundle_ending};
use crate::source::entry::Entry;
use crate::source::file::{Place, SourceFile};
use crate::source::listing::say_reached_twice;
use crate::source::opener::Opener;

/// Equal machines may share so many files, such as a topology and its graphs, and no log.
const MOST_FILES_EQUAL_BY_CHANCE: usize = 2;
const CHUNK_BYTES: usize = 1 << 14;

pub(super) fn leave_out_copies(bundles: &mut [Unpacked], others: &[Entry], opener: Opener) {
    if bundles.is_empty() {
        return;
    }
    let mut known = Known { by_path: HashMap::new(), by_name: HashMap::new(), opener };
    for file in others.iter().map(Entry::listed) {
        known.by_path.insert(file.reached.clone(), file.clone());
        known.by_name.entry(file.name()).or_default().push(file);
    }
    for Unpacked { bundle, members, .. } in bundles {
        let mut folders = vec![folder_of(&bundle.reached), without_bundle_ending(&bundle.reached)];
        folders.extend(known.folder_with_all(bundle, members));
        known.leave_out(bundle, members, &folders);
        // `runs.zip` may repeat `runs.tar.gz`.
        for member in members.iter().map(Entry::listed) {
            let folder = without_bundle_ending(&bundle.reached);
            let path = format!("{folder}{}", inner_path(bundle, member));
            known.by_path.entry(path).or_insert_with(|| member.clone());
        }
    }
}

/// It begins with a slash.
fn inner_path<'m>(bundle: &SourceFile, member: &'m SourceFile) -> &'m str {
    &member.reached[bundle.reached.len()..]
}

/// The files that are read in any case.
struct Known<'a> {
    by_path: HashMap<String, SourceFile>,
    by_name: HashMap<&'a str, Vec<&'a SourceFile>>,
    opener: Opener<'a>,
}

impl<'a> Known<'a> {
    fn leave_out(&self, bundle: &SourceFile, members: &mut Vec<Entry>, folders: &[&str]) {
        let mut copies = HashMap::new();
        // A dump is left out whole or not at all.
        let mut dumps_to_keep = HashSet::new();
        for member in members.iter().map(Entry::listed) {
            if let Some(copy) = folders.iter().find_map(|top| self.copy_in(top, bundle, member)) {
                copies.insert(member.reached.clone(), copy);
            } else if Dump::holds(member.name()) {
                dumps_to_keep.insert(folder_of(&member.reached).to_owned());
            }
        }
        members.retain(|entry| {
            let member = entry.listed();
            let Some(copy) = copies.get(&member.reached) else { return true };
            if Dump::holds(member.name()) && dumps_to_keep.contains(folder_of(&member.reached)) {
                return true;
            }
            say_reached_twice(&member.reached, &copy.reached);
            false
        });
    }

    fn folder_with_all(&self, bundle: &SourceFile, members: &[Entry]) -> Option<&'a str> {
        let largest = members.iter().max_by_key(|member| member.size())?.listed();
        let second = |file: &SourceFile| file.stat.modified.map(|time| time.timestamp());
        let is_telling = |file: &SourceFile| {
            let has_same_time = second(file) == second(largest);
            file.stat.size == largest.stat.size
                && (has_same_time || members.len() > MOST_FILES_EQUAL_BY_CHANCE)
        };
        let holds_all = |folder: &&str| {
            members.iter().all(|member| self.copy_in(folder, bundle, member.listed()).is_some())
        };
        let namesakes = self.by_name.get(largest.name())?.iter().copied();
        namesakes
            .filter(|file| is_telling(file))
            .filter_map(|file| file.reached.strip_suffix(inner_path(bundle, largest)))
            .find(holds_all)
    }

    fn copy_in(
        &self,
        folder: &str,
        bundle: &SourceFile,
        member: &SourceFile,
    ) -> Option<&SourceFile> {
        let file = self.by_path.get(&format!("{folder}{}", inner_path(bundle, member)))?;
        let Place::Member(held) = &member.place else { return None };
        // A log may have grown since it was packed.
        let is_copy = file.stat.size >= member.stat.size
            && self.hash_of_start(file, member.stat.size) == Some(held.hash);
        is_copy.then_some(file)
    }

    fn hash_of_start(&self, file: &SourceFile, length: u64) -> Option<u64> {
        if let Place::Member(member) = &file.place
            && file.stat.size == length
        {
            return Some(member.hash);
        }
        let mut start = self.opener.open(file).ok()?.raw().take(length);
        let mut hasher = Xxh3::new();
        let mut chunk = [0; CHUNK_BYTES];
        loop {
            match start.read(&mut chunk).ok()? {
                0 => return Some(hasher.digest()),
                count => hasher.update(&chunk[..count]),
            }
        }
    }
}
