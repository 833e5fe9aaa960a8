//! Keeps the `file` column distinct where several sources hold files of the same name.
//!
//! A *base* is the folder below which `file` names a source's files. All files of a base are renamed
//! alike, so that those which lay in one folder still seem to.

use std::collections::{HashMap, HashSet};

use super::entry::Entry;
use super::file::SourceFile;

/// For each base, the end of its path that goes before its files' names.
type Prefixes<'f> = HashMap<&'f str, &'f str>;

/// Gives the files of sources that clash as much of the source's own path as tells them apart.
pub(super) fn tell_apart(entries: &mut [Entry]) {
    let files: Vec<&SourceFile> = entries.iter().flat_map(Entry::files).collect();
    let mut prefixes: Prefixes = files.iter().map(|file| (base_of(file), "")).collect();
    if prefixes.len() < 2 {
        return;
    }
    loop {
        let mut bases = clashing_bases(&files, &prefixes);
        bases.retain(|base| prefixes[base].len() < base.len());
        if bases.is_empty() {
            break;
        }
        for base in bases {
            prefixes.insert(base, one_folder_more(base, prefixes[base]));
        }
    }
    let names: Vec<String> = files.iter().map(|file| name_of(file, &prefixes)).collect();
    for (file, name) in entries.iter_mut().flat_map(Entry::files_mut).zip(names) {
        file.relative = name;
    }
}

/// It ends in a slash, or is empty.
fn base_of(file: &SourceFile) -> &str {
    let base = file.reached.trim_end_matches('/').strip_suffix(file.relative.as_str());
    base.filter(|base| base.ends_with('/')).unwrap_or_default()
}

fn name_of(file: &SourceFile, prefixes: &Prefixes) -> String {
    [prefixes[base_of(file)], &file.relative].concat()
}

fn clashing_bases<'f>(files: &[&'f SourceFile], prefixes: &Prefixes) -> HashSet<&'f str> {
    let mut first_bases = HashMap::new();
    let mut clashing = HashSet::new();
    for &file in files {
        let base = base_of(file);
        let first_base = *first_bases.entry(name_of(file, prefixes)).or_insert(base);
        if first_base != base {
            clashing.extend([first_base, base]);
        }
    }
    clashing
}

fn one_folder_more<'b>(base: &'b str, prefix: &str) -> &'b str {
    let unused = base[..base.len() - prefix.len()].trim_end_matches('/');
    let start = unused.rfind('/').map_or(0, |slash| slash + 1);
    &base[start..]
}
