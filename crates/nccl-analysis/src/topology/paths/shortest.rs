//! NCCL's breadth-first search outward from every target, which gives each vertex its first route.
//!
//! It is not a textbook search: what counts as a better route depends on the release, and a GPU may
//! be crossed only next to the target.

use std::cmp::Ordering;

use super::table::{Hop, Route, TARGET_KINDS, Table, Trail};
use crate::topology::bandwidth::LOCAL_GBS;
use crate::topology::graph::{Edge, Graph, Wire};
use crate::topology::node::NodeKind;
use crate::topology::path_type::PathType;
use crate::topology::release::Release;
use crate::topology::settings::Settings;

pub(super) fn routes(graph: &Graph, release: &Release, settings: &Settings) -> Table {
    let mut table = Table::new(graph);
    for kind in TARGET_KINDS {
        for &target in graph.of(kind) {
            if release.unreached_is_local && !table.has_entries(target, kind) {
                for &other in graph.of(kind) {
                    table[(target, other)].kind = PathType::Loc;
                }
            }
            Search::new(graph, release, settings, target).run(&mut table);
        }
    }
    table
}

/// Adds the routes to DEV vertices, which NCCL does not reroute.
pub(in crate::topology) fn add_routes_to_cards(
    table: &mut Table,
    graph: &Graph,
    release: &Release,
    settings: &Settings,
) {
    for &card in graph.of(NodeKind::Dev) {
        table.add_target(card);
        Search::new(graph, release, settings, card).run(table);
    }
}

/// The search from one target.
struct Search<'s> {
    graph: &'s Graph<'s>,
    release: &'s Release,
    target: usize,
    /// The kind of vertex that has a GPU's links.
    card_kind: NodeKind,
    allows_nvb: bool,
    /// How far from the target the card of a neighbouring GPU is.
    neighbour_hops: u32,
}

impl<'s> Search<'s> {
    fn new(graph: &'s Graph, release: &'s Release, settings: &Settings, target: usize) -> Self {
        let is_behind_card = release.has_dev_nodes && graph.node(target).kind == NodeKind::Gpu;
        Self {
            graph,
            release,
            target,
            card_kind: release.card_kind(),
            allows_nvb: release.has_nvb && settings.allows_nvb,
            neighbour_hops: if is_behind_card { 2 } else { 1 },
        }
    }

    fn run(&self, table: &mut Table) {
        let target = self.target;
        let target_kind = self.graph.node(target).kind;
        table[(target, target)] = Route { gbs: LOCAL_GBS, kind: PathType::Loc, ..Route::UNREACHED };
        table.visit(target, target_kind);
        let mut frontier = vec![target];
        let mut next_frontier = Vec::new();
        while !frontier.is_empty() {
            for vertex in frontier.drain(..) {
                for edge in &self.graph.vertices[vertex].edges {
                    table.visit(edge.to, target_kind);
                    let Some(route) = self.extend(vertex, table[(vertex, target)], edge) else {
                        continue;
                    };
                    if self.improves(route, table[(edge.to, target)]) {
                        let first =
                            Hop { from: edge.to as u32, to: vertex as u32, wire: edge.wire };
                        let rest = table[(vertex, target)].trail;
                        let trail = Some(table.record(Trail::Step { first, rest }));
                        table[(edge.to, target)] = Route { trail, ..route };
                        if !next_frontier.contains(&edge.to) {
                            next_frontier.push(edge.to);
                        }
                    }
                }
            }
            std::mem::swap(&mut frontier, &mut next_frontier);
        }
    }

    /// A vertex's route with one more edge, or `None` if that crosses a GPU that may not be crossed.
    fn extend(&self, vertex: usize, route: Route, edge: &Edge) -> Option<Route> {
        let near_kind = self.graph.node(vertex).kind;
        let far_kind = self.graph.node(edge.to).kind;
        let leaves_card = near_kind == self.card_kind;
        if leaves_card && !self.may_leave_card(vertex, route, edge) {
            return None;
        }
        let crosses_neighbour =
            leaves_card && route.kind == PathType::Nvl && route.hops == self.neighbour_hops;
        let step = match edge.wire {
            _ if near_kind == NodeKind::Pci && far_kind == NodeKind::Pci => PathType::Pxb,
            Wire::Pci if near_kind == NodeKind::Cpu || far_kind == NodeKind::Cpu => PathType::Phb,
            Wire::Pci => PathType::Pix,
            Wire::Nvl if crosses_neighbour => PathType::Nvb,
            Wire::Nvl => PathType::Nvl,
            Wire::C2c => PathType::C2c,
            Wire::Sys => PathType::Sys,
            Wire::Loc | Wire::Net => PathType::Loc,
        };
        Some(Route {
            hops: route.hops + 1,
            gbs: route.gbs.min(edge.gbs),
            kind: route.kind.max(step),
            relay: None,
            trail: None,
        })
    }

    fn may_leave_card(&self, card: usize, route: Route, edge: &Edge) -> bool {
        let far_kind = self.graph.node(edge.to).kind;
        let belongs_to_target = card == self.graph.vertices[self.target].card;
        let leads_to_own_gpu = self.release.has_dev_nodes && far_kind == NodeKind::Gpu;
        let bridges_gpus = self.allows_nvb
            && edge.wire == Wire::Nvl
            && far_kind == self.card_kind
            && route.hops <= self.neighbour_hops;
        belongs_to_target || leads_to_own_gpu || bridges_gpus
    }

    fn improves(&self, new: Route, old: Route) -> bool {
        if !self.release.ranks_type_first {
            return new.gbs > old.gbs && (old.gbs == 0.0 || new.hops <= old.hops);
        }
        match new.kind.cmp(&old.kind) {
            Ordering::Less => true,
            Ordering::Equal => new.gbs > old.gbs || (new.gbs == old.gbs && new.hops < old.hops),
            Ordering::Greater => false,
        }
    }
}
