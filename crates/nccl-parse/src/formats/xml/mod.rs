//! The XML files that NCCL and RCCL write and load: topologies and graphs.
//!
//! `tree` parses either into elements, `reader` tells which it is, and `system` and `graphs` write
//! the rows.

mod graphs;
mod reader;
mod system;
mod tree;

pub(super) use reader::read;
pub use reader::{TopologyError, topology};
