//! Finds the devices that a user names in an edit.

use crate::error::EditError;
use crate::topology::inventory::{Inventory, Item};
use crate::topology::node::{Node, NodeKind};
use crate::topology::values::bus_number;

/// The items that go by this name; at least one. A bus id names a slot and the device in it.
pub(super) fn find<'i, 'a>(
    inventory: &'i Inventory<'a>,
    device: &str,
) -> Result<Vec<&'i Item<'a>>, EditError> {
    let node = Node::parse(device);
    let gpu_number = device.parse::<i64>().ok();
    let bus = if device.contains(':') { bus_number(device) } else { None };
    let is_of_kind = |item: &Item| item.element.name.eq_ignore_ascii_case(device);
    let is_named = |item: &&Item| {
        let element = item.element;
        is_of_kind(item)
            || (node.is_some() && item.node == node)
            || (element.name == "gpu" && gpu_number.is_some() && element.int("dev") == gpu_number)
            || (element.name == "net" && element.get("name") == Some(device))
            || (item.slot.is_some() && item.node.is_some_and(|node| Some(node.id as i64) == bus))
    };
    let items: Vec<&Item> = inventory.items.iter().filter(is_named).collect();
    let Some(first) = items.first() else {
        let example = match inventory.named("gpu").find_map(|gpu| gpu.node) {
            Some(gpu) => gpu.to_string(),
            None => "GPU/0-1a000".to_owned(),
        };
        return Err(EditError::UnknownDevice { device: device.to_owned(), example });
    };
    let hosts = items.iter().filter_map(|item| item.node).map(|node| node.host);
    let spans_hosts = hosts.clone().min() != hosts.max();
    if spans_hosts && !is_of_kind(first) {
        return Err(EditError::AmbiguousDevice { device: device.to_owned() });
    }
    Ok(items)
}

/// The GPUs that go by these names, each of which must name at least one.
pub(super) fn gpus(inventory: &Inventory, devices: &[String]) -> Result<Vec<Node>, EditError> {
    let mut gpus = Vec::new();
    for device in devices {
        let count_before = gpus.len();
        let nodes = find(inventory, device)?.into_iter().filter_map(|item| item.node);
        gpus.extend(nodes.filter(|node| node.kind == NodeKind::Gpu));
        if gpus.len() == count_before {
            return Err(EditError::NotAGpu { device: device.clone() });
        }
    }
    Ok(gpus)
}

/// Each pair of GPUs, in both directions.
pub(super) fn directed_pairs(
    inventory: &Inventory,
    pairs: &[[String; 2]],
) -> Result<Vec<(Node, Node)>, EditError> {
    let mut directed = Vec::new();
    for pair in pairs {
        match gpus(inventory, pair)?[..] {
            [one, other] if one != other && one.host == other.host => {
                directed.extend([(one, other), (other, one)]);
            }
            _ => {
                let [first, second] = pair.clone();
                return Err(EditError::NotAPair { first, second });
            }
        }
    }
    Ok(directed)
}
