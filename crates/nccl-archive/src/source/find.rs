//! Lists each source by the means that its path or URL calls for.

use std::collections::HashSet;
use std::path::Path;

use super::listing::{Listing, say_reached_twice};
use super::{local, remote};
use crate::error::Result;
use crate::storage::{Buckets, Location};
use crate::work::thread_pool;

/// What is reached twice is listed once.
pub(super) fn list(sources: &[&Path], buckets: &Buckets) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut paths = Vec::new();
    for source in sources {
        match Location::parse(source)? {
            Location::Local(path) => paths.push(path),
            Location::Url(url) => remote::list(&url, buckets, &mut listing)?,
        }
    }
    // An object has only one URL. Local files have links, which their own listing looks into.
    let mut urls = HashSet::new();
    let mut is_first = |url: String| {
        let earlier = urls.replace(url);
        earlier.inspect(|url| say_reached_twice(url, url)).is_none()
    };
    listing.entries.retain(|entry| is_first(entry.listed().reached.clone()));
    listing.archives.retain(|archive| is_first(archive.location()));
    thread_pool()?.install(|| local::list(&paths, &mut listing))?;
    Ok(listing)
}
