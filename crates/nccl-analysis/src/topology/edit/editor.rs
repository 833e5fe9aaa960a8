//! Works out what each edit changes, and rebuilds the tree with those changes.
//!
//! The inventory borrows the original tree, so changes are gathered first and made in a copy.

use std::collections::HashMap;

use super::devices;
use crate::error::EditError;
use crate::topology::bandwidth::PCI_GENERATIONS;
use crate::topology::element::Element;
use crate::topology::inventory::{Inventory, Item};
use crate::topology::node::{Node, NodeKind};
use crate::topology::values::transfer_rate;

type Outcome = Result<(), EditError>;

const MOST_PCI_LANES: i64 = 32;
/// The PCI class of a GPU without a display.
const GPU_CLASS: &str = "0x030200";

/// What happens to one element.
enum Change<'a> {
    Remove,
    Set { attribute: &'static str, value: String },
    ReplaceChildren(Vec<Element<'a>>),
}

pub(super) struct Editor<'i, 'a> {
    inventory: &'i Inventory<'a>,
    /// By the address of the element in the original tree.
    changes: HashMap<*const Element<'a>, Change<'a>>,
}

impl<'i, 'a> Editor<'i, 'a> {
    pub fn new(inventory: &'i Inventory<'a>) -> Self {
        Self { inventory, changes: HashMap::new() }
    }

    pub fn set_nvlink_count(&mut self, count: i64, gpus: &[String]) -> Outcome {
        check_count(count)?;
        let gpus = devices::gpus(self.inventory, gpus)?;
        let mut changed_links = 0;
        self.retain_links(|from, to, link| {
            if from != to && (gpus.contains(&from) || gpus.contains(&to)) {
                link.set("count", count);
                changed_links += 1;
            }
            true
        });
        if changed_links > 0 {
            Ok(())
        } else if self.inventory.named("gpu").any(has_real_links) {
            Err(EditError::UnlinkedGpus)
        } else {
            Err(EditError::NoNvlinks)
        }
    }

    pub fn set_pair_count(&mut self, count: i64, pairs: &[[String; 2]]) -> Outcome {
        check_count(count)?;
        let pairs = devices::directed_pairs(self.inventory, pairs)?;
        for gpu in self.inventory.named("gpu") {
            let mut children = gpu.element.children.clone();
            for peer in self.inventory.named("gpu") {
                if gpu.node.zip(peer.node).is_some_and(|ends| pairs.contains(&ends)) {
                    self.link_to_peer(&mut children, gpu, peer, count);
                }
            }
            self.changes.insert(gpu.element, Change::ReplaceChildren(children));
        }
        Ok(())
    }

    /// Leaves among a GPU's `children` one link to the peer, with this count.
    fn link_to_peer(&self, children: &mut Vec<Element<'a>>, gpu: &Item, peer: &Item, count: i64) {
        let mut is_linked = false;
        children.retain_mut(|child| {
            if !child.is_gpu_link() || self.inventory.target(gpu, child) != peer.node {
                return true;
            }
            // Links with the same ends add up, so only the first stays.
            if is_linked {
                return false;
            }
            child.set("count", count);
            is_linked = true;
            true
        });
        if !is_linked && count > 0 {
            children.push(new_link(peer, count));
        }
    }

    pub fn keep_pairs(&mut self, pairs: &[[String; 2]]) -> Outcome {
        let links = self.inventory.links();
        if links.iter().filter_map(|link| link.target).any(|to| to.kind == NodeKind::Nvs) {
            return Err(EditError::LinkedThroughSwitch);
        }
        let pairs = devices::directed_pairs(self.inventory, pairs)?;
        let has_link = |from, to| {
            links.iter().any(|link| link.source == Some(from) && link.target == Some(to))
        };
        for &(one, other) in &pairs {
            if !has_link(one, other) && !has_link(other, one) {
                let (first, second) = (one.to_string(), other.to_string());
                return Err(EditError::UnlinkedPair { first, second });
            }
        }
        self.retain_links(|from, to, _| to.kind != NodeKind::Gpu || pairs.contains(&(from, to)));
        Ok(())
    }

    pub fn disable_nvlink(&mut self, gpus: &[String]) -> Outcome {
        let gpus = devices::gpus(self.inventory, gpus)?;
        self.retain_links(|from, to, _| !gpus.contains(&from) && !gpus.contains(&to));
        Ok(())
    }

    /// Shows `keep` each NVLink with its two ends. It may change the link, and says if it stays.
    fn retain_links(&mut self, mut keep: impl FnMut(Node, Node, &mut Element) -> bool) {
        let any_link = |children: &[Element]| children.iter().any(Element::is_gpu_link);
        for gpu in self.inventory.named("gpu") {
            let mut children = gpu.element.children.clone();
            children.retain_mut(|child| match (gpu.node, self.inventory.target(gpu, child)) {
                (Some(from), Some(to)) if child.is_gpu_link() => keep(from, to, child),
                _ => true,
            });
            if any_link(&gpu.element.children) && !any_link(&children) {
                // Live NCCL would find the real links of a GPU that has none in the file, and 2.30
                // still routes over a link of count 0. One from the GPU to itself prevents both.
                children.push(new_link(gpu, 0));
            }
            if children != gpu.element.children {
                self.changes.insert(gpu.element, Change::ReplaceChildren(children));
            }
        }
    }

    pub fn set_pci_width(&mut self, width: i64, devices: &[String]) -> Outcome {
        if !(1..=MOST_PCI_LANES).contains(&width) {
            return Err(EditError::PciWidth { width });
        }
        self.set_in_slots(devices, "link_width", &width.to_string())
    }

    pub fn set_pci_speed(&mut self, speed: &str, devices: &[String]) -> Outcome {
        self.set_in_slots(devices, "link_speed", spelling_of_speed(speed)?)
    }

    fn set_in_slots(&mut self, names: &[String], attribute: &'static str, value: &str) -> Outcome {
        for device in names {
            let items = devices::find(self.inventory, device)?;
            let slots: Vec<_> = items.into_iter().filter_map(|item| self.slot_of(item)).collect();
            if slots.is_empty() {
                return Err(EditError::NoPciLink { device: device.clone() });
            }
            for slot in slots {
                self.changes.insert(slot, Change::Set { attribute, value: value.to_owned() });
            }
        }
        Ok(())
    }

    /// The `pci` element that has a device's PCI link. A NET's is that of its NIC.
    fn slot_of(&self, item: &Item<'a>) -> Option<&'a Element<'a>> {
        if item.element.name == "net" { self.inventory.items[item.parent?].slot } else { item.slot }
    }

    pub fn remove(&mut self, names: &[String]) -> Outcome {
        let inventory = self.inventory;
        let mut elements = Vec::new();
        for device in names {
            for item in devices::find(inventory, device)? {
                elements.push(item.slot.unwrap_or(item.element));
            }
        }
        let removed_nodes = self.nodes_within(&elements);
        self.retain_links(|_, to, _| !removed_nodes.contains(&to));
        for switch in inventory.named("pci") {
            for link in switch.element.all("pcilink") {
                if inventory.target(switch, link).is_some_and(|to| removed_nodes.contains(&to)) {
                    elements.push(link);
                }
            }
        }
        for element in elements {
            self.changes.insert(element, Change::Remove);
        }
        Ok(())
    }

    /// The nodes of these elements and of all within them.
    fn nodes_within(&self, elements: &[&Element]) -> Vec<Node> {
        let mut nodes = Vec::new();
        let mut is_within = vec![false; self.inventory.items.len()];
        // An item comes after its parent, so one pass is enough.
        for (index, item) in self.inventory.items.iter().enumerate() {
            let is_listed = elements.iter().any(|&element| std::ptr::eq(element, item.element));
            if is_listed || item.parent.is_some_and(|parent| is_within[parent]) {
                is_within[index] = true;
                nodes.extend(item.node);
            }
        }
        nodes
    }

    /// A copy of an element of the original tree, with the changes. `None` if it is removed.
    pub fn rebuild(&mut self, original: &Element<'a>) -> Option<Element<'a>> {
        let mut copy = Element {
            name: original.name.clone(),
            attributes: original.attributes.clone(),
            children: Vec::new(),
            line: original.line,
        };
        match self.changes.remove(&std::ptr::from_ref(original)) {
            Some(Change::Remove) => return None,
            Some(Change::ReplaceChildren(children)) => return Some(Element { children, ..copy }),
            Some(Change::Set { attribute, value }) => copy.set(attribute, value),
            None => {}
        }
        copy.children = original.children.iter().filter_map(|child| self.rebuild(child)).collect();
        Some(copy)
    }
}

fn check_count(count: i64) -> Outcome {
    if count < 0 { Err(EditError::NegativeCount { count }) } else { Ok(()) }
}

/// NCCL knows a speed only by its exact spelling, and silently takes any other for Gen3.
fn spelling_of_speed(speed: &str) -> Result<&'static str, EditError> {
    let rate = speed.trim().parse().ok().or_else(|| transfer_rate(speed));
    for (generation, (spelling, _)) in (1..).zip(PCI_GENERATIONS) {
        if transfer_rate(spelling) == rate
            || speed.eq_ignore_ascii_case(&format!("gen{generation}"))
        {
            return Ok(spelling);
        }
    }
    Err(EditError::PciSpeed { found: speed.to_owned() })
}

fn has_real_links(gpu: &Item) -> bool {
    let bus = gpu.node.map(|node| node.id as i64);
    gpu.element.children.iter().any(|child| child.is_gpu_link() && !child.is_placeholder(bus))
}

/// An element for a link that leads to this GPU, in its maker's spelling.
fn new_link<'a>(target: &Item, count: i64) -> Element<'a> {
    let is_amd = target.element.get("gcn").is_some();
    let of_slot = |attribute| target.slot.and_then(|pci| pci.get(attribute));
    // NCCL tells by the class that an NVLink leads to a GPU.
    let class = of_slot("class").filter(|class| is_amd || class.starts_with("0x03"));
    let name = if is_amd { "xgmi" } else { "nvlink" };
    let mut link = Element { name: name.into(), ..Element::default() };
    link.set("target", of_slot("busid").unwrap_or_default());
    link.set("count", count);
    link.set("tclass", class.unwrap_or(GPU_CLASS));
    link
}
