//! Algorithms on NCCL measurements, free of files, Python and Polars.
//!
//! - [`stats`]: median, 95th percentile and coefficient of variation.
//! - [`Collective`]: the operations that nccl-tests measures, and their bus bandwidth.
//! - [`clock`]: from a device's ticks to a host's nanoseconds.
//! - [`spans`]: pairs entries with exits, and notices damage.
//! - [`trace`]: writes spans as a Chrome trace.
//! - [`topology`]: what a topology holds, NCCL's paths through it, and edits.

pub mod clock;
mod collective;
pub mod spans;
pub mod stats;
pub mod topology;
pub mod trace;

pub use collective::Collective;
