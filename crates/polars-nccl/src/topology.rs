//! One topology for Python: its tables, its paths, its graphs and edits.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use nccl_analysis::topology::{self, Edit, Element, Path, PathType, widen};
use nccl_parse::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use nccl_parse::{Origin, Parser, Request, Table};
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::{exception, input_error, internal_error};
use crate::model::{self, Search};
use crate::storage::Storage;
use crate::table::table;

/// Holds the XML as text, from which a tree can be borrowed in microseconds.
#[pyclass(frozen)]
pub(crate) struct Topology {
    xml: String,
}

impl Topology {
    fn tree(&self) -> PyResult<Element<'_>> {
        nccl_parse::topology(&self.xml).map_err(input_error)
    }

    fn edited(&self, edit: Edit) -> PyResult<Self> {
        let original = self.tree()?;
        let edited = topology::apply(&original, &edit).map_err(input_error)?;
        Ok(Self { xml: edited.to_string() })
    }
}

#[pymethods]
impl Topology {
    #[new]
    fn new(xml: String) -> PyResult<Self> {
        let topology = Self { xml };
        topology.tree()?;
        Ok(topology)
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf, storage: &Storage) -> PyResult<Self> {
        let xml = py.detach(|| nccl_archive::read_text(&path, &storage.0)).map_err(exception)?;
        if let Err(cause) = nccl_parse::topology(&xml) {
            return Err(input_error(format!("{}: {cause}", path.display())));
        }
        Ok(Self { xml })
    }

    /// NCCL's and RCCL's names for the types of paths that lead somewhere, best first.
    #[staticmethod]
    fn path_types() -> Vec<&'static str> {
        let mut names = Vec::new();
        for path_type in PathType::all().filter(|&path_type| path_type != PathType::Dis) {
            names.push(path_type.name());
            names.extend(path_type.rccl_name());
        }
        names
    }

    /// The GT/s that a `link_speed` states, if it states a rate that a link can have.
    #[staticmethod]
    fn transfer_rate(link_speed: &str) -> Option<f64> {
        topology::transfer_rate(link_speed).filter(|rate| rate.is_finite() && *rate > 0.0)
    }

    fn xml(&self) -> PyResult<String> {
        Ok(self.tree()?.to_string())
    }

    fn table(&self, name: &str) -> PyResult<Batches> {
        let table = table(name)?;
        let request = Request::default().table(table).batch_rows(usize::MAX);
        let mut only_batch = RecordBatch::new_empty(request.schema(table));
        let mut keep = |_, batch| {
            only_batch = batch;
            ControlFlow::Continue(())
        };
        let mut parser = Parser::new(&request, &mut keep);
        parser.parse(Origin::default(), &mut self.xml.as_bytes());
        parser.finish();
        Ok(Batches::from(only_batch))
    }

    /// The path table, and the caveats that go with it.
    fn paths(
        &self,
        version: Option<&str>,
        env: HashMap<String, String>,
    ) -> PyResult<(Batches, Vec<String>)> {
        let version = model::version(version)?;
        let value_of = |name: &str| env.get(name).cloned();
        let paths = topology::paths(&self.tree()?, version, &value_of).map_err(input_error)?;
        Ok((Batches::from(path_batch(&paths.entries)?), paths.caveats))
    }

    fn search(
        &self,
        py: Python,
        version: Option<&str>,
        env: HashMap<String, String>,
        hosts: usize,
    ) -> PyResult<Search> {
        Search::run(py, &self.tree()?, model::version(version)?, &env, hosts)
    }

    fn nvlink_count(&self, count: i64, gpus: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::NvlinkCount { count, gpus })
    }

    fn pair_count(&self, count: i64, pairs: Vec<[String; 2]>) -> PyResult<Self> {
        self.edited(Edit::PairCount { count, pairs })
    }

    fn keep_pairs(&self, pairs: Vec<[String; 2]>) -> PyResult<Self> {
        self.edited(Edit::KeepPairs { pairs })
    }

    fn disable_nvlink(&self, gpus: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::DisableNvlink { gpus })
    }

    fn pci_width(&self, width: i64, devices: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::PciWidth { width, devices })
    }

    fn pci_speed(&self, speed: String, devices: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::PciSpeed { speed, devices })
    }

    fn remove(&self, devices: Vec<String>) -> PyResult<Self> {
        self.edited(Edit::Remove { devices })
    }
}

/// Computed paths, in those columns of the `paths` table that they have values for. The table's
/// declaration gives the order and the types, so they compare with the paths that logs hold.
fn path_batch(paths: &[Path]) -> PyResult<RecordBatch> {
    let declared = Request::default().table(Table::Paths).schema(Table::Paths);
    let mut indices = Vec::new();
    let mut columns = Vec::new();
    for (index, field) in declared.fields().iter().enumerate() {
        if let Some(column) = path_column(field.name(), paths) {
            indices.push(index);
            columns.push(column);
        }
    }
    let schema = declared.project(&indices).map_err(internal_error)?;
    RecordBatch::try_new(Arc::new(schema), columns).map_err(internal_error)
}

/// `None` for a column that says where in a log a path was printed.
fn path_column(name: &str, paths: &[Path]) -> Option<ArrayRef> {
    let texts =
        |text: fn(&Path) -> String| StringViewArray::from_iter_values(paths.iter().map(text));
    let hops = paths.iter().map(|path| i64::from(path.hops));
    let bandwidths = paths.iter().map(|path| widen(path.gbs));
    let column: ArrayRef = match name {
        "source" => Arc::new(texts(|path| path.source.to_string())),
        "target" => Arc::new(texts(|path| path.target.to_string())),
        "hops" => Arc::new(Int64Array::from_iter_values(hops)),
        "bandwidth_gbs" => Arc::new(Float64Array::from_iter_values(bandwidths)),
        "path_type" => Arc::new(texts(|path| path.kind.name().to_owned())),
        _ => return None,
    };
    Some(column)
}
