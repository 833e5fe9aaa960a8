//! Turns the outcome of a search into a graph with names, a fallback and a bottleneck.

use super::edition::Edition;
use super::fabric::Fabric;
use super::found::{Channel, GraphKind, LoadedLink, SearchedGraph};
use super::layout::Layout;
use super::links::{Capacities, to_thousandths};
use super::sequence::Outcome;
use crate::topology::node::{Node, NodeKind};
use crate::topology::path_type::PathType;

/// What NCCL writes for the speeds of a graph without a route.
const FALLBACK_GBS: f32 = 0.1;

/// `None` for an NVLS graph without a route, which NCCL does without.
pub(super) fn graph(fabric: &Fabric, outcome: &Outcome) -> Option<SearchedGraph> {
    let Outcome { kind, layout, attempts, steps } = outcome;
    let terms = layout.terms;
    let mut graph = SearchedGraph {
        group: fabric.gpus.iter().map(|gpu| gpu.name.rank).min()?,
        kind: *kind,
        pattern: terms.pattern,
        cross_nic: terms.cross_nic,
        same_channels: terms.same_channels,
        has_route: !layout.is_empty(),
        is_networked: fabric.is_networked,
        speed_intra_gbs: terms.speed_intra,
        speed_inter_gbs: terms.speed_inter,
        latency_inter_us: layout.latency_us,
        type_intra: terms.type_intra,
        type_inter: terms.type_inter,
        channels: (0..layout.channel_count).map(|index| channel(fabric, outcome, index)).collect(),
        bottleneck: Vec::new(),
        attempts: *attempts,
        steps: *steps,
    };
    match kind {
        GraphKind::Nvls if layout.is_empty() => return None,
        _ if layout.is_empty() => fall_back(&mut graph, fabric),
        GraphKind::Ring => graph.bottleneck = bottleneck(fabric, layout),
        GraphKind::Tree | GraphKind::Nvls => {}
    }
    Some(graph)
}

fn channel(fabric: &Fabric, outcome: &Outcome, index: usize) -> Channel {
    let order = outcome.layout.order(index);
    let listed = if outcome.kind == GraphKind::Nvls { &order[..1] } else { order };
    let ends = outcome.layout.ends[index];
    Channel {
        net_in: fabric.is_networked.then(|| fabric.nets[ends.entry].node),
        gpus: listed.iter().map(|&gpu| fabric.gpus[gpu].name).collect(),
        net_out: fabric.is_networked.then(|| fabric.nets[ends.exit].node),
    }
}

/// One channel through the GPUs in the order of the file.
fn fall_back(graph: &mut SearchedGraph, fabric: &Fabric) {
    let net_of = |gpu: usize| match fabric.edition {
        _ if !fabric.is_networked => None,
        Edition::V2_22 => Some(Node::new(NodeKind::Net, 0, 0)),
        Edition::V2_30 => Some(fabric.nets[fabric.gpus[gpu].picks[0]].node),
    };
    graph.channels.push(Channel {
        net_in: net_of(0),
        gpus: fabric.gpus.iter().map(|gpu| gpu.name).collect(),
        net_out: net_of(fabric.gpus.len() - 1),
    });
    graph.speed_intra_gbs = FALLBACK_GBS;
    graph.type_intra = PathType::Sys;
    if fabric.edition == Edition::V2_30 && fabric.nets.is_empty() {
        graph.speed_inter_gbs = 0.0;
        graph.type_inter = PathType::Dis;
    } else {
        graph.speed_inter_gbs = FALLBACK_GBS;
        graph.type_inter = PathType::Sys;
    }
}

/// Of the links that a ring uses, those with the least capacity left.
fn bottleneck(fabric: &Fabric, ring: &Layout) -> Vec<LoadedLink> {
    let capacities = capacities_after(fabric, ring);
    let used_gbs = |link: usize| to_thousandths(fabric.links[link].gbs - capacities.left(link));
    let used_links = (0..fabric.links.len()).filter(|&link| used_gbs(link) > 0.0);
    let least_left =
        used_links.clone().map(|link| capacities.left(link)).fold(f32::INFINITY, f32::min);
    let fullest = used_links.filter(|&link| capacities.left(link) == least_left);
    let describe = |index: usize| {
        let link = &fabric.links[index];
        LoadedLink {
            source: as_gpu(link.source),
            target: as_gpu(link.target),
            kind: link.wire.into(),
            gbs: to_thousandths(link.gbs),
            used_gbs: used_gbs(index),
        }
    };
    fullest.map(describe).collect()
}

fn capacities_after(fabric: &Fabric, ring: &Layout) -> Capacities {
    let mut capacities = Capacities::new(&fabric.links);
    let terms = ring.terms;
    for channel in 0..ring.channel_count {
        let order = ring.order(channel);
        for pair in order.windows(2) {
            capacities.take(&fabric.gpus[pair[0]].to_gpus[pair[1]], terms.speed_intra);
        }
        let first = order[0];
        let last = &fabric.gpus[order[order.len() - 1]];
        if fabric.is_networked {
            let ends = ring.ends[channel];
            capacities.take(&fabric.nets[ends.entry].to_gpus[first], terms.speed_inter);
            capacities.take(&last.to_nets[ends.exit], terms.speed_inter);
        } else {
            capacities.take(&last.to_gpus[first], terms.speed_intra);
        }
    }
    capacities
}

/// Names a DEV as its GPU, so that a link has one name in every release.
fn as_gpu(node: Node) -> Node {
    if node.kind == NodeKind::Dev { Node { kind: NodeKind::Gpu, ..node } } else { node }
}
