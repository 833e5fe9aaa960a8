//! Reading an archive's log, and adding to it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use nccl_archive::Progress;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::exception;
use crate::sources::{Sources, table};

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

    fn rows(&self, name: &str) -> PyResult<u64> {
        Ok(self.0.rows(table(name)?))
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Ingested {
    added: u64,
    skipped: u64,
    rows: BTreeMap<&'static str, u64>,
    problems: Vec<Batches>,
}

#[pyfunction]
pub(crate) fn ingest(
    py: Python,
    sources: &Sources,
    archive: PathBuf,
    strict: bool,
    watch: Py<PyAny>,
) -> PyResult<Ingested> {
    let done =
        watched(py, &watch, |watch| nccl_archive::ingest(&sources.0, archive, strict, watch))?;
    Ok(Ingested {
        added: done.added,
        skipped: done.skipped,
        rows: done.rows.iter().map(|(table, &rows)| (table.name(), rows)).collect(),
        problems: done.problems.into_iter().map(Batches).collect(),
    })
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
