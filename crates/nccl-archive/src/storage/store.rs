//! What an archive needs of the folder that it lives in. Names are relative to that folder, with
//! forward slashes.

use std::io::{self, Write};

use bytes::Bytes;

use crate::error::Result;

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
    fn delete_abandoned(&self) -> Result<u64>;
    /// Whether `create` rests on a condition that a server might ignore.
    fn is_remote(&self) -> bool;
}

/// A file that is being written. Dropping one that is not finished discards it.
pub(crate) trait Upload: Write + Send {
    /// Returns the file's size.
    fn finish(self: Box<Self>) -> io::Result<u64>;
}
