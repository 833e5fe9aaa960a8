//! A topology's devices and links as the file gives them, each with its node's name.
//!
//! This is the flat view that tables, edits and checks share. It refuses nothing: what a file leaves
//! out is `None`.

use std::collections::HashMap;

use super::bandwidth;
use super::element::Element;
use super::node::{Node, NodeKind};
use super::release::Version;
use super::values::{bus_number, transfer_rate};

/// A `cpu`, `pci`, `gpu`, `nic` or `net` element.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// The element.
    pub element: &'a Element<'a>,
    /// `None` if it lacks its id.
    pub node: Option<Node>,
    /// The index of the item that it lies within.
    pub parent: Option<usize>,
    /// The index of its `cpu`.
    pub cpu: usize,
    /// The `pci` element that it is, or whose device it is.
    pub slot: Option<&'a Element<'a>>,
}

/// A link in one direction.
pub struct Link<'a> {
    /// `pci`, `net`, or the name of the element that declares it.
    pub kind: &'a str,
    /// Where it starts.
    pub source: Option<Node>,
    /// Where it leads. The file need not hold that node.
    pub target: Option<Node>,
    /// Its lanes.
    pub count: Option<i64>,
    /// The bandwidth that the latest NCCL assumes; `None` where it would only fall back to a default.
    pub gbs: Option<f32>,
    /// Where the file declares it.
    pub line: i64,
}

/// The items of a `system` element, in the file's order.
pub struct Inventory<'a> {
    /// Each comes after its parent.
    pub items: Vec<Item<'a>>,
    /// The distinct `host_hash` values, with 0 for none.
    pub hosts: Vec<i64>,
    /// How many GPUs each card, or each partition of one, has so far.
    gpu_counts: HashMap<Node, u64>,
    /// The first partition of each divided card, which stands for the card in links.
    first_partitions: HashMap<Node, Node>,
}

impl<'a> Inventory<'a> {
    /// Walks the tree. Unknown elements are passed over, as NCCL does.
    pub fn new(system: &'a Element<'a>) -> Self {
        let mut inventory = Self {
            items: Vec::with_capacity(64),
            hosts: Vec::new(),
            gpu_counts: HashMap::new(),
            first_partitions: HashMap::new(),
        };
        for cpu in system.all("cpu") {
            let host = inventory.host_number(cpu);
            inventory.add(cpu, None, host);
        }
        inventory
    }

    /// Hosts are numbered in the order in which their hashes first occur.
    fn host_number(&mut self, cpu: &Element) -> u64 {
        let digits = cpu.get("host_hash").unwrap_or_default().trim_start_matches("0x");
        let hash = u64::from_str_radix(digits, 16).unwrap_or(0) as i64;
        if let Some(number) = self.hosts.iter().position(|&known| known == hash) {
            return number as u64;
        }
        self.hosts.push(hash);
        self.hosts.len() as u64 - 1
    }

    /// Adds an element and all within it, if NCCL expects such an element in this place.
    fn add(&mut self, element: &'a Element<'a>, parent: Option<usize>, host: u64) {
        let above = parent.map(|index| self.items[index]);
        let kind = match (above.map(|item| &*item.element.name), &*element.name) {
            (None, _) => NodeKind::Cpu,
            (Some("cpu" | "pci"), "pci") => NodeKind::Pci,
            (Some("pci"), "gpu") => NodeKind::Gpu,
            (Some("cpu" | "pci"), "nic") => NodeKind::Nic,
            (Some("nic"), "net") => NodeKind::Net,
            _ => return,
        };
        let slot = match kind {
            NodeKind::Pci => Some(element),
            _ => above.map(|item| item.element).filter(|outer| outer.name == "pci"),
        };
        let id = match (kind, slot) {
            (NodeKind::Cpu, _) => element.int("numaid"),
            (NodeKind::Net, _) => element.int("dev"),
            (_, Some(pci)) => pci.get("busid").and_then(bus_number),
            // A NIC directly under a CPU has no bus id.
            (_, None) => Some(0),
        };
        let index = self.items.len();
        let mut node = id.map(|id| Node::new(kind, host, id));
        if kind == NodeKind::Gpu {
            node = node.map(|card| self.name_gpu(card, element, slot));
        }
        let cpu = above.map_or(index, |item| item.cpu);
        self.items.push(Item { element, node, parent, cpu, slot });
        for child in &element.children {
            self.add(child, Some(index), host);
        }
    }

