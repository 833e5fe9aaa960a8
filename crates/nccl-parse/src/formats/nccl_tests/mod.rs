//! nccl-tests and rccl-tests results, as text, JSON and CSV.
//!
//! A *launch* is one run of a test program. Each reader fills a `launch::Launch`, and `write` alone
//! decides its collective, rank count and status, and writes `tests`, `devices` and `perf`.
//!
//! The text lies among other output, so it is no format of its own: the log drives [`TextReader`].

mod cells;
mod codes;
mod cycles;
mod devices;
mod headless;
mod infer;
pub(super) mod json;
mod launch;
mod layout;
mod marker;
mod open_launches;
mod parameters;
pub(super) mod rccl_csv;
pub(super) mod rccl_json;
mod rccl_records;
mod roster;
mod row;
mod table_text;
mod text_reader;
mod untyped;
mod write;

pub(super) use devices::HostProcess;
pub(super) use text_reader::{Rest, TextReader};
