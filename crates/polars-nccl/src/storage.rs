//! The settings and credentials for object stores.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::watch::detached;

#[pyclass(frozen)]
pub(crate) struct Storage(pub nccl_archive::StorageOptions);

#[pymethods]
impl Storage {
    #[new]
    fn new(options: HashMap<String, String>) -> Self {
        Self(options.into_iter().collect())
    }

    /// The text of a small file, however it is encoded.
    fn read_text(&self, py: Python, path: PathBuf) -> PyResult<String> {
        detached(py, || nccl_archive::read_text(path, &self.0))
    }

    fn scrub(&self, text: &str) -> String {
        self.0.scrub(text)
    }

    fn for_workers(&self) -> BTreeMap<String, String> {
        self.0.for_workers()
    }

    fn access(&self, py: Python, url: &str) -> PyResult<Access> {
        detached(py, || nccl_archive::Access::new(url, &self.0)).map(Access)
    }
}

#[pyclass(frozen)]
pub(crate) struct Access(nccl_archive::Access);

#[pymethods]
impl Access {
    fn settings(&self) -> BTreeMap<String, String> {
        self.0.settings()
    }

    fn credentials(&self, py: Python) -> PyResult<BTreeMap<&'static str, String>> {
        detached(py, || self.0.credentials())
    }
}
