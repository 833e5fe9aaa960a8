//! Writes graphs as `NCCL_GRAPH_DUMP_FILE` has them and `NCCL_GRAPH_FILE` reads them.

use super::edition::Edition;
use super::found::{Channel, Graphs, SearchedGraph};
use crate::topology::element::Element;
use crate::topology::node::{Node, NodeKind};

impl Graphs {
    /// The graph file of the group with this lowest rank.
    ///
    /// `None` if there is no such group, or if its ring or tree has no route.
    pub fn to_xml(&self, group: i64) -> Option<String> {
        let mut root = named("graphs");
        root.set("version", 1);
        for graph in self.graphs.iter().filter(|graph| graph.group == group) {
            if !graph.has_route {
                return None;
            }
            root.children.push(graph_element(graph, Edition::of(self.version)));
        }
        (!root.children.is_empty()).then(|| root.to_string())
    }
}

fn named(name: &'static str) -> Element<'static> {
    Element { name: name.into(), ..Element::default() }
}

fn graph_element(graph: &SearchedGraph, edition: Edition) -> Element<'static> {
    let mut element = named("graph");
    element.set("id", graph.kind.id());
    element.set("pattern", graph.pattern as u8);
    element.set("crossnic", graph.cross_nic);
    element.set("nchannels", graph.channels.len());
    element.set("speedintra", graph.speed_intra_gbs);
    element.set("speedinter", graph.speed_inter_gbs);
    element.set("latencyinter", graph.latency_inter_us);
    element.set("typeintra", graph.type_intra.name());
    element.set("typeinter", graph.type_inter.name());
    element.set("samechannels", u8::from(graph.same_channels));
    element.children.extend(graph.channels.iter().map(|channel| channel_element(channel, edition)));
    element
}

fn channel_element(channel: &Channel, edition: Edition) -> Element<'static> {
    let mut element = named("channel");
    element.children.extend(channel.net_in.map(|net| device("net", net)));
    for gpu in &channel.gpus {
        let mut child = device("gpu", Node::new(NodeKind::Gpu, gpu.node.host, gpu.dev));
        if edition == Edition::V2_30 {
            child.set("rank", gpu.rank);
        }
        element.children.push(child);
    }
    element.children.extend(channel.net_out.map(|net| device("net", net)));
    element
}

/// With its prefix, `dev` means the same to the releases that read it as decimal and as hexadecimal.
fn device(name: &'static str, node: Node) -> Element<'static> {
    let mut element = named(name);
    match node.packed() {
        0 => element.set("dev", 0),
        number => element.set("dev", format!("{number:#x}")),
    }
    element
}
