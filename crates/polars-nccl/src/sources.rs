//! Lists and labels the files of some sources, chooses among them, and scans them.

use std::collections::HashMap;
use std::path::PathBuf;

use nccl_parse::Request;
use pyo3::prelude::*;

use crate::archive::Archive;
use crate::batches::Batches;
use crate::error::exception;
use crate::scan::Scan;
use crate::storage::Storage;
use crate::table::table;
use crate::watch::detached;

/// The size of a batch where the caller wants only the first rows.
const LEAST_HEAD_ROWS: usize = 1 << 10;
const MOST_HEAD_ROWS: usize = 1 << 14;

#[pyclass(frozen)]
pub(crate) struct Options {
    native: nccl_archive::Options,
    has_labels: bool,
}

#[derive(IntoPyObject)]
struct Labels {
    names: Vec<String>,
    /// For each path, a value for each name.
    values: Vec<Vec<Option<String>>>,
    /// The patterns that matched no path.
    unmatched: Vec<String>,
}

#[pymethods]
impl Options {
    #[new]
    fn new(
        patterns: Vec<String>,
        tags: Vec<(String, String)>,
        npkit_events: Option<PathBuf>,
        storage: &Storage,
    ) -> PyResult<Self> {
        let has_labels = !patterns.is_empty() || !tags.is_empty();
        let mut options = nccl_archive::Options::default().storage(storage.0.clone());
        for pattern in patterns {
            options = options.label(pattern);
        }
        for (name, value) in tags {
            options = options.tag(name, value);
        }
        if let Some(events) = npkit_events {
            options = options.npkit_events(events).map_err(exception)?;
        }
        Ok(Self { native: options, has_labels })
    }

    fn label(&self, paths: Vec<String>) -> PyResult<Labels> {
        let labels = nccl_archive::Labels::of(&paths, &self.native).map_err(exception)?;
        Ok(Labels { names: labels.names, values: labels.values, unmatched: labels.unmatched })
    }
}

#[pyclass(frozen)]
pub(crate) struct Sources {
    pub found: nccl_archive::Sources,
    /// What labels the files of archives anew, if any pattern or tag was given.
    pub labelling: Option<nccl_archive::Options>,
}

#[pymethods]
impl Sources {
    #[new]
    fn new(py: Python, sources: Vec<PathBuf>, options: &Options) -> PyResult<Self> {
        let found = detached(py, || nccl_archive::Sources::find(&sources, &options.native))?;
        Ok(Self { found, labelling: options.has_labels.then(|| options.native.clone()) })
    }

    /// The listing as bytes, for a scan in another process.
    fn save(&self, py: Python) -> PyResult<Vec<u8>> {
        detached(py, || self.found.save())
    }

    #[staticmethod]
    fn restore(py: Python, saved: &[u8], storage: &Storage) -> PyResult<Self> {
        let found = detached(py, || nccl_archive::Sources::restore(saved, &storage.0))?;
        Ok(Self { found, labelling: None })
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.found.labels()
    }

    #[getter]
    fn unmatched_patterns(&self) -> &[String] {
        self.found.unmatched_patterns()
    }

    #[getter]
    fn file_count(&self) -> usize {
        self.found.file_count()
    }

    #[getter]
    fn dump_count(&self) -> usize {
        self.found.dump_count()
    }

    #[getter]
    fn archives(&self) -> Vec<Archive> {
        self.found.archives().iter().cloned().map(Archive).collect()
    }

    /// `file`, `file_id` and the labels of each file, without reading any.
    fn listing(&self, py: Python) -> PyResult<Batches> {
        detached(py, || self.found.listing()).map(Batches::from)
    }

    /// The same, with only these files of the listing.
    fn only(&self, file_ids: Vec<i64>) -> Self {
        let found = self.found.only(&file_ids.into_iter().collect());
        Self { found, labelling: self.labelling.clone() }
    }

    fn any_recognised(&self, py: Python) -> PyResult<bool> {
        detached(py, || self.found.any_recognised())
    }

    /// `tables` gives each wanted table's columns, or `None` for all of them.
    fn scan(
        &self,
        py: Python,
        tables: HashMap<String, Option<Vec<String>>>,
        limit: Option<usize>,
    ) -> PyResult<Scan> {
        let mut request = Request::default();
        for (name, columns) in tables {
            request = match columns {
                Some(columns) => request.columns(table(&name)?, columns),
                None => request.table(table(&name)?),
            };
        }
        detached(py, || match limit {
            Some(rows) => {
                let request = request.batch_rows(rows.clamp(LEAST_HEAD_ROWS, MOST_HEAD_ROWS));
                self.found.scan_head(request).map(Scan::head)
            }
            None => self.found.scan(request).map(Scan::whole),
        })
    }
}
