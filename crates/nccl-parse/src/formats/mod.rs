//! The formats that are read, a module each, and the one list of them.
//!
//! A new format is a module with a [`Format`] function, and an entry in [`FORMATS`]. The module
//! declares its own `Kind` and problem codes. New tables go into `table/schema.rs`.

mod benchmarks;
mod document;
mod flight_recorder;
mod log;
mod nccl_tests;
pub(crate) mod npkit;
mod profiler;
mod ras;
mod smi_matrix;
mod torch;
pub(crate) mod xml;

use crate::format::{Claim, Format, Output};
use crate::input::Input;

/// A file is offered to these in turn. The log comes last, because it takes any text.
///
/// NPKit is not among them: a dump is a folder, which is told by its files' names.
const FORMATS: &[Format] = &[
    flight_recorder::read,
    nccl_tests::json::read,
    nccl_tests::rccl_json::read,
    nccl_tests::rccl_csv::read,
    profiler::read,
    xml::read,
    log::read,
];

/// Reads the input in the first format that takes it, if any does.
pub(crate) fn read(input: &mut Input, output: &mut Output) {
    for format in FORMATS {
        if format(input, output) == Claim::Taken {
            return;
        }
        debug_assert!(output.kind.is_none(), "a format that declines must write nothing");
    }
}
