//! What stops a whole scan or ingest. A single bad file never does: it becomes a row of `problems`.

use std::fmt::Display;
use std::io;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the work could not be done. Each message is meant for the user as it stands.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source does not exist.
    #[error("{0}")]
    NotFound(String),
    /// An argument cannot be used, such as a source that holds nothing recognised.
    #[error("{0}")]
    Invalid(String),
    /// The storage refused or failed.
    #[error("could not {action}: {cause}")]
    Io {
        /// What was being done, and where.
        action: String,
        /// The storage's answer.
        cause: io::Error,
    },
    /// An archive is damaged, too new, or not an archive.
    #[error("{0}")]
    Archive(String),
    /// The caller's progress callback asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// A fault in this library.
    #[error("internal error, please report it: {0}")]
    Internal(String),
}

impl Error {
    /// For `map_err`: `Error::io("read", path.display())`.
    pub(crate) fn io<E: Into<io::Error>>(
        verb: &str,
        place: impl Display,
    ) -> impl FnOnce(E) -> Self {
        move |cause| Error::Io { action: format!("{verb} {place}"), cause: cause.into() }
    }
}
