//! Builds the graph that one release of NCCL makes of an inventory.
//!
//! The steps, and the order within each, are NCCL's: they decide the order of vertices and edges,
//! and so which of two equal routes is taken.

use super::bandwidth::{self, LOCAL_GBS};
use super::element::Element;
use super::graph::{Graph, Wire};
use super::inventory::{Inventory, Item};
use super::node::{Node, NodeKind};
use super::release::Release;

/// The PCI classes of GPUs, NICs, NVSwitches and POWER CPUs. Every other class is a switch to NCCL.
const DEVICE_CLASSES: [&str; 4] = ["0x03", "0x02", "0x068000", "0x068001"];
/// The last digit of a bus id, which numbers the functions of one card.
const PCI_FUNCTION_MASK: u64 = 0xf;
const BROADCOM: i64 = 0x1000;

pub(super) fn graph<'a>(inventory: &Inventory<'a>, release: &Release) -> Graph<'a> {
    let mut children = vec![Vec::new(); inventory.items.len()];
    for (index, item) in inventory.items.iter().enumerate() {
        if let Some(parent) = item.parent {
            children[parent].push(index);
        }
    }
    let mut builder = Builder { graph: Graph::default(), inventory, children: &children, release };
    builder.add_cpus();
    builder.add_declared_links("gpu", &["nvlink", "xgmi"]);
    if release.reads_c2c {
        builder.add_declared_links("gpu", &["c2c"]);
    }
    if release.reads_pcilink {
        builder.add_declared_links("pci", &["pcilink"]);
    }
    builder.flatten_switches();
    builder.connect_cpus();
    builder.graph.put_uplinks_last();
    builder.graph
}

/// In its methods, `item` is an index into the inventory, and other numbers are vertices.
struct Builder<'b, 'a> {
    graph: Graph<'a>,
    inventory: &'b Inventory<'a>,
    /// The items within each item.
    children: &'b [Vec<usize>],
    release: &'b Release,
}

