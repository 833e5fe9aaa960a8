//! A hash that is equal for equal hardware, by which a fleet's odd machines stand out.
//!
//! Archives hold fingerprints, so a change to what is hashed, or how, makes old and new ones differ.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::bandwidth::lane_rate;
use super::element::Element;
use super::values::{bus_number, c_integer, transfer_rate};

const HARDWARE_ELEMENTS: [&str; 9] =
    ["cpu", "pci", "gpu", "nic", "net", "nvlink", "xgmi", "c2c", "pcilink"];

/// Hashes the tree of devices and links, whatever the order and spelling.
///
/// Only attributes that describe hardware count. Host hashes, GUIDs, ranks, names and device numbers
/// differ between equal machines or jobs, and so do the attributes that newer versions add.
pub fn fingerprint(element: &Element) -> u64 {
    hash(element, None)
}

/// `bus` is the id of the nearest `pci` above. The parts are summed, as a sum is the same in any
/// order.
fn hash(element: &Element, bus: Option<i64>) -> u64 {
    let bus = element.get("busid").and_then(bus_number).or(bus);
    let mut attribute_sum = 0_u64;
    for (name, value) in &element.attributes {
        if let Some(seed) = hardware_value(&element.name, name, value) {
            attribute_sum = attribute_sum.wrapping_add(xxh3_64_with_seed(name.as_bytes(), seed));
        }
    }
    let mut child_sum = 0_u64;
    for child in &element.children {
        if HARDWARE_ELEMENTS.contains(&&*child.name) && !child.is_placeholder(bus) {
            child_sum = child_sum.wrapping_add(hash(child, bus));
        }
    }
    let content = xxh3_64_with_seed(&attribute_sum.to_le_bytes(), child_sum);
    xxh3_64_with_seed(element.name.as_bytes(), content)
}

/// A value, freed of its spelling. `None` for an attribute that says nothing about hardware.
fn hardware_value(element: &str, attribute: &str, value: &str) -> Option<u64> {
    let number = match (element, attribute) {
        // These are texts.
        ("cpu", "arch" | "vendor") | (_, "gcn") => None,
        (_, "busid" | "target") => bus_number(value),
        // NCCL takes some spellings of one speed for another, and then routes differently.
        (_, "link_speed") => {
            transfer_rate(value).map(|rate| rate.to_bits() as i64 ^ lane_rate(value))
        }
        // The mask's length depends on the kernel, but not the number of cores in it.
        (_, "affinity") => Some(cores_in_mask(value)),
        (_, "numaid" | "familyid" | "modelid" | "class" | "tclass" | "vendor" | "device")
        | (_, "subsystem_vendor" | "subsystem_device" | "link_width" | "sm" | "gdr" | "count")
        | (_, "bw" | "speed" | "port") => c_integer(value),
        _ => return None,
    };
    match number {
        Some(number) => Some(number as u64),
        None => Some(xxh3_64(value.as_bytes())),
    }
}

fn cores_in_mask(mask: &str) -> i64 {
    let digits = mask.chars().filter_map(|character| character.to_digit(16));
    digits.map(|digit| i64::from(digit.count_ones())).sum()
}
