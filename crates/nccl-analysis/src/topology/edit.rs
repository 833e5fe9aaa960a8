//! What-if edits.
//!
//! A device is given as a GPU's `dev` number, a node's name, a bus id, a network device's name, or
//! `GPU`, `NIC` or `NET` for all of that kind.

use std::collections::HashMap;

use super::element::{bus_number, transfer_rate};
use super::rules::PCI_SPEEDS;
use super::{Element, Inventory, Item, Node, NodeKind};

/// A change to a topology.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Edit {
    /// Sets the count of all NVLinks from or to these GPUs.
    NvlinkCount(i64, Vec<String>),
    /// Sets the count between each pair of GPUs, in both directions, and links those that were not.
    PairCount(i64, Vec<[String; 2]>),
    /// Removes the NVLinks between GPUs, except between these pairs.
    KeepPairs(Vec<[String; 2]>),
    /// Removes all NVLinks from or to these GPUs.
    DisableNvlink(Vec<String>),
    /// Sets the lanes of these devices' PCI links.
    PciWidth(i64, Vec<String>),
    /// Sets their speed, given like `16 GT/s` or `gen4`.
    PciSpeed(String, Vec<String>),
    /// Removes these devices, all below them, and the links to them.
    Remove(Vec<String>),
}

type Result<T> = std::result::Result<T, String>;

/// The edited topology, or why the edit makes no sense for this one.
pub fn apply<'a>(system: &'a Element<'a>, edit: &Edit) -> Result<Element<'a>> {
    let inventory = Inventory::new(system);
    let mut editor = Editor { inventory: &inventory, changes: HashMap::new() };
    match edit {
        Edit::NvlinkCount(count, _) | Edit::PairCount(count, _) if *count < 0 => {
            return Err(format!("an NVLink count cannot be {count}"));
        }
        Edit::NvlinkCount(count, gpus) => {
            let gpus = editor.gpus(gpus)?;
            let touches = |from, to| gpus.contains(&from) || gpus.contains(&to);
            let mut found = false;
            editor.relink(|from, to, link| {
                if touches(from, to) && from != to {
                    link.set("count", count);
                    found = true;
                }
                true
            });
            if !found {
                let some = inventory.named("gpu").any(has_links);
                let who = if some { "these GPUs have" } else { "the topology has" };
                return Err(format!("{who} no NVLinks; give pairs of GPUs to add some"));
            }
        }
        Edit::PairCount(count, pairs) => editor.link_pairs(*count, &editor.pairs(pairs)?),
        Edit::KeepPairs(pairs) => {
            if inventory
                .links()
                .iter()
                .any(|link| link.target.is_some_and(|to| to.kind == NodeKind::Nvs))
            {
                return Err("these GPUs are linked through NVSwitch, not in pairs".to_owned());
            }
            let pairs = editor.pairs(pairs)?;
            let links = inventory.links();
            let linked = |[a, b]: [Node; 2]| {
                links.iter().any(|link| (link.source, link.target) == (Some(a), Some(b)))
            };
            if let Some([a, b]) = pairs.iter().find(|&&[a, b]| !linked([a, b]) && !linked([b, a])) {
                return Err(format!(
                    "{a} and {b} have no NVLink to keep; set the pair's count to add one"
                ));
            }
            editor.relink(|from, to, _| to.kind != NodeKind::Gpu || pairs.contains(&[from, to]));
        }
        Edit::DisableNvlink(gpus) => {
            let gpus = editor.gpus(gpus)?;
            editor.relink(|from, to, _| !gpus.contains(&from) && !gpus.contains(&to));
        }
        Edit::PciWidth(width @ 1..=32, devices) => editor.set_pci(devices, "link_width", width)?,
        Edit::PciWidth(width, _) => return Err(format!("a PCI link cannot have {width} lanes")),
        Edit::PciSpeed(speed, devices) => editor.set_pci(devices, "link_speed", spelt(speed)?)?,
        Edit::Remove(devices) => editor.remove(devices)?,
    }
    Ok(editor.rebuild(system).unwrap_or_default())
}

