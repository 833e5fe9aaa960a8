//! Scans, ingests and compactions through the public API, on synthetic logs in temporary folders.

// Helpers are test code too, though clippy knows only `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

mod commits;
mod compaction;
mod replacement;
mod scans;
mod support;
