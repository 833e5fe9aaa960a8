//! Listing and scanning.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use nccl_archive::Labels;
use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Request, Table};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::archive::Archive;
use crate::batches::Batches;
use crate::error::exception;
use crate::storage::Storage;

pub(crate) fn table(name: &str) -> PyResult<Table> {
    Table::from_name(name).ok_or_else(|| {
        let known = table_names().join(", ");
        PyValueError::new_err(format!("there is no table {name:?}; the tables are {known}"))
    })
}

#[pyfunction]
pub(crate) fn table_names() -> Vec<&'static str> {
    Table::ALL.iter().map(|table| table.name()).collect()
}

/// A table's columns, without rows.
#[pyfunction]
pub(crate) fn empty_table(name: &str, labels: Vec<String>) -> PyResult<Batches> {
    let schema = Request::everything().labels(labels).schema(table(name)?);
    Ok(Batches(RecordBatch::new_empty(schema)))
}

#[pyclass(frozen)]
pub(crate) struct Options(pub nccl_archive::Options);

type LabelRows = Vec<Vec<Option<String>>>;

#[pymethods]
impl Options {
    #[new]
    fn new(
        patterns: Vec<String>,
        tags: Vec<(String, String)>,
        npkit_events: Option<PathBuf>,
        storage: &Storage,
    ) -> PyResult<Self> {
        let options = patterns.into_iter().fold(
            nccl_archive::Options::default().storage(storage.0.clone()),
            nccl_archive::Options::label,
        );
        let options =
            tags.into_iter().fold(options, |options, (name, value)| options.tag(name, value));
        npkit_events
            .into_iter()
            .try_fold(options, nccl_archive::Options::npkit_events)
            .map(Self)
            .map_err(exception)
    }

    /// The labels' names, their values for each path, and the patterns that matched none.
    fn label(&self, paths: Vec<String>) -> PyResult<(Vec<String>, LabelRows, Vec<String>)> {
        let Labels { names, values, unmatched, .. } =
            Labels::of(&paths, &self.0).map_err(exception)?;
        Ok((names, values, unmatched))
    }
}

#[pyclass(frozen)]
pub(crate) struct Sources(pub nccl_archive::Sources);

#[pymethods]
impl Sources {
    #[new]
    fn new(py: Python, sources: Vec<PathBuf>, options: &Options) -> PyResult<Self> {
        py.detach(|| nccl_archive::Sources::find(&sources, &options.0)).map(Self).map_err(exception)
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.0.labels()
    }

    #[getter]
    fn unmatched_patterns(&self) -> &[String] {
        self.0.unmatched_patterns()
    }

    #[getter]
    fn file_count(&self) -> usize {
        self.0.file_count()
    }

    #[getter]
    fn dump_count(&self) -> usize {
        self.0.dump_count()
    }

    #[getter]
    fn archives(&self) -> Vec<Archive> {
        self.0.archives().iter().cloned().map(Archive).collect()
    }

    /// `tables` gives each wanted table's columns, or `None` for all of them.
    fn scan(
        &self,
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
        let scan = match limit {
            Some(rows) => self.0.scan_head(request.batch_rows(rows.clamp(1 << 10, 1 << 14))),
            None => self.0.scan(request),
        };
        Ok(Scan(Mutex::new(scan.map_err(exception)?)))
    }
}

#[pyclass(frozen)]
pub(crate) struct Scan(Mutex<nccl_archive::Scan>);

#[pymethods]
impl Scan {
    /// The next batch with its table's name, or `None` at the end. `watch` hears the progress.
    fn next(&self, py: Python, watch: Bound<PyAny>) -> PyResult<Option<(&'static str, Batches)>> {
        loop {
            let (poll, progress) = py.detach(|| {
                let mut scan = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                (scan.next_within(Duration::from_millis(100)), scan.progress())
            });
            py.check_signals()?;
            watch.call1((progress.done, progress.total))?;
            if let Poll::Ready(item) = poll {
                let item = item.transpose().map_err(exception)?;
                return Ok(item.map(|(table, batch)| (table.name(), Batches(batch))));
            }
        }
    }
}
