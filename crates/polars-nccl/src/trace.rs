//! Writes frames of spans to a trace file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use nccl_analysis::trace::{self, Dialect, Plan, Process};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batches::import;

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
        if let Sink::Gzip(encoder) = self { encoder.finish().map(drop) } else { Ok(()) }
    }
}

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
        py.detach(|| batches.iter().try_for_each(|batch| self.0.add(batch)))
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    #[getter]
    fn ranks(&self) -> BTreeMap<(i64, i64), (String, Option<i64>)> {
        self.0.ranks.clone()
    }

    #[getter]
    fn events(&self) -> BTreeSet<String> {
        self.0.events.clone()
    }
}

#[pyclass]
pub(crate) struct TraceWriter(Option<trace::TraceWriter<Sink>>);

#[pymethods]
impl TraceWriter {
    /// Each process is a `file_id`, a rank, a pid, a name and a clock offset.
    #[new]
    fn new(
        path: PathBuf,
        gzip: bool,
        dialect: &str,
        processes: Vec<(i64, i64, i64, String, i64)>,
        origin_ns: i64,
        window: Option<(i64, i64)>,
        events: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let dialect = match dialect {
            "native" => Dialect::Native,
            "npkit" => Dialect::Npkit,
            "msccl" => Dialect::Msccl,
            _ => return Err(PyValueError::new_err("the dialects are native, npkit and msccl")),
        };
        let processes = processes.into_iter().map(|(file_id, rank, pid, name, offset_ns)| {
            ((file_id, rank), Process { pid, name, offset_ns })
        });
        let window = window.map(|(start, end)| start..=end);
        let plan = Plan { dialect, processes: processes.collect(), origin_ns, window, events };
        let file = File::create(path)?;
        let sink = if gzip {
            Sink::Gzip(Box::new(GzEncoder::new(file, Compression::new(2))))
        } else {
            Sink::Plain(file)
        };
        Ok(Self(Some(trace::TraceWriter::new(plan, sink))))
    }

    fn write(&mut self, py: Python, frame: Bound<PyAny>) -> PyResult<()> {
        let batches = import(&frame)?;
        let writer = self.0.as_mut().ok_or_else(finished)?;
        Ok(py.detach(|| batches.iter().try_for_each(|batch| writer.write(batch)))?)
    }

    /// Returns how many spans were written, and how many had no duration.
    fn finish(&mut self) -> PyResult<(u64, u64)> {
        let (sink, counts) = self.0.take().ok_or_else(finished)?.finish()?;
        sink.finish()?;
        Ok((counts.drawn, counts.timeless))
    }
}

fn finished() -> PyErr {
    PyValueError::new_err("the trace is finished")
}
