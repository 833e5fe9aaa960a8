//! Sends traffic through a CPU where it may not go directly, and through a GPU where that is better.
//!
//! P2P is direct traffic between two GPUs, and GDR (GPUDirect RDMA) between a GPU and a NIC. The
//! table changes in place, so each decision sees those before it, and their order matters.

use super::choices::Choices;
use super::table::{Route, Table, Trail};
use crate::topology::bandwidth::Maker;
use crate::topology::graph::Graph;
use crate::topology::node::NodeKind;
use crate::topology::path_type::PathType;
use crate::topology::release::Release;
use crate::topology::settings::Settings;

pub(super) fn apply(table: &mut Table, graph: &Graph, release: &Release, settings: &Settings) {
    let mut router = Router { table, graph, release, settings };
    router.limit_p2p();
    if settings.allows_net_within_host {
        router.prefer_network();
    }
    if release.has_p2c {
        for &gpu in graph.of(NodeKind::Gpu) {
            router.mark_p2c(gpu);
        }
    }
    for &net in graph.of(NodeKind::Net) {
        for &gpu in graph.of(NodeKind::Gpu) {
            if release.has_pxn && settings.allows_pxn {
                router.try_relay(gpu, net);
            }
            router.limit_gdr(gpu, net);
        }
    }
}

struct Router<'r> {
    table: &'r mut Table,
    graph: &'r Graph<'r>,
    release: &'r Release,
    settings: &'r Settings,
}

impl Router<'_> {
    fn choices(&self) -> Choices<'_> {
        Choices { table: self.table, graph: self.graph, release: self.release }
    }

    /// Replaces a route with the two that meet at `middle`.
    fn send_via(&mut self, from: usize, middle: usize, to: usize) {
        let first = self.table[(from, middle)];
        let second = self.table[(middle, to)];
        let relay = (self.graph.node(middle).kind == NodeKind::Gpu).then_some(middle as u32);
        let kind = match (first.kind.min(second.kind), first.kind.max(second.kind)) {
            _ if relay.is_some() => PathType::Pxn,
            (PathType::C2c, PathType::Phb) if self.release.has_p2c => PathType::P2c,
            (_, worse) => worse,
        };
        let hops = first.hops + second.hops;
        let gbs = first.gbs.min(second.gbs);
        let joined = Trail::Joined { first: first.trail, second: second.trail };
        let trail = Some(self.table.record(joined));
        self.table[(from, to)] = Route { hops, gbs, kind, relay, trail };
    }

    fn limit_p2p(&mut self) {
        let level = self.settings.p2p_level.unwrap_or_else(|| self.default_p2p_level());
        let gpus = self.graph.of(NodeKind::Gpu);
        for &to in gpus {
            let cpu = self.choices().cpu_of(to);
            for &from in gpus {
                if self.table[(from, to)].kind > level {
                    self.send_via(from, cpu, to);
                }
            }
        }
    }

    /// Gives the type NET to the route between two GPUs that both have a faster NET nearby.
    fn prefer_network(&mut self) {
        let gpus = self.graph.of(NodeKind::Gpu);
        let net_speeds: Vec<f32> = gpus.iter().map(|&gpu| self.fastest_near_net(gpu)).collect();
        for (&from, from_gbs) in gpus.iter().zip(&net_speeds) {
            for (&to, &to_gbs) in gpus.iter().zip(&net_speeds) {
                let route = &mut self.table[(from, to)];
                let is_relayed = route.kind == PathType::Nvb;
                if from != to && !is_relayed && from_gbs.min(to_gbs) > route.gbs {
                    route.kind = PathType::Net;
                }
            }
        }
    }

    fn fastest_near_net(&self, gpu: usize) -> f32 {
        let routes = self.graph.of(NodeKind::Net).iter().map(|&net| self.table[(gpu, net)]);
        let near_routes = routes.filter(|route| route.kind <= PathType::Pxb);
        near_routes.map(|route| route.gbs).fold(0.0, f32::max)
    }

    fn default_p2p_level(&self) -> PathType {
        let first_cpu = self.graph.of(NodeKind::Cpu)[0];
        let maker = Maker::of(self.graph.element(first_cpu));
        let may_cross_cpus = if self.release.has_narrow_p2p {
            maker == Maker::Amd && self.graph.of(self.release.card_kind()).len() <= 2
        } else {
            !matches!(maker, Maker::Intel | Maker::Arm | Maker::Zhaoxin)
        };
        if may_cross_cpus { PathType::Sys } else { PathType::Pxb }
    }

    /// Gives the better type P2C to the routes between a GPU and the NETs of its C2C-linked CPU.
    fn mark_p2c(&mut self, gpu: usize) {
        let cpu = self.choices().cpu_of(gpu);
        if self.table[(gpu, cpu)].kind != PathType::C2c {
            return;
        }
        for net in self.choices().best(gpu, NodeKind::Net) {
            if self.table[(net, cpu)].kind == PathType::Phb {
                for ends in [(gpu, net), (net, gpu)] {
                    self.table[ends].kind = self.table[ends].kind.min(PathType::P2c);
                }
            }
        }
    }

    /// Makes the route PXN if the NET's relay is of use to this GPU.
    fn try_relay(&mut self, gpu: usize, net: usize) {
        let helps = |&relay: &usize| self.relay_helps(relay, gpu, net);
        // Finding the relay costs far more than asking whether any GPU could serve.
        if self.graph.of(NodeKind::Gpu).iter().any(helps)
            && let Some(relay) = self.choices().relay_of(net).filter(helps)
        {
            self.send_via(gpu, relay, net);
        }
    }

    fn relay_helps(&self, relay: usize, gpu: usize, net: usize) -> bool {
        let direct = self.table[(gpu, net)];
        let relayed = self.table[(relay, net)];
        let worst_direct = if self.release.has_p2c { PathType::Pxn } else { PathType::Pxb };
        relay != gpu
            && self.graph.node(relay).host == self.graph.node(gpu).host
            && self.table[(relay, gpu)].kind <= PathType::Nvl
            && relayed.kind <= self.worst_near_type()
            && (!self.release.has_p2c || self.allows_gdr(relay, net))
            && (relayed.gbs > direct.gbs || direct.kind > worst_direct)
    }

    /// The worst type by which a GPU still counts as near a NET.
    fn worst_near_type(&self) -> PathType {
        if self.release.has_p2c { PathType::P2c } else { PathType::Pxb }
    }

    fn allows_gdr(&self, gpu: usize, net: usize) -> bool {
        let supports_gdr =
            |vertex| self.graph.element(vertex).int("gdr").is_some_and(|gdr| gdr != 0);
        let sender = self.table[(gpu, net)].relay.map_or(gpu, |relay| relay as usize);
        let level = self.settings.gdr_level.unwrap_or(self.worst_near_type());
        supports_gdr(gpu) && supports_gdr(net) && self.table[(sender, net)].kind <= level
    }

    fn limit_gdr(&mut self, gpu: usize, net: usize) {
        let crosses_cpu = self.table[(gpu, net)].kind >= PathType::Phb;
        if (crosses_cpu && self.release.gdr_spares_far_paths) || self.allows_gdr(gpu, net) {
            return;
        }
        let cpu = self.choices().cpu_of(gpu);
        self.send_via(net, cpu, gpu);
        self.send_via(gpu, cpu, net);
    }
}
