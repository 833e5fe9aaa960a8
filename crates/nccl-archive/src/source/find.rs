//! Lists each source by the means that its path or URL calls for.

use std::collections::HashSet;
use std::path::Path;

use super::bundle::{self, Role, STANDARD_INPUT};
use super::listing::{Listing, say_reached_twice};
use super::{local, remote};
use crate::error::Result;
use crate::storage::{Buckets, Location};
use crate::work::thread_pool;

/// What is reached twice is listed once.
pub(super) fn list(sources: &[&Path], buckets: &Buckets) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut paths = Vec::new();
    let is_standard_input = |source: &&Path| source.as_os_str() == STANDARD_INPUT;
    for source in sources.iter().filter(|source| !is_standard_input(source)) {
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
    let pool = thread_pool()?;
    pool.install(|| local::list(&paths, &mut listing))?;
    let role = role_of_files(sources, &listing);
    pool.install(|| bundle::expand(&mut listing.entries, role, buckets))?;
    if sources.iter().any(is_standard_input) {
        let role = if sources.len() == 1 { Role::WholeSource } else { Role::AmongOthers };
        listing.entries.extend(bundle::standard_input(role)?);
    }
    Ok(listing)
}

fn role_of_files(sources: &[&Path], listing: &Listing) -> Role {
    match (sources, listing.entries.as_slice()) {
        ([source], [entry]) if source.ends_with(entry.listed().name()) && !source.is_dir() => {
            Role::WholeSource
        }
        _ => Role::AmongOthers,
    }
}
