//! The stored format: Parquet files in a folder per table, and a log of commits that says which of
//! them count. It knows nothing of sources or parsing.
//!
//! A *part* is the files, one for each table, that share a name. All rows of one source file lie in
//! one part, and the *ledger* is a table that says which. `docs/archive-format.md` in the repository
//! specifies it all.

mod commit;
mod compact;
pub(crate) mod data;
mod deletion;
pub(crate) mod ledger;
mod log;
pub(crate) mod names;
pub(crate) mod parts;
mod reader;
pub(crate) mod schema;

pub(crate) use commit::Change;
pub use compact::{Compacted, compact};
pub use reader::Archive;
pub(crate) use reader::{SavedArchive, is_archive};

pub(crate) use self::log::{Log, MOST_ATTEMPTS, identity};
