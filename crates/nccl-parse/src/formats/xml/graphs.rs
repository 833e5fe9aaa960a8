//! Writes a graph file to `graphs`: a row for each `<graph>`, with its channels' GPUs and adapters.

use nccl_analysis::topology::Element;

use super::tree::{MALFORMED_XML, Tree};
use crate::format::Output;
use crate::table::{GraphRow, slices};
use crate::text::number::float;

pub(super) fn write(tree: &Tree, output: &mut Output) {
    let graphs: Vec<&Element> = tree.root.all("graph").collect();
    let radix = device_radix(&graphs);
    for (index, graph) in graphs.iter().enumerate() {
        let mut orders = devices_by_channel(graph, "gpu", radix);
        let mut nets = devices_by_channel(graph, "net", radix);
        if orders.is_none() || nets.is_none() {
            output.problems.add(MALFORMED_XML, Some(graph.line), || {
                "expected a number in every dev of this graph's channels".to_owned()
            });
        }
        // The fault may lie within the last graph.
        if tree.fault.is_some() && index + 1 == graphs.len() {
            orders = None;
            nets = None;
        }
        let speed = |name| float(graph.get(name)?);
        output.sink.push(GraphRow {
            line: Some(graph.line),
            origin: Some("xml"),
            index: Some(index as i64),
            graph_id: graph.int("id"),
            algorithm: graph.int("id").and_then(algorithm),
            pattern: graph.int("pattern"),
            cross_nic: graph.int("crossnic"),
            channels: graph.int("nchannels"),
            speed_intra_gbs: speed("speedintra"),
            speed_inter_gbs: speed("speedinter"),
            type_intra: graph.get("typeintra"),
            type_inter: graph.get("typeinter"),
            same_channels: graph.int("samechannels"),
            channel_orders: orders.as_deref().map(slices).as_deref(),
            channel_nets: nets.as_deref().map(slices).as_deref(),
            ..GraphRow::default()
        });
    }
}

/// NCCL 2.21 began to write `dev` in hexadecimal, and to read even `10` that way.
fn device_radix(graphs: &[&Element]) -> u32 {
    let channels = graphs.iter().flat_map(|graph| &graph.children);
    let devices = channels.flat_map(|channel| &channel.children);
    let mut numbers = devices.filter_map(|device| device.get("dev"));
    if numbers.any(|number| number.starts_with("0x")) { 16 } else { 10 }
}

/// The numbers of each channel's elements of this name. `None` if one of them cannot be read.
fn devices_by_channel(graph: &Element, name: &str, radix: u32) -> Option<Vec<Vec<i64>>> {
    let number = |device: &Element| {
        i64::from_str_radix(device.get("dev")?.trim_start_matches("0x"), radix).ok()
    };
    graph.all("channel").map(|channel| channel.all(name).map(number).collect()).collect()
}

fn algorithm(graph_id: i64) -> Option<&'static str> {
    match graph_id {
        0 => Some("Ring"),
        1 => Some("Tree"),
        2 | 4 => Some("CollNet"),
        3 => Some("NVLS"),
        _ => None,
    }
}
