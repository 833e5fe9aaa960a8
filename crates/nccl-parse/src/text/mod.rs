//! Tools for text of any origin: encodings, lines, launcher prefixes, words, numbers and JSON.
//!
//! Nothing here knows a table, or more of NCCL than the mark of its debug records. Where a tool
//! needs such knowledge, its caller passes it in.

pub(crate) mod decode;
pub(crate) mod fault;
pub(crate) mod json;
pub(crate) mod lines;
pub(crate) mod log_entry;
pub(crate) mod memo;
pub(crate) mod number;
pub(crate) mod pattern;
pub(crate) mod piece;
pub(crate) mod prefix;
pub(crate) mod source_code;
pub(crate) mod words;
