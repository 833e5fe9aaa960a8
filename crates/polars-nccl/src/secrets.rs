//! Lets a sweep mask what it records and prints, by the same rules as the parsers.

use nccl_parse::secrets;
use pyo3::prelude::*;

/// A command's arguments and its environment's `NAME=value`s, as they may be recorded or shown.
#[pyfunction]
pub(crate) fn mask_launch(
    command: Vec<String>,
    environment: Vec<String>,
) -> (Vec<String>, Vec<String>) {
    let environment = environment.iter().map(|variable| secrets::mask_variable(variable));
    (secrets::mask_command(&command), environment.collect())
}
