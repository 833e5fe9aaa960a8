//! A topology's devices and links as the file gives them, each with its node's name.

use super::element::{bus_number, transfer_rate};
use super::rules::{self, Rules, Version};
use super::{Element, Node, NodeKind};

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
}

impl<'a> Inventory<'a> {
    /// Walks the tree. Unknown elements are passed over, as NCCL does.
    pub fn new(system: &'a Element<'a>) -> Self {
        let mut inventory = Self { items: Vec::with_capacity(64), hosts: Vec::new() };
        for cpu in system.all("cpu") {
            let hosts = &mut inventory.hosts;
            let hash = cpu.get("host_hash").map(|hash| hash.trim_start_matches("0x"));
            let hash = hash.and_then(|hash| u64::from_str_radix(hash, 16).ok()).unwrap_or(0) as i64;
            let host = hosts.iter().position(|&known| known == hash).unwrap_or(hosts.len());
            hosts.resize(hosts.len().max(host + 1), hash);
            inventory.add(cpu, None, host as u64);
        }
        inventory
    }

    fn add(&mut self, element: &'a Element<'a>, parent: Option<usize>, host: u64) {
        let above = parent.map(|index| self.items[index]);
        let slot = above.map(|item| item.element).filter(|element| element.name == "pci");
        let bus = |pci: &Element| bus_number(pci.get("busid")?);
        let (kind, id, slot) = match (above.map(|item| &*item.element.name), &*element.name) {
            (None, _) => (NodeKind::Cpu, element.int("numaid"), None),
            (Some("cpu" | "pci"), "pci") => (NodeKind::Pci, bus(element), Some(element)),
            (Some("pci"), "gpu") => (NodeKind::Gpu, slot.and_then(bus), slot),
            (Some("cpu" | "pci"), "nic") => (NodeKind::Nic, slot.map_or(Some(0), bus), slot),
            (Some("nic"), "net") => (NodeKind::Net, element.int("dev"), None),
            _ => return,
        };
        let (index, node) = (self.items.len(), id.map(|id| Node::new(kind, host, id)));
        let cpu = above.map_or(index, |item| item.cpu);
        self.items.push(Item { element, node, parent, cpu, slot });
        element.children.iter().for_each(|child| self.add(child, Some(index), host));
    }

    /// The items whose element has this name.
    pub fn named<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Item<'a>> {
        self.items.iter().filter(move |item| item.element.name == name)
    }

    /// Where a link that `owner` declares leads.
    pub(super) fn target(&self, owner: &Item, link: &Element) -> Option<Node> {
        let on_host =
            |kind| Some(Node::new(kind, owner.node?.host, bus_number(link.get("target")?)?));
        let class = link.get("tclass").unwrap_or_default();
        match &*link.name {
            "pcilink" => on_host(NodeKind::Pci),
            "xgmi" if !class.starts_with("0x06") => on_host(NodeKind::Gpu),
            _ if class.starts_with("0x03") => on_host(NodeKind::Gpu),
            name if name == "c2c" || class.starts_with("0x068001") => self.items[owner.cpu].node,
            _ => Some(Node::new(NodeKind::Nvs, 0, 0)),
        }
    }

    /// Each device's link to its parent, and each link that the file declares.
    pub fn links(&self) -> Vec<Link<'a>> {
        let rules = Rules::of(Version::LATEST);
        let mut links = Vec::with_capacity(2 * self.items.len());
        for item in &self.items {
            let Item { element, node, .. } = *item;
            let above = item.parent.and_then(|index| self.items[index].node);
            let mut add = |kind, source, target, count, gbs, at: &Element| {
                links.push(Link { kind, source, target, count, gbs, line: at.line });
            };
            match &*element.name {
                "pci" => {
                    let holds = |name, kind| element.all(name).next().map(|_| kind);
                    let kind = holds("gpu", NodeKind::Gpu).or(holds("nic", NodeKind::Nic));
                    let device = node.map(|node| Node { kind: kind.unwrap_or(node.kind), ..node });
                    let width = element.int("link_width").filter(|&width| width > 0);
                    let rate = element.get("link_speed").and_then(transfer_rate);
                    add(
                        "pci",
                        device,
                        above,
                        width,
                        width.and(rate).map(|_| rules::pci_gbs(element)),
                        element,
                    );
                }
                "nic" if item.slot.is_none() => add("pci", node, above, None, None, element),
                "net" => {
                    let speed = element.int("speed").filter(|&speed| speed > 0);
                    add("net", node, above, None, speed.map(|_| rules::net_gbs(element)), element);
                }
                _ => {}
            }
            for link in &element.children {
                let gbs = match (&*element.name, &*link.name) {
                    ("gpu", "nvlink" | "xgmi") => rules.gpu_link_gbs(element, link),
                    ("gpu", "c2c") => rules::c2c_gbs(link),
                    ("pci", "pcilink") => None,
                    _ => continue,
                };
                add(&link.name, node, self.target(item, link), link.int("count"), gbs, link);
            }
        }
        links
    }
}