impl<'a> Builder<'_, 'a> {
    fn add_cpus(&mut self) {
        for (item, cpu) in self.inventory.items.iter().enumerate() {
            if cpu.parent.is_none()
                && let Some(node) = cpu.node
            {
                let vertex = self.graph.create(node, cpu.element);
                self.add_children(item, vertex);
            }
        }
    }

    /// Adds what a CPU or a switch holds.
    fn add_children(&mut self, item: usize, parent: usize) {
        for &child in &self.children[item] {
            let element = self.inventory.items[child].element;
            if element.name == "nic" {
                self.add_nic_without_slot(child, parent);
            } else if let Some(device) = self.add_slot(child) {
                self.graph.hang(device, parent, bandwidth::pci_gbs(element));
            }
        }
    }

    /// Adds what a `pci` item is or holds. Returns the vertex to hang on its parent, if there is one.
    fn add_slot(&mut self, item: usize) -> Option<usize> {
        let Item { element, node, .. } = self.inventory.items[item];
        if let Some(gpu) = self.first_child(item, "gpu") {
            return self.add_gpu(gpu);
        }
        if let Some(nic) = self.first_child(item, "nic") {
            return self.add_nic(nic, element);
        }
        let class = element.get("class").unwrap_or_default();
        if DEVICE_CLASSES.iter().any(|start| class.starts_with(start)) {
            return None;
        }
        let switch = self.graph.create(node?, element);
        self.add_children(item, switch);
        Some(switch)
    }

    fn first_child(&self, item: usize, name: &str) -> Option<usize> {
        let mut children = self.children[item].iter().copied();
        children.find(|&child| self.inventory.items[child].element.name == name)
    }

    /// Returns the GPU's card, or `None` if NCCL leaves it out.
    fn add_gpu(&mut self, item: usize) -> Option<usize> {
        let Item { element, node, .. } = self.inventory.items[item];
        if !element.has_rank() {
            return None;
        }
        let node = node?;
        let gpu = self.graph.create(node, element);
        if !self.release.has_dev_nodes {
            return Some(gpu);
        }
        let card = self.graph.create(Node { kind: NodeKind::Dev, ..node }, element);
        self.graph.join(gpu, card, Wire::Loc, LOCAL_GBS);
        self.graph.vertices[gpu].card = card;
        Some(card)
    }

    /// Returns the NIC if it is new, and `None` if its ports went to one that is there already.
    fn add_nic(&mut self, item: usize, slot: &'a Element<'a>) -> Option<usize> {
        let mut node = self.inventory.items[item].node?;
        if self.release.merges_nic_functions {
            node.id &= !PCI_FUNCTION_MASK;
        }
        if let Some(known) = self.graph.find(node) {
            self.add_nets(item, known);
            return None;
        }
        let nic = self.graph.create(node, slot);
        self.add_nets(item, nic);
        Some(nic)
    }

    /// All the NICs that lie directly under a host's CPUs are one vertex, on the first of those CPUs.
    fn add_nic_without_slot(&mut self, item: usize, cpu: usize) {
        let Item { element, node: Some(node), .. } = self.inventory.items[item] else { return };
        let nic = self.graph.find(node).unwrap_or_else(|| {
            let nic = self.graph.create(node, element);
            self.graph.hang(nic, cpu, LOCAL_GBS);
            nic
        });
        self.add_nets(item, nic);
    }

    fn add_nets(&mut self, item: usize, nic: usize) {
        for &child in &self.children[item] {
            let Item { element, node: Some(node), .. } = self.inventory.items[child] else {
                continue;
            };
            if self.release.skips_unused_nets && element.int("net") == Some(0) {
                continue;
            }
            let net = self.graph.create(node, element);
            self.graph.join(nic, net, Wire::Net, bandwidth::net_gbs(element));
        }
    }

    fn add_declared_links(&mut self, owner_name: &str, link_names: &[&str]) {
        for owner in self.inventory.named(owner_name) {
            for child in &owner.element.children {
                if link_names.contains(&&*child.name) {
                    self.add_declared_link(owner, child);
                }
            }
        }
    }

    /// `None` for a link that NCCL passes over, such as one to a GPU that is not in the graph.
    fn add_declared_link(&mut self, owner: &Item<'a>, link: &'a Element<'a>) -> Option<()> {
        let graph = &mut self.graph;
        let from = graph.vertices[graph.find(owner.node?)?].card;
        let target = self.inventory.target(owner, link)?;
        let to = match graph.find(target) {
            Some(vertex) => vertex,
            // NVSwitches have no element: the first link to them makes their vertex.
            None if target.kind == NodeKind::Nvs => graph.create(target, link),
            None => return None,
        };
        let (wire, gbs) = match &*link.name {
            "pcilink" => (Wire::Loc, LOCAL_GBS),
            "c2c" if self.release.tells_c2c_from_nvlink => (Wire::C2c, bandwidth::c2c_gbs(link)?),
            "c2c" => (Wire::Nvl, bandwidth::c2c_gbs(link)?),
            _ => (Wire::Nvl, bandwidth::gpu_link_gbs(owner.element, link, self.release.version)?),
        };
        graph.connect(from, graph.vertices[to].card, wire, gbs);
        // These declare no links of their own.
        if matches!(target.kind, NodeKind::Nvs | NodeKind::Cpu) {
            graph.connect(to, from, wire, gbs);
        }
        Some(())
    }

    /// One Broadcom switch shows itself as two levels, which become one vertex.
    fn flatten_switches(&mut self) {
        for parent in self.graph.of(NodeKind::Pci).to_vec() {
            let neighbours = self.graph.vertices[parent].edges.iter().map(|edge| edge.to);
            let lower_level: Vec<usize> =
                neighbours.filter(|&child| self.is_lower_level(child, parent)).collect();
            for child in lower_level {
                self.graph.merge_into_parent(child, parent);
            }
        }
    }

    fn is_lower_level(&self, child: usize, parent: usize) -> bool {
        let child = &self.graph.vertices[child];
        if child.node.kind != NodeKind::Pci || child.uplink != Some(parent) {
            return false;
        }
        match (BroadcomSwitch::of(self.graph.element(parent)), BroadcomSwitch::of(child.element)) {
            (Some(BroadcomSwitch::Gen4(upper)), Some(BroadcomSwitch::Gen4(lower))) => {
                self.release.flattens_widely || upper == lower
            }
            (Some(BroadcomSwitch::Gen5Upper), Some(BroadcomSwitch::Gen5Lower)) => {
                self.release.flattens_widely
            }
            _ => false,
        }
    }

    fn connect_cpus(&mut self) {
        let cpus = self.graph.of(NodeKind::Cpu).to_vec();
        for &from in &cpus {
            let gbs = bandwidth::cpu_link_gbs(self.graph.element(from), self.release.version);
            for &to in &cpus {
                if from != to && self.graph.node(from).host == self.graph.node(to).host {
                    self.graph.connect(from, to, Wire::Sys, gbs);
                }
            }
        }
    }
}

/// The switches that NCCL knows to have two levels.
enum BroadcomSwitch {
    /// Either level, with its `subsystem_device`.
    Gen4(i64),
    Gen5Upper,
    Gen5Lower,
}

impl BroadcomSwitch {
    fn of(pci: &Element) -> Option<Self> {
        if pci.int("vendor")? != BROADCOM || pci.int("subsystem_vendor")? != BROADCOM {
            return None;
        }
        match (pci.int("device")?, pci.int("subsystem_device")?) {
            (0xc010, subsystem @ 0xa000..=0xafff) => Some(Self::Gen4(subsystem)),
            (0xc030, 0..=0xfff) => Some(Self::Gen5Upper),
            (0xc030, 0x1000..=0x1fff) => Some(Self::Gen5Lower),
            _ => None,
        }
    }
}
