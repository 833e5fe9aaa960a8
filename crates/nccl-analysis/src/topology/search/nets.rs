//! The NETs of a search: which share a port, which GPUs each leads to, and the order of trying them.
//!
//! GPUs and NETs are known by their index within their kind, unless a name says `vertex`.

use strum::VariantArray;

use super::edition::Edition;
use super::links::{Leg, Wiring};
use crate::topology::bandwidth::net_gbs;
use crate::topology::element::Element;
use crate::topology::node::{Node, NodeKind};
use crate::topology::path_type::PathType;
use crate::topology::paths::choices::Choices;

pub(super) struct Net {
    pub node: Node,
    /// The first NET of this name. Some files repeat a `dev`, and NCCL tells NETs apart by that.
    pub original: usize,
    /// The first NET with the same `guid` and `port`.
    pub port: usize,
    pub rail: Option<i64>,
    pub plane: Option<i64>,
    pub gbs: f32,
    pub latency_us: f32,
    pub to_gpus: Vec<Leg>,
    /// The GPU through which others reach it.
    pub relay: Option<usize>,
    /// The GPUs at which a channel from it may start freely.
    pub first_gpus: Vec<usize>,
}

pub(super) fn all(choices: &Choices, wiring: &Wiring, edition: Edition) -> Vec<Net> {
    let graph = choices.graph;
    let gpu_vertices = graph.of(NodeKind::Gpu);
    let net_vertices = graph.of(NodeKind::Net);
    let ports: Vec<Port> = net_vertices
        .iter()
        .map(|&net| Port::of(graph.node(net), graph.element(net), edition))
        .collect();
    let gpu_index = |vertex| gpu_vertices.iter().position(|&gpu| gpu == vertex);
    let mut nets = Vec::new();
    for (index, &vertex) in net_vertices.iter().enumerate() {
        let element = graph.element(vertex);
        let original = original_of(choices, vertex);
        let to_gpus: Vec<Leg> = gpu_vertices.iter().map(|&gpu| wiring.leg(vertex, gpu)).collect();
        let relay = choices.relay_of(net_vertices[original]).and_then(gpu_index);
        let first_gpus = match edition {
            Edition::V2_22 => fastest_and_nearest(&to_gpus),
            Edition::V2_30 => {
                let best = choices.best(vertex, NodeKind::Gpu).into_iter().filter_map(gpu_index);
                relay.into_iter().chain(best.filter(|&gpu| Some(gpu) != relay)).collect()
            }
        };
        let label =
            |name| element.int(name).filter(|&label| label >= 0 && edition == Edition::V2_30);
        let latency = element.get("latency").and_then(|text| text.trim().parse::<f32>().ok());
        nets.push(Net {
            node: graph.node(vertex),
            original,
            port: ports.iter().position(|port| *port == ports[index]).unwrap_or(index),
            rail: label("rail"),
            plane: label("plane"),
            gbs: net_gbs(element),
            latency_us: latency.filter(|latency| latency.is_finite()).unwrap_or(0.0),
            to_gpus,
            relay,
            first_gpus,
        });
    }
    nets
}

fn original_of(choices: &Choices, net_vertex: usize) -> usize {
    let graph = choices.graph;
    let mut nets = graph.of(NodeKind::Net).iter();
    let place = nets.position(|&other| graph.node(other) == graph.node(net_vertex));
    place.expect("a NET has its own name")
}

/// The NETs that a GPU picks, by channel.
pub(super) fn picks(choices: &Choices, gpu_vertex: usize) -> Vec<usize> {
    if choices.graph.of(NodeKind::Net).is_empty() {
        return Vec::new();
    }
    let vertices = choices.picks(gpu_vertex);
    let mut picks: Vec<usize> = vertices.into_iter().map(|net| original_of(choices, net)).collect();
    if let Some(last) = picks[1..].iter().position(|&pick| pick == picks[0]) {
        picks.truncate(last + 1);
    }
    picks
}

fn fastest_and_nearest(legs: &[Leg]) -> Vec<usize> {
    let top_gbs = legs.iter().map(|leg| leg.gbs).fold(0.0, f32::max);
    let fastest = (0..legs.len()).filter(|&gpu| legs[gpu].gbs == top_gbs);
    let fewest_hops = fastest.clone().map(|gpu| legs[gpu].hops).min();
    fastest.filter(|&gpu| Some(legs[gpu].hops) == fewest_hops).collect()
}

#[derive(PartialEq)]
struct Port {
    guid: u64,
    number: i64,
}

impl Port {
    fn of(node: Node, net: &Element, edition: Edition) -> Self {
        let guid = match (net.get("guid"), edition) {
            // Without the prefix 2.22 reads nothing, so all such NETs are one port to it.
            (Some(text), Edition::V2_22) => text.strip_prefix("0x").map_or(0, leading_hex),
            (Some(text), Edition::V2_30) => leading_hex(text.strip_prefix("0x").unwrap_or(text)),
            (None, Edition::V2_22) => node.id,
            (None, Edition::V2_30) => node.packed(),
        };
        Self { guid, number: net.int("port").unwrap_or(0) }
    }
}

fn leading_hex(text: &str) -> u64 {
    let digits = text.split(|character: char| !character.is_ascii_hexdigit()).next();
    u64::from_str_radix(digits.unwrap_or_default(), 16).unwrap_or(0)
}

/// NETs in the order of trying them: those that GPUs pick, and then the rest by their path's type.
pub(super) struct NetList {
    nets: Vec<usize>,
    /// By type, how many of the NETs are tried under that limit.
    lengths: Vec<usize>,
}

impl NetList {
    /// `legs` has each GPU's legs to the NETs, of which only the first `most_ranked` are looked at.
    pub fn new(picks: &[usize], legs: &[&[Leg]], most_ranked: usize) -> Self {
        let mut list = Self { nets: Vec::new(), lengths: Vec::new() };
        for &pick in picks {
            list.add(pick);
        }
        for &kind in PathType::VARIANTS {
            for to_nets in legs {
                for (net, leg) in to_nets.iter().enumerate().take(most_ranked) {
                    if leg.kind == kind {
                        list.add(net);
                    }
                }
            }
            list.lengths.push(list.nets.len());
        }
        list
    }

    fn add(&mut self, net: usize) {
        if !self.nets.contains(&net) {
            self.nets.push(net);
        }
    }

    pub fn within(&self, limit: PathType) -> &[usize] {
        &self.nets[..self.lengths[limit as usize]]
    }
}
