//! A folder of a local or a network file system, as the home of an archive.
//!
//! A file is written under a hidden name, synced and then renamed, so no reader sees half of one.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::store::{Store, Upload};
use crate::error::{Error, Result};

/// How the name of a file that is still being written begins and ends. No user's file is named so,
/// and the leading dot hides it from Parquet readers that take a whole folder.
const UNFINISHED_PREFIX: &str = ".polars-nccl-";
const UNFINISHED_SUFFIX: &str = ".unfinished";
/// An unfinished file may be too new to be locked yet, or on a file system without locks.
const TOO_NEW: Duration = Duration::from_millis(200);
const SURELY_DEAD: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct LocalStore {
    root: PathBuf,
}

impl LocalStore {
    pub fn new(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root).map_err(Error::io("find", root.display()))?;
        Ok(Self { root })
    }

    /// Fails if the system would refuse to delete the file at this absolute path. It changes nothing.
    pub fn check_deletable(path: &str) -> Result<()> {
        // This cannot remove a file, but Linux checks every right to do so before it says why not.
        match fs::remove_dir(path) {
            Err(error) if is_denial(&error) => Err(Error::io("delete", path)(error)),
            _ => Ok(()),
        }
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let names = || -> io::Result<Vec<String>> {
            let entries =
                unless_missing(fs::read_dir(self.root.join(folder)))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        names().map_err(Error::io("list", self.locate(folder)))
    }

    /// The names within the folders at the top.
    fn names_in_folders(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for folder in self.top()? {
            if !self.root.join(&folder).is_dir() {
                continue;
            }
            match self.names_in(&folder) {
                // Such as `lost+found`, or a colleague's own.
                Err(Error::Io { cause, .. }) if is_denial(&cause) => {}
                names => paths.extend(names?.iter().map(|name| format!("{folder}/{name}"))),
            }
        }
        Ok(paths)
    }

    /// Whether the writer of an unfinished file has died.
    fn is_abandoned(&self, name: &str) -> io::Result<bool> {
        let path = self.root.join(name);
        let file = File::options().append(true).open(&path)?;
        let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
        std::thread::sleep(TOO_NEW.saturating_sub(age));
        Ok(match file.try_lock() {
            Ok(()) => path.exists(),
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(_)) => age > SURELY_DEAD,
        })
    }

    fn start(&self, name: &str) -> io::Result<LocalUpload> {
        let path = self.root.join(name);
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder)?;
        // `File` gives the user's usual permissions; a temporary file's would lock colleagues out.
        let file = tempfile::Builder::new()
            .prefix(UNFINISHED_PREFIX)
            .suffix(UNFINISHED_SUFFIX)
            .make_in(folder, |path| File::create_new(path))?;
        // The lock ends with the process, which tells a dead writer from a slow one.
        let _ = file.as_file().try_lock();
        Ok(LocalUpload { file, path })
    }
}

impl Store for LocalStore {
    fn locate(&self, name: &str) -> String {
        self.root.join(name).components().as_path().display().to_string()
    }

    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let content = unless_missing(fs::read(self.root.join(name)));
        Ok(content.map_err(Error::io("read", self.locate(name)))?.map(Bytes::from))
    }

    fn create(&self, name: &str, content: Bytes) -> Result<bool> {
        let create = || {
            let LocalUpload { mut file, path } = self.start(name)?;
            file.write_all(&content)?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(&path) {
                Ok(_) => sync_folder_of(&path),
                Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => {
                    return Ok(false);
                }
                Err(failed) => return Err(failed.error),
            }
            Ok(true)
        };
        create().map_err(Error::io("write", self.locate(name)))
    }

    fn upload(&self, name: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(self.start(name).map_err(Error::io("write", self.locate(name)))?))
    }

    fn delete(&self, name: &str) -> Result<()> {
        let removed = unless_missing(fs::remove_file(self.root.join(name)));
        removed.map(drop).map_err(Error::io("delete", self.locate(name)))
    }

    fn top(&self) -> Result<Vec<String>> {
        self.names_in("")
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.names_in_folders()?.into_iter().filter(|name| !is_unfinished(name)).collect())
    }

    fn delete_abandoned(&self) -> Result<u64> {
        let mut deleted = 0;
        for name in self.names_in_folders()? {
            if is_unfinished(&name) && self.is_abandoned(&name).unwrap_or(false) {
                self.delete(&name)?;
                deleted += 1;
            }
        }
        Ok(deleted)
    }

    fn is_remote(&self) -> bool {
        false
    }
}

/// Whether `FOLDER/NAME` is a file that [`LocalStore::start`] made.
fn is_unfinished(path: &str) -> bool {
    let name = path.split_once('/').unwrap_or_default().1;
    name.starts_with(UNFINISHED_PREFIX) && name.ends_with(UNFINISHED_SUFFIX)
}

fn is_denial(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Makes a new name outlast a power cut. Some network file systems refuse, and need no such step.
fn sync_folder_of(path: &Path) {
    if let Some(folder) = path.parent() {
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
}

struct LocalUpload {
    file: NamedTempFile,
    path: PathBuf,
}

impl Write for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for LocalUpload {
    fn finish(self: Box<Self>) -> io::Result<u64> {
        self.file.as_file().sync_all()?;
        let file = self.file.persist(&self.path)?;
        sync_folder_of(&self.path);
        Ok(file.metadata()?.len())
    }
}
