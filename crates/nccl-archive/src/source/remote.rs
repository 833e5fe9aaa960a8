//! Lists objects, folders and globs in a bucket.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use glob::{MatchOptions, Pattern};

use super::glob::has_wildcard;
use super::{Entry, Listing};
use crate::archive::FIRST_COMMIT;
use crate::storage::{Bucket, Object, Remote, StorageOptions, is_plain};
use crate::{Archive, Error, Result};

pub(super) fn list(
    url: &str,
    buckets: &mut HashMap<String, Arc<Bucket>>,
    options: &StorageOptions,
    listing: &mut Listing,
) -> Result<()> {
    let (_, key) = Bucket::split(url)?;
    let bucket = Bucket::shared(url, buckets, options)?;
    if is_plain(key)
        && let Some(archive) = Archive::open_in(Arc::new(Remote::new(Arc::clone(&bucket), key)))?
    {
        listing.archives.push(archive);
        return Ok(());
    }
    let (base, mut objects) = matches(&bucket, key).map_err(Error::io("list", url))?;
    if objects.is_empty() {
        return Err(Error::NotFound(format!("there is nothing at {url}")));
    }
    let archives =
        objects.iter().filter_map(|object| Some(object.key.strip_suffix(FIRST_COMMIT)?.to_owned()));
    for archive in archives.collect::<Vec<_>>() {
        objects.retain(|object| !object.key.starts_with(&archive));
        listing.passed_over.push(format!("{}/{archive}", bucket.url));
    }
    listing.entries.extend(objects.iter().map(|object| {
        let reached = format!("{}/{}", bucket.url, object.key);
        Entry {
            path: reached.clone().into(),
            reached,
            file: object.key[base.len()..].trim_start_matches('/').to_owned(),
            size: object.size,
            modified: Some(object.modified),
            bucket: Some(Arc::clone(&bucket)),
            ..Entry::default()
        }
    }));
    Ok(())
}

/// The objects that a key names, and the folder below which they are named.
fn matches<'k>(bucket: &Bucket, key: &'k str) -> io::Result<(&'k str, Vec<Object>)> {
    let folder_of = |end: usize| &key[..key[..end].rfind('/').unwrap_or(0)];
    let below = bucket.list(key)?;
    if !below.is_empty() || key.is_empty() {
        return Ok((key, below));
    }
    match bucket.find(key) {
        Ok(object) => return Ok((folder_of(key.len()), vec![object])),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) if !has_wildcard(key) => return Ok((key, Vec::new())),
        Err(_) => {}
    }
    let pattern = Pattern::new(key)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error.msg))?;
    let how = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let base = folder_of(key.find(['*', '?', '[']).unwrap_or(0));
    let mut objects = bucket.list(base)?;
    objects.retain(|object| {
        let name = object.key.as_str();
        let mut ends = name.match_indices('/').map(|(at, _)| at).chain([name.len()]);
        name.ends_with(FIRST_COMMIT) || ends.any(|end| pattern.matches_with(&name[..end], how))
    });
    Ok((base, objects))
}
