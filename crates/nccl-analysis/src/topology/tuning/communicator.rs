//! The model's inputs, and the communicator that NCCL makes of them by merging the nodes' graphs.

use super::choices::Algorithm;
use crate::Collective;
use crate::error::ModelError;
use crate::topology::bandwidth::Maker;
use crate::topology::path_type::PathType;
use crate::topology::release::Version;

/// The speed that NCCL gives a graph when its search finds no route.
const PLACEHOLDER_GBS: f32 = 0.1;

/// What the model needs of one node's graph: all that a log's `Pattern` line says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GraphSummary {
    /// NCCL's number for the pattern.
    pub pattern: u8,
    /// How many channels it has.
    pub channels: u32,
    /// Of each channel, within the node.
    pub speed_intra_gbs: f32,
    /// Of each channel, to the network.
    pub speed_inter_gbs: f32,
    /// What its network device reports; most report 0.
    pub latency_inter_us: f32,
    /// The worst path within the node.
    pub type_intra: PathType,
    /// The worst path to the network.
    pub type_inter: PathType,
    /// Whether all channels take one order.
    pub same_channels: bool,
}

impl GraphSummary {
    pub(super) fn has_route(&self) -> bool {
        self.speed_intra_gbs > PLACEHOLDER_GBS
    }
}

/// The graphs of each distinct node of a job, with rank 0's first.
#[derive(Clone, Debug, Default)]
pub struct JobGraphs {
    /// One for each node.
    pub rings: Vec<GraphSummary>,
    /// Likewise.
    pub trees: Vec<GraphSummary>,
    /// NVLS is off unless there are as many of these as rings.
    pub nvls: Vec<GraphSummary>,
}

/// A job's size and hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The communicator's ranks.
    pub ranks: u32,
    /// NCCL's nodes: hosts, or the groups into which it splits them.
    pub nodes: u32,
    /// The oldest GPU's compute capability, like 90.
    pub lowest_sm: i64,
    /// Whether the GPUs differ in it.
    pub has_mixed_gpus: bool,
    /// Who made the CPUs.
    pub cpu_maker: Maker,
    /// Whether they have several makers.
    pub has_mixed_cpus: bool,
}

/// The collectives that the model tells apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Traffic {
    AllReduce,
    /// All-gather and reduce-scatter, where each rank has a share of the buffer.
    Shares,
    /// Broadcast and reduce, which have a root.
    Rooted,
}

impl Traffic {
    pub fn of(collective: Collective) -> Result<Self, ModelError> {
        match collective {
            Collective::AllReduce => Ok(Self::AllReduce),
            Collective::AllGather | Collective::ReduceScatter => Ok(Self::Shares),
            Collective::Broadcast | Collective::Reduce => Ok(Self::Rooted),
            other => Err(ModelError::Collective { name: other.name() }),
        }
    }
}

pub(super) struct Communicator {
    pub shape: Shape,
    /// Whether the rules are those of 2.30.7, and not of 2.22.3.
    pub is_2_30: bool,
    pub ring: GraphSummary,
    tree: GraphSummary,
    nvls: Option<GraphSummary>,
}

impl Communicator {
    pub fn merge(graphs: &JobGraphs, shape: Shape, version: Version) -> Result<Self, ModelError> {
        let Shape { ranks, nodes, .. } = shape;
        if nodes == 0 || nodes > ranks {
            return Err(ModelError::Nodes { ranks, nodes });
        }
        if ranks == 1 {
            return Err(ModelError::LoneRank);
        }
        let is_2_30 = version.nearest_searched().is_at_least(30, 0);
        let mut ring = weakest(&graphs.rings).ok_or(ModelError::MissingGraph)?;
        let mut tree = weakest(&graphs.trees).ok_or(ModelError::MissingGraph)?;
        ring.channels = ring.channels.min(tree.channels);
        tree.channels = ring.channels;
        if is_2_30 {
            tree.pattern = graphs.trees.iter().map(|graph| graph.pattern).fold(0, u8::max);
        }
        let nvls = weakest(&graphs.nvls).filter(|_| graphs.nvls.len() >= graphs.rings.len());
        Ok(Self { shape, is_2_30, ring, tree, nvls })
    }

