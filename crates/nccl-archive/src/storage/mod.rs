//! Folders and object stores: how a place is named, how it is reached, and one small interface,
//! [`Store`], through which an archive uses either. Nothing here knows of tables or commits.

mod address;
mod bucket;
mod client;
mod cloud;
mod credentials;
mod keys;
mod local;
mod location;
mod profile;
mod quirks;
mod remote;
mod settings;
mod store;
mod transport;

use std::sync::Arc;

pub(crate) use address::{Address, is_same_place};
pub(crate) use bucket::{Bucket, Buckets, Object};
pub use client::Access;
pub use credentials::{CredentialProvider, Credentials};
pub(crate) use keys::is_plain;
pub(crate) use local::LocalStore;
pub(crate) use location::{Location, ObjectUrl, uncompressed_name};
pub use profile::{Profile, ProfileReader};
pub(crate) use remote::RemoteStore;
pub use settings::StorageOptions;
pub(crate) use store::{Store, Upload};

use crate::error::Result;

/// The store for a folder, which need not exist yet.
pub(crate) fn open(location: &Location, options: &StorageOptions) -> Result<Arc<dyn Store>> {
    Ok(match location {
        Location::Local(path) => Arc::new(LocalStore::new(path)?),
        Location::Url(url) => {
            Arc::new(RemoteStore::new(Bucket::connect(&url.bucket, options)?, &url.key))
        }
    })
}
