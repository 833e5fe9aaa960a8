//! Runs Rust's work without the GIL, and keeps Python informed of it: log messages, progress, and
//! the chance to interrupt.

use std::ops::ControlFlow;

use nccl_archive::Progress;
use pyo3::prelude::*;

use crate::error::exception;
use crate::logging;

/// Runs work that reports no progress.
pub(crate) fn detached<T: Send>(
    py: Python,
    work: impl Send + FnOnce() -> nccl_archive::Result<T>,
) -> PyResult<T> {
    logging::follow_level(py)?;
    let result = py.detach(work);
    logging::deliver(py)?;
    result.map_err(exception)
}

/// Runs long work. An exception from a signal handler or from `watch` stops it.
pub(crate) fn watched<T: Send>(
    py: Python,
    watch: &Py<PyAny>,
    work: impl Send + FnOnce(&mut dyn FnMut(Progress) -> ControlFlow<()>) -> nccl_archive::Result<T>,
) -> PyResult<T> {
    let mut raised = None;
    let mut on_progress = |progress| {
        if raised.is_none() {
            raised = Python::attach(|py| inform(watch.bind(py), progress)).err();
        }
        if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let result = detached(py, || work(&mut on_progress));
    match raised {
        Some(error) => Err(error),
        None => result,
    }
}

/// Gives Python its turn in the middle of long work.
pub(crate) fn inform(watch: &Bound<PyAny>, progress: Progress) -> PyResult<()> {
    watch.py().check_signals()?;
    logging::deliver(watch.py())?;
    watch.call1((progress.done, progress.total))?;
    Ok(())
}
