//! What NCCL reads off a table of routes: a GPU's CPU, the NETs that it picks, and a NET's relay.
//!
//! Nothing here changes the table, so the answers hold for it as it is, rerouted or not.

use super::table::Table;
use crate::topology::graph::Graph;
use crate::topology::node::NodeKind;
use crate::topology::release::Release;

pub(in crate::topology) struct Choices<'c> {
    pub table: &'c Table,
    pub graph: &'c Graph<'c>,
    pub release: &'c Release,
}

impl Choices<'_> {
    /// The targets of a kind with the most bandwidth, and among those the best type.
    pub fn best(&self, from: usize, kind: NodeKind) -> Vec<usize> {
        let cost = |to: usize| {
            let route = self.table[(from, to)];
            (-route.gbs, route.kind)
        };
        let targets = self.graph.of(kind).iter().copied();
        let costs = targets.clone().map(cost);
        let lowest = costs.reduce(|lowest, other| if other < lowest { other } else { lowest });
        targets.filter(|&to| Some(cost(to)) == lowest).collect()
    }

    /// The CPU through which a GPU's traffic goes when it may not go directly.
    pub fn cpu_of(&self, gpu: usize) -> usize {
        let cpus = if self.release.has_p2c {
            self.best(gpu, NodeKind::Cpu)
        } else {
            self.graph.of(NodeKind::Cpu).to_vec()
        };
        let hops = |cpu| self.table[(gpu, cpu)].hops;
        // No hops means no route.
        let nearer = |held, cpu| if hops(held) == 0 || hops(cpu) < hops(held) { cpu } else { held };
        cpus.into_iter().reduce(nearer).expect("every GPU lies below a CPU")
    }

    /// The NET that a GPU picks on each channel, until the picks repeat. The graph must have a NET.
    pub fn picks(&self, gpu: usize) -> Vec<usize> {
        let nets = self.best(gpu, NodeKind::Net);
        let sharing_gpus = self.best(nets[0], NodeKind::Gpu).len().max(1);
        let mut first = self.graph.element(gpu).int("dev").unwrap_or(0) as usize;
        if self.release.has_p2c {
            first %= sharing_gpus;
        }
        if nets.len().is_power_of_two() {
            first = mirror_bits(first, nets.len().ilog2());
        }
        first %= nets.len();
        let channels = nets.len().div_ceil(sharing_gpus).min(self.release.most_channels);
        (0..channels).map(|channel| nets[(first + channel) % nets.len()]).collect()
    }

    /// The GPU through which others reach a NET: the first to pick it, on the lowest channel.
    pub fn relay_of(&self, net: usize) -> Option<usize> {
        let gpus = if self.release.relays_among_best {
            self.best(net, NodeKind::Gpu)
        } else {
            self.graph.of(NodeKind::Gpu).to_vec()
        };
        let with_channel = |gpu| {
            let channel = self.picks(gpu).iter().position(|&pick| pick == net)?;
            Some((channel, gpu))
        };
        let (_, relay) = gpus.into_iter().filter_map(with_channel).min()?;
        Some(relay)
    }
}

/// The lowest bits of a number in reverse order, which spreads neighbouring GPUs over distant NETs.
fn mirror_bits(number: usize, bits: u32) -> usize {
    number.reverse_bits().checked_shr(usize::BITS - bits).unwrap_or(0)
}
