//! What a search finds, in the terms of NCCL's graph dumps.
//!
//! *Intra* is between the GPUs of a group, and *inter* between a GPU and a NET. Bandwidths are in
//! 10⁹ bytes a second.

use crate::topology::bandwidth::Maker;
use crate::topology::node::Node;
use crate::topology::path_type::PathType;
use crate::topology::release::Version;

/// The graphs of a machine, with what their reader should know.
#[derive(Clone, Debug)]
pub struct Graphs {
    /// The release whose search was followed.
    pub version: Version,
    /// What NCCL's tuning asks about the machine.
    pub machine: Machine,
    /// By group: its ring, its tree and, if it has one, its NVLS graph.
    pub graphs: Vec<SearchedGraph>,
    /// Why the graphs may differ from what was meant or from what NCCL finds.
    pub caveats: Vec<String>,
}

/// Facts about everything in a topology file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// The GPUs that have a rank.
    pub gpu_count: usize,
    /// The sets of GPUs that NCCL takes for nodes. Usually 1.
    pub group_count: usize,
    /// The oldest GPU's compute capability, such as 90.
    pub lowest_sm: i64,
    /// The newest GPU's.
    pub highest_sm: i64,
    /// Of the first CPU.
    pub cpu_maker: Maker,
    /// Whether another CPU has another maker.
    pub has_mixed_cpus: bool,
}

/// The algorithm that a graph is for.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphKind {
    Ring,
    Tree,
    Nvls,
}

impl GraphKind {
    /// NCCL's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ring => "Ring",
            Self::Tree => "Tree",
            Self::Nvls => "NVLS",
        }
    }

    /// Its `id` in a graph file.
    pub fn id(self) -> u8 {
        match self {
            Self::Ring => 0,
            Self::Tree => 1,
            Self::Nvls => 3,
        }
    }
}

/// The shape of a graph's channels, with NCCL's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// A chain whose first two GPUs share the traffic to the network.
    BalancedTree = 1,
    /// A chain whose first GPU has all the traffic to the network.
    Tree = 3,
    /// From the last GPU to the network, or else back to the first.
    Ring = 4,
    /// One GPU, the head, exchanges with all others through the NVSwitches.
    Nvls = 5,
}

/// One graph of one group.
#[derive(Clone, Debug, PartialEq)]
pub struct SearchedGraph {
    /// The lowest rank of its group.
    pub group: i64,
    /// What it is for.
    pub kind: GraphKind,
    /// The shape of its channels.
    pub pattern: Pattern,
    /// Not 0 if a channel may leave by another port than it entered by.
    pub cross_nic: u8,
    /// Whether every channel had to repeat the first one's order.
    pub same_channels: bool,
    /// `false` for NCCL's fallback, whose speeds and types are placeholders that mean nothing.
    pub has_route: bool,
    /// Whether the job has ranks outside the group. If not, what is *inter* means nothing.
    pub is_networked: bool,
    /// Of each channel.
    pub speed_intra_gbs: f32,
    /// Of each channel.
    pub speed_inter_gbs: f32,
    /// The `latency` of the NET that was tried last.
    pub latency_inter_us: f32,
    /// The worst type of path that was allowed.
    pub type_intra: PathType,
    /// Likewise.
    pub type_inter: PathType,
    /// At least one.
    pub channels: Vec<Channel>,
    /// For a ring with a route, the links that it leaves with the least capacity.
    pub bottleneck: Vec<LoadedLink>,
    /// How many settings were tried.
    pub attempts: u64,
    /// How many times these visited a GPU.
    pub steps: u64,
}

/// One way through a group's GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Channel {
    /// Where it enters, if the graph is networked.
    pub net_in: Option<Node>,
    /// In order. An NVLS channel has only its head.
    pub gpus: Vec<ChannelGpu>,
    /// Where it leaves, if the graph is networked.
    pub net_out: Option<Node>,
}

/// A GPU, by each of its names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChannelGpu {
    /// As in a table of paths.
    pub node: Node,
    /// As in logs.
    pub rank: i64,
    /// As in graph files.
    pub dev: i64,
}

/// One direction of a link, and how much of it a graph takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoadedLink {
    /// Where the traffic comes from.
    pub source: Node,
    /// Where it goes.
    pub target: Node,
    /// `NVL`, `C2C`, `PCI`, `SYS`, `NET` or `LOC`.
    pub kind: &'static str,
    /// What the link can carry.
    pub gbs: f32,
    /// What NCCL charges it for all channels, overheads included.
    pub used_gbs: f32,
}
