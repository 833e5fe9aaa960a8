//! Scans folders of NCCL result files in parallel, and archives them as Parquet.
//!
//! [`Sources::find`] lists and labels files. [`Sources::scan`] parses them into Arrow batches, and
//! [`ingest`] writes their tables to an [`Archive`].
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

mod archive;
mod error;
mod labels;
mod scan;
mod source;
mod storage;
mod work;

pub use archive::{
    Archive, Compacted, IgnoredLabel, Ingest, IngestOptions, Ingested, Problem, Staged, Task,
    compact, ingest,
};
pub use error::{Error, Result};
pub use labels::Labels;
pub use nccl_parse;
pub use scan::Scan;
pub use source::{Options, Sources, read_text};
pub use storage::{Access, StorageOptions};
pub use work::{Progress, thread_pool};
