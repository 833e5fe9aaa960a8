//! NPKit dumps: a folder of files of 16-byte records, told by their names.
//!
//! `dump` drives the reading. `names` tells what the ids mean from the tables in `catalog`, `buffer`
//! pairs and times one file's records, and `write` fills `npkit_events` and `npkit_spans`.

mod buffer;
mod catalog;
mod clocks;
mod codes;
mod dump;
mod member;
mod names;
mod record;
mod write;

pub use catalog::NpkitEvents;
pub use dump::Dump;
