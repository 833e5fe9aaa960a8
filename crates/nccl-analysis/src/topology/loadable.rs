//! Refuses a topology that NCCL would complete from the hardware, could not load, or would misread.
//!
//! Files edited by hand and cloud providers' partial files are like that. What passes has a GPU
//! with a rank, and an id for each CPU and PCI device, which the graph and its searches rely on.

use std::collections::HashMap;

use super::element::Element;
use super::inventory::{Inventory, Item};
use super::node::Node;
use super::release::Release;
use super::values::bus_number;
use crate::error::LoadError;

/// The table of paths grows with the square of this. The largest machines have a few hundred.
const MOST_ITEMS: usize = 4096;

/// Gives the first fault: those of the whole file, and then those of its elements in order.
pub(super) fn check(
    system: &Element,
    inventory: &Inventory,
    release: &Release,
) -> Result<(), LoadError> {
    check_whole(inventory, release)?;
    if let Some((line, description)) = system.non_numbers().into_iter().next() {
        return Err(LoadError::NotANumber { line, description });
    }
    let mut line_of_slot = HashMap::new();
    for Item { element, node, slot, .. } in &inventory.items {
        match &*element.name {
            "cpu" if node.is_none() => return Err(missing(element, "numaid")),
            "pci" if node.is_none() => return Err(missing(element, "busid")),
            "pci" => {
                if let Some(first_line) = line_of_slot.insert(node, element.line) {
                    let bus_id = element.get("busid").unwrap_or_default().to_owned();
                    return Err(LoadError::RepeatedBusId {
                        line: element.line,
                        first_line,
                        bus_id,
                    });
                }
            }
            "gpu" if element.has_rank() => {
                let bus = slot.and_then(|pci| pci.get("busid")).and_then(bus_number);
                if node
                    .is_some_and(|gpu| bus.map(|bus| Node::new(gpu.kind, gpu.host, bus)) != *node)
                {
                    return Err(LoadError::SharedGpu { line: element.line });
                }
                check_gpu(element)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_whole(inventory: &Inventory, release: &Release) -> Result<(), LoadError> {
    if inventory.items.len() > MOST_ITEMS {
        return Err(LoadError::TooLarge { limit: MOST_ITEMS });
    }
    if inventory.hosts.len() > 1 && !release.loads_several_hosts {
        return Err(LoadError::SeveralHosts);
    }
    if inventory.named("gpu").next().is_none() {
        return Err(LoadError::Skeleton { has_nets: inventory.named("net").next().is_some() });
    }
    if inventory.ranked_gpus().next().is_none() {
        return Err(LoadError::NoRanks);
    }
    Ok(())
}

fn check_gpu(gpu: &Element) -> Result<(), LoadError> {
    for link in gpu.all("nvlink") {
        let class = link.get("tclass").unwrap_or_default();
        if !class.starts_with("0x") {
            return Err(missing(link, "tclass"));
        }
        let leads_to_gpu = class.starts_with("0x03");
        if leads_to_gpu && link.get("target").and_then(bus_number).is_none() {
            return Err(missing(link, "target"));
        }
    }
    require_integer(gpu, "dev")?;
    require_integer(gpu, "sm")?;
    for link in gpu.children.iter().filter(|child| child.is_gpu_link()) {
        require_integer(link, "count")?;
    }
    Ok(())
}

pub(super) fn require_integer(element: &Element, attribute: &'static str) -> Result<(), LoadError> {
    match element.int(attribute) {
        Some(_) => Ok(()),
        None => Err(missing(element, attribute)),
    }
}

fn missing(element: &Element, attribute: &'static str) -> LoadError {
    LoadError::MissingAttribute { line: element.line, element: element.name.to_string(), attribute }
}
