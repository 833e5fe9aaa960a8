//! Algorithms on NCCL measurements, free of files, Python and Polars.
//!
//! - [`stats`]: median, 95th percentile and coefficient of variation.
//! - [`Collective`]: NCCL's operations, their names and their bus bandwidth.
//! - [`clock`]: from a device's ticks to a host's nanoseconds.
//! - [`spans`]: pairs entries with exits, and notices damage.
//! - [`trace`]: writes spans as a Chrome trace.
//! - [`topology`]: what a topology holds, NCCL's paths, rings and trees in it, and edits.
//!
//! Whatever can fail returns an [`Error`].

pub mod clock;
mod collective;
mod error;
pub mod spans;
pub mod stats;
pub mod topology;
pub mod trace;

pub use collective::Collective;
pub use error::{EditError, Error, LoadError, ModelError};
