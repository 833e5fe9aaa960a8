//! The best path from each GPU and NET to every other node, as NCCL computes it.
//!
//! NCCL builds a graph, searches outward from every target, and then reroutes what may not use P2P
//! or GPUDirect. Ties depend on the order of nodes and links, and bandwidths are 32-bit floats, so
//! both are kept exactly as NCCL has them.

mod check;
mod graph;
mod reroute;
mod search;
mod settings;

use graph::Graph;
use settings::Settings;

use super::rules::{Rules, Version};
use super::{Element, Inventory, Node, NodeKind};

/// What a path has to cross, best first.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum PathType {
    Loc,
    Nvl,
    Nvb,
    C2c,
    Pix,
    Pxb,
    P2c,
    Pxn,
    Phb,
    Sys,
    Net,
    Dis,
}

use PathType::*;

impl PathType {
    const ALL: [Self; 12] = [Loc, Nvl, Nvb, C2c, Pix, Pxb, P2c, Pxn, Phb, Sys, Net, Dis];

    /// NCCL's name for it.
    pub fn name(self) -> &'static str {
        ["LOC", "NVL", "NVB", "C2C", "PIX", "PXB", "P2C", "PXN", "PHB", "SYS", "NET", "DIS"]
            [self as usize]
    }
}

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
#[non_exhaustive]
pub struct Paths {
    /// GPUs and then NETs, each in the file's order.
    pub entries: Vec<Path>,
    /// Why the table may differ from what was meant or from what NCCL prints.
    pub caveats: Vec<String>,
}

/// Computes the table for a `system` element. `env` gives NCCL's settings by name.
pub fn paths(
    system: &Element,
    version: Version,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Paths, String> {
    let (rules, settings) = (Rules::of(version), Settings::read(env)?);
    let inventory = Inventory::new(system);
    check::loadable(system, &inventory, &rules)?;
    let graph = Graph::build(&inventory, &rules);
    let mut table = search::all(&graph, &rules, &settings);
    reroute::all(&mut table, &graph, &rules, &settings);
    let mut entries = Vec::new();
    for &from in [NodeKind::Gpu, NodeKind::Net].iter().flat_map(|&kind| graph.of(kind)) {
        let kinds = search::TARGETS.into_iter().filter(|&kind| table.has_entries(from, kind));
        for &to in kinds.flat_map(|kind| graph.of(kind)) {
            let search::Route { hops, gbs, kind, .. } = table[(from, to)];
            let kind = if hops == 0 && from != to { Dis } else { kind };
            let (source, target) = (graph.vertices[from].node, graph.vertices[to].node);
            entries.push(Path { source, target, hops, gbs, kind });
        }
    }
    let caveats = [
        (
            !version.is_verified(),
            "paths for this NCCL version are unverified; 2.18, 2.22 and 2.30 are verified",
        ),
        (
            system.int("version") == Some(2),
            "this is an RCCL topology, and RCCL's own routing rules are not modelled, so its paths are unverified",
        ),
        (
            entries.iter().any(|path| path.gbs == 0.0 && matches!(path.kind, Nvl | Nvb)),
            "this NCCL version routes over NVLinks of count 0, at no bandwidth; disable NVLink instead",
        ),
    ];
    let caveats = caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned());
    let doubts = [check::one_sided_link(&inventory), check::misread_speed(&inventory)];
    Ok(Paths { entries, caveats: caveats.chain(doubts.into_iter().flatten()).collect() })
}
