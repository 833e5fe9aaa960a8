//! Tells whether two locations are one place, however their URLs are spelt.
//!
//! `az://runs/a.log` may be `abfss://runs@lab.dfs.core.windows.net/a.log`, and `s3a://` is `s3://`.

use super::cloud::{Cloud, Provider};
use super::location::split_scheme;

/// What all spellings of a location have in common. A local path is a key without a cloud.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address<'l> {
    provider: Option<Provider>,
    bucket: &'l str,
    key: &'l str,
}

impl<'l> Address<'l> {
    pub fn of(location: &'l str) -> Self {
        let Some((_, rest)) = split_scheme(location) else {
            return Self { provider: None, bucket: "", key: location };
        };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let bucket = authority.split_once('@').map_or(authority, |(container, _)| container);
        Self { provider: Cloud::of(location).ok().map(|cloud| cloud.provider), bucket, key }
    }
}

/// The host in `abfss://container@HOST/key`.
fn azure_host(location: &str) -> Option<&str> {
    let (_, rest) = split_scheme(location)?;
    let authority = rest.split('/').next()?;
    authority.split_once('@').map(|(_, host)| host)
}

/// The storage account in `abfss://container@ACCOUNT.dfs.core.windows.net/key`.
pub(super) fn azure_account(location: &str) -> Option<&str> {
    let (account, domain) = azure_host(location)?.split_once('.')?;
    domain.ends_with(".core.windows.net").then_some(account)
}

/// A URL that names no account may be in any.
pub(crate) fn is_same_place(first: &str, second: &str) -> bool {
    let owner = |location| azure_account(location).or(azure_host(location));
    let owners = owner(first).zip(owner(second));
    Address::of(first) == Address::of(second) && owners.is_none_or(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place() {
        let long = "abfss://c@lab.dfs.core.windows.net/a@b";
        for other in ["az://c/a@b", "abfs://c/a@b", "az://c@lab.blob.core.windows.net/a@b"] {
            assert!(is_same_place(long, other), "{other}");
        }
        let other_account = "abfss://c@home.dfs.core.windows.net/a@b";
        for other in [other_account, "gs://c/a@b", "az://d/a@b", "az://c/a", "a@b"] {
            assert!(!is_same_place(long, other), "{other}");
        }
        assert!(is_same_place("s3://b/a", "s3a://b/a"));
        assert!(is_same_place("/runs/a", "/runs/a"));
    }
}