/// NCCL knows a speed only by its exact spelling, and silently takes any other for Gen3.
fn spelt(speed: &str) -> Result<&'static str> {
    let generations = PCI_SPEEDS.iter().map(|(name, _)| *name).take(6);
    let rate = speed.trim().parse().ok().or_else(|| transfer_rate(speed));
    let found = generations.zip(1..).find(|(name, generation)| {
        transfer_rate(name) == rate || speed.eq_ignore_ascii_case(&format!("gen{generation}"))
    });
    let expected =
        || format!("expected gen1 to gen6, or 2.5, 5, 8, 16, 32 or 64 GT/s, found {speed:?}");
    found.map(|(name, _)| name).ok_or_else(expected)
}

fn has_links(gpu: &Item) -> bool {
    let bus = gpu.node.map(|node| node.id as i64);
    gpu.element.children.iter().any(|link| link.is_gpu_link() && !link.is_placeholder(bus))
}

fn link_to<'a>(gpu: &Item, count: i64) -> Element<'a> {
    let amd = gpu.element.get("gcn").is_some();
    let slot = |attribute| gpu.slot.and_then(|pci| pci.get(attribute));
    let mut link =
        Element { name: if amd { "xgmi" } else { "nvlink" }.into(), ..Element::default() };
    link.set("target", slot("busid").unwrap_or_default());
    link.set("count", count);
    link.set(
        "tclass",
        slot("class").filter(|class| amd || class.starts_with("0x03")).unwrap_or("0x030200"),
    );
    link
}

