//! NCCL's search for the rings, trees and NVLS graphs of a machine.
//!
//! A *channel* is one order of the GPUs, with the NETs by which it enters and leaves the host. The
//! search lays as many channels as the links can carry, at the highest speed that it finds room for.
//! It counts steps instead of time, so it is deterministic, but it is not optimal: the answer
//! depends on the exact order in which things are tried, and that order is NCCL's.
//!
//! 1. `groups` splits the GPUs into the sets that NCCL takes for nodes;
//! 2. `fabric` lays out a group's routes and links for the search;
//! 3. `sequence` chooses settings for one `attempt` after another, and keeps the best `layout`;
//! 4. `found` is the result, and `report` makes it from a layout.

mod attempt;
mod edition;
mod fabric;
mod found;
mod groups;
mod layout;
mod links;
mod nets;
mod plan;
mod report;
mod sequence;
mod xml;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use self::edition::Edition;
use self::fabric::Fabric;
pub use self::found::{
    Channel, ChannelGpu, GraphKind, Graphs, LoadedLink, Machine, Pattern, SearchedGraph,
};
use self::plan::Plan;
use self::sequence::Limits;
use super::bandwidth::Maker;
use super::element::Element;
use super::graph::{Graph, Wire};
use super::inventory::Inventory;
use super::node::NodeKind;
use super::release::Version;
use super::{assemble, caveats, loadable};
use crate::error::{Error, LoadError};

/// A set of GPUs is the bits of one number. The largest NVLink domains have 72.
const MOST_GPUS: usize = u128::BITS as usize;
/// The most elements of each name, which bounds the time that it takes to prepare a search.
const MOST_ELEMENTS: [(&str, usize); 3] = [("net", 256), ("cpu", 128), ("pci", 1024)];
/// The search recurses once for each GPU of each channel, which a caller's stack may not hold.
const STACK_BYTES: usize = 32 << 20;
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(10);

/// What a search needs to know beside the topology.
pub struct Job<'j> {
    /// The release of NCCL. The nearer of 2.22.3 and 2.30.7 stands in for it.
    pub version: Version,
    /// Gives NCCL's settings by name.
    pub env: &'j dyn Fn(&str) -> Option<String>,
    /// How many like machines take part. Every number above 1 gives the same graphs.
    pub hosts: usize,
    /// Asked on the calling thread every few milliseconds. `true` ends the search.
    pub is_interrupted: &'j dyn Fn() -> bool,
}

/// Searches the graphs of a `system` element.
///
/// # Errors
///
/// [`Error::Setting`] for a setting that cannot be read, [`Error::Load`] for a topology that is too
/// large or that NCCL could not use for this job, [`Error::SearchTooLong`] and
/// [`Error::Interrupted`].
pub fn graphs(system: &Element, job: &Job) -> Result<Graphs, Error> {
    if job.hosts == 0 {
        return Err(Error::Setting { name: "hosts", expected: "1 or more", found: "0".to_owned() });
    }
    let version = job.version.nearest_searched();
    let plan = Plan::read(version, job.env, job.hosts)?;
    let inventory = Inventory::new(system);
    loadable::check(system, &inventory, &plan.release)?;
    check_size(&inventory)?;
    for gpu in inventory.ranked_gpus() {
        loadable::require_integer(gpu.element, "rank")?;
    }
    let graph = assemble::graph(&inventory, &plan.release);
    if graph.of(NodeKind::Gpu).is_empty() {
        return Err(LoadError::NoRanks.into());
    }
    let graphs = interruptibly(job.is_interrupted, |stop| search_groups(&graph, &plan, stop))?;
    let machine = machine(&graph, &graphs);
    let caveats = [
        caveats::unverified_search(job.version),
        unknown_gpus(&machine, plan.edition),
        caveats::rccl_topology(system),
        caveats::one_sided_link(&inventory),
        caveats::misread_speed(&inventory),
        missing_route(&graphs, &graph, plan.edition),
    ];
    Ok(Graphs { version, machine, graphs, caveats: caveats.into_iter().flatten().collect() })
}

