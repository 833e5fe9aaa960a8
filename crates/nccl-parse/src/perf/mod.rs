//! nccl-tests and rccl-tests results.
//!
//! Each format's reader fills a [`launch::Launch`], which alone decides the collective, the rank
//! count and the status, and writes the `tests`, `devices` and `perf` tables.

mod cells;
mod devices;
mod infer;
pub(crate) mod json;
mod json_repair;
mod launch;
mod layout;
mod marker;
pub(crate) mod rccl;
mod row;
mod run;
mod table_text;
mod text;

pub(crate) use text::{Rest, TextReader};