    /// From NCCL 2.30 a card may hold several GPUs: its partitions, or ranks that share it. The bus
    /// id's lowest two bits then give the partition, and the bits from 40 the place among its ranks.
    fn name_gpu(&mut self, card: Node, gpu: &Element, slot: Option<&Element>) -> Node {
        const PLACE_SHIFT: u32 = 40;
        let mut node = card;
        if let Some(partition) = gpu.int("mlopart").filter(|&partition| partition >= 0) {
            node.id |= if partition == 0 { 0b01 } else { 0b11 };
            self.first_partitions.entry(card).or_insert(node);
        }
        if slot.is_some_and(|pci| pci.children.len() > 1) {
            let count = self.gpu_counts.entry(node).or_default();
            node.id |= *count << PLACE_SHIFT;
            *count += 1;
        }
        node
    }

    fn standing_for(&self, node: Node) -> Node {
        self.first_partitions.get(&node).copied().unwrap_or(node)
    }

    /// The items whose element has this name.
    pub fn named<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Item<'a>> {
        self.items.iter().filter(move |item| item.element.name == name)
    }

    /// The GPUs that NCCL uses.
    pub(super) fn ranked_gpus(&self) -> impl Iterator<Item = &Item<'a>> {
        self.named("gpu").filter(|gpu| gpu.element.has_rank())
    }

    /// Where a link that `owner` declares leads. Its `tclass` is the PCI class of the far end: 0x03
    /// is a GPU, 0x06 a bridge, and 0x068001 a POWER CPU.
    pub(super) fn target(&self, owner: &Item, link: &Element) -> Option<Node> {
        let on_same_host = |kind| {
            let bus = bus_number(link.get("target")?)?;
            Some(self.standing_for(Node::new(kind, owner.node?.host, bus)))
        };
        let class = link.get("tclass").unwrap_or_default();
        match &*link.name {
            "pcilink" => on_same_host(NodeKind::Pci),
            "xgmi" if !class.starts_with("0x06") => on_same_host(NodeKind::Gpu),
            _ if class.starts_with("0x03") => on_same_host(NodeKind::Gpu),
            name if name == "c2c" || class.starts_with("0x068001") => self.items[owner.cpu].node,
            _ => Some(Node::new(NodeKind::Nvs, 0, 0)),
        }
    }

    /// Each device's link to its parent, and each link that the file declares.
    pub fn links(&self) -> Vec<Link<'a>> {
        let mut links = Vec::with_capacity(2 * self.items.len());
        for item in &self.items {
            links.extend(self.link_to_parent(item));
            for child in &item.element.children {
                links.extend(self.declared_link(item, child));
            }
        }
        links
    }

    /// `None` for a CPU, and for a device whose link is that of the `pci` element around it.
    fn link_to_parent(&self, item: &Item<'a>) -> Option<Link<'a>> {
        let element = item.element;
        let mut link = Link {
            kind: "pci",
            source: item.node,
            target: self.items[item.parent?].node,
            count: None,
            gbs: None,
            line: element.line,
        };
        match &*element.name {
            "pci" => {
                let kind = kind_in_slot(element);
                link.source = item.node.map(|node| self.standing_for(Node { kind, ..node }));
                link.count = element.int("link_width").filter(|&width| width > 0);
                let rate = element.get("link_speed").and_then(transfer_rate);
                if link.count.is_some() && rate.is_some() {
                    link.gbs = Some(bandwidth::pci_gbs(element));
                }
            }
            "net" => {
                link.kind = "net";
                if element.int("speed").is_some_and(|speed| speed > 0) {
                    link.gbs = Some(bandwidth::net_gbs(element));
                }
            }
            "nic" if item.slot.is_none() => {}
            // A card's further GPUs have its link too.
            "gpu" if !std::ptr::eq(item.slot?.all("gpu").next()?, element) => {
                let of_card = self.link_to_parent(&self.items[item.parent?])?;
                link = Link { source: item.node, ..of_card };
            }
            _ => return None,
        }
        Some(link)
    }

    /// `None` if this child of `owner` is no link.
    fn declared_link(&self, owner: &Item<'a>, child: &'a Element<'a>) -> Option<Link<'a>> {
        let gbs = match (&*owner.element.name, &*child.name) {
            ("gpu", "nvlink" | "xgmi") => {
                bandwidth::gpu_link_gbs(owner.element, child, Version::LATEST)
            }
            ("gpu", "c2c") => bandwidth::c2c_gbs(child),
            ("pci", "pcilink") => None,
            _ => return None,
        };
        Some(Link {
            kind: &child.name,
            source: owner.node,
            target: self.target(owner, child),
            count: child.int("count"),
            gbs,
            line: child.line,
        })
    }
}

fn kind_in_slot(pci: &Element) -> NodeKind {
    if pci.holds("gpu") {
        NodeKind::Gpu
    } else if pci.holds("nic") {
        NodeKind::Nic
    } else {
        NodeKind::Pci
    }
}
