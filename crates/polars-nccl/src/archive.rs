//! Reading an archive's log, and compacting it.

use std::ops::ControlFlow;
use std::path::PathBuf;

use nccl_archive::Progress;
use pyo3::prelude::*;

use crate::error::exception;
use crate::sources::table;
use crate::storage::Storage;

#[pyclass(frozen)]
pub(crate) struct Archive(pub nccl_archive::Archive);

#[pymethods]
impl Archive {
    #[getter]
    fn location(&self) -> String {
        self.0.location()
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.0.labels()
    }

    fn files(&self, name: &str) -> PyResult<Vec<String>> {
        Ok(self.0.files(table(name)?))
    }

    fn is_outdated(&self, py: Python, name: &str) -> PyResult<bool> {
        let table = table(name)?;
        py.detach(|| self.0.is_outdated(table)).map_err(exception)
    }

    fn rows(&self, name: &str) -> PyResult<u64> {
        Ok(self.0.rows(table(name)?))
    }
}

/// The files merged, the files written, and the leftovers deleted.
#[pyfunction]
pub(crate) fn compact(
    py: Python,
    location: PathBuf,
    storage: &Storage,
    watch: Py<PyAny>,
) -> PyResult<(u64, u64, u64)> {
    let done = watched(py, &watch, |watch| {
        nccl_archive::compact(nccl_archive::Archive::open(location, &storage.0)?, watch)
    })?;
    Ok((done.merged, done.written, done.leftovers))
}

/// Runs long work without the GIL. An exception from a signal handler or from `watch` stops it.
pub(crate) fn watched<T: Send>(
    py: Python,
    watch: &Py<PyAny>,
    work: impl Send + FnOnce(&mut dyn FnMut(Progress) -> ControlFlow<()>) -> nccl_archive::Result<T>,
) -> PyResult<T> {
    let mut raised = None;
    let result = py.detach(|| {
        work(&mut |Progress { done, total }| {
            let heard =
                |py: Python| py.check_signals().and_then(|()| watch.call1(py, (done, total)));
            raised = raised.take().or_else(|| Python::attach(heard).err());
            if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    });
    raised.map_or_else(|| result.map_err(exception), Err)
}
