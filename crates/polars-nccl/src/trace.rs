//! Writes frames of spans to a trace file, in the two passes of `nccl_analysis::trace`.
//!
//! The structs that cross to and from Python are dictionaries there; `_native.pyi` declares them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use nccl_analysis::Error;
use nccl_analysis::trace::{self, Plan, Process, RankId};
use pyo3::prelude::*;

use crate::batches::import;
use crate::error::{input_error, internal_error, io_error};

/// Traces are large and repetitive, so higher levels cost much time and save little.
const GZIP_LEVEL: u32 = 2;

enum Sink {
    Plain(File),
    Gzip(Box<GzEncoder<File>>),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Sink::Plain(file) => file.write(bytes),
            Sink::Gzip(encoder) => encoder.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Sink::Plain(file) => file.flush(),
            Sink::Gzip(encoder) => encoder.flush(),
        }
    }
}

impl Sink {
    fn finish(self) -> io::Result<()> {
        if let Sink::Gzip(encoder) = self {
            encoder.finish()?;
        }
        Ok(())
    }
}

fn write_error(cause: io::Error) -> PyErr {
    // The command line ends quietly on Python's own `BrokenPipeError`.
    if cause.kind() == io::ErrorKind::BrokenPipe {
        return cause.into();
    }
    io_error(&cause, format!("could not write the trace: {cause}"))
}

fn trace_error(error: Error) -> PyErr {
    match error {
        Error::Io(cause) => write_error(cause),
        // The package chooses the columns, not its user.
        other => internal_error(other),
    }
}

#[derive(IntoPyObject)]
struct SurveyedRank {
    file: String,
    first_start_ns: Option<i64>,
}

/// The first pass.
#[pyclass]
#[derive(Default)]
pub(crate) struct TraceSurvey(trace::Survey);

#[pymethods]
impl TraceSurvey {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, py: Python, frame: Bound<PyAny>) -> PyResult<()> {
        let batches = import(&frame)?;
        py.detach(|| batches.iter().try_for_each(|batch| self.0.add(batch))).map_err(trace_error)
    }

    /// By `file_id` and rank.
    #[getter]
    fn ranks(&self) -> BTreeMap<(i64, i64), SurveyedRank> {
        let mut ranks = BTreeMap::new();
        for (id, rank) in &self.0.ranks {
            let rank =
                SurveyedRank { file: rank.file.clone(), first_start_ns: rank.first_start_ns };
            ranks.insert((id.file_id, id.rank), rank);
        }
        ranks
    }

    #[getter]
    fn events(&self) -> BTreeSet<String> {
        self.0.events.clone()
    }
}

/// A [`RankId`] with its [`Process`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TraceProcess {
    file_id: i64,
    rank: i64,
    pid: i64,
    name: String,
    offset_ns: i64,
}

/// A [`Plan`], and whether the file is compressed.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TracePlan {
    dialect: String,
    processes: Vec<TraceProcess>,
    origin_ns: i64,
    window: Option<(i64, i64)>,
    events: Option<Vec<String>>,
    gzip: bool,
}

#[derive(IntoPyObject)]
struct TraceCounts {
    drawn: u64,
    timeless: u64,
}

/// The second pass. It holds `None` once it is finished.
#[pyclass]
pub(crate) struct TraceWriter(Option<trace::TraceWriter<Sink>>);

#[pymethods]
impl TraceWriter {
    #[new]
    fn new(path: PathBuf, plan: TracePlan) -> PyResult<Self> {
        let Ok(dialect) = plan.dialect.parse() else {
            return Err(input_error("the dialects are native, npkit and msccl"));
        };
        let mut processes = BTreeMap::new();
        for TraceProcess { file_id, rank, pid, name, offset_ns } in plan.processes {
            processes.insert(RankId { file_id, rank }, Process { pid, name, offset_ns });
        }
        let file = File::create(path).map_err(write_error)?;
        let sink = if plan.gzip {
            Sink::Gzip(Box::new(GzEncoder::new(file, Compression::new(GZIP_LEVEL))))
        } else {
            Sink::Plain(file)
        };
        let plan = Plan {
            dialect,
            processes,
            origin_ns: plan.origin_ns,
            window: plan.window.map(|(start, end)| start..=end),
            events: plan.events,
        };
        Ok(Self(Some(trace::TraceWriter::new(plan, sink))))
    }

    fn write(&mut self, py: Python, frame: Bound<PyAny>) -> PyResult<()> {
        let batches = import(&frame)?;
        let writer = self.0.as_mut().ok_or_else(already_finished)?;
        py.detach(|| batches.iter().try_for_each(|batch| writer.write(batch))).map_err(trace_error)
    }

    fn finish(&mut self) -> PyResult<TraceCounts> {
        let writer = self.0.take().ok_or_else(already_finished)?;
        let (sink, counts) = writer.finish().map_err(trace_error)?;
        sink.finish().map_err(write_error)?;
        Ok(TraceCounts { drawn: counts.drawn, timeless: counts.timeless })
    }
}

fn already_finished() -> PyErr {
    internal_error("the trace is finished")
}
