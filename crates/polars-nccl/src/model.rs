//! NCCL's graph search and tuning model for Python. Graphs cross as dictionaries, since there are
//! few, and so that those of a log can come back in the same form.

use std::collections::HashMap;
use std::sync::OnceLock;

use nccl_analysis::Collective;
use nccl_analysis::topology::tuning::{GraphSummary, JobGraphs, Model, Shape};
use nccl_analysis::topology::{
    self, Channel, Element, Graphs, Job, LoadedLink, Maker, PathType, SearchedGraph, Version, widen,
};
use pyo3::prelude::*;

use crate::error::input_error;

/// The latest where none is given.
pub(crate) fn version(text: Option<&str>) -> PyResult<Version> {
    text.map_or(Ok(Version::LATEST), |text| text.parse().map_err(input_error))
}

/// What a search found.
#[pyclass(frozen)]
pub(crate) struct Search(Graphs);

impl Search {
    /// Searches without the GIL. An exception from a signal handler ends it.
    pub(crate) fn run(
        py: Python,
        system: &Element,
        version: Version,
        env: &HashMap<String, String>,
        hosts: usize,
    ) -> PyResult<Self> {
        let raised = OnceLock::new();
        let found = py.detach(|| {
            let is_interrupted = || {
                if let Err(error) = Python::attach(|py| py.check_signals()) {
                    raised.get_or_init(|| error);
                }
                raised.get().is_some()
            };
            let env = |name: &str| env.get(name).cloned();
            let job = Job { version, env: &env, hosts, is_interrupted: &is_interrupted };
            topology::graphs(system, &job)
        });
        match raised.into_inner() {
            Some(error) => Err(error),
            None => found.map(Self).map_err(input_error),
        }
    }
}

#[pymethods]
impl Search {
    fn graphs(&self) -> Vec<FoundGraph> {
        self.0.graphs.iter().map(FoundGraph::of).collect()
    }

    fn machine(&self) -> FoundMachine {
        let machine = self.0.machine;
        FoundMachine {
            gpus: machine.gpu_count,
            groups: machine.group_count,
            sm: machine.lowest_sm,
            has_mixed_gpus: machine.lowest_sm != machine.highest_sm,
            has_mixed_cpus: machine.has_mixed_cpus,
        }
    }

    fn caveats(&self) -> Vec<String> {
        self.0.caveats.clone()
    }

    fn xml(&self, group: i64) -> Option<String> {
        self.0.to_xml(group)
    }
}

#[derive(IntoPyObject)]
struct FoundMachine {
    gpus: usize,
    groups: usize,
    sm: i64,
    has_mixed_gpus: bool,
    has_mixed_cpus: bool,
}

#[derive(IntoPyObject)]
struct FoundGraph {
    group: i64,
    graph_id: i64,
    algorithm: &'static str,
    pattern: u8,
    cross_nic: u8,
    channels: usize,
    speed_intra_gbs: f64,
    speed_inter_gbs: f64,
    latency_inter_us: f64,
    type_intra: &'static str,
    type_inter: &'static str,
    same_channels: u8,
    channel_orders: Vec<Vec<i64>>,
    channel_nets: Vec<Vec<u64>>,
    has_route: bool,
    bottleneck: Vec<String>,
}

impl FoundGraph {
    fn of(graph: &SearchedGraph) -> Self {
        let ranks = |channel: &Channel| channel.gpus.iter().map(|gpu| gpu.rank).collect();
        let nets = |channel: &Channel| {
            channel.net_in.iter().chain(&channel.net_out).map(|net| net.id).collect()
        };
        Self {
            group: graph.group,
            graph_id: graph.kind.id().into(),
            algorithm: graph.kind.name(),
            pattern: graph.pattern as u8,
            cross_nic: graph.cross_nic,
            channels: graph.channels.len(),
            speed_intra_gbs: widen(graph.speed_intra_gbs),
            speed_inter_gbs: widen(graph.speed_inter_gbs),
            latency_inter_us: widen(graph.latency_inter_us),
            type_intra: graph.type_intra.name(),
            type_inter: graph.type_inter.name(),
            same_channels: graph.same_channels.into(),
            channel_orders: graph.channels.iter().map(ranks).collect(),
            channel_nets: graph.channels.iter().map(nets).collect(),
            has_route: graph.has_route,
            bottleneck: graph.bottleneck.iter().map(describe).collect(),
        }
    }
}

