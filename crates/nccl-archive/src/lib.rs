//! Scans folders of NCCL result files in parallel, and archives them as Parquet.
//!
//! [`Sources::find`] lists and labels files. [`Sources::scan`] parses them into Arrow batches, and
//! [`ingest()`] writes their tables to an [`Archive`]. [`merge()`] adds one archive to another.
//!
//! ```no_run
//! use nccl_archive::nccl_parse::{Request, Table};
//! use nccl_archive::{Options, Sources};
//!
//! let options = Options::default().label("{fixture}_r{replicate}.log");
//! let sources = Sources::find(&["runs"], &options)?;
//! for item in sources.scan(Request::default().table(Table::Perf))? {
//!     let (_, batch) = item?;
//!     println!("{} rows", batch.num_rows());
//! }
//! # Ok::<(), nccl_archive::Error>(())
//! ```
//!
//! Why a file was skipped, or took the place of another, is told through the [`log`] crate at the
//! level `debug`.

// A module uses only those in the groups above its own.
mod error;

mod storage;
mod work;

mod digest;
mod labels;

mod archive;

mod source;

mod ingest;
mod scan;

pub use archive::{Archive, Compacted, compact};
pub use error::{Cause, Error, Result};
pub use ingest::{IgnoredLabel, Ingest, IngestOptions, Ingested, Staged, Task, ingest, merge};
pub use labels::Labels;
pub use nccl_parse;
pub use scan::Scan;
#[doc(hidden)]
pub use source::parse_stream;
pub use source::{Options, Sources, read_text};
pub use storage::{
    Access, CredentialProvider, Credentials, Profile, ProfileReader, StorageOptions,
};
pub use work::{Progress, thread_pool};
