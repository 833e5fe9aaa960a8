//! The one mapping from Rust's errors to the package's exceptions.

use std::fmt::Display;
use std::io;

use nccl_archive::Error;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(polars_nccl._base.errors, AccessError);
import_exception!(polars_nccl._base.errors, ArchiveError);
import_exception!(polars_nccl._base.errors, InputError);
import_exception!(polars_nccl._base.errors, InternalError);
import_exception!(polars_nccl._base.errors, NotFoundError);
import_exception!(polars_nccl._base.errors, StorageError);

pub(crate) fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        // Python raised it, in a function that Rust called.
        Error::Unusable { cause, .. } if cause.is::<PyErr>() => {
            cause.downcast().map_or_else(internal_error, |raised| *raised)
        }
        Error::NotFound(_) => NotFoundError::new_err(message),
        Error::Invalid(_) | Error::Unusable { .. } => InputError::new_err(message),
        Error::Io { cause, .. } => io_error(&cause, message),
        Error::Archive(_)
        | Error::Damaged { .. }
        | Error::TooNew { .. }
        | Error::Contended { .. } => ArchiveError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => InternalError::new_err(message),
    }
}

/// An argument, or a file that the user wrote, cannot be used.
pub(crate) fn input_error(reason: impl Display) -> PyErr {
    InputError::new_err(reason.to_string())
}

/// A fault in this package.
pub(crate) fn internal_error(reason: impl Display) -> PyErr {
    exception(Error::Internal(reason.to_string().into()))
}

/// `cause` chooses the class, and `message` is all that the user sees.
pub(crate) fn io_error(cause: &io::Error, message: impl Display) -> PyErr {
    let message = message.to_string();
    match cause.kind() {
        io::ErrorKind::NotFound => NotFoundError::new_err(message),
        io::ErrorKind::PermissionDenied => AccessError::new_err(message),
        _ => StorageError::new_err(message),
    }
}
