//! Lists local files, folders and globs.
//!
//! Folders are walked in parallel. Links are followed only after all real paths are listed, so a
//! file that is reached twice goes by its real name, and `latest` never hides its sibling.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use log::debug;
use nccl_parse::Dump;
use rayon::prelude::*;

use super::entry::Entry;
use super::file::{Place, SourceFile, Stat};
use super::glob::{Glob, has_wildcard};
use super::listing::{Listing, say_inner_archive, say_reached_twice};
use crate::archive::{Archive, is_archive};
use crate::error::{Error, Result};
use crate::storage::StorageOptions;

/// A name in the file system.
struct Node {
    /// Absolute, with every link above the last component resolved.
    real: PathBuf,
    reached: String,
    /// Where, in `reached`, the path below the source begins.
    relative_start: usize,
}

impl Node {
    /// `base` is the folder below which the `file` column names it.
    fn new(path: &Path, base: &Path) -> Result<Self> {
        let real = absolute(path)?;
        let relative_start = absolute(base)?.to_string_lossy().trim_end_matches('/').len() + 1;
        Ok(Self { reached: real.to_string_lossy().into_owned(), real, relative_start })
    }

    fn child(&self, entry: &DirEntry) -> Self {
        let name = entry.file_name();
        let reached = [self.reached.trim_end_matches('/'), "/", &name.to_string_lossy()].concat();
        // Joining would allocate twice.
        let mut real = PathBuf::with_capacity(self.real.as_os_str().len() + 1 + name.len());
        real.extend([self.real.as_os_str(), &name]);
        Self { real, reached, relative_start: self.relative_start }
    }

    fn into_file(self, stat: Stat) -> SourceFile {
        let relative = self.reached.get(self.relative_start..).filter(|path| !path.is_empty());
        SourceFile {
            relative: relative.unwrap_or(".").to_owned(),
            place: Place::Local(self.real.into()),
            reached: self.reached,
            stat,
            labels: Vec::new(),
        }
    }
}

/// What a file's hard links share.
#[derive(PartialEq, Eq, Hash)]
struct Inode {
    device: u64,
    number: u64,
}

/// What a node turned out to be.
enum Visited {
    /// It has an inode only if it has hard links.
    File {
        node: Node,
        stat: Stat,
        inode: Option<Inode>,
    },
    Unreadable {
        node: Node,
        error: io::Error,
    },
    /// It comes after all that is in it.
    Folder(Node),
    FolderAgain(Node),
    Link(Node),
    Archive(Node),
    /// A pipe, a socket or a device, which could block for ever if it were opened.
    Special(Node),
}

/// The walk through all local sources.
struct Walk<'l> {
    listing: &'l mut Listing,
    pending: VecDeque<Node>,
    /// The real paths of the files, folders and archives that are listed. Each has one spelling, so
    /// they can be compared as bytes, which is far quicker.
    seen: HashSet<OsString>,
    /// The name under which each file with hard links is listed.
    hard_links: HashMap<Inode, String>,
}

pub(super) fn list(sources: &[PathBuf], listing: &mut Listing) -> Result<()> {
    let mut walk = Walk {
        listing,
        pending: VecDeque::new(),
        seen: HashSet::default(),
        hard_links: HashMap::default(),
    };
    for source in sources {
        for node in expand(source)? {
            if is_archive(&node.real) {
                walk.add_archive(&node)?;
            } else {
                walk.pending.push_back(node);
            }
        }
    }
    walk.pending.make_contiguous().sort_by_key(|node| node.real.is_symlink());
    while let Some(mut node) = walk.pending.pop_front() {
        let metadata = resolve(&node.real).and_then(|real| {
            node.real = real;
            fs::metadata(&node.real)
        });
        let found = visit(node, metadata, &walk.seen);
        walk.seen.reserve(found.len());
        walk.listing.entries.reserve(found.len());
        for visited in found {
            walk.add(visited);
        }
    }
    Ok(())
}

impl Walk<'_> {
    fn add_archive(&mut self, node: &Node) -> Result<()> {
        let real = fs::canonicalize(&node.real).unwrap_or_else(|_| node.real.clone());
        if self.is_new(&node.reached, real) {
            self.listing.archives.push(Archive::open(&node.real, &StorageOptions::default())?);
        }
        Ok(())
    }

    fn add(&mut self, visited: Visited) {
        match visited {
            Visited::File { node, stat, inode } => {
                if self.is_new(&node.reached, node.real.clone())
                    && inode.is_none_or(|inode| self.is_new_inode(&node.reached, inode))
                {
                    self.listing.entries.push(Entry::File(node.into_file(stat)));
                }
            }
            Visited::Unreadable { node, error } => {
                if self.is_new(&node.reached, node.real.clone()) {
                    let file = node.into_file(Stat::default());
                    self.listing
                        .entries
                        .push(Entry::Unreadable { file, reason: error.to_string() });
                }
            }
            Visited::Folder(node) => {
                self.seen.insert(node.real.into());
            }
            Visited::FolderAgain(node) => {
                say_reached_twice(&node.reached, &node.real.to_string_lossy());
            }
            Visited::Link(node) => self.pending.push_back(node),
            Visited::Archive(node) => self.listing.pass_over(node.reached),
            Visited::Special(node) => {
                debug!("skipped {}: it is a pipe, a socket or a device", node.reached);
            }
        }
    }

    /// Notes a real path, and says whether it was met for the first time.
    fn is_new(&mut self, reached: &str, real: PathBuf) -> bool {
        let Some(earlier) = self.seen.replace(real.into()) else { return true };
        say_reached_twice(reached, &earlier.to_string_lossy());
        false
    }

    fn is_new_inode(&mut self, reached: &str, inode: Inode) -> bool {
        if let Some(first) = self.hard_links.get(&inode) {
            say_reached_twice(reached, first);
            return false;
        }
        self.hard_links.insert(inode, reached.to_owned());
        true
    }
}

