//! Tables: their schemas, and the way from a parser's rows to Arrow batches.

mod column;
mod constant;
mod declare;
mod request;
mod reserved;
mod schema;
mod sink;

pub(crate) use column::{Key, slices};
pub use request::Request;
pub use schema::Table;
pub(crate) use schema::*;
pub(crate) use sink::Sink;
pub use sink::{Emit, Origin};
