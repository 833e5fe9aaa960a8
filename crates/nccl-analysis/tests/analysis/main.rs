//! The crate's public API, on synthetic inputs that are small enough to work out by hand.

#![allow(clippy::unwrap_used)]

mod edits;
mod graphs;
mod machine;
mod paths;
mod traces;
