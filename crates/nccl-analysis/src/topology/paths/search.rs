//! The search outward from every target.

use std::ops::{Index, IndexMut};

use super::PathType::{self, *};
use super::graph::{Edge, Graph, Wire};
use super::settings::Settings;
use crate::topology::NodeKind;
use crate::topology::rules::{LOCAL_GBS, Rules};

pub(super) const TARGETS: [NodeKind; 4] =
    [NodeKind::Gpu, NodeKind::Nvs, NodeKind::Cpu, NodeKind::Net];

#[derive(Clone, Copy)]
pub(super) struct Route {
    pub hops: u32,
    pub gbs: f32,
    pub kind: PathType,
    /// The GPU that a PXN route goes through.
    pub relay: Option<u32>,
}

const UNREACHED: Route = Route { hops: 0, gbs: 0.0, kind: Dis, relay: None };

/// The routes from every vertex to every target, indexed by `(from, to)`.
pub(super) struct Table {
    /// By target; empty for other vertices.
    routes: Vec<Vec<Route>>,
    /// NCCL keeps a vertex's routes to a kind only once a search from that kind has come by.
    touched: Vec<[bool; NodeKind::ALL.len()]>,
}

impl Table {
    pub fn has_entries(&self, from: usize, kind: NodeKind) -> bool {
        self.touched[from][kind as usize]
    }
}

impl Index<(usize, usize)> for Table {
    type Output = Route;

    fn index(&self, (from, to): (usize, usize)) -> &Route {
        &self.routes[to][from]
    }
}

impl IndexMut<(usize, usize)> for Table {
    fn index_mut(&mut self, (from, to): (usize, usize)) -> &mut Route {
        &mut self.routes[to][from]
    }
}

pub(super) fn all(graph: &Graph, rules: &Rules, settings: &Settings) -> Table {
    let count = graph.vertices.len();
    let mut table =
        Table { routes: vec![Vec::new(); count], touched: vec![Default::default(); count] };
    for kind in TARGETS {
        graph.of(kind).iter().for_each(|&target| table.routes[target] = vec![UNREACHED; count]);
        for &target in graph.of(kind) {
            if rules.unreached_is_local && !table.has_entries(target, kind) {
                graph.of(kind).iter().for_each(|&other| table[(target, other)].kind = Loc);
            }
            Search { graph, rules, target, nvb: rules.nvb && settings.nvb }.run(&mut table);
        }
    }
    table
}

struct Search<'s> {
    graph: &'s Graph<'s>,
    rules: &'s Rules,
    target: usize,
    nvb: bool,
}

impl Search<'_> {
    fn kind(&self, vertex: usize) -> NodeKind {
        self.graph.vertices[vertex].node.kind
    }

    fn run(&self, table: &mut Table) {
        let (routes, kind) = (&mut table.routes[self.target], self.kind(self.target) as usize);
        routes[self.target] = Route { gbs: LOCAL_GBS, kind: Loc, ..UNREACHED };
        table.touched[self.target][kind] = true;
        let (mut frontier, mut next) = (vec![self.target], Vec::new());
        while !frontier.is_empty() {
            for from in frontier.drain(..) {
                for edge in &self.graph.vertices[from].edges {
                    table.touched[edge.to][kind] = true;
                    let here = routes[from];
                    let Some(step) = self.step(from, here, edge) else { continue };
                    let (gbs, kind) = (here.gbs.min(edge.gbs), here.kind.max(step));
                    let new = Route { hops: here.hops + 1, gbs, kind, relay: None };
                    if self.improves(new, routes[edge.to]) {
                        routes[edge.to] = new;
                        next.extend((!next.contains(&edge.to)).then_some(edge.to));
                    }
                }
            }
            std::mem::swap(&mut frontier, &mut next);
        }
    }

    /// The type of one more step, or `None` if it would pass through a GPU that may not be crossed.
    fn step(&self, from: usize, here: Route, edge: &Edge) -> Option<PathType> {
        let card = if self.rules.dev_nodes { NodeKind::Dev } else { NodeKind::Gpu };
        let ends = [self.kind(from), self.kind(edge.to)];
        let most_hops =
            1 + u32::from(self.rules.dev_nodes && self.kind(self.target) == NodeKind::Gpu);
        let own = from == self.graph.vertices[self.target].card;
        let onto_gpu = self.rules.dev_nodes && ends[1] == NodeKind::Gpu;
        let bridged =
            self.nvb && edge.wire == Wire::Nvl && ends[1] == card && here.hops <= most_hops;
        if ends[0] == card && !own && !onto_gpu && !bridged {
            return None;
        }
        Some(match edge.wire {
            _ if ends == [NodeKind::Pci; 2] => Pxb,
            Wire::Pci if ends.contains(&NodeKind::Cpu) => Phb,
            Wire::Pci => Pix,
            Wire::Nvl if ends[0] == card && here.kind == Nvl && here.hops == most_hops => Nvb,
            Wire::Nvl => Nvl,
            Wire::C2c => C2c,
            Wire::Sys => Sys,
            Wire::Loc | Wire::Net => Loc,
        })
    }

    fn improves(&self, new: Route, old: Route) -> bool {
        match self.rules.type_first {
            true => (new.kind, -new.gbs, new.hops) < (old.kind, -old.gbs, old.hops),
            false => new.gbs > old.gbs && (old.gbs == 0.0 || old.hops >= new.hops),
        }
    }
}
