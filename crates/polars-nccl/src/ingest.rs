//! Ingesting, here or through a Python executor.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use nccl_archive::{Error, IngestOptions, Problem, Task};
use pyo3::prelude::*;

use crate::archive::watched;
use crate::error::exception;
use crate::sources::Sources;
use crate::storage::Storage;

#[derive(FromPyObject)]
pub(crate) struct Settings {
    reparse: bool,
    strict: bool,
    commit_seconds: f64,
    storage: Py<Storage>,
}

impl From<Settings> for IngestOptions {
    fn from(Settings { reparse, strict, commit_seconds, storage }: Settings) -> Self {
        let mut options = Self::default();
        options.reparse = reparse;
        options.strict = strict;
        options.commit_interval = Duration::try_from_secs_f64(commit_seconds).unwrap_or_default();
        options.storage = storage.get().0.clone();
        options
    }
}

type ProblemRow = (String, i64, String, String, Option<i64>, String);

#[derive(IntoPyObject)]
pub(crate) struct Ingested {
    added: u64,
    replaced: u64,
    skipped: u64,
    rows: BTreeMap<&'static str, u64>,
    problems: Vec<ProblemRow>,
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
    fn from(done: nccl_archive::Ingested) -> Self {
        let row = |p: Problem| (p.file, p.file_id, p.severity, p.code, p.line, p.message);
        Self {
            added: done.added,
            replaced: done.replaced,
            skipped: done.skipped,
            rows: done.rows.iter().map(|(table, &rows)| (table.name(), rows)).collect(),
            problems: done.problems.into_iter().map(row).collect(),
            ignored_labels: done.ignored_labels.into_iter().map(Into::into).collect(),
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
    Ok(watched(py, &watch, |watch| nccl_archive::ingest(&sources.0, archive, options, watch))?
        .into())
}

fn garbled(error: serde_json::Error) -> Error {
    Error::Internal(format!("a task or its result is garbled: {error}"))
}

/// What a worker does. Tasks and results travel as JSON.
#[pyfunction]
pub(crate) fn run_task(py: Python, task: &str, storage: &Storage) -> PyResult<String> {
    let run = || {
        let staged = serde_json::from_str::<Task>(task).map_err(garbled)?.run(&storage.0)?;
        serde_json::to_string(&staged).map_err(garbled)
    };
    py.detach(run).map_err(exception)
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
        let ingest = self.0.as_mut().ok_or(Error::Internal("the ingest is over".to_owned()));
        py.detach(|| step(ingest?)).map_err(exception)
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
        let planned =
            py.detach(|| nccl_archive::Ingest::plan(&sources.0, archive, options, workers));
        Ok(Self(Some(planned.map_err(exception)?)))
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
