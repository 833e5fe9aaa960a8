//! The best path from each GPU and NET to every other node, as NCCL computes it.
//!
//! NCCL searches its graph outward from every target, and then reroutes what may not use P2P or
//! GPUDirect. [`route`] does both, and gives the table that NCCL's later decisions are read from.
//! [`paths`] goes all the way from the XML to the rows that NCCL would print.

pub(super) mod choices;
mod reroute;
pub(super) mod shortest;
pub(super) mod table;

use self::table::{TARGET_KINDS, Table};
use super::element::Element;
use super::graph::Graph;
use super::inventory::Inventory;
use super::node::{Node, NodeKind};
use super::path_type::PathType;
use super::release::{Release, Version};
use super::settings::Settings;
use super::{assemble, caveats, loadable};
use crate::error::Error;

/// One entry of NCCL's path table.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Path {
    /// A GPU or a NET.
    pub source: Node,
    /// A GPU, NVS, CPU or NET.
    pub target: Node,
    /// The links on the way.
    pub hops: u32,
    /// The narrowest of them, in 10⁹ bytes a second.
    pub gbs: f32,
    /// The worst thing crossed.
    pub kind: PathType,
}

/// A path table, with what its reader should know.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paths {
    /// GPUs and then NETs, each in the file's order.
    pub entries: Vec<Path>,
    /// Why the table may differ from what was meant or from what NCCL prints.
    pub caveats: Vec<String>,
}

/// Computes the table for a `system` element. `env` gives NCCL's settings by name.
///
/// # Errors
///
/// [`Error::Setting`] for a setting that cannot be read, and [`Error::Load`] for a topology that
/// this version of NCCL could not use as it is.
pub fn paths(
    system: &Element,
    version: Version,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Paths, Error> {
    let release = Release::of(version);
    let settings = Settings::read(env)?;
    let inventory = Inventory::new(system);
    loadable::check(system, &inventory, &release)?;
    let graph = assemble::graph(&inventory, &release);
    let entries = entries(&graph, &route(&graph, &release, &settings));
    let caveats = [
        caveats::unverified_version(version),
        caveats::rccl_topology(system),
        route_without_bandwidth(&entries),
        caveats::one_sided_link(&inventory),
        caveats::misread_speed(&inventory),
    ];
    Ok(Paths { entries, caveats: caveats.into_iter().flatten().collect() })
}

/// The final routes through a graph, whose topology must have passed `loadable`.
pub(super) fn route(graph: &Graph, release: &Release, settings: &Settings) -> Table {
    let mut table = shortest::routes(graph, release, settings);
    reroute::apply(&mut table, graph, release, settings);
    table
}

fn entries(graph: &Graph, table: &Table) -> Vec<Path> {
    let mut entries = Vec::new();
    for &from in graph.of(NodeKind::Gpu).iter().chain(graph.of(NodeKind::Net)) {
        let kinds = TARGET_KINDS.into_iter().filter(|&kind| table.has_entries(from, kind));
        for &to in kinds.flat_map(|kind| graph.of(kind)) {
            let route = table[(from, to)];
            // Some releases call such a route local.
            let is_unreached = route.hops == 0 && from != to;
            entries.push(Path {
                source: graph.node(from),
                target: graph.node(to),
                hops: route.hops,
                gbs: route.gbs,
                kind: if is_unreached { PathType::Dis } else { route.kind },
            });
        }
    }
    entries
}

fn route_without_bandwidth(entries: &[Path]) -> Option<String> {
    let is_empty_nvlink =
        |path: &Path| path.gbs == 0.0 && matches!(path.kind, PathType::Nvl | PathType::Nvb);
    let caveat =
        "this NCCL version routes over NVLinks of count 0, at no bandwidth; disable NVLink instead";
    entries.iter().any(is_empty_nvlink).then(|| caveat.to_owned())
}