enum Change<'a> {
    Remove,
    Set(&'static str, String),
    Children(Vec<Element<'a>>),
}

struct Editor<'i, 'a> {
    inventory: &'i Inventory<'a>,
    /// By the address of the element in the original tree.
    changes: HashMap<*const Element<'a>, Change<'a>>,
}

impl<'i, 'a> Editor<'i, 'a> {
    fn find(&self, device: &str) -> Result<Vec<&'i Item<'a>>> {
        let (named, number) = (Node::parse(device), device.parse::<i64>().ok());
        let bus = bus_number(device).filter(|_| device.contains(':'));
        let fits = |item: &&Item| {
            let (element, node) = (item.element, item.node);
            element.name.eq_ignore_ascii_case(device)
                || (named.is_some() && node == named)
                || (element.name == "gpu" && number.is_some() && element.int("dev") == number)
                || (element.name == "net" && element.get("name") == Some(device))
                || (item.slot.is_some() && node.is_some_and(|node| Some(node.id as i64) == bus))
        };
        let found: Vec<_> = self.inventory.items.iter().filter(fits).collect();
        let hosts = found.iter().filter_map(|item| item.node).map(|node| node.host);
        let all_of_a_kind =
            found.first().is_some_and(|item| item.element.name.eq_ignore_ascii_case(device));
        if found.is_empty() {
            let example = self.inventory.named("gpu").find_map(|gpu| gpu.node);
            let example = example.map_or("GPU/0-1a000".to_owned(), |node| node.to_string());
            Err(format!(
                "the topology has no device {device:?}; give a GPU's number, a bus id, or a name like {example}"
            ))
        } else if hosts.clone().min() != hosts.max() && !all_of_a_kind {
            Err(format!("several hosts have a device {device:?}; give a name like GPU/1-1a000"))
        } else {
            Ok(found)
        }
    }

    fn gpus(&self, devices: &[String]) -> Result<Vec<Node>> {
        let mut gpus = Vec::new();
        for device in devices {
            let before = gpus.len();
            let nodes = self.find(device)?.into_iter().filter_map(|item| item.node);
            gpus.extend(nodes.filter(|node| node.kind == NodeKind::Gpu));
            (gpus.len() > before).then_some(()).ok_or_else(|| format!("{device} is no GPU"))?;
        }
        Ok(gpus)
    }

    /// Each pair in both directions.
    fn pairs(&self, pairs: &[[String; 2]]) -> Result<Vec<[Node; 2]>> {
        let both = |pair: &[String; 2]| match self.gpus(pair)?[..] {
            [a, b] if a != b && a.host == b.host => Ok([[a, b], [b, a]]),
            _ => Err(format!("{} and {} are not two GPUs of one host", pair[0], pair[1])),
        };
        Ok(pairs.iter().map(both).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Lets `keep` change or drop each GPU's NVLinks.
    fn relink(&mut self, mut keep: impl FnMut(Node, Node, &mut Element) -> bool) {
        for gpu in self.inventory.named("gpu") {
            let mut children = gpu.element.children.clone();
            children.retain_mut(|link| match gpu.node.zip(self.inventory.target(gpu, link)) {
                Some((from, to)) if link.is_gpu_link() => keep(from, to, link),
                _ => true,
            });
            let any_link = |children: &[Element]| children.iter().any(Element::is_gpu_link);
            if any_link(&gpu.element.children) && !any_link(&children) {
                // Live NCCL would find the real links of a GPU that has none in the file, and 2.30
                // still routes over a link of count 0. One from the GPU to itself prevents both.
                children.push(link_to(gpu, 0));
            }
            if children != gpu.element.children {
                self.changes.insert(gpu.element, Change::Children(children));
            }
        }
    }

    fn link_pairs(&mut self, count: i64, pairs: &[[Node; 2]]) {
        let inventory = self.inventory;
        for gpu in inventory.named("gpu") {
            let mut children = gpu.element.children.clone();
            let paired = |peer: &&Item| {
                gpu.node.zip(peer.node).is_some_and(|(a, b)| pairs.contains(&[a, b]))
            };
            for peer in inventory.named("gpu").filter(paired) {
                let mut found = false;
                // Links with the same ends add up, so only the first stays.
                children.retain_mut(|link| {
                    let same = link.is_gpu_link() && inventory.target(gpu, link) == peer.node;
                    if same {
                        link.set("count", count);
                    }
                    !(same && std::mem::replace(&mut found, true))
                });
                children.extend((!found && count > 0).then(|| link_to(peer, count)));
            }
            self.changes.insert(gpu.element, Change::Children(children));
        }
    }

    fn set_pci(
        &mut self,
        devices: &[String],
        name: &'static str,
        value: impl ToString,
    ) -> Result<()> {
        for device in devices {
            let slot = |item: &Item<'a>| match &*item.element.name {
                "net" => self.inventory.items[item.parent?].slot,
                _ => item.slot,
            };
            let slots: Vec<_> = self.find(device)?.into_iter().filter_map(slot).collect();
            slots.first().ok_or_else(|| format!("{device} has no PCI link"))?;
            for pci in slots {
                self.changes.insert(pci, Change::Set(name, value.to_string()));
            }
        }
        Ok(())
    }

    fn remove(&mut self, devices: &[String]) -> Result<()> {
        let mut roots = Vec::new();
        for device in devices {
            roots.extend(
                self.find(device)?.into_iter().map(|item| item.slot.unwrap_or(item.element)),
            );
        }
        let items = &self.inventory.items;
        let mut gone = Vec::with_capacity(items.len());
        for item in items {
            let chosen = roots.iter().any(|&root| std::ptr::eq(root, item.element));
            gone.push(chosen || item.parent.is_some_and(|parent| gone[parent]));
        }
        let nodes: Vec<Node> =
            items.iter().zip(gone).filter_map(|(item, gone)| item.node.filter(|_| gone)).collect();
        self.relink(|_, to, _| !nodes.contains(&to));
        for switch in self.inventory.named("pci") {
            let dangling = |link: &&Element| {
                self.inventory.target(switch, link).is_some_and(|to| nodes.contains(&to))
            };
            roots.extend(
                switch
                    .element
                    .children
                    .iter()
                    .filter(|child| child.name == "pcilink")
                    .filter(dangling),
            );
        }
        self.changes.extend(roots.into_iter().map(|root| (root as *const _, Change::Remove)));
        Ok(())
    }

    fn rebuild(&mut self, old: &Element<'a>) -> Option<Element<'a>> {
        let (name, attributes) = (old.name.clone(), old.attributes.clone());
        let mut new = Element { name, attributes, children: Vec::new(), line: old.line };
        match self.changes.remove(&(old as *const _)) {
            Some(Change::Remove) => return None,
            Some(Change::Children(children)) => return Some(Element { children, ..new }),
            Some(Change::Set(name, value)) => new.set(name, value),
            None => {}
        }
        new.children = old.children.iter().filter_map(|child| self.rebuild(child)).collect();
        Some(new)
    }
}
