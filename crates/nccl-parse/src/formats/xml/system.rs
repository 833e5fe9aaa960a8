//! Writes a topology: its summary to `topologies`, and its parts to `topo_nodes` and `topo_links`.

use nccl_analysis::topology::{Element, Inventory, Item, Node, fingerprint, widen};

use super::tree::Tree;
use crate::table::{Sink, Table, TopoLinkRow, TopoNodeRow, TopologyRow};

pub(super) fn write(tree: &Tree, sink: &mut Sink) {
    let inventory = Inventory::new(&tree.root);
    // The counts and the fingerprint of a damaged file would pass for those of a smaller machine.
    if tree.fault.is_none() && sink.wants(Table::Topologies) {
        write_summary(&tree.root, &inventory, sink);
    }
    if sink.wants(Table::TopoNodes) {
        write_nodes(&inventory, sink);
    }
    if sink.wants(Table::TopoLinks) {
        write_links(&inventory, sink);
    }
}

/// The node's name, written into a buffer that serves every row.
fn name(node: Option<Node>, buffer: &mut String) -> Option<&str> {
    buffer.clear();
    node?.write(buffer);
    Some(buffer)
}

fn sorted_distinct<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}

fn write_summary(system: &Element, inventory: &Inventory, sink: &mut Sink) {
    let count = |name| Some(inventory.named(name).count() as i64);
    let links = || inventory.named("gpu").flat_map(|gpu| &gpu.element.children);
    let nvlinks = || links().filter(|link| link.name == "nvlink");
    // `None` if a link has no count: a sum without it would pass for that of a slower machine.
    let nvlink_counts: Option<Vec<i64>> = nvlinks().map(|link| link.int("count")).collect();
    let nvlink_counts = nvlink_counts.as_deref();
    let positive = |counts: &[i64]| counts.iter().filter(|&&count| count > 0).count() as i64;
    let sum = |counts: &[i64]| counts.iter().copied().fold(0, i64::saturating_add);
    let slots = || inventory.named("gpu").filter_map(|gpu| gpu.slot);
    let widths = slots().filter_map(|pci| pci.int("link_width")).filter(|&width| width > 0);
    let speeds = slots().filter_map(|pci| pci.get("link_speed")).filter(|speed| !speed.is_empty());
    let hashes =
        sorted_distinct(inventory.named("cpu").filter_map(|cpu| cpu.element.get("host_hash")));
    sink.push(TopologyRow {
        nnodes: Some(inventory.hosts.len() as i64),
        cpu_nodes: count("cpu"),
        pci_nodes: count("pci"),
        gpu_nodes: count("gpu"),
        nic_nodes: count("nic"),
        net_nodes: count("net"),
        nvlink_records: Some(nvlinks().count() as i64),
        positive_nvlink_records: nvlink_counts.map(positive),
        sum_directed_nvlink_count: nvlink_counts.map(sum),
        xgmi_records: Some(links().filter(|link| link.name == "xgmi").count() as i64),
        gpu_pci_widths: Some(&sorted_distinct(widths)),
        gpu_pci_speeds: Some(&sorted_distinct(speeds)),
        host_hash: (!hashes.is_empty()).then_some(&hashes.join(",")),
        fingerprint: Some(&format!("{:016x}", fingerprint(system))),
    });
}

fn write_links(inventory: &Inventory, sink: &mut Sink) {
    let mut source_buffer = String::new();
    let mut target_buffer = String::new();
    for link in inventory.links() {
        sink.push(TopoLinkRow {
            line: Some(link.line),
            source: name(link.source, &mut source_buffer),
            target: name(link.target, &mut target_buffer),
            kind: Some(link.kind),
            count: link.count,
            bandwidth_gbs: link.gbs.map(widen),
        });
    }
}

fn write_nodes(inventory: &Inventory, sink: &mut Sink) {
    let mut node_buffer = String::new();
    let mut parent_buffer = String::new();
    for item in &inventory.items {
        let parent = item.parent.and_then(|index| inventory.items[index].node);
        write_node(item, name(item.node, &mut node_buffer), name(parent, &mut parent_buffer), sink);
    }
}

fn write_node(item: &Item, node: Option<&str>, parent: Option<&str>, sink: &mut Sink) {
    let element = item.element;
    let mut attributes: Vec<String> = Vec::new();
    if sink.selection().wants_column(Table::TopoNodes, "attributes") {
        let pairs = element.attributes.iter();
        attributes.extend(pairs.map(|(name, value)| [name, "=", value].concat()));
    }
    let of_slot = |name| item.slot?.get(name).filter(|value| !value.is_empty());
    let of_cpu = |name| element.get(name).filter(|_| element.name == "cpu");
    sink.push(TopoNodeRow {
        line: Some(element.line),
        node,
        kind: Some(&element.name),
        parent,
        bus_id: of_slot("busid"),
        pci_class: of_slot("class"),
        vendor: of_slot("vendor").or(of_cpu("vendor")),
        device_id: of_slot("device"),
        link_speed: of_slot("link_speed"),
        link_width: item.slot.and_then(|pci| pci.int("link_width")).filter(|&width| width > 0),
        numaid: element.int("numaid"),
        affinity: element.get("affinity"),
        arch: element.get("gcn").or(of_cpu("arch")),
        familyid: element.int("familyid"),
        modelid: element.int("modelid"),
        host_hash: element.get("host_hash"),
        dev: element.int("dev"),
        sm: element.int("sm"),
        rank: element.int("rank"),
        gdr: element.int("gdr").map(|gdr| gdr != 0),
        net_name: element.get("name"),
        speed_mbps: element.int("speed").filter(|&speed| speed > 0),
        port: element.int("port"),
        guid: element.get("guid"),
        attributes: Some(&attributes.iter().map(String::as_str).collect::<Vec<_>>()),
    });
}
