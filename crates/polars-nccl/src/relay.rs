//! Calls a Python function from any Rust thread, by having a thread of Python's own run it.
//!
//! When the interpreter shuts down it ends the threads that are still in Python code, as after
//! Ctrl-C during a login. If such a thread had Rust's frames beneath, the process would abort.

use std::sync::mpsc::{Sender, channel};

use nccl_archive::Cause;
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;

/// A function that Python's `relayed` has wrapped: it takes a [`Reply`] before its arguments.
pub(crate) struct Relayed(pub Py<PyAny>);

/// Takes what the function returned or raised.
#[pyclass(frozen)]
struct Reply(Sender<Py<PyAny>>);

#[pymethods]
impl Reply {
    fn __call__(&self, outcome: Py<PyAny>) {
        // The caller listens until it has an outcome.
        let _ = self.0.send(outcome);
    }
}

impl Relayed {
    /// Waits for the function, so the caller must not hold the GIL. `convert` takes its outcome.
    pub fn call<T>(
        &self,
        arguments: Vec<Option<&str>>,
        convert: impl FnOnce(Python, PyResult<Bound<PyAny>>) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        const SHUTTING_DOWN: &str = "Python is shutting down";
        let (sender, receiver) = channel();
        let start = |py: Python| -> PyResult<()> {
            // Unlike `threading`, it runs no Python code on this thread.
            let threads = py.import("_thread")?;
            threads.call_method1("start_new_thread", (&self.0, (Reply(sender), arguments)))?;
            Ok(())
        };
        Python::try_attach(start).ok_or(SHUTTING_DOWN)??;
        let outcome = receiver.recv().map_err(|_| SHUTTING_DOWN)?;
        let finish = |py: Python| {
            let outcome = outcome.into_bound(py);
            let has_raised = outcome.is_instance_of::<PyBaseException>();
            convert(py, if has_raised { Err(PyErr::from_value(outcome)) } else { Ok(outcome) })
        };
        Python::try_attach(finish).ok_or(SHUTTING_DOWN)?
    }
}
