//! The model's latencies, in microseconds: a base, and a cost for each hop on the longest way.

use super::choices::{Algorithm, Protocol};
use super::communicator::{Communicator, GraphSummary, Traffic};
use crate::topology::bandwidth::Maker;
use crate::topology::path_type::PathType;

/// The costs of one algorithm with one protocol.
struct Costs {
    base: f32,
    nvlink: f32,
    pci: f32,
    network: f32,
}

impl Costs {
    fn of(communicator: &Communicator, algorithm: Algorithm, protocol: Protocol) -> Self {
        let is_2_30 = communicator.is_2_30;
        let mut costs = match (algorithm, protocol) {
            (Algorithm::Ring, _) => Self {
                base: protocol.pick([6.6, 14.0, 8.4]),
                nvlink: protocol.pick([0.6, 1.9, 3.4]),
                pci: protocol.pick([1.0, 2.5, 5.7]),
                network: protocol.pick([2.7, 4.0, 14.0]),
            },
            (Algorithm::Tree, Protocol::Ll) => {
                Self { base: 6.8, nvlink: 0.6, pci: 1.0, network: 5.0 }
            }
            (Algorithm::Tree, Protocol::Ll128) => {
                Self { base: 14.0, nvlink: 1.25, pci: 1.9, network: 8.5 }
            }
            (Algorithm::Tree, _) if is_2_30 => {
                Self { base: 8.4, nvlink: 4.0, pci: 4.0, network: 14.0 }
            }
            (Algorithm::Tree, _) => Self { base: 0.0, nvlink: 28.0, pci: 28.0, network: 28.0 },
            (Algorithm::Nvls | Algorithm::NvlsTree, _) => {
                let network = if is_2_30 { 20.9 } else { 14.0 };
                Self { base: 0.0, nvlink: 25.0, pci: 0.0, network }
            }
            (Algorithm::Pat, _) => Self { base: 8.0, nvlink: 0.0, pci: 0.0, network: 14.0 },
        };
        let is_simple_tree = algorithm == Algorithm::Tree && protocol == Protocol::Simple;
        if is_simple_tree && communicator.shape.cpu_maker == Maker::Power {
            costs.pci = 5.7;
        }
        costs
    }

    /// A hop within a node.
    fn local(&self, graph: &GraphSummary) -> f32 {
        if graph.type_intra == PathType::Nvl { self.nvlink } else { self.pci }
    }
}

pub(super) fn latency_us(
    communicator: &Communicator,
    graph: &GraphSummary,
    traffic: Traffic,
    algorithm: Algorithm,
    protocol: Protocol,
) -> f32 {
    let shape = communicator.shape;
    let costs = Costs::of(communicator, algorithm, protocol);
    let local_hop = costs.local(graph);
    let network_hop = network_hop_us(communicator, graph, algorithm, protocol);
    let tree_depth = shape.nodes.ilog2() as f32;
    let hops = match algorithm {
        Algorithm::Ring if traffic == Traffic::Rooted => chain_us(communicator, graph, protocol),
        Algorithm::Ring => {
            let network_steps = network_steps(communicator, traffic);
            let local_steps = communicator.steps(traffic) - network_steps;
            let local_step = local_hop.max(proxy_overhead_us(communicator, protocol));
            local_steps * local_step + network_steps * network_hop
        }
        Algorithm::Tree => {
            let chain_hops = (shape.ranks / shape.nodes - 1) as f32;
            2.0 * (chain_hops * local_hop + tree_depth * network_hop)
        }
        Algorithm::Nvls => local_hop,
        Algorithm::NvlsTree => local_hop + 2.0 * tree_depth * network_hop,
        Algorithm::Pat => tree_depth * network_hop / 3.5 + 2.8 * shape.ranks as f32,
    };
    costs.base + hops
}

/// The factor on the latency of a Simple all-reduce on a ring between nodes, once every channel
/// has work for every rank.
pub(super) fn ring_plateau(communicator: &Communicator, size_bytes: u64) -> f32 {
    let shape = communicator.shape;
    let busy_bytes = 64 * u64::from(communicator.channels()) * u64::from(shape.ranks);
    if !communicator.is_networked() || size_bytes < busy_bytes {
        return 1.0;
    }
    if shape.lowest_sm < 80 { 1.9 } else { 1.4 }
}

fn network_hop_us(
    communicator: &Communicator,
    graph: &GraphSummary,
    algorithm: Algorithm,
    protocol: Protocol,
) -> f32 {
    let costs_like_tree = communicator.is_2_30 && communicator.has_one_rank_per_node();
    let costed_as = if costs_like_tree { Algorithm::Tree } else { algorithm };
    // Simple also waits for a flush.
    let trips = if protocol == Protocol::Simple { 2.0 } else { 1.0 };
    Costs::of(communicator, costed_as, protocol).network + trips * graph.latency_inter_us
}

/// A broadcast or reduce along the ring.
fn chain_us(communicator: &Communicator, graph: &GraphSummary, protocol: Protocol) -> f32 {
    let hop_of = |algorithm| {
        let costs = Costs::of(communicator, algorithm, protocol);
        if communicator.is_networked() { costs.network } else { costs.local(graph) }
    };
    if graph.same_channels {
        return hop_of(Algorithm::Ring);
    }
    let costed_as = if protocol == Protocol::Simple { Algorithm::Tree } else { Algorithm::Ring };
    communicator.steps(Traffic::Rooted) * hop_of(costed_as)
}

/// How many of a ring's steps cross the network.
fn network_steps(communicator: &Communicator, traffic: Traffic) -> f32 {
    let nodes = communicator.shape.nodes as f32;
    match traffic {
        _ if !communicator.is_networked() => 0.0,
        Traffic::AllReduce if communicator.is_2_30 => 2.0 * (nodes - 1.0),
        Traffic::AllReduce => 2.0 * nodes,
        Traffic::Shares | Traffic::Rooted => nodes - 1.0,
    }
}

/// The least that any step of a ring between nodes takes, since the CPU posts a transfer for each.
fn proxy_overhead_us(communicator: &Communicator, protocol: Protocol) -> f32 {
    if !communicator.is_networked() {
        return 0.0;
    }
    let overhead = if communicator.shape.cpu_maker == Maker::Amd { 2.0 } else { 1.0 };
    if protocol == Protocol::Simple { 3.0 * overhead } else { overhead }
}
