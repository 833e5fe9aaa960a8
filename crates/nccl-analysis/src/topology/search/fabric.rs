//! The *fabric*: all that a search reads about one group, worked out once so that no step has to.
//!
//! GPUs and NETs are known by their index within their kind, which is their order in the file.

use std::cmp::Reverse;

use super::edition::Edition;
use super::found::ChannelGpu;
use super::groups::Group;
use super::links::{Leg, Link, Wiring};
use super::nets::{self, Net, NetList};
use super::plan::Plan;
use crate::topology::bandwidth::{LOCAL_GBS, Maker};
use crate::topology::graph::{Graph, Wire};
use crate::topology::node::NodeKind;
use crate::topology::paths::choices::Choices;
use crate::topology::paths::table::Table;
use crate::topology::paths::{self, shortest};

pub(super) struct Fabric {
    pub edition: Edition,
    pub is_networked: bool,
    pub gpus: Vec<Gpu>,
    pub nets: Vec<Net>,
    pub links: Vec<Link>,
    /// By GPU. Empty without NVSwitches.
    pub switch_legs: Vec<SwitchLegs>,
    /// The NETs by which a channel may enter.
    pub entries: NetList,
    pub lowest_sm: i64,
    pub first_cpu: Maker,
    /// The GPUs, and from 2.30 also those of other groups.
    pub card_count: usize,
    /// The fastest route that a channel could need.
    pub peak_gbs: f32,
    /// The most that any one GPU can send.
    pub total_gbs: f32,
}

pub(super) struct Gpu {
    pub name: ChannelGpu,
    pub to_gpus: Vec<Leg>,
    pub to_nets: Vec<Leg>,
    /// The other GPUs that it reaches, nearest first.
    pub peers: Vec<usize>,
    pub pci_links: Option<[usize; 2]>,
    /// The NET that it prefers on each channel.
    pub picks: Vec<usize>,
    /// The NETs by which a channel may leave from it.
    pub exits: NetList,
}

pub(super) struct SwitchLegs {
    pub from_switch: Leg,
    pub to_switch: Leg,
}

impl Fabric {
    pub fn new(whole: &Graph, group: &Group, plan: &Plan) -> Self {
        let Plan { release, settings, edition, .. } = plan;
        let graph = &group.trim(whole, *edition);
        let mut table = paths::route(graph, release, settings);
        if !group.is_networked {
            shortest::add_routes_to_cards(&mut table, graph, release, settings);
        }
        let choices = Choices { table: &table, graph, release };
        let wiring = Wiring::new(graph, &table, release.card_kind());
        let gpu_count = graph.of(NodeKind::Gpu).len();
        let gpus: Vec<Gpu> =
            (0..gpu_count).map(|index| Gpu::new(index, &choices, &wiring)).collect();

        let cards = graph.of(release.card_kind());
        let (peak_gbs, total_gbs) = if group.is_networked {
            (peak_gbs(&table, cards, graph.of(NodeKind::Net)), total_gbs(graph, cards))
        } else if gpu_count > 1 {
            (peak_gbs(&table, cards, cards), total_gbs(graph, cards))
        } else {
            (LOCAL_GBS, LOCAL_GBS)
        };
        let sms = cards.iter().filter_map(|&card| graph.element(card).int("sm"));
        Self {
            edition: *edition,
            is_networked: group.is_networked,
            nets: nets::all(&choices, &wiring, *edition),
            switch_legs: switch_legs(graph, &wiring),
            entries: entries(&gpus, graph, plan),
            lowest_sm: sms.min().unwrap_or(0),
            first_cpu: Maker::of(graph.element(graph.of(NodeKind::Cpu)[0])),
            card_count: cards.len(),
            peak_gbs,
            total_gbs,
            gpus,
            links: wiring.links,
        }
    }

    pub fn has_switch(&self) -> bool {
        !self.switch_legs.is_empty()
    }
}

impl Gpu {
    fn new(index: usize, choices: &Choices, wiring: &Wiring) -> Self {
        let graph = choices.graph;
        let vertex = graph.of(NodeKind::Gpu)[index];
        let legs_to = |kind| -> Vec<Leg> {
            graph.of(kind).iter().map(|&to| wiring.leg(vertex, to)).collect()
        };
        let to_gpus = legs_to(NodeKind::Gpu);
        let to_nets = legs_to(NodeKind::Net);
        // Of equally near peers, those that follow it in the file come first.
        let others = (index + 1..to_gpus.len()).chain(0..index);
        let mut peers: Vec<usize> = others.filter(|&peer| to_gpus[peer].hops > 0).collect();
        peers.sort_by_key(|&peer| distance(&to_gpus[peer]));
        let picks = nets::picks(choices, vertex);
        let number = |name| graph.element(vertex).int(name).unwrap_or(0);
        Self {
            name: ChannelGpu { node: graph.node(vertex), rank: number("rank"), dev: number("dev") },
            exits: NetList::new(&picks, &[&to_nets], choices.release.most_channels),
            pci_links: wiring.pci_links(vertex),
            to_gpus,
            to_nets,
            peers,
            picks,
        }
    }
}

/// Orders legs by their bandwidth in whole numbers, and then by their hops.
pub(super) fn distance(leg: &Leg) -> (Reverse<i32>, u32) {
    (Reverse(leg.gbs as i32), leg.hops)
}

fn switch_legs(graph: &Graph, wiring: &Wiring) -> Vec<SwitchLegs> {
    let Some(&switch) = graph.of(NodeKind::Nvs).first() else { return Vec::new() };
    let legs = |&gpu| SwitchLegs {
        from_switch: wiring.leg(switch, gpu),
        to_switch: wiring.leg(gpu, switch),
    };
    graph.of(NodeKind::Gpu).iter().map(legs).collect()
}

fn entries(gpus: &[Gpu], graph: &Graph, plan: &Plan) -> NetList {
    let has_several_hosts = graph.of(NodeKind::Cpu).iter().any(|&cpu| graph.node(cpu).host > 0);
    let mut picks = Vec::new();
    if plan.edition == Edition::V2_30 && has_several_hosts {
        for channel in 0..plan.release.most_channels {
            picks.extend(gpus.iter().filter_map(|gpu| gpu.picks.get(channel)));
        }
    } else {
        picks.extend(gpus.iter().flat_map(|gpu| &gpu.picks));
    }
    let legs: Vec<&[Leg]> = gpus.iter().map(|gpu| gpu.to_nets.as_slice()).collect();
    NetList::new(&picks, &legs, plan.release.most_channels)
}

fn peak_gbs(table: &Table, cards: &[usize], targets: &[usize]) -> f32 {
    let routes = cards.iter().flat_map(|&card| targets.iter().map(move |&to| table[(card, to)]));
    routes.filter(|route| route.hops > 0).map(|route| route.gbs).fold(0.0, f32::max)
}

fn total_gbs(graph: &Graph, cards: &[usize]) -> f32 {
    let mut total: f32 = 0.0;
    for &card in cards {
        for wire in [Wire::Nvl, Wire::Pci] {
            let edges = graph.vertices[card].edges.iter().filter(|edge| edge.wire == wire);
            total = total.max(edges.map(|edge| edge.gbs).sum());
        }
    }
    total
}
