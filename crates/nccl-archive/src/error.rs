//! What stops a whole scan or ingest. A single bad file never does: it becomes a row of `problems`.
//!
//! Each message is complete, and meant for the user as it stands. A program that needs more finds
//! the cause under [`std::error::Error::source`]. The errors of an object store's client are the
//! exception: they can quote credentials, so only their kind and a scrubbed text are kept.

use std::fmt::Display;
use std::io;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Another library's error. It is boxed so that the library's version is no part of this API.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why the work could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source does not exist.
    #[error("{0}")]
    NotFound(String),
    /// An argument cannot be used, such as a source that holds nothing recognised.
    #[error("{0}")]
    Invalid(String),
    /// An argument cannot be used, because of another error.
    #[error("{context}: {cause}")]
    Unusable {
        /// Which argument, and what it was taken for.
        context: String,
        /// What was wrong with it.
        #[source]
        cause: Cause,
    },
    /// The storage refused or failed.
    #[error("could not {action}: {cause}")]
    Io {
        /// What was being done, and where.
        action: String,
        /// The storage's answer.
        #[source]
        cause: io::Error,
    },
    /// A place is no archive, or cannot serve as one.
    #[error("{0}")]
    Archive(String),
    /// A file of an archive cannot be decoded.
    #[error("{place} is damaged: {cause}")]
    Damaged {
        /// The path or URL of the file, or of its table.
        place: String,
        /// What the decoder found.
        #[source]
        cause: Cause,
    },
    /// A later release wrote the archive.
    #[error(
        "{place} has archive format {found}, and this release reads up to {supported}; \
         upgrade polars-nccl"
    )]
    TooNew {
        /// The path or URL of the commit.
        place: String,
        /// The commit's format version.
        found: u32,
        /// The highest one that this release reads.
        supported: u32,
    },
    /// Other writers won every race for the next commit.
    #[error("other writers kept changing {place}; retry later")]
    Contended {
        /// The archive's path or URL.
        place: String,
    },
    /// The caller's progress callback asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// A fault in this library.
    #[error("internal error, please report it: {0}")]
    Internal(#[source] Cause),
}

impl Error {
    /// For `map_err`: `Error::io("read", path.display())`.
    pub(crate) fn io<E: Into<io::Error>>(
        verb: &str,
        place: impl Display,
    ) -> impl FnOnce(E) -> Self {
        move |cause| Error::Io { action: format!("{verb} {place}"), cause: cause.into() }
    }

    /// For `map_err`, where a file of an archive is decoded.
    pub(crate) fn damaged<E: Into<Cause>>(place: &str) -> impl FnOnce(E) -> Self {
        move |cause| Error::Damaged { place: place.to_owned(), cause: cause.into() }
    }

    pub(crate) fn internal(cause: impl Into<Cause>) -> Self {
        Error::Internal(cause.into())
    }
}
