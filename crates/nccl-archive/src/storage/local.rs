//! A folder of a local or a network file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{Store, Upload};
use crate::{Error, Result};

/// How the name of a file that is still being written begins and ends. No user's file is named so,
/// and the leading dot hides it from Parquet readers that take a whole folder.
const UNFINISHED_PREFIX: &str = ".polars-nccl-";
const UNFINISHED_SUFFIX: &str = ".unfinished";
/// An unfinished file may be too new to be locked yet, or on a file system without locks.
const TOO_NEW: Duration = Duration::from_millis(200);
const SURELY_DEAD: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct LocalStore(PathBuf);

impl LocalStore {
    pub fn new(root: &Path) -> Result<Self> {
        std::path::absolute(root).map(Self).map_err(Error::io("find", root.display()))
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
            let entries = unless_missing(fs::read_dir(self.0.join(folder)))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        names().map_err(Error::io("list", self.locate(folder)))
    }

    /// The names within the folders at the top.
    fn all(&self) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for folder in self.top()? {
            if !self.0.join(&folder).is_dir() {
                continue;
            }
            match self.names_in(&folder) {
                // Such as `lost+found`, or a colleague's own.
                Err(Error::Io { cause, .. }) if is_denial(&cause) => {}
                names => all.extend(names?.iter().map(|name| format!("{folder}/{name}"))),
            }
        }
        Ok(all)
    }

    fn start(&self, name: &str) -> io::Result<LocalUpload> {
        let path = self.0.join(name);
        let folder = path.parent().unwrap_or(&self.0);
        fs::create_dir_all(folder)?;
        // `File` gives the user's usual permissions; a temporary file's would lock colleagues out.
        let file = tempfile::Builder::new()
            .prefix(UNFINISHED_PREFIX)
            .suffix(UNFINISHED_SUFFIX)
            .make_in(folder, |at| File::create_new(at))?;
        // The lock ends with the process, which tells `sweep` a dead writer from a slow one.
        let _ = file.as_file().try_lock();
        Ok(LocalUpload { file, path })
    }
}

impl Store for LocalStore {
    fn locate(&self, name: &str) -> String {
        self.0.join(name).components().as_path().display().to_string()
    }

    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let content = unless_missing(fs::read(self.0.join(name)));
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
        let removed = unless_missing(fs::remove_file(self.0.join(name)));
        removed.map(drop).map_err(Error::io("delete", self.locate(name)))
    }

    fn top(&self) -> Result<Vec<String>> {
        self.names_in("")
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.all()?.into_iter().filter(|name| !is_unfinished(name)).collect())
    }

    fn sweep(&self) -> Result<u64> {
        let abandoned = |name: &String| -> io::Result<bool> {
            let file = File::options().append(true).open(self.0.join(name))?;
            let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
            std::thread::sleep(TOO_NEW.saturating_sub(age));
            Ok(match file.try_lock() {
                Ok(()) => self.0.join(name).exists(),
                Err(TryLockError::WouldBlock) => false,
                Err(TryLockError::Error(_)) => age > SURELY_DEAD,
            })
        };
        let mut dead = self.all()?;
        dead.retain(|name| is_unfinished(name) && abandoned(name).unwrap_or(false));
        dead.iter().try_for_each(|name| self.delete(name))?;
        Ok(dead.len() as u64)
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
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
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
