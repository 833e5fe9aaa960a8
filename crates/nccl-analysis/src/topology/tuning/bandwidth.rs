//! The model's bandwidths. Each is an algorithm bandwidth: the buffer's size over its time.

use super::choices::{Algorithm, Protocol};
use super::communicator::{Communicator, GraphSummary, Traffic};
use crate::topology::bandwidth::Maker;

/// The pattern of a tree whose traffic enters and leaves a node at one GPU.
const PLAIN_TREE: u8 = 3;

/// The most GB/s that a generation of GPUs achieves. Lists are for one node, two, and more.
struct Caps {
    /// Of all channels together, on one node. The others are for each channel.
    ll: f32,
    ring_ll128: f32,
    tree: [f32; 3],
    tree_ll128: [f32; 3],
    nvls_tree: [f32; 3],
}

const VOLTA: Caps = Caps {
    ll: 39.0,
    ring_ll128: 20.0,
    tree: [26.5, 18.5, 10.0],
    tree_ll128: [20.0; 3],
    nvls_tree: [0.0; 3],
};
const AMPERE: Caps = Caps { ll: 87.7, tree: [24.0, 23.6, 17.8], ..VOLTA };
const HOPPER: Caps = Caps {
    ll: 141.0,
    ring_ll128: 36.7,
    tree: [38.7, 41.4, 36.0],
    tree_ll128: [36.7, 36.7, 29.0],
    nvls_tree: [0.0, 57.7, 45.5],
};
const BLACKWELL: Caps = Caps {
    ll: 282.0,
    ring_ll128: 40.0,
    tree: [70.0, 42.8, 24.0],
    tree_ll128: [55.6, 31.67, 20.0],
    nvls_tree: [0.0, 96.0, 80.0],
};

/// The tenths of its bandwidth that a tree reaches at each power of two from 64 B to 256 MiB.
const LL_TENTHS: &[u8] =
    &[10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10];
const LL128_TENTHS: &[u8] =
    &[10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10];
const SIMPLE_TENTHS: &[u8] = &[9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9];
/// Likewise for NVLSTree on Blackwell, to 512 MiB.
const NVLS_TREE_TENTHS: &[u8] =
    &[9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9, 9];

pub(super) fn algbw_gbs(
    communicator: &Communicator,
    graph: &GraphSummary,
    traffic: Traffic,
    algorithm: Algorithm,
    protocol: Protocol,
) -> f32 {
    match algorithm {
        Algorithm::Ring => {
            ring_busbw_gbs(communicator, graph, protocol) * ranks_per_step(communicator, traffic)
        }
        Algorithm::Tree => tree_busbw_gbs(communicator, graph, protocol) / 2.0,
        Algorithm::Nvls | Algorithm::NvlsTree if communicator.is_2_30 => {
            nvls_2_30_gbs(communicator, graph, traffic)
        }
        Algorithm::Nvls | Algorithm::NvlsTree => nvls_2_22_gbs(communicator, graph),
        Algorithm::Pat => 0.75 * graph_gbs(communicator, graph),
    }
}

/// The share of its bandwidth that an algorithm reaches at this size.
pub(super) fn size_factor(
    communicator: &Communicator,
    algorithm: Algorithm,
    protocol: Protocol,
    size_bytes: u64,
) -> f32 {
    let is_x86 = matches!(communicator.shape.cpu_maker, Maker::Intel | Maker::Amd | Maker::Zhaoxin);
    let tenths = match algorithm {
        Algorithm::Tree => protocol.pick([LL_TENTHS, LL128_TENTHS, SIMPLE_TENTHS]),
        Algorithm::NvlsTree if is_blackwell(communicator) && is_x86 => NVLS_TREE_TENTHS,
        _ => return 1.0,
    };
    let Some(doublings) = (size_bytes / 64).checked_ilog2() else { return 1.0 };
    tenths.get(doublings as usize).map_or(1.0, |&count| f32::from(count) / 10.0)
}

fn ring_busbw_gbs(communicator: &Communicator, graph: &GraphSummary, protocol: Protocol) -> f32 {
    let gbs = graph_gbs(communicator, graph);
    match protocol {
        Protocol::Ll => (gbs / 2.0).min(ll_cap_gbs(communicator)),
        Protocol::Ll128 => {
            let is_discounted = !communicator.is_2_30 && communicator.ranks_per_node() < 2.0;
            let efficiency = if is_discounted { 0.7 } else { 0.92 };
            (efficiency * gbs).min(graph.channels as f32 * caps(communicator).ring_ll128)
        }
        Protocol::Simple => gbs,
    }
}

