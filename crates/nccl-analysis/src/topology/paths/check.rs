//! What is wrong or doubtful in a topology, as after an edit by hand.

use std::collections::{HashMap, HashSet};

use crate::topology::element::{bus_number, transfer_rate};
use crate::topology::rules::{GEN3_LANE, Rules, lane_rate};
use crate::topology::{Element, Inventory, Item, NodeKind};

/// The table of paths grows with the square of this. The largest machines have a few hundred.
const MOST_ITEMS: usize = 4096;

/// Refuses what NCCL would complete from the hardware, could not load, or would misread.
pub(super) fn loadable(
    system: &Element,
    inventory: &Inventory,
    rules: &Rules,
) -> Result<(), String> {
    if inventory.items.len() > MOST_ITEMS {
        return Err(format!("the topology has more than {MOST_ITEMS} devices"));
    } else if inventory.hosts.len() > 1 && !rules.hosts {
        return Err("the topology has several hosts, which needs NCCL 2.21 or later".to_owned());
    } else if inventory.named("gpu").next().is_none() {
        let nets = if inventory.named("net").next().is_none() {
            ", and the NICs' <net> elements with their speed"
        } else {
            ""
        };
        return Err(format!(
            "the topology is a skeleton, which NCCL completes from the hardware. It lacks the <gpu> \
             elements with their dev, sm and rank, their <nvlink> elements{nets}. Add them, or dump \
             the whole topology with NCCL_TOPO_DUMP_FILE"
        ));
    } else if !inventory.named("gpu").any(|gpu| gpu.element.get("rank").is_some()) {
        return Err(
            "no <gpu> element has a rank, so NCCL would use none; add rank=\"N\"".to_owned()
        );
    }
    if let Some((line, fault)) = system.non_numbers().into_iter().next() {
        return Err(format!("line {line}: {fault}"));
    }
    let mut buses = HashMap::new();
    let lacks = |element: &Element, name: &str| {
        format!("line {}: <{}> has no valid {name}", element.line, element.name)
    };
    for Item { element, node, .. } in &inventory.items {
        match &*element.name {
            "cpu" if node.is_none() => return Err(lacks(element, "numaid")),
            "pci" if node.is_none() => return Err(lacks(element, "busid")),
            "pci" => {
                if let Some(first) = buses.insert(node, element.line) {
                    let id = element.get("busid").unwrap_or_default();
                    return Err(format!(
                        "line {}: the busid {id} is on line {first} too",
                        element.line
                    ));
                }
            }
            "gpu" if element.get("rank").is_some() => {
                for link in element.all("nvlink") {
                    let class = link.get("tclass").filter(|class| class.starts_with("0x"));
                    let to_gpu = class.ok_or_else(|| lacks(link, "tclass"))?.starts_with("0x03");
                    if to_gpu && link.get("target").and_then(bus_number).is_none() {
                        return Err(lacks(link, "target"));
                    }
                }
                let links = element.children.iter().filter(|link| link.is_gpu_link());
                let mut needed = [(*element, "dev"), (*element, "sm")]
                    .into_iter()
                    .chain(links.map(|link| (link, "count")));
                if let Some((element, name)) =
                    needed.find(|(element, name)| element.int(name).is_none())
                {
                    return Err(lacks(element, name));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// An NVLink that its other end does not declare.
pub(super) fn one_sided_link(inventory: &Inventory) -> Option<String> {
    let gpus = || inventory.named("gpu").filter(|gpu| gpu.element.get("rank").is_some());
    let used: HashSet<_> = gpus().filter_map(|gpu| gpu.node).collect();
    let links: Vec<_> = gpus()
        .flat_map(|gpu| gpu.element.all("nvlink").map(move |link| (gpu, link)))
        .filter_map(|(gpu, link)| Some((gpu.node?, inventory.target(gpu, link)?, link.line)))
        .filter(|(_, to, _)| to.kind == NodeKind::Gpu && used.contains(to))
        .collect();
    let ends: HashSet<_> = links.iter().map(|&(from, to, _)| (from, to)).collect();
    let (from, to, line) = links.into_iter().find(|&(from, to, _)| !ends.contains(&(to, from)))?;
    Some(format!(
        "line {line}: {from} has an NVLink to {to}, which has none back; NCCL normally fails on that"
    ))
}

/// A speed that NCCL does not know by this spelling.
pub(super) fn misread_speed(inventory: &Inventory) -> Option<String> {
    inventory.named("pci").find_map(|Item { element, .. }| {
        // The kernel gives nothing or "Unknown" for a virtual device, so no other speed was meant.
        let speed = element.get("link_speed").filter(|s| !s.is_empty() && !s.starts_with("Unknown"))?;
        (lane_rate(speed) == GEN3_LANE && transfer_rate(speed) != Some(8.0)).then(|| {
            format!(
                "line {}: NCCL takes link_speed={speed:?} for Gen3, 8 GT/s; it knows spellings like \
                 \"16.0 GT/s PCIe\"",
                element.line
            )
        })
    })
}
