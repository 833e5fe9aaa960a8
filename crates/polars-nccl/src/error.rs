//! The one mapping from Rust's errors to Python's exceptions.

use std::io;

use nccl_archive::Error;
use pyo3::exceptions::{PyFileNotFoundError, PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(polars_nccl._base.errors, ArchiveError);
pyo3::import_exception!(polars_nccl._base.errors, InputError);
pyo3::import_exception!(polars_nccl._base.errors, InternalError);

pub(crate) fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::NotFound(_) => PyFileNotFoundError::new_err(message),
        Error::Invalid(_) => PyValueError::new_err(message),
        Error::Io { cause, .. } => io::Error::new(cause.kind(), message).into(),
        Error::Archive(_) => ArchiveError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyRuntimeError::new_err(message),
    }
}

pub(crate) fn input_error(message: impl std::fmt::Display) -> PyErr {
    InputError::new_err(message.to_string())
}

pub(crate) fn internal_error(message: impl std::fmt::Display) -> PyErr {
    InternalError::new_err(message.to_string())
}
