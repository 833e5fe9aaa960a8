//! Lists objects, folders and globs in a bucket.
//!
//! A key may be any of these, or an archive. They are tried in the order archive, folder, object,
//! glob, so that a name with `?` or `[` in it is never taken for a glob.

use std::io;
use std::sync::Arc;

use super::entry::Entry;
use super::file::{Place, SourceFile, Stat};
use super::glob::{Glob, WILDCARDS};
use super::listing::Listing;
use crate::archive::Archive;
use crate::archive::names::FIRST_COMMIT;
use crate::error::{Error, Result};
use crate::storage::{Bucket, Buckets, Object, ObjectUrl, RemoteStore, is_plain};

/// The objects that a key names.
struct Matches<'k> {
    /// The folder below which the `file` column names them.
    base: &'k str,
    objects: Vec<Object>,
}

pub(super) fn list(url: &ObjectUrl, buckets: &Buckets, listing: &mut Listing) -> Result<()> {
    let bucket = buckets.get(&url.bucket)?;
    if is_plain(&url.key) {
        let store = RemoteStore::new(Arc::clone(&bucket), &url.key);
        if let Some(archive) = Archive::open_in(Arc::new(store))? {
            listing.archives.push(archive);
            return Ok(());
        }
    }
    let Matches { base, mut objects } =
        matches(&bucket, &url.key).map_err(Error::io("list", url))?;
    if objects.is_empty() {
        return Err(Error::NotFound(format!("there is nothing at {url}")));
    }
    let archives = objects.iter().filter_map(|object| object.key.strip_suffix(FIRST_COMMIT));
    let archives: Vec<String> = archives.map(str::to_owned).collect();
    for archive in archives {
        objects.retain(|object| !object.key.starts_with(&archive));
        listing.pass_over(format!("{}/{archive}", url.bucket));
    }
    for object in objects {
        let relative = object.key[base.len()..].trim_start_matches('/').to_owned();
        let object_url = ObjectUrl { bucket: url.bucket.clone(), key: object.key };
        listing.entries.push(Entry::File(SourceFile {
            reached: object_url.to_string(),
            place: Place::Object(object_url),
            relative,
            stat: Stat { size: object.size, modified: Some(object.modified) },
            labels: Vec::new(),
        }));
    }
    Ok(())
}

fn matches<'k>(bucket: &Bucket, key: &'k str) -> io::Result<Matches<'k>> {
    let objects = bucket.list(key)?;
    if !objects.is_empty() || key.is_empty() {
        return Ok(Matches { base: key, objects });
    }
    match bucket.find(key) {
        Ok(object) => return Ok(Matches { base: folder_of(key), objects: vec![object] }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let Some(first_wildcard) = key.find(WILDCARDS) else {
        return Ok(Matches { base: key, objects: Vec::new() });
    };
    let glob =
        Glob::parse(key).map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error.msg))?;
    let base = folder_of(&key[..first_wildcard]);
    let mut objects = bucket.list(base)?;
    // The first commits stay, so that the archives among the matches can be told.
    objects.retain(|object| object.key.ends_with(FIRST_COMMIT) || glob.covers(&object.key));
    Ok(Matches { base, objects })
}

fn folder_of(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(folder, _)| folder)
}
