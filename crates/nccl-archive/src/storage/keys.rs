//! Odd keys: those that a bucket can hold but `object_store` refuses, such as `runs//a.log`.
//!
//! One of them would fail a whole listing, and a folder's marker, `runs/`, would lose its slash.
//! So they pass through the library in disguise, which the transport puts on and takes off.

use std::borrow::Cow;
use std::io;
use std::sync::LazyLock;

use bytes::Bytes;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest};
use object_store::path::Path as Key;
use regex::bytes::{Captures, Regex};

/// Unicode reserves this character for a program's internal use.
const MARK: &str = "\u{fdd0}";
const MARK_IN_URL: &str = "%EF%B7%90";

/// Whether `object_store` takes a key as it is.
pub(crate) fn is_plain(key: &str) -> bool {
    Key::parse(key).is_ok_and(|parsed| parsed.as_ref() == key)
}

/// Rewrites the XML of a listing, so that each odd key is the mark and its bytes' numbers.
pub(super) fn disguise_listing(xml: Bytes) -> Bytes {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("<(Key|Name|Prefix)>([^<]+)").expect("the pattern is a valid constant")
    });
    let disguise = |captures: &Captures| {
        let tag = String::from_utf8_lossy(&captures[1]);
        let text = String::from_utf8_lossy(&captures[2]);
        match quick_xml::escape::unescape(&text) {
            Ok(key) if !is_plain(&key) || key.starts_with(MARK) => {
                let numbers: Vec<String> = key.bytes().map(|byte| byte.to_string()).collect();
                format!("<{tag}>{MARK}{}", numbers.join("-")).into_bytes()
            }
            _ => captures[0].to_vec(),
        }
    };
    NAME.replace_all(&xml, disguise).into_owned().into()
}

/// The true key of a listed object or folder.
pub(super) fn listed(key: &Key) -> Cow<'_, str> {
    let Some(numbers) = key.as_ref().strip_prefix(MARK) else { return key.as_ref().into() };
    let bytes: Vec<u8> = numbers.split('-').filter_map(|number| number.parse().ok()).collect();
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The key to ask the library for: an empty name between slashes becomes the mark.
pub(super) fn requested(key: &str) -> io::Result<Key> {
    let names: Vec<&str> =
        key.split('/').map(|name| if name.is_empty() { MARK } else { name }).collect();
    Key::parse(names.join("/")).map_err(|_| {
        let reason =
            "its key holds a control character, or `.` or `..` as a folder; rename the object";
        io::Error::new(io::ErrorKind::InvalidInput, reason)
    })
}

/// Goes with a request for an odd key.
#[derive(Clone)]
pub(super) struct Disguised(pub Option<Signer>);

/// S3's signature covers the URL, so it is made anew for the true one.
#[derive(Clone)]
pub(super) struct Signer {
    pub credentials: AwsCredentialProvider,
    pub region: String,
}

/// Points a request that is [`Disguised`] at its true key.
pub(super) async fn reveal(request: &mut HttpRequest) -> Result<(), HttpError> {
    fn failure(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
        HttpError::new(HttpErrorKind::Unknown, error)
    }
    let Some(Disguised(signer)) = request.extensions_mut().remove() else { return Ok(()) };
    let url = request.uri().to_string().replace(MARK_IN_URL, "");
    *request.uri_mut() = url.parse().map_err(failure)?;
    if let Some(Signer { credentials, region }) = signer
        && request.headers_mut().remove("authorization").is_some()
    {
        let keys = credentials.get_credential().await.map_err(failure)?;
        AwsAuthorizer::new(&keys, "s3", &region).try_authorize(request, None).map_err(failure)?;
    }
    Ok(())
}
