//! The table of routes between a graph's vertices, which the searches fill and later steps read.

use std::ops::{Index, IndexMut};

use strum::EnumCount;

use crate::topology::graph::{Graph, Wire};
use crate::topology::node::NodeKind;
use crate::topology::path_type::PathType;

/// The kinds that routes lead to, in the order of NCCL's searches and of its printed table.
pub(in crate::topology) const TARGET_KINDS: [NodeKind; 4] =
    [NodeKind::Gpu, NodeKind::Nvs, NodeKind::Cpu, NodeKind::Net];

/// The way from one vertex to another.
#[derive(Clone, Copy)]
pub(in crate::topology) struct Route {
    pub hops: u32,
    /// The bandwidth of its narrowest edge.
    pub gbs: f32,
    pub kind: PathType,
    /// The GPU that a PXN route goes through.
    pub relay: Option<u32>,
    /// Where the table keeps its hops.
    pub trail: Option<TrailId>,
}

/// One link of a route, in the direction of travel.
#[derive(Clone, Copy)]
pub(in crate::topology) struct Hop {
    pub from: u32,
    pub to: u32,
    pub wire: Wire,
}

#[derive(Clone, Copy)]
pub(in crate::topology) struct TrailId(u32);

/// The hops of a route. Routes share their ends, so that recording one takes constant time.
#[derive(Clone, Copy)]
pub(super) enum Trail {
    Step { first: Hop, rest: Option<TrailId> },
    Joined { first: Option<TrailId>, second: Option<TrailId> },
}

impl Route {
    pub const UNREACHED: Self =
        Self { hops: 0, gbs: 0.0, kind: PathType::Dis, relay: None, trail: None };
}

/// The routes from every vertex to every target, indexed by `(from, to)`.
pub(in crate::topology) struct Table {
    /// By target, and then by source. Empty for a vertex that is no target.
    routes: Vec<Vec<Route>>,
    /// By vertex, the kinds from which a search has come by.
    visited_from: Vec<[bool; NodeKind::COUNT]>,
    trails: Vec<Trail>,
}

impl Table {
    /// A table in which nothing is reached.
    pub(super) fn new(graph: &Graph) -> Self {
        let vertex_count = graph.vertices.len();
        let mut table = Self {
            routes: vec![Vec::new(); vertex_count],
            visited_from: vec![[false; NodeKind::COUNT]; vertex_count],
            trails: Vec::new(),
        };
        for &target in TARGET_KINDS.into_iter().flat_map(|kind| graph.of(kind)) {
            table.add_target(target);
        }
        table
    }

    pub(super) fn add_target(&mut self, target: usize) {
        self.routes[target] = vec![Route::UNREACHED; self.routes.len()];
    }

    pub(super) fn record(&mut self, trail: Trail) -> TrailId {
        self.trails.push(trail);
        TrailId(self.trails.len() as u32 - 1)
    }

    /// A route's hops, from its start to its end.
    pub fn hops(&self, route: Route) -> Vec<Hop> {
        let mut hops = Vec::new();
        let mut pending = Vec::from_iter(route.trail);
        while let Some(TrailId(index)) = pending.pop() {
            match self.trails[index as usize] {
                Trail::Step { first, rest } => {
                    hops.push(first);
                    pending.extend(rest);
                }
                Trail::Joined { first, second } => {
                    pending.extend(second);
                    pending.extend(first);
                }
            }
        }
        hops
    }

    /// NCCL keeps a vertex's routes to a kind only once a search from that kind has come by.
    pub fn has_entries(&self, from: usize, kind: NodeKind) -> bool {
        self.visited_from[from][kind as usize]
    }

    /// Notes that a search from a target of this kind has come by.
    pub(super) fn visit(&mut self, vertex: usize, kind: NodeKind) {
        self.visited_from[vertex][kind as usize] = true;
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
