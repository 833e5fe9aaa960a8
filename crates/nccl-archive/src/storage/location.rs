//! Tells paths from URLs, and takes URLs apart. It is the only place that does.
//!
//! An object store's URL is not a web address. Its key stands as it is, without percent codes, and
//! `?` and `#` are ordinary characters or wildcards. So a general URL parser would change it.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a user's path or URL names.
#[derive(Debug, PartialEq)]
pub(crate) enum Location {
    Local(PathBuf),
    Url(ObjectUrl),
}

impl Location {
    pub fn parse(given: &Path) -> Result<Self> {
        match given.to_str().and_then(split_scheme) {
            Some(("file", rest)) => file_url_path(rest).map(Self::Local),
            Some((scheme, rest)) => ObjectUrl::from_parts(scheme, rest).map(Self::Url),
            None => Ok(Self::Local(given.to_owned())),
        }
    }
}

/// An object, a folder or a glob in a bucket.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) struct ObjectUrl {
    /// `s3://name`
    pub bucket: String,
    /// Empty for the whole bucket.
    pub key: String,
}

impl ObjectUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = split_scheme(url).unwrap_or(("", url));
        Self::from_parts(scheme, rest)
    }

    fn from_parts(scheme: &str, rest: &str) -> Result<Self> {
        if has_password(rest) || has_query(rest) {
            let message = "a URL must not hold credentials; \
                           give them as storage options or in the environment";
            return Err(Error::Invalid(message.to_owned()));
        }
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        Ok(Self { bucket: format!("{scheme}://{name}"), key: key.trim_matches('/').to_owned() })
    }

    /// The folder that it lies in.
    pub fn parent(&self) -> Self {
        let (folder, _) = self.key.rsplit_once('/').unwrap_or_default();
        Self { bucket: self.bucket.clone(), key: folder.trim_end_matches('/').to_owned() }
    }
}

impl fmt::Display for ObjectUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.key.is_empty() {
            formatter.write_str(&self.bucket)
        } else {
            write!(formatter, "{}/{}", self.bucket, self.key)
        }
    }
}

/// A name without the ending that compressing the file gave it.
pub(crate) fn uncompressed_name(name: &str) -> &str {
    let endings = [".gz", ".zst", ".xz", ".bz2"];
    endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

/// What comes before and after `://`, if the text is a URL.
pub(super) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let is_scheme = !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_scheme.then_some((scheme, rest))
}

/// Takes what follows `file://`.
fn file_url_path(rest: &str) -> Result<PathBuf> {
    let path = rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest);
    let decoded = percent_decode_str(path).decode_utf8().map_err(|cause| Error::Unusable {
        context: format!("file://{rest} cannot be decoded, so give its plain path"),
        cause: cause.into(),
    })?;
    Ok(PathBuf::from(decoded.into_owned()))
}

/// `user:password@`. A password may hold slashes, but a user's name cannot.
fn has_password(rest: &str) -> bool {
    let Some((login, _)) = rest.split_once('@') else { return false };
    login.split_once(':').is_some_and(|(user, _)| !user.contains('/'))
}

/// `?name=value`. A `?` is also a wildcard, and a folder after it may be a label: `node?/night=1`.
fn has_query(rest: &str) -> bool {
    rest.split('/').any(|name| name.split_once('?').is_some_and(|(_, after)| after.contains('=')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location> {
        Location::parse(Path::new(text))
    }

    #[test]
    fn only_file_urls_are_percent_decoded() {
        for (given, path) in [
            ("file:///my%20runs/n%C3%A4chte/a?.log", "/my runs/nächte/a?.log"),
            ("file://localhost/runs", "/runs"),
            ("file:///100%/a#1", "/100%/a#1"),
            ("my%20runs", "my%20runs"),
            ("runs/s3://a", "runs/s3://a"),
        ] {
            assert_eq!(parse(given).unwrap(), Location::Local(path.into()));
        }
        let url = ObjectUrl { bucket: "s3://b".into(), key: "a%20b/node?/night=1".into() };
        assert_eq!(parse("s3://b/a%20b/node?/night=1/").unwrap(), Location::Url(url));
    }

    #[test]
    fn credentials_are_refused_and_not_repeated() {
        for url in ["s3://user:hunter/2@b/runs", "az://b/runs?sig=hunter"] {
            let message = parse(url).unwrap_err().to_string();
            assert!(message.contains("credentials") && !message.contains("hunter"), "{message}");
        }
        assert!(parse("abfs://container@account.dfs.core.windows.net/12:00").is_ok());
    }

    #[test]
    fn a_parent_has_no_slash_at_its_end() {
        for (url, parent) in [("s3://b/a//x", "s3://b/a"), ("s3://b/x", "s3://b")] {
            assert_eq!(ObjectUrl::parse(url).unwrap().parent().to_string(), parent);
        }
    }
}
