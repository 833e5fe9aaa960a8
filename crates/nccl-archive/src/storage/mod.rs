//! Folders and object stores behind one small interface. Names are relative, with forward slashes.

mod bucket;
mod client;
mod cloud;
mod keys;
mod local;
mod remote;
mod settings;
mod transport;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub(crate) use bucket::{Bucket, Object};
use bytes::Bytes;
pub use client::Access;
pub(crate) use keys::is_plain;
pub(crate) use local::LocalStore;
pub(crate) use remote::Remote;
pub use settings::StorageOptions;

use crate::Result;

pub(crate) trait Store: Send + Sync {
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
    /// The finished files in the folders at the top.
    fn list(&self) -> Result<Vec<String>>;
    /// Deletes the unfinished files of writers that have died, and says how many.
    fn sweep(&self) -> Result<u64>;
    /// Whether `create` rests on a condition that a server might ignore.
    fn is_remote(&self) -> bool;
}

/// Dropping one that is not finished discards it.
pub(crate) trait Upload: Write + Send {
    /// Returns the file's size.
    fn finish(self: Box<Self>) -> io::Result<u64>;
}

/// What a user's path or URL names.
pub(crate) enum Location<'a> {
    Local(&'a Path),
    Url(&'a str),
}

impl<'a> Location<'a> {
    pub fn of(given: &'a Path) -> Self {
        let is_scheme =
            |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric());
        match given.to_str().and_then(|text| Some((text, text.split_once("://")?))) {
            Some((_, ("file", path))) => Self::Local(Path::new(path)),
            Some((url, (scheme, _))) if is_scheme(scheme) => Self::Url(url),
            _ => Self::Local(given),
        }
    }
}

pub(crate) fn open(location: &Path, options: &StorageOptions) -> Result<Arc<dyn Store>> {
    Ok(match Location::of(location) {
        Location::Local(path) => Arc::new(LocalStore::new(path)?),
        Location::Url(url) => Arc::new(Remote::connect(url, options)?),
    })
}