/// A dump's file is what its name and folder say, even if it is a link to an equal one.
fn is_in_dump(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(Dump::holds)
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if is_in_dump(path) => Ok(fs::canonicalize(folder)?.join(name)),
        _ => fs::canonicalize(path),
    }
}

/// Everything at or below a node, in path order, without following links.
fn visit(node: Node, metadata: io::Result<Metadata>, seen: &HashSet<OsString>) -> Vec<Visited> {
    let visited = match metadata {
        Err(error) => Visited::Unreadable { node, error },
        Ok(metadata) if metadata.is_symlink() => Visited::Link(node),
        Ok(metadata) if metadata.is_file() => {
            let inode = shared_inode(&metadata).filter(|_| !is_in_dump(&node.real));
            Visited::File { node, stat: Stat::of(&metadata), inode }
        }
        Ok(metadata) if !metadata.is_dir() => Visited::Special(node),
        Ok(_) if seen.contains(node.real.as_os_str()) => Visited::FolderAgain(node),
        Ok(_) if is_archive(&node.real) => Visited::Archive(node),
        Ok(_) => return visit_folder(node, seen),
    };
    vec![visited]
}

fn visit_folder(node: Node, seen: &HashSet<OsString>) -> Vec<Visited> {
    let children: io::Result<Vec<DirEntry>> = fs::read_dir(&node.real).and_then(Iterator::collect);
    let mut children = match children {
        Ok(children) => children,
        Err(error) => return vec![Visited::Unreadable { node, error }],
    };
    children.sort_by_cached_key(DirEntry::file_name);
    let visit_child = |child: &DirEntry| visit(node.child(child), child.metadata(), seen);
    let mut visited: Vec<Visited> = children.par_iter().flat_map_iter(visit_child).collect();
    visited.push(Visited::Folder(node));
    visited
}

#[cfg(unix)]
fn shared_inode(metadata: &Metadata) -> Option<Inode> {
    use std::os::unix::fs::MetadataExt;
    (metadata.nlink() > 1).then(|| Inode { device: metadata.dev(), number: metadata.ino() })
}

#[cfg(not(unix))]
fn shared_inode(_: &Metadata) -> Option<Inode> {
    None
}

/// The nodes that a source names. A path that exists is never taken for a glob.
fn expand(source: &Path) -> Result<Vec<Node>> {
    let name = source.display();
    match fs::metadata(source) {
        Ok(metadata) if metadata.is_dir() => Ok(vec![Node::new(source, source)?]),
        Ok(metadata) if metadata.is_file() => {
            Ok(vec![Node::new(source, source.parent().unwrap_or(source))?])
        }
        Ok(_) => Err(Error::Invalid(format!(
            "{name} is a pipe or a device, which can be read only once; save it to a file"
        ))),
        Err(_) if source.to_str().is_some_and(has_wildcard) => expand_glob(source),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Error::NotFound(format!("no such file or folder: {name}")))
        }
        Err(error) => Err(Error::io("read", name)(error)),
    }
}

fn expand_glob(source: &Path) -> Result<Vec<Node>> {
    let name = source.display();
    let (base, rest) = split_at_wildcards(source);
    let glob = Glob::parse(&rest)
        .map_err(|error| Error::Invalid(format!("{name} is no file and no glob: {}", error.msg)))?;
    let mut paths = glob.expand(&base);
    leave_out_archives(&mut paths, &base);
    if paths.is_empty() {
        return Err(Error::NotFound(format!("no file matches {name}")));
    }
    paths.iter().map(|path| Node::new(path, &base)).collect()
}

/// The folder at which the wildcards begin, and the glob below it.
fn split_at_wildcards(source: &Path) -> (PathBuf, String) {
    let mut base = PathBuf::new();
    let mut rest = Vec::new();
    for component in source.components() {
        let name = component.as_os_str().to_string_lossy();
        if rest.is_empty() && (!has_wildcard(&name) || base.join(component).is_dir()) {
            base.push(component);
        } else {
            rest.push(name);
        }
    }
    (base, rest.join("/"))
}

/// As in a folder, an archive among result files is passed over, and so is all within it. A glob
/// that matches nothing but archives means them.
fn leave_out_archives(paths: &mut Vec<PathBuf>, base: &Path) {
    let folders: HashSet<&Path> =
        paths.iter().flat_map(|path| path.ancestors().take_while(|above| *above != base)).collect();
    let archives: BTreeSet<PathBuf> =
        folders.into_iter().filter(|folder| is_archive(folder)).map(Path::to_owned).collect();
    if paths.iter().all(|path| archives.contains(path)) {
        return;
    }
    for archive in archives {
        say_inner_archive(archive.display());
        paths.retain(|path| !path.starts_with(&archive));
    }
}

/// Keeps the names of links, which may carry labels, but not `..`, after which they would be wrong.
fn absolute(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(Path::new(".").join(path));
    let mut resolved = PathBuf::new();
    for component in whole.map_err(Error::io("find", path.display()))?.components() {
        resolved.push(component);
        if component == Component::ParentDir {
            resolved = fs::canonicalize(resolved).map_err(Error::io("find", path.display()))?;
        }
    }
    Ok(resolved)
}