    /// The graph that an algorithm runs on, or `None` if it cannot run this collective here.
    pub fn graph_for(&self, algorithm: Algorithm, traffic: Traffic) -> Option<&GraphSummary> {
        let nvls = self.nvls.as_ref().filter(|graph| !self.is_2_30 || graph.channels >= 2);
        let has_pat = self.is_2_30 && self.has_one_rank_per_node() && self.shape.lowest_sm >= 60;
        match (algorithm, traffic) {
            (Algorithm::Ring, _) => Some(&self.ring),
            (Algorithm::Tree, Traffic::AllReduce) => Some(&self.tree),
            (Algorithm::Nvls, Traffic::AllReduce | Traffic::Shares) if !self.is_networked() => nvls,
            (Algorithm::NvlsTree, Traffic::AllReduce) if self.is_networked() => nvls,
            (Algorithm::Pat, Traffic::Shares) if has_pat => Some(&self.tree),
            _ => None,
        }
    }

    /// LL128 needs hardware that keeps 128-byte stores whole.
    pub fn is_safe_for_ll128(&self, graph: &GraphSummary) -> bool {
        let Shape { lowest_sm, has_mixed_gpus, .. } = self.shape;
        let worst_inter = if lowest_sm >= 90 { PathType::Pxn } else { PathType::Pxb };
        let has_safe_gpus = if self.is_2_30 {
            lowest_sm >= 90 || (lowest_sm >= 70 && !has_mixed_gpus)
        } else {
            matches!(lowest_sm, 70 | 80 | 90) && !has_mixed_gpus
        };
        has_safe_gpus && graph.type_intra <= PathType::Nvb && graph.type_inter <= worst_inter
    }

    /// The communicator's channels, which are copies of the ring's.
    pub fn channels(&self) -> u32 {
        let most = if self.is_2_30 { 64 } else { 32 };
        let mut channels = self.ring.channels.saturating_mul(2).min(most);
        let sm = self.shape.lowest_sm;
        let has_fast_gpus = sm == 90 || (self.is_2_30 && sm > 90);
        if channels < 16 && self.is_networked() && has_fast_gpus && self.ring.speed_intra_gbs > 45.0
        {
            channels *= 2;
        }
        if !self.is_2_30 && self.nvls.is_some() {
            channels = channels.max(16);
        }
        channels
    }

    pub fn is_networked(&self) -> bool {
        self.shape.nodes > 1
    }

    pub fn has_one_rank_per_node(&self) -> bool {
        self.shape.ranks == self.shape.nodes
    }

    pub fn ranks_per_node(&self) -> f32 {
        self.shape.ranks as f32 / self.shape.nodes as f32
    }

    /// The steps of a ring.
    pub fn steps(&self, traffic: Traffic) -> f32 {
        let ranks = self.shape.ranks as f32;
        match traffic {
            Traffic::AllReduce => 2.0 * (ranks - 1.0),
            Traffic::Shares => ranks - 1.0,
            Traffic::Rooted => ranks,
        }
    }
}

/// The worst of each property. The pattern and the latency stay the first graph's.
fn weakest(graphs: &[GraphSummary]) -> Option<GraphSummary> {
    graphs.iter().copied().reduce(|merged, graph| GraphSummary {
        channels: merged.channels.min(graph.channels),
        speed_intra_gbs: merged.speed_intra_gbs.min(graph.speed_intra_gbs),
        speed_inter_gbs: merged.speed_inter_gbs.min(graph.speed_inter_gbs),
        type_intra: merged.type_intra.max(graph.type_intra),
        type_inter: merged.type_inter.max(graph.type_inter),
        same_channels: merged.same_channels && graph.same_channels,
        ..merged
    })
}
