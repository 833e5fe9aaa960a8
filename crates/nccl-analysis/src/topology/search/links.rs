//! Directed links, what a route costs on each, and how much of each is left.

use crate::topology::bandwidth::Maker;
use crate::topology::graph::{Graph, Wire};
use crate::topology::node::{Node, NodeKind};
use crate::topology::path_type::PathType;
use crate::topology::paths::table::{Hop, Table};

/// GPUs before Ampere answer what a NIC or an NVSwitch sends with this share of its volume.
const OLD_GPU_REPLY_SHARE: f32 = 1.0 / 8.0;

pub(super) struct Link {
    pub source: Node,
    pub target: Node,
    pub wire: Wire,
    pub gbs: f32,
}

/// A route between two ends of a search, ready to be reserved.
pub(super) struct Leg {
    pub kind: PathType,
    /// The worse of its type and that of the way back.
    pub two_way_kind: PathType,
    pub hops: u32,
    pub gbs: f32,
    charges: Vec<Charge>,
}

impl Leg {
    const UNREACHED: Self = Self {
        kind: PathType::Dis,
        two_way_kind: PathType::Dis,
        hops: 0,
        gbs: 0.0,
        charges: Vec::new(),
    };
}

/// What a leg takes from one link.
#[derive(Clone, Copy)]
struct Charge {
    link: usize,
    /// Of the speed: 1 on the way, and possibly less on the way back.
    share: f32,
    /// Intel's host bridge splits a GPU's writes into small packets, which cost a fifth more.
    has_overhead: bool,
}

impl Charge {
    fn amount(self, speed: f32) -> f32 {
        let gross = if self.has_overhead { speed * 6.0 / 5.0 } else { speed };
        gross * self.share
    }
}

/// Numbers a graph's edges, and turns its routes into legs.
pub(super) struct Wiring<'w> {
    graph: &'w Graph<'w>,
    table: &'w Table,
    card_kind: NodeKind,
    /// By vertex, the number of its first edge.
    first_links: Vec<usize>,
    pub links: Vec<Link>,
}

impl<'w> Wiring<'w> {
    pub fn new(graph: &'w Graph<'w>, table: &'w Table, card_kind: NodeKind) -> Self {
        let mut first_links = Vec::new();
        let mut links = Vec::new();
        for vertex in &graph.vertices {
            first_links.push(links.len());
            for edge in &vertex.edges {
                links.push(Link {
                    source: vertex.node,
                    target: graph.node(edge.to),
                    wire: edge.wire,
                    gbs: edge.gbs,
                });
            }
        }
        Self { graph, table, card_kind, first_links, links }
    }

    fn link(&self, from: usize, to: usize, wire: Wire) -> Option<usize> {
        let edges = &self.graph.vertices[from].edges;
        let place = edges.iter().position(|edge| edge.to == to && edge.wire == wire)?;
        Some(self.first_links[from] + place)
    }

    /// Both directions of a GPU's own PCI link.
    pub fn pci_links(&self, gpu: usize) -> Option<[usize; 2]> {
        let card = self.graph.vertices[gpu].card;
        let parent = self.graph.vertices[card].uplink?;
        Some([self.link(card, parent, Wire::Pci)?, self.link(parent, card, Wire::Pci)?])
    }

    /// A route over a link that only its far end declares cannot be used.
    pub fn leg(&self, from: usize, to: usize) -> Leg {
        let route = self.table[(from, to)];
        let Some(charges) = self.charges(from, to) else { return Leg::UNREACHED };
        let two_way_kind = route.kind.max(self.table[(to, from)].kind);
        Leg { kind: route.kind, two_way_kind, hops: route.hops, gbs: route.gbs, charges }
    }

    fn charges(&self, from: usize, to: usize) -> Option<Vec<Charge>> {
        let route = self.table[(from, to)];
        let hops = self.table.hops(route);
        let starts_at_gpu = self.graph.node(from).kind == NodeKind::Gpu;
        let crosses_intel_bridge = starts_at_gpu
            && route.kind == PathType::Phb
            && hops.iter().any(|hop| self.enters_cpu(hop, Maker::Intel));
        let mut charges = Vec::new();
        for hop in &hops {
            let (near, far) = (hop.from as usize, hop.to as usize);
            let has_overhead = crosses_intel_bridge && hop.wire == Wire::Pci;
            charges.push(Charge {
                link: self.link(near, far, hop.wire)?,
                share: 1.0,
                has_overhead,
            });
            let share = if !starts_at_gpu && self.enters_old_gpu(hop) {
                OLD_GPU_REPLY_SHARE
            } else if hop.wire == Wire::Nvl && self.enters_cpu(hop, Maker::Power) {
                1.0
            } else {
                continue;
            };
            charges.push(Charge { link: self.link(far, near, hop.wire)?, share, has_overhead });
        }
        Some(charges)
    }

    fn enters_cpu(&self, hop: &Hop, maker: Maker) -> bool {
        let vertex = &self.graph.vertices[hop.to as usize];
        vertex.node.kind == NodeKind::Cpu && Maker::of(vertex.element) == maker
    }

    fn enters_old_gpu(&self, hop: &Hop) -> bool {
        let vertex = &self.graph.vertices[hop.to as usize];
        vertex.node.kind == self.card_kind && vertex.element.int("sm").is_some_and(|sm| sm < 80)
    }
}

/// The bandwidth that is left on each link.
pub(super) struct Capacities(Vec<f32>);

impl Capacities {
    pub fn new(links: &[Link]) -> Self {
        Self(links.iter().map(|link| link.gbs).collect())
    }

    pub fn left(&self, link: usize) -> f32 {
        self.0[link]
    }

    /// Takes the speed from every link of the leg, or else from none.
    pub fn reserve(&mut self, leg: &Leg, speed: f32) -> bool {
        for (paid, charge) in leg.charges.iter().enumerate() {
            let amount = charge.amount(speed);
            let capacity = &mut self.0[charge.link];
            if *capacity < amount {
                self.charge(&leg.charges[..paid], -speed);
                return false;
            }
            *capacity = to_thousandths(*capacity - amount);
        }
        true
    }

    /// Takes the speed without asking whether it fits.
    pub fn take(&mut self, leg: &Leg, speed: f32) {
        self.charge(&leg.charges, speed);
    }

    pub fn release(&mut self, leg: &Leg, speed: f32) {
        self.charge(&leg.charges, -speed);
    }

    fn charge(&mut self, charges: &[Charge], speed: f32) {
        for charge in charges {
            let capacity = &mut self.0[charge.link];
            *capacity = to_thousandths(*capacity - charge.amount(speed));
        }
    }
}

/// Rounds as NCCL does after every charge, halves away from zero.
///
/// `f32::round` gives the same, but is a library call on x86, and this is the innermost loop.
pub(super) fn to_thousandths(gbs: f32) -> f32 {
    const JUST_UNDER_HALF: f32 = 0.5_f32.next_down();
    let thousandths = gbs * 1000.0;
    let whole = (thousandths + JUST_UNDER_HALF.copysign(thousandths)) as i64;
    whole as f32 / 1000.0
}
