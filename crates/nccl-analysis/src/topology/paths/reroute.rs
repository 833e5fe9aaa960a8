//! Sends traffic through a CPU where P2P or GPUDirect is not allowed, and through a GPU for PXN.
//!
//! The table changes in place, so each decision sees those before it.

use super::PathType::*;
use super::graph::Graph;
use super::search::{Route, Table};
use super::settings::Settings;
use crate::topology::NodeKind::{self, Cpu, Gpu};
use crate::topology::rules::{Maker, Rules};

struct Router<'r> {
    table: &'r mut Table,
    graph: &'r Graph<'r>,
    rules: &'r Rules,
    settings: &'r Settings,
}

pub(super) fn all(table: &mut Table, graph: &Graph, rules: &Rules, settings: &Settings) {
    let mut router = Router { table, graph, rules, settings };
    router.p2p();
    if rules.p2c {
        graph.of(Gpu).iter().for_each(|&gpu| router.p2c(gpu));
    }
    for &net in graph.of(NodeKind::Net) {
        for &gpu in graph.of(Gpu) {
            if rules.pxn && settings.pxn {
                router.pxn(gpu, net);
            }
            router.gdr(gpu, net);
        }
    }
}

impl Router<'_> {
    fn via(&mut self, from: usize, middle: usize, to: usize) {
        let (first, second) = (self.table[(from, middle)], self.table[(middle, to)]);
        let relay = (self.graph.vertices[middle].node.kind == Gpu).then_some(middle as u32);
        let kind = match (first.kind.min(second.kind), first.kind.max(second.kind)) {
            _ if relay.is_some() => Pxn,
            (C2c, Phb) if self.rules.p2c => P2c,
            (_, worse) => worse,
        };
        let (hops, gbs) = (first.hops + second.hops, first.gbs.min(second.gbs));
        self.table[(from, to)] = Route { hops, gbs, kind, relay };
    }

    /// The targets of a kind with the most bandwidth, and among those the best type.
    fn best(&self, from: usize, kind: NodeKind) -> Vec<usize> {
        let worth = |to: usize| (-self.table[(from, to)].gbs, self.table[(from, to)].kind);
        let all = self.graph.of(kind).iter().copied();
        let top = all.clone().map(worth).reduce(|a, b| if b < a { b } else { a });
        all.filter(|&to| Some(worth(to)) == top).collect()
    }

    fn cpu(&self, gpu: usize) -> usize {
        let cpus = if self.rules.p2c { self.best(gpu, Cpu) } else { self.graph.of(Cpu).to_vec() };
        let hops = |cpu| self.table[(gpu, cpu)].hops;
        let nearer = |held, cpu| if hops(held) == 0 || hops(cpu) < hops(held) { cpu } else { held };
        cpus.into_iter().reduce(nearer).expect("every GPU lies below a CPU")
    }

    fn p2p(&mut self) {
        let gpus = self.graph.of(Gpu);
        let far = match Maker::of(self.graph.vertices[self.graph.of(Cpu)[0]].element) {
            maker if self.rules.narrow_p2p => maker == Maker::Amd && gpus.len() <= 2,
            maker => !matches!(maker, Maker::Intel | Maker::Arm | Maker::Zhaoxin),
        };
        let level = self.settings.p2p_level.unwrap_or(if far { Sys } else { Pxb });
        for &to in gpus {
            let cpu = self.cpu(to);
            for &from in gpus {
                if self.table[(from, to)].kind > level {
                    self.via(from, cpu, to);
                }
            }
        }
    }

    fn p2c(&mut self, gpu: usize) {
        let cpu = self.cpu(gpu);
        for net in self.best(gpu, NodeKind::Net) {
            if (self.table[(gpu, cpu)].kind, self.table[(net, cpu)].kind) == (C2c, Phb) {
                for ends in [(gpu, net), (net, gpu)] {
                    self.table[ends].kind = self.table[ends].kind.min(P2c);
                }
            }
        }
    }

    /// The NET that a GPU picks on each channel, until the picks repeat.
    fn picks(&self, gpu: usize) -> Vec<usize> {
        let nets = self.best(gpu, NodeKind::Net);
        let sharing = self.best(nets[0], Gpu).len().max(1);
        let mut start = self.graph.vertices[gpu].element.int("dev").unwrap_or(0) as usize;
        if self.rules.p2c {
            start %= sharing;
        }
        if nets.len().is_power_of_two() {
            start = start.reverse_bits().checked_shr(usize::BITS - nets.len().ilog2()).unwrap_or(0);
        }
        let turns = 0..nets.len().div_ceil(sharing).min(self.rules.channels);
        turns.map(|turn| nets[(start % nets.len() + turn) % nets.len()]).collect()
    }

    /// The first GPU to pick this NET, on the lowest channel.
    fn relay(&self, net: usize) -> Option<usize> {
        let gpus = if self.rules.relay_among_best {
            self.best(net, Gpu)
        } else {
            self.graph.of(Gpu).to_vec()
        };
        let channel = |gpu| Some((self.picks(gpu).iter().position(|&picked| picked == net)?, gpu));
        gpus.into_iter().filter_map(channel).min().map(|(_, gpu)| gpu)
    }

    fn pxn(&mut self, gpu: usize, net: usize) {
        let host = |vertex: usize| self.graph.vertices[vertex].node.host;
        let own = self.table[(gpu, net)];
        let (near, too_far) = if self.rules.p2c { (P2c, Pxn) } else { (Pxb, Pxb) };
        let helps = |&relay: &usize| {
            let other = self.table[(relay, net)];
            relay != gpu
                && host(relay) == host(gpu)
                && self.table[(relay, gpu)].kind <= Nvl
                && other.kind <= near
                && (!self.rules.p2c || self.allows_gdr(relay, net))
                && (other.gbs > own.gbs || own.kind > too_far)
        };
        // Finding the relay costs far more than asking whether any GPU could serve.
        if self.graph.of(Gpu).iter().any(helps)
            && let Some(relay) = self.relay(net).filter(helps)
        {
            self.via(gpu, relay, net);
        }
    }

    fn allows_gdr(&self, gpu: usize, net: usize) -> bool {
        let able = |vertex: usize| {
            self.graph.vertices[vertex].element.int("gdr").is_some_and(|gdr| gdr != 0)
        };
        let sender = self.table[(gpu, net)].relay.map_or(gpu, |relay| relay as usize);
        let level = self.settings.gdr_level.unwrap_or(if self.rules.p2c { P2c } else { Pxb });
        able(gpu) && able(net) && self.table[(sender, net)].kind <= level
    }

    fn gdr(&mut self, gpu: usize, net: usize) {
        let spared = self.rules.gdr_spares_far_paths && self.table[(gpu, net)].kind >= Phb;
        if !spared && !self.allows_gdr(gpu, net) {
            let cpu = self.cpu(gpu);
            self.via(net, cpu, gpu);
            self.via(gpu, cpu, net);
        }
    }
}
