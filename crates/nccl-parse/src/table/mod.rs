//! Tables: their schemas, and the way from a reader's rows to Arrow batches.
//!
//! `schema` declares every table. Nothing here knows a format, and nothing but `schema` has to
//! change for a new table.

mod column;
mod constant;
mod declare;
mod origin;
mod reserved;
mod schema;
mod selection;
mod sink;

pub(crate) use column::{Key, slices, texts};
pub use origin::Origin;
pub use schema::Table;
pub(crate) use schema::*;
pub(crate) use selection::Selection;
pub use sink::Emit;
pub(crate) use sink::{Branch, Sink};
