//! Lists local files, folders and globs.

use std::collections::HashSet;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use nccl_parse::Dump;
use rayon::prelude::*;

use super::entry::modified;
use super::glob::{self, has_wildcard};
use super::{Entry, Listing};
use crate::archive::is_archive;
use crate::{Archive, Error, Result};

/// A name in the file system.
struct Place {
    /// Absolute, with every link above the last component resolved.
    real: PathBuf,
    reached: String,
    /// Where, in `reached`, the path below the source begins.
    below: usize,
}

impl Place {
    fn child(&self, entry: &DirEntry) -> Self {
        let name = entry.file_name();
        let reached = [self.reached.trim_end_matches('/'), "/", &name.to_string_lossy()].concat();
        Self { real: self.real.join(name), reached, below: self.below }
    }

    fn into_entry(self, metadata: io::Result<&Metadata>) -> Entry {
        let file = self.reached.get(self.below..).filter(|file| !file.is_empty()).unwrap_or(".");
        Entry {
            file: file.to_owned(),
            path: self.real.into(),
            reached: self.reached,
            size: metadata.as_ref().map_or(0, |metadata| metadata.len()),
            modified: metadata.as_ref().ok().and_then(|metadata| modified(metadata)),
            fault: metadata.err().map(|error| error.to_string()),
            ..Entry::default()
        }
    }
}

enum Found {
    /// With its device and inode, if it has hard links.
    File(Entry, Option<(u64, u64)>),
    Folder(PathBuf),
    Link(Place),
    Archive(String),
}

pub(super) fn list(sources: &[&Path], listing: &mut Listing) -> Result<()> {
    let mut pending = Vec::new();
    let mut seen = HashSet::new();
    for source in sources {
        for place in expand(source)? {
            if !is_archive(&place.real) {
                pending.push(place);
            } else if seen.insert(fs::canonicalize(&place.real).unwrap_or(place.real.clone())) {
                listing.archives.push(Archive::open(&place.real, &Default::default())?);
            }
        }
    }
    let mut inodes = HashSet::new();
    // Links wait until the real paths are listed, so that `latest` never hides its sibling.
    pending.sort_by_key(|place| place.real.is_symlink());
    let mut pending = std::collections::VecDeque::from(pending);
    while let Some(mut place) = pending.pop_front() {
        let metadata = resolve(&place.real).and_then(|real| {
            place.real = real;
            fs::metadata(&place.real)
        });
        for found in visit(place, metadata, &seen) {
            match found {
                Found::File(entry, inode) => {
                    if seen.insert(entry.path.clone().into())
                        && inode.is_none_or(|id| inodes.insert(id))
                    {
                        listing.entries.push(entry);
                    }
                }
                Found::Folder(real) => drop(seen.insert(real)),
                Found::Link(place) => pending.push_back(place),
                Found::Archive(path) => listing.passed_over.push(path),
            }
        }
    }
    Ok(())
}

/// A dump's file is what its name and folder say, even if it is a link to an equal one.
fn in_dump(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(Dump::holds)
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if in_dump(path) => Ok(fs::canonicalize(folder)?.join(name)),
        _ => fs::canonicalize(path),
    }
}

/// Everything at or below a place, in path order, without following links.
fn visit(place: Place, metadata: io::Result<Metadata>, seen: &HashSet<PathBuf>) -> Vec<Found> {
    let unreadable = |place: Place, error| vec![Found::File(place.into_entry(Err(error)), None)];
    let metadata = match metadata {
        Ok(metadata) => metadata,
        Err(error) => return unreadable(place, error),
    };
    if metadata.is_symlink() {
        return vec![Found::Link(place)];
    } else if metadata.is_file() {
        let inode = hard_link(&metadata).filter(|_| !in_dump(&place.real));
        return vec![Found::File(place.into_entry(Ok(&metadata)), inode)];
    } else if !metadata.is_dir() || seen.contains(&place.real) {
        // Opening a pipe or a device could block for ever.
        return Vec::new();
    } else if is_archive(&place.real) {
        return vec![Found::Archive(place.reached)];
    }
    let mut children =
        match fs::read_dir(&place.real).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(children) => children,
            Err(error) => return unreadable(place, error),
        };
    children.sort_by_cached_key(DirEntry::file_name);
    let below = children.par_iter().flat_map_iter(|c| visit(place.child(c), c.metadata(), seen));
    let mut found: Vec<Found> = below.collect();
    found.push(Found::Folder(place.real));
    found
}

#[cfg(unix)]
fn hard_link(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    (metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn hard_link(_: &Metadata) -> Option<(u64, u64)> {
    None
}

/// The places that a source names. A path that exists is never taken for a glob.
fn expand(source: &Path) -> Result<Vec<Place>> {
    let name = source.display();
    let error = match fs::metadata(source) {
        Ok(metadata) if metadata.is_dir() => return Ok(vec![place(source, source)?]),
        Ok(metadata) if metadata.is_file() => {
            return Ok(vec![place(source, source.parent().unwrap_or(source))?]);
        }
        Ok(_) => {
            let why = "is a pipe or a device, which can be read only once; save it to a file";
            return Err(Error::Invalid(format!("{name} {why}")));
        }
        Err(error) => error,
    };
    if source.to_str().is_some_and(has_wildcard) {
        return matches(source);
    }
    Err(match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound(format!("no such file or folder: {name}")),
        _ => Error::io("read", name)(error),
    })
}

fn matches(pattern: &Path) -> Result<Vec<Place>> {
    let name = pattern.display();
    let (base, mut paths) = glob::expand(pattern)
        .map_err(|error| Error::Invalid(format!("{name} is no file and no glob: {}", error.msg)))?;
    // As in a folder, an archive among result files is passed over, and so is all within it.
    let folders: HashSet<&Path> =
        paths.iter().flat_map(|path| path.ancestors().take_while(|above| *above != base)).collect();
    let archives: Vec<PathBuf> =
        folders.into_iter().filter(|folder| is_archive(folder)).map(Path::to_owned).collect();
    if paths.iter().any(|path| !archives.contains(path)) {
        paths.retain(|path| !archives.iter().any(|archive| path.starts_with(archive)));
    }
    let places = paths.iter().map(|path| place(path, &base)).collect::<Result<Vec<_>>>()?;
    match places.is_empty() {
        true => Err(Error::NotFound(format!("no file matches {name}"))),
        false => Ok(places),
    }
}

fn place(path: &Path, base: &Path) -> Result<Place> {
    let (real, base) = (absolute(path)?, absolute(base)?);
    let below = base.to_string_lossy().trim_end_matches('/').len() + 1;
    Ok(Place { reached: real.to_string_lossy().into_owned(), real, below })
}

/// Keeps the names of links, which may carry labels, but not `..`, after which they would be wrong.
fn absolute(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(Path::new(".").join(path));
    let mut resolved = PathBuf::new();
    for part in whole.map_err(Error::io("find", path.display()))?.components() {
        resolved.push(part);
        if part == Component::ParentDir {
            resolved = fs::canonicalize(resolved).map_err(Error::io("find", path.display()))?;
        }
    }
    Ok(resolved)
}
