//! Reading an archive's log, and compacting it.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::storage::Storage;
use crate::table::table;
use crate::watch::{detached, watched};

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
        detached(py, || self.0.is_outdated(table))
    }

    fn rows(&self, name: &str) -> PyResult<u64> {
        Ok(self.0.rows(table(name)?))
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Compacted {
    merged: u64,
    written: u64,
    leftovers: u64,
}

#[pyfunction]
pub(crate) fn compact(
    py: Python,
    location: PathBuf,
    storage: &Storage,
    watch: Py<PyAny>,
) -> PyResult<Compacted> {
    let report = watched(py, &watch, |watch| {
        nccl_archive::compact(nccl_archive::Archive::open(location, &storage.0)?, watch)
    })?;
    Ok(Compacted { merged: report.merged, written: report.written, leftovers: report.leftovers })
}
