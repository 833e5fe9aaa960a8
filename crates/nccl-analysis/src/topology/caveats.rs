//! Reasons to doubt an answer about a topology that does load.
//!
//! Each function gives a sentence for the user, or `None` if its doubt does not apply.

use std::collections::HashSet;

use super::bandwidth::{GEN3_LANE_RATE, lane_rate};
use super::element::Element;
use super::inventory::Inventory;
use super::node::{Node, NodeKind};
use super::release::Version;
use super::values::transfer_rate;

pub(super) fn unverified_version(version: Version) -> Option<String> {
    let caveat = "paths for this NCCL version are unverified; 2.18, 2.22 and 2.30 are verified";
    (!version.is_verified()).then(|| caveat.to_owned())
}

pub(super) fn unverified_search(version: Version) -> Option<String> {
    let nearest = version.nearest_searched();
    (!version.has_verified_search()).then(|| {
        format!("NCCL {version} is not modelled, so this is the answer of the nearest that is, {nearest}")
    })
}

pub(super) fn rccl_topology(system: &Element) -> Option<String> {
    let caveat = "this is an RCCL topology, and RCCL's own routing rules are not modelled, so its \
                  paths are unverified";
    (system.int("version") == Some(2)).then(|| caveat.to_owned())
}

/// An NVLink from one ranked GPU to another.
struct Nvlink {
    from: Node,
    to: Node,
    line: i64,
}

/// An NVLink that its other end does not declare.
pub(super) fn one_sided_link(inventory: &Inventory) -> Option<String> {
    let links = nvlinks_between_gpus(inventory);
    let ends: HashSet<(Node, Node)> = links.iter().map(|link| (link.from, link.to)).collect();
    let Nvlink { from, to, line } =
        links.iter().find(|link| !ends.contains(&(link.to, link.from)))?;
    Some(format!(
        "line {line}: {from} has an NVLink to {to}, which has none back; NCCL normally fails on that"
    ))
}

fn nvlinks_between_gpus(inventory: &Inventory) -> Vec<Nvlink> {
    let ranked: HashSet<Node> = inventory.ranked_gpus().filter_map(|gpu| gpu.node).collect();
    let mut links = Vec::new();
    for gpu in inventory.ranked_gpus() {
        for link in gpu.element.all("nvlink") {
            if let Some(from) = gpu.node
                && let Some(to) = inventory.target(gpu, link)
                && to.kind == NodeKind::Gpu
                && ranked.contains(&to)
            {
                links.push(Nvlink { from, to, line: link.line });
            }
        }
    }
    links
}

/// A PCI speed that NCCL does not know by this spelling.
pub(super) fn misread_speed(inventory: &Inventory) -> Option<String> {
    for pci in inventory.named("pci") {
        let speed = pci.element.get("link_speed").unwrap_or_default();
        // The kernel gives nothing or "Unknown" for a virtual device, so no other speed was meant.
        if speed.is_empty() || speed.starts_with("Unknown") {
            continue;
        }
        if lane_rate(speed) == GEN3_LANE_RATE && transfer_rate(speed) != Some(8.0) {
            let line = pci.element.line;
            return Some(format!(
                "line {line}: NCCL takes link_speed={speed:?} for Gen3, 8 GT/s; it knows spellings \
                 like \"16.0 GT/s PCIe\""
            ));
        }
    }
    None
}
