//! Writes a topology to `topologies`, `topo_nodes` and `topo_links`.

use nccl_analysis::topology::{Element, Inventory, Item, Node, fingerprint, widen};

use crate::format::Output;
use crate::table::{Sink, Table, TopoLinkRow, TopoNodeRow, TopologyRow};

pub(super) fn write(system: &Element, whole: bool, output: &mut Output) {
    let (inventory, sink) = (Inventory::new(system), &mut *output.sink);
    // The counts and the fingerprint of a damaged file would pass for those of a smaller machine.
    if whole && sink.wants(Table::Topologies) {
        summary(system, &inventory, sink);
    }
    let (mut first, mut second) = (String::new(), String::new());
    let wanted = sink.wants(Table::TopoNodes);
    for item in inventory.items.iter().filter(|_| wanted) {
        let parent = item.parent.and_then(|index| inventory.items[index].node);
        node(item, name(item.node, &mut first), name(parent, &mut second), sink);
    }
    for link in sink.wants(Table::TopoLinks).then(|| inventory.links()).into_iter().flatten() {
        sink.push(TopoLinkRow {
            line: Some(link.line),
            source: name(link.source, &mut first),
            target: name(link.target, &mut second),
            kind: Some(link.kind),
            count: link.count,
            bandwidth_gbs: link.gbs.map(widen),
        });
    }
}

fn name(node: Option<Node>, buffer: &mut String) -> Option<&str> {
    buffer.clear();
    node?.write(buffer);
    Some(buffer)
}

fn sorted<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}

fn summary(system: &Element, inventory: &Inventory, sink: &mut Sink) {
    let count = |name| Some(inventory.named(name).count() as i64);
    let links = || inventory.named("gpu").flat_map(|gpu| &gpu.element.children);
    let nvlinks = || links().filter(|link| link.name == "nvlink");
    let counts = || nvlinks().filter_map(|link| link.int("count"));
    // A sum that leaves a link out would pass for that of a slower machine.
    let all_counted = nvlinks().all(|link| link.int("count").is_some());
    let slots = || inventory.named("gpu").filter_map(|gpu| gpu.slot);
    let hashes = sorted(inventory.named("cpu").filter_map(|cpu| cpu.element.get("host_hash")));
    sink.push(TopologyRow {
        nnodes: Some(inventory.hosts.len() as i64),
        cpu_nodes: count("cpu"),
        pci_nodes: count("pci"),
        gpu_nodes: count("gpu"),
        nic_nodes: count("nic"),
        net_nodes: count("net"),
        nvlink_records: Some(nvlinks().count() as i64),
        positive_nvlink_records: all_counted
            .then(|| counts().filter(|&count| count > 0).count() as i64),
        sum_directed_nvlink_count: all_counted.then(|| counts().fold(0, i64::saturating_add)),
        xgmi_records: Some(links().filter(|link| link.name == "xgmi").count() as i64),
        gpu_pci_widths: Some(&sorted(
            slots().filter_map(|pci| pci.int("link_width")).filter(|&w| w > 0),
        )),
        gpu_pci_speeds: Some(&sorted(
            slots().filter_map(|pci| pci.get("link_speed")).filter(|s| !s.is_empty()),
        )),
        host_hash: (!hashes.is_empty()).then_some(&hashes.join(",")),
        fingerprint: Some(&format!("{:016x}", fingerprint(system))),
    });
}

fn node(item: &Item, node: Option<&str>, parent: Option<&str>, sink: &mut Sink) {
    let element = item.element;
    let slot = |name| item.slot?.get(name).filter(|value| !value.is_empty());
    let attributes: Vec<String> = match sink.request().wants_column(Table::TopoNodes, "attributes")
    {
        true => {
            element.attributes.iter().map(|(name, value)| [name, "=", value].concat()).collect()
        }
        false => Vec::new(),
    };
    let of_cpu = |name| element.get(name).filter(|_| element.name == "cpu");
    sink.push(TopoNodeRow {
        line: Some(element.line),
        node,
        kind: Some(&element.name),
        parent,
        bus_id: slot("busid"),
        pci_class: slot("class"),
        vendor: slot("vendor").or(of_cpu("vendor")),
        device_id: slot("device"),
        link_speed: slot("link_speed"),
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
