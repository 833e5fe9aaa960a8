//! Ingesting, here or through a Python executor.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use nccl_archive::{Error, IngestOptions, Task};
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::internal_error;
use crate::sources::Sources;
use crate::storage::Storage;
use crate::watch::{detached, watched};

#[derive(FromPyObject)]
pub(crate) struct Settings {
    reparse: bool,
    strict: bool,
    /// `None` for the library's default.
    commit_seconds: Option<f64>,
    storage: Py<Storage>,
}

impl From<Settings> for IngestOptions {
    fn from(settings: Settings) -> Self {
        let mut options = Self::default();
        options.reparse = settings.reparse;
        options.strict = settings.strict;
        options.storage = settings.storage.get().0.clone();
        if let Some(seconds) = settings.commit_seconds {
            options.commit_interval = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        }
        options
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Ingested {
    added: u64,
    replaced: u64,
    skipped: u64,
    rows: BTreeMap<&'static str, u64>,
    problems: Vec<Batches>,
    ignored_labels: Vec<IgnoredLabel>,
}

#[derive(IntoPyObject)]
struct IgnoredLabel {
    file: String,
    archived_file: String,
    name: String,
    given: String,
    archived: Option<String>,
}

impl From<nccl_archive::IgnoredLabel> for IgnoredLabel {
    fn from(label: nccl_archive::IgnoredLabel) -> Self {
        let nccl_archive::IgnoredLabel { file, archived_file, name, given, archived, .. } = label;
        Self { file, archived_file, name, given, archived }
    }
}

impl From<nccl_archive::Ingested> for Ingested {
    fn from(report: nccl_archive::Ingested) -> Self {
        Self {
            added: report.added,
            replaced: report.replaced,
            skipped: report.skipped,
            rows: report.rows.iter().map(|(table, &rows)| (table.name(), rows)).collect(),
            problems: report.problems.into_iter().map(Batches::from).collect(),
            ignored_labels: report.ignored_labels.into_iter().map(Into::into).collect(),
        }
    }
}

#[pyfunction]
pub(crate) fn ingest(
    py: Python,
    sources: &Sources,
    archive: PathBuf,
    settings: Settings,
    watch: Py<PyAny>,
) -> PyResult<Ingested> {
    let options = settings.into();
    let report =
        watched(py, &watch, |watch| nccl_archive::ingest(&sources.found, archive, options, watch))?;
    Ok(report.into())
}

/// Ingests the sources that are archives.
#[pyfunction]
pub(crate) fn merge(
    py: Python,
    sources: &Sources,
    archive: PathBuf,
    settings: Settings,
    watch: Py<PyAny>,
) -> PyResult<Ingested> {
    let options: IngestOptions = settings.into();
    let archives = sources.found.archives();
    let labelling = sources.labelling.as_ref();
    let report = watched(py, &watch, |watch| {
        nccl_archive::merge(archives, labelling, archive, &options, watch)
    })?;
    Ok(report.into())
}

fn garbled(error: serde_json::Error) -> Error {
    Error::Internal(format!("a task or its result is garbled: {error}").into())
}

/// What a worker does. Tasks and results travel as JSON.
#[pyfunction]
pub(crate) fn run_task(py: Python, task: &str, storage: &Storage) -> PyResult<String> {
    detached(py, || {
        let task: Task = serde_json::from_str(task).map_err(garbled)?;
        serde_json::to_string(&task.run(&storage.0)?).map_err(garbled)
    })
}

/// An ingest whose tasks Python hands out.
#[pyclass]
pub(crate) struct Ingest(Option<nccl_archive::Ingest>);

impl Ingest {
    fn step<T: Send>(
        &mut self,
        py: Python,
        step: impl Send + FnOnce(&mut nccl_archive::Ingest) -> Result<T, Error>,
    ) -> PyResult<T> {
        let ingest = self.0.as_mut().ok_or_else(|| internal_error("the ingest is over"))?;
        detached(py, || step(ingest))
    }
}

#[pymethods]
impl Ingest {
    #[new]
    fn new(
        py: Python,
        sources: &Sources,
        archive: PathBuf,
        settings: Settings,
        workers: usize,
    ) -> PyResult<Self> {
        let options = settings.into();
        let ingest =
            detached(py, || nccl_archive::Ingest::plan(&sources.found, archive, options, workers))?;
        Ok(Self(Some(ingest)))
    }

    fn task_bytes(&mut self, py: Python) -> PyResult<Vec<u64>> {
        self.step(py, |ingest| Ok(ingest.task_bytes()))
    }

    fn task(&mut self, py: Python, number: usize) -> PyResult<String> {
        self.step(py, |ingest| serde_json::to_string(&ingest.task(number)).map_err(garbled))
    }

    fn accept(&mut self, py: Python, staged: &str) -> PyResult<Vec<usize>> {
        self.step(py, |ingest| ingest.accept(serde_json::from_str(staged).map_err(garbled)?))
    }

    fn tidy(&mut self, py: Python) -> PyResult<()> {
        self.step(py, |ingest| ingest.tidy())
    }

    /// Ends it, deletes what is not committed, and says what is.
    fn close(&mut self, py: Python) -> Ingested {
        let ingest = self.0.take();
        py.detach(|| ingest.map(nccl_archive::Ingest::finish)).unwrap_or_default().into()
    }
}
