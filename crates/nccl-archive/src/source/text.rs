//! Reads one small file whole, such as a topology, a plan or a header.

use std::io::Read;
use std::path::Path;

use super::find;
use super::opener::Opener;
use crate::error::{Error, Result};
use crate::storage::{Buckets, StorageOptions};
use crate::work::Control;

const MOST_BYTES: u64 = 1 << 24;

/// The text of one small file, which may be compressed or UTF-16.
///
/// # Errors
///
/// If the source is not one file, cannot be read, or has 16 MiB or more.
pub fn read_text(source: impl AsRef<Path>, storage: &StorageOptions) -> Result<String> {
    let source = source.as_ref();
    let name = source.display();
    let buckets = Buckets::new(storage);
    let listing = find::list(&[source], &buckets)?;
    let [entry] = listing.entries.as_slice() else {
        return Err(Error::Invalid(format!("{name} is not one file")));
    };
    let opener = Opener { buckets: &buckets, control: &Control::default() };
    let content = entry.content(opener).map_err(Error::io("read", &name))?;
    let mut text = nccl_parse::decode(content.reader).take(MOST_BYTES);
    let mut bytes = Vec::new();
    text.read_to_end(&mut bytes).map_err(Error::io("read", &name))?;
    if bytes.len() as u64 == MOST_BYTES {
        return Err(Error::Invalid(format!("{name} is too large: the limit is 16 MiB")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
