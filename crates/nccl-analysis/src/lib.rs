//! Algorithms on NCCL measurements, free of files, Python and Polars.
//!
//! - [`stats`]: median, 95th percentile and coefficient of variation.
//! - [`Collective`]: the operations that nccl-tests measures, and their bus bandwidth.

mod collective;
pub mod stats;

pub use collective::Collective;
