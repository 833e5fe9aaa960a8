//! A hash that is equal for equal hardware.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Element;
use super::element::{bus_number, c_integer, transfer_rate};
use super::rules::lane_rate;

/// Hashes the tree of devices and links, whatever the order and spelling.
///
/// Only attributes that describe hardware count. Host hashes, GUIDs, ranks, names and device numbers
/// differ between equal machines or jobs, and so do the attributes that newer versions add.
pub fn fingerprint(element: &Element) -> u64 {
    hash(element, None)
}

/// `bus` is the id of the nearest `pci` above.
fn hash(element: &Element, bus: Option<i64>) -> u64 {
    let bus = element.get("busid").and_then(bus_number).or(bus);
    // A sum is the same in any order.
    let sum = |parts: &mut dyn Iterator<Item = u64>| parts.fold(0, u64::wrapping_add);
    let own = sum(&mut element.attributes.iter().filter_map(|(name, value)| {
        Some(xxh3_64_with_seed(name.as_bytes(), hardware(&element.name, name, value)?))
    }));
    let known = ["cpu", "pci", "gpu", "nic", "net", "nvlink", "xgmi", "c2c", "pcilink"];
    let children = element.children.iter().filter(|child| known.contains(&&*child.name));
    let below =
        sum(&mut children.filter(|child| !child.is_placeholder(bus)).map(|child| hash(child, bus)));
    xxh3_64_with_seed(element.name.as_bytes(), xxh3_64_with_seed(&own.to_le_bytes(), below))
}

fn hardware(element: &str, attribute: &str, value: &str) -> Option<u64> {
    let number = match (element, attribute) {
        ("cpu", "arch" | "vendor") | (_, "gcn") => None,
        (_, "busid" | "target") => bus_number(value),
        // NCCL takes some spellings of one speed for another, and then routes differently.
        (_, "link_speed") => {
            transfer_rate(value).map(|rate| rate.to_bits() as i64 ^ lane_rate(value))
        }
        // The mask's length depends on the kernel, but not the number of cores in it.
        (_, "affinity") => Some(
            value.chars().filter_map(|c| c.to_digit(16)).map(|d| i64::from(d.count_ones())).sum(),
        ),
        (_, "numaid" | "familyid" | "modelid" | "class" | "tclass" | "vendor" | "device")
        | (_, "subsystem_vendor" | "subsystem_device" | "link_width" | "sm" | "gdr" | "count")
        | (_, "bw" | "speed" | "port") => c_integer(value),
        _ => return None,
    };
    Some(number.map_or_else(|| xxh3_64(value.as_bytes()), |number| number as u64))
}
