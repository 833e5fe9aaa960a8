//! Where an archive's files are kept. Names are relative, with forward slashes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// How the name of a file that is still being written ends.
pub(super) const UNFINISHED: &str = ".unfinished";

pub(super) trait Store: Send + Sync {
    /// The absolute path or URL of a name.
    fn locate(&self, name: &str) -> String;
    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Bytes>>;
    /// Writes a whole file at once, unless the name is taken. Says whether it did.
    fn create(&self, name: &str, content: Bytes) -> Result<bool>;
    /// Starts a file that appears, or replaces another, only when it is finished.
    fn upload(&self, name: &str) -> Result<Box<dyn Upload>>;
    /// A missing file is no error.
    fn delete(&self, name: &str) -> Result<()>;
    /// The names of the files and folders at the top.
    fn top(&self) -> Result<Vec<String>>;
}

/// Dropping one that is not finished discards it.
pub(super) trait Upload: Write + Send {
    /// Returns the file's size.
    fn finish(self: Box<Self>) -> io::Result<u64>;
}

pub(super) struct LocalStore(PathBuf);

impl LocalStore {
    pub fn new(root: &Path) -> Result<Self> {
        std::path::absolute(root).map(Self).map_err(Error::io("find", root.display()))
    }

    fn start(&self, name: &str) -> io::Result<LocalUpload> {
        let path = self.0.join(name);
        let folder = path.parent().unwrap_or(&self.0);
        fs::create_dir_all(folder)?;
        // The leading dot hides it from Parquet readers that take a whole folder. `File` gives it
        // the user's usual permissions, where a temporary file's would lock colleagues out.
        let mut builder = tempfile::Builder::new();
        let file =
            builder.prefix(".").suffix(UNFINISHED).make_in(folder, |at| File::create_new(at))?;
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
        let names = || -> io::Result<Vec<String>> {
            let entries = unless_missing(fs::read_dir(&self.0))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        names().map_err(Error::io("list", self.locate("")))
    }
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
