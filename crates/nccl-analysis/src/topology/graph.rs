//! NCCL's graph of a topology: vertices, and directed edges that each have a bandwidth.
//!
//! Searches break ties by the order of a kind's vertices and of a vertex's edges, so every change
//! here keeps both as NCCL would have them. A vertex is known by its index in `vertices`.

use strum::{EnumCount, IntoStaticStr};

use super::element::Element;
use super::node::{Node, NodeKind};

/// What an edge is made of: NCCL's link types.
#[derive(Clone, Copy, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Wire {
    /// Within a device.
    Loc,
    Nvl,
    C2c,
    Pci,
    /// Between CPUs.
    Sys,
    /// From a NIC to its port.
    Net,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub to: usize,
    pub wire: Wire,
    pub gbs: f32,
}

#[derive(Clone)]
pub(super) struct Vertex<'a> {
    pub node: Node,
    pub element: &'a Element<'a>,
    pub edges: Vec<Edge>,
    /// The vertex that has this one's links: a GPU's DEV where there is one, and otherwise itself.
    pub card: usize,
    /// Its parent in the PCI tree.
    pub uplink: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Graph<'a> {
    pub vertices: Vec<Vertex<'a>>,
    by_kind: [Vec<usize>; NodeKind::COUNT],
}

impl<'a> Graph<'a> {
    /// A kind's vertices, in the order of their creation.
    pub fn of(&self, kind: NodeKind) -> &[usize] {
        &self.by_kind[kind as usize]
    }

    pub fn node(&self, vertex: usize) -> Node {
        self.vertices[vertex].node
    }

    pub fn element(&self, vertex: usize) -> &'a Element<'a> {
        self.vertices[vertex].element
    }

    pub fn find(&self, node: Node) -> Option<usize> {
        self.of(node.kind).iter().copied().find(|&vertex| self.node(vertex) == node)
    }

    pub fn create(&mut self, node: Node, element: &'a Element<'a>) -> usize {
        let index = self.vertices.len();
        self.vertices.push(Vertex { node, element, edges: Vec::new(), card: index, uplink: None });
        self.by_kind[node.kind as usize].push(index);
        index
    }

    /// Adds an edge in one direction. Equal edges add up, and one moves ahead of all that are slower.
    pub fn connect(&mut self, from: usize, to: usize, wire: Wire, gbs: f32) {
        let edges = &mut self.vertices[from].edges;
        let existing = edges.iter().position(|edge| edge.to == to && edge.wire == wire);
        let place = existing.unwrap_or_else(|| {
            edges.push(Edge { to, wire, gbs: 0.0 });
            edges.len() - 1
        });
        edges[place].gbs += gbs;
        let last_as_fast = edges[..place].iter().rposition(|edge| edge.gbs >= edges[place].gbs);
        let new_place = last_as_fast.map_or(0, |index| index + 1);
        edges[new_place..=place].rotate_right(1);
    }

    /// Adds an edge in each direction.
    pub fn join(&mut self, one: usize, other: usize, wire: Wire, gbs: f32) {
        self.connect(one, other, wire, gbs);
        self.connect(other, one, wire, gbs);
    }

    /// Joins a device to its parent in the PCI tree.
    pub fn hang(&mut self, child: usize, parent: usize, gbs: f32) {
        self.join(child, parent, Wire::Pci, gbs);
        self.vertices[child].uplink = Some(parent);
    }

    /// Gives a switch's edges to its parent. Its vertex stays, with no edge from or to it.
    pub fn merge_into_parent(&mut self, child: usize, parent: usize) {
        for edge in std::mem::take(&mut self.vertices[child].edges) {
            if edge.to == parent {
                continue;
            }
            self.vertices[parent].edges.push(edge);
            let neighbour = &mut self.vertices[edge.to];
            if let Some(way_back) = neighbour.edges.iter_mut().find(|edge| edge.to == child) {
                way_back.to = parent;
            }
            if neighbour.uplink == Some(child) {
                neighbour.uplink = Some(parent);
            }
        }
        for vertex in &mut self.vertices {
            vertex.edges.retain(|edge| edge.to != child);
        }
    }

    /// Takes a vertex out of its kind, and its edges away. The other vertices keep their indices.
    pub fn remove(&mut self, removed: usize) {
        let kind = self.node(removed).kind;
        self.by_kind[kind as usize].retain(|&vertex| vertex != removed);
        self.vertices[removed].edges.clear();
        for vertex in &mut self.vertices {
            vertex.edges.retain(|edge| edge.to != removed);
        }
    }

    /// Makes searches try every other edge before the one that leads up the PCI tree.
    pub fn put_uplinks_last(&mut self) {
        for vertex in &mut self.vertices {
            let leads_up = |edge: &Edge| Some(edge.to) == vertex.uplink && edge.wire == Wire::Pci;
            if let Some(place) = vertex.edges.iter().position(leads_up) {
                vertex.edges[place..].rotate_left(1);
            }
        }
    }
}