fn check_size(inventory: &Inventory) -> Result<(), LoadError> {
    let gpu_count = inventory.ranked_gpus().count();
    if gpu_count > MOST_GPUS {
        return Err(LoadError::TooLargeToSearch {
            element: "gpu",
            found: gpu_count,
            limit: MOST_GPUS,
        });
    }
    for (element, limit) in MOST_ELEMENTS {
        let found = inventory.named(element).count();
        if found > limit {
            return Err(LoadError::TooLargeToSearch { element, found, limit });
        }
    }
    Ok(())
}

/// Does the work on a thread of its own, and raises the work's flag if the caller is interrupted.
fn interruptibly<T: Send>(
    is_interrupted: &dyn Fn() -> bool,
    work: impl FnOnce(&AtomicBool) -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let stop = &AtomicBool::new(is_interrupted());
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let worker =
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let _dropped_at_the_end = running;
                work(stop)
            })?;
        while !stop.load(Ordering::Relaxed)
            && ended.recv_timeout(INTERRUPT_INTERVAL) == Err(RecvTimeoutError::Timeout)
        {
            stop.store(is_interrupted(), Ordering::Relaxed);
        }
        let result = worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        // The work may have ended without seeing the flag, and the caller must still hear of it.
        if stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { result }
    })
}

fn search_groups(
    graph: &Graph,
    plan: &Plan,
    stop: &AtomicBool,
) -> Result<Vec<SearchedGraph>, Error> {
    let groups = groups::split(graph, plan);
    if groups[0].is_networked && graph.of(NodeKind::Net).is_empty() {
        return Err(LoadError::NoNetwork.into());
    }
    let mut limits = Limits::new(stop);
    let mut graphs = Vec::new();
    for group in &groups {
        let fabric = Fabric::new(graph, group, plan);
        for outcome in sequence::search_all(&fabric, plan.cross_nic, &mut limits)? {
            graphs.extend(report::graph(&fabric, &outcome));
        }
    }
    graphs.sort_by_key(|graph| graph.group);
    Ok(graphs)
}

fn machine(graph: &Graph, graphs: &[SearchedGraph]) -> Machine {
    let gpus = graph.of(NodeKind::Gpu);
    let sms = gpus.iter().filter_map(|&gpu| graph.element(gpu).int("sm"));
    let makers: Vec<Maker> =
        graph.of(NodeKind::Cpu).iter().map(|&cpu| Maker::of(graph.element(cpu))).collect();
    Machine {
        gpu_count: gpus.len(),
        group_count: graphs.iter().filter(|graph| graph.kind == GraphKind::Ring).count(),
        lowest_sm: sms.clone().min().unwrap_or(0),
        highest_sm: sms.max().unwrap_or(0),
        cpu_maker: makers[0],
        has_mixed_cpus: makers.iter().any(|&maker| maker != makers[0]),
    }
}

fn unknown_gpus(machine: &Machine, edition: Edition) -> Option<String> {
    let caveat = "NCCL 2.22 is older than these GPUs, so its answer describes no real run";
    (edition == Edition::V2_22 && machine.highest_sm >= 100).then(|| caveat.to_owned())
}

fn missing_route(graphs: &[SearchedGraph], graph: &Graph, edition: Edition) -> Option<String> {
    let kind = graphs.iter().find(|graph| !graph.has_route)?.kind.name().to_lowercase();
    let mut caveat = format!(
        "no route found for a {kind}: NCCL falls back to the GPUs in file order, whose bandwidth \
         is unknown"
    );
    if edition == Edition::V2_30 && has_empty_nvlink(graph) {
        caveat.push_str(
            ". This NCCL version routes over NVLinks of count 0; disable NVLink instead, or ask \
             for 2.22",
        );
    }
    Some(caveat)
}

fn has_empty_nvlink(graph: &Graph) -> bool {
    graph.vertices.iter().enumerate().any(|(index, vertex)| {
        let mut edges = vertex.edges.iter();
        edges.any(|edge| edge.wire == Wire::Nvl && edge.gbs == 0.0 && edge.to != index)
    })
}
