//! The settings and credentials for object stores.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::exception;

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
        py.detach(|| nccl_archive::read_text(path, &self.0)).map_err(exception)
    }

    fn scrub(&self, text: &str) -> String {
        self.0.scrub(text)
    }

    fn for_workers(&self) -> BTreeMap<String, String> {
        self.0.for_workers()
    }

    fn access(&self, py: Python, url: &str) -> PyResult<Access> {
        py.detach(|| nccl_archive::Access::new(url, &self.0)).map(Access).map_err(exception)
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
        py.detach(|| self.0.credentials()).map_err(exception)
    }
}
