//! Sources: from the paths and URLs that a user gives to a labelled list of files, and from that
//! list to the parsers.
//!
//! An `Entry` is what one worker opens and parses in one go. It gives rows for one `SourceFile` or
//! more, and those are what labels, `file_id`s and the ledger are about. Each lies at a `Place`.

mod bundle;
mod compression;
mod distinct;
mod dump;
mod entry;
mod file;
mod find;
mod glob;
mod listing;
mod local;
mod member;
mod opener;
mod options;
mod recognition;
mod remote;
mod saved;
mod sources;
mod stream;
mod text;
mod xz;

pub(crate) use entry::{Entry, Parsed};
pub(crate) use file::{Place, SourceFile, modified};
pub(crate) use opener::Opener;
pub use options::Options;
pub(crate) use options::Reading;
pub use sources::Sources;
pub use stream::parse_stream;
pub use text::read_text;