fn tree_busbw_gbs(communicator: &Communicator, graph: &GraphSummary, protocol: Protocol) -> f32 {
    let caps = caps(communicator);
    let channels = graph.channels as f32;
    let simple_cap = channels * for_nodes(communicator, caps.tree);
    let simple_gbs = (0.92 * graph_gbs(communicator, graph)).min(simple_cap);
    let gbs = match protocol {
        Protocol::Ll => (simple_gbs / 3.8).min(ll_cap_gbs(communicator)),
        Protocol::Ll128 => {
            let efficiency = if communicator.is_networked() { 15.0 / 16.0 } else { 7.0 / 9.0 };
            (efficiency * simple_gbs).min(channels * for_nodes(communicator, caps.tree_ll128))
        }
        Protocol::Simple => simple_gbs,
    };
    if graph.pattern == PLAIN_TREE { 0.85 * gbs } else { gbs }
}

fn nvls_2_22_gbs(communicator: &Communicator, graph: &GraphSummary) -> f32 {
    let mut inter_gbs = graph.speed_inter_gbs;
    if communicator.shape.nodes > 2 {
        inter_gbs /= 2.0;
    }
    graph.channels as f32 * graph.speed_intra_gbs.min(inter_gbs) * 5.0 / 6.0
}

fn nvls_2_30_gbs(communicator: &Communicator, graph: &GraphSummary, traffic: Traffic) -> f32 {
    let channels = graph.channels as f32;
    let efficiency = if is_blackwell(communicator) { 0.74 } else { 0.85 };
    let intra_gbs = graph.speed_intra_gbs * efficiency * (channels - 1.0) / channels;
    let mut inter_gbs = graph.speed_inter_gbs;
    if traffic != Traffic::AllReduce {
        let local_ranks = communicator.ranks_per_node();
        return channels * inter_gbs.min(intra_gbs * (local_ranks - 1.0) / local_ranks);
    }
    if communicator.shape.nodes == 2 {
        inter_gbs *= 2.0;
    }
    if communicator.is_networked() {
        inter_gbs = inter_gbs.min(for_nodes(communicator, caps(communicator).nvls_tree));
    }
    channels * inter_gbs.min(2.0 * intra_gbs) * ranks_per_step(communicator, traffic)
}

/// Turns a bus bandwidth into an algorithm bandwidth.
fn ranks_per_step(communicator: &Communicator, traffic: Traffic) -> f32 {
    communicator.shape.ranks as f32 / communicator.steps(traffic)
}

/// Of all channels together.
fn graph_gbs(communicator: &Communicator, graph: &GraphSummary) -> f32 {
    let speeds = [graph.speed_intra_gbs, graph.speed_intra_gbs, graph.speed_inter_gbs];
    graph.channels as f32 * for_nodes(communicator, speeds)
}

/// Between nodes, the CPU's proxy thread is the limit.
fn ll_cap_gbs(communicator: &Communicator) -> f32 {
    let shape = communicator.shape;
    let one_node = caps(communicator).ll;
    if shape.cpu_maker == Maker::Amd || (communicator.is_2_30 && shape.has_mixed_cpus) {
        for_nodes(communicator, [one_node, 22.5, 19.0])
    } else {
        for_nodes(communicator, [one_node, 39.0, 20.4])
    }
}

fn caps(communicator: &Communicator) -> &'static Caps {
    match communicator.shape.lowest_sm {
        _ if is_blackwell(communicator) => &BLACKWELL,
        90.. => &HOPPER,
        80.. => &AMPERE,
        _ => &VOLTA,
    }
}

/// 2.22.3 takes Blackwell for Hopper.
fn is_blackwell(communicator: &Communicator) -> bool {
    communicator.is_2_30 && communicator.shape.lowest_sm >= 100
}

fn for_nodes(communicator: &Communicator, [one, two, more]: [f32; 3]) -> f32 {
    match communicator.shape.nodes {
        1 => one,
        2 => two,
        _ => more,
    }
}
