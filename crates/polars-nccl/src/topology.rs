//! One topology: its tables, its paths and edits.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use nccl_analysis::topology::{self, Edit, Element, Path, Version, widen};
use nccl_parse::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use nccl_parse::{Origin, Parser, Request};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::exception;
use crate::sources::table;
use crate::storage::Storage;

fn invalid(reason: impl ToString) -> PyErr {
    PyValueError::new_err(reason.to_string())
}

/// Holds the XML as text, from which a tree can be borrowed in microseconds.
#[pyclass(frozen)]
pub(crate) struct Topology(String);

impl Topology {
    fn tree(&self) -> PyResult<Element<'_>> {
        nccl_parse::topology(&self.0).map_err(invalid)
    }

    fn edited(&self, edit: Edit) -> PyResult<Self> {
        Ok(Self(topology::apply(&self.tree()?, &edit).map_err(invalid)?.to_string()))
    }
}

#[pymethods]
impl Topology {
    #[new]
    fn new(xml: String) -> PyResult<Self> {
        let topology = Self(xml);
        topology.tree()?;
        Ok(topology)
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf, storage: &Storage) -> PyResult<Self> {
        let text = py.detach(|| nccl_archive::read_text(&path, &storage.0)).map_err(exception)?;
        nccl_parse::topology(&text).map_err(|why| invalid(format!("{}: {why}", path.display())))?;
        Ok(Self(text))
    }

    fn xml(&self) -> PyResult<String> {
        Ok(self.tree()?.to_string())
    }

    fn table(&self, name: &str) -> PyResult<Batches> {
        let table = table(name)?;
        let request = Request::default().table(table).batch_rows(usize::MAX);
        let mut whole = RecordBatch::new_empty(request.schema(table));
        let mut keep = |_, batch| {
            whole = batch;
            ControlFlow::Continue(())
        };
        let mut parser = Parser::new(&request, &mut keep);
        parser.parse(Origin::default(), &mut self.0.as_bytes());
        parser.finish();
        Ok(Batches(whole))
    }

    /// The path table, and the caveats that go with it.
    fn paths(
        &self,
        version: Option<&str>,
        env: HashMap<String, String>,
    ) -> PyResult<(Batches, Vec<String>)> {
        let version = version.map_or(Ok(Version::LATEST), str::parse).map_err(invalid)?;
        let found = topology::paths(&self.tree()?, version, &|name| env.get(name).cloned());
        let topology::Paths { entries, caveats, .. } = found.map_err(invalid)?;
        let texts = |text: fn(&Path) -> String| -> ArrayRef {
            Arc::new(StringViewArray::from_iter_values(entries.iter().map(text)))
        };
        let hops = Int64Array::from_iter_values(entries.iter().map(|path| path.hops.into()));
        let gbs = Float64Array::from_iter_values(entries.iter().map(|path| widen(path.gbs)));
        let batch = RecordBatch::try_from_iter([
            ("source", texts(|path| path.source.to_string())),
            ("target", texts(|path| path.target.to_string())),
            ("hops", Arc::new(hops)),
            ("bandwidth_gbs", Arc::new(gbs)),
            ("path_type", texts(|path| path.kind.name().to_owned())),
        ]);
        Ok((Batches(batch.map_err(invalid)?), caveats))
    }

    fn nvlink_count(&self, count: i64, gpus: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::NvlinkCount(count, gpus))
    }

    fn pair_count(&self, count: i64, pairs: Vec<[String; 2]>) -> PyResult<Self> {
        self.edited(Edit::PairCount(count, pairs))
    }

    fn keep_pairs(&self, pairs: Vec<[String; 2]>) -> PyResult<Self> {
        self.edited(Edit::KeepPairs(pairs))
    }

    fn disable_nvlink(&self, gpus: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::DisableNvlink(gpus))
    }

    fn pci_width(&self, width: i64, devices: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::PciWidth(width, devices))
    }

    fn pci_speed(&self, speed: String, devices: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::PciSpeed(speed, devices))
    }

    fn remove(&self, devices: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::Remove(devices))
    }
}
