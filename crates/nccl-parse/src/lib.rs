//! Reads NCCL and RCCL result files into Arrow record batches.
//!
//! A [`Request`] says which tables and columns are wanted. A [`Parser`] tells each file's format
//! from its content and hands bounded batches to a callback. What cannot be read becomes rows of
//! [`Table::Problems`]; no input is an error.
//!
//! ```
//! use nccl_parse::{Origin, Parser, Request, Table};
//! use std::ops::ControlFlow;
//!
//! let log = "size count type redop root time algbw busbw #wrong time algbw busbw #wrong
//!     1048576 262144 float sum -1 50.00 20.97 31.46 0 50.00 20.97 31.46 0\n";
//! let request = Request::default().table(Table::Perf);
//! let mut rows = 0;
//! let mut count = |_, batch: nccl_parse::arrow::array::RecordBatch| {
//!     rows += batch.num_rows();
//!     ControlFlow::Continue(())
//! };
//! let mut parser = Parser::new(&request, &mut count);
//! parser.parse(Origin::named("run.log"), &mut log.as_bytes());
//! parser.finish();
//! assert_eq!(rows, 1);
//! ```

// From the bottom up: `table` builds batches and knows no format, and `text` splits lines and words
// and knows nothing of NCCL. `format` says what a reader gets and gives, `formats` holds the readers
// and their one list, and `parser` runs that list on each file, once `wrappers` has bared it.
mod format;
mod formats;
mod input;
mod jobs;
mod parallel;
mod parser;
mod problem;
mod record;
mod request;
mod runs;
pub mod secrets;
mod table;
mod text;
mod threads;
mod wrappers;

pub use arrow;
pub use format::Kind;
pub use formats::npkit::{Dump, NpkitEvents};
pub use formats::xml::{TopologyError, topology};
pub use jobs::Jobs;
pub use parser::{Outcome, Parser};
pub use request::Request;
pub use runs::runs;
pub use table::{Emit, Origin, Table};
pub use text::decode::decode;