fn describe(link: &LoadedLink) -> String {
    let LoadedLink { source, target, kind, gbs, used_gbs } = link;
    format!("{source} > {target} ({kind}, {used_gbs:.1} of {gbs:.1} GB/s)")
}

/// A row of the `graphs` table.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct GivenGraph {
    algorithm: String,
    pattern: u8,
    channels: u32,
    speed_intra_gbs: f32,
    speed_inter_gbs: f32,
    latency_inter_us: f32,
    type_intra: String,
    type_inter: String,
    same_channels: i64,
}

impl GivenGraph {
    fn summary(&self) -> PyResult<GraphSummary> {
        Ok(GraphSummary {
            pattern: self.pattern,
            channels: self.channels,
            speed_intra_gbs: self.speed_intra_gbs,
            speed_inter_gbs: self.speed_inter_gbs,
            latency_inter_us: self.latency_inter_us,
            type_intra: path_type(&self.type_intra)?,
            type_inter: path_type(&self.type_inter)?,
            same_channels: self.same_channels != 0,
        })
    }
}

fn path_type(name: &str) -> PyResult<PathType> {
    name.parse().map_err(|_| input_error(format!("NCCL's model has no path type {name:?}")))
}

#[derive(FromPyObject)]
pub(crate) struct GivenJob {
    ranks: u32,
    nodes: u32,
    sm: i64,
    cpu_arch: Option<String>,
    cpu_vendor: Option<String>,
    has_mixed_gpus: bool,
    has_mixed_cpus: bool,
}

impl GivenJob {
    fn shape(&self) -> Shape {
        let architecture = self.cpu_arch.as_deref().unwrap_or("x86_64");
        let vendor = self.cpu_vendor.as_deref().unwrap_or("GenuineIntel");
        Shape {
            ranks: self.ranks,
            nodes: self.nodes,
            lowest_sm: self.sm,
            has_mixed_gpus: self.has_mixed_gpus,
            cpu_maker: Maker::named(architecture, vendor),
            has_mixed_cpus: self.has_mixed_cpus,
        }
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Predictions {
    /// `None` for a size whose graph has no route.
    rows: Vec<Option<PredictedCall>>,
    caveats: Vec<String>,
    /// The version whose numbers were used, if the one asked for is of another series.
    stand_in_version: Option<String>,
}

#[derive(IntoPyObject)]
struct PredictedCall {
    algorithm: &'static str,
    protocol: &'static str,
    time_us: f64,
    algbw_gbs: f64,
    busbw_gbs: Option<f64>,
}

#[pyfunction]
pub(crate) fn predict(
    graphs: Vec<GivenGraph>,
    job: GivenJob,
    collective: &str,
    sizes: Vec<u64>,
    nccl_version: Option<&str>,
    env: HashMap<String, String>,
) -> PyResult<Predictions> {
    let Some(collective) = Collective::from_name(collective) else {
        let expected = "all_reduce, all_gather, reduce_scatter, broadcast or reduce";
        return Err(input_error(format!("expected {expected}, found {collective:?}")));
    };
    let mut job_graphs = JobGraphs::default();
    for graph in &graphs {
        match graph.algorithm.as_str() {
            "Ring" => job_graphs.rings.push(graph.summary()?),
            "Tree" => job_graphs.trees.push(graph.summary()?),
            "NVLS" => job_graphs.nvls.push(graph.summary()?),
            _ => {}
        }
    }
    let version = version(nccl_version)?;
    let value_of = |name: &str| env.get(name).cloned();
    let model = Model::new(&job_graphs, job.shape(), collective, version, &value_of)
        .map_err(input_error)?;
    let predict_call = |&size_bytes: &u64| {
        let estimate = model.estimate(size_bytes);
        let time_us = widen(estimate.time_us);
        estimate.has_route.then(|| PredictedCall {
            algorithm: estimate.algorithm.name(),
            protocol: estimate.protocol.name(),
            time_us,
            algbw_gbs: size_bytes as f64 / time_us / 1e3,
            busbw_gbs: collective.busbw_gbs(size_bytes as f64, time_us, job.ranks.into()),
        })
    };
    let rows = sizes.iter().map(predict_call).collect();
    let stand_in_version = model.stand_in_version.map(|version| version.to_string());
    Ok(Predictions { rows, caveats: model.caveats, stand_in_version })
}
