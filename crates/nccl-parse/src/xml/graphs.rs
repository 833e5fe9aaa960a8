//! Writes a graph file to `graphs`.

use nccl_analysis::topology::Element;

use crate::format::Output;
use crate::problem::Code;
use crate::table::{GraphRow, slices};
use crate::text::number::float;

pub(super) fn write(root: &Element, whole: bool, output: &mut Output) {
    let graphs: Vec<&Element> = root.all("graph").collect();
    // NCCL 2.21 began to write `dev` in hexadecimal, and to read even `10` that way.
    let devices =
        graphs.iter().flat_map(|graph| &graph.children).flat_map(|channel| &channel.children);
    let hex = devices.filter_map(|device| device.get("dev")).any(|dev| dev.starts_with("0x"));
    let number = |device: &Element| {
        i64::from_str_radix(device.get("dev")?.trim_start_matches("0x"), if hex { 16 } else { 10 })
            .ok()
    };
    for (index, graph) in graphs.iter().enumerate() {
        let lists = |name| -> Option<Vec<Vec<i64>>> {
            graph.all("channel").map(|channel| channel.all(name).map(number).collect()).collect()
        };
        let (orders, nets) = (lists("gpu"), lists("net"));
        if orders.is_none() || nets.is_none() {
            output.problems.add(Code::MalformedXml, Some(graph.line), || {
                "expected a number in every dev of this graph's channels".to_owned()
            });
        }
        // The fault may lie within the last graph.
        let sure = whole || index + 1 < graphs.len();
        let (orders, nets) = (orders.filter(|_| sure), nets.filter(|_| sure));
        let speed = |name| float(graph.get(name)?);
        output.sink.push(GraphRow {
            line: Some(graph.line),
            origin: Some("xml"),
            index: Some(index as i64),
            graph_id: graph.int("id"),
            algorithm: match graph.int("id") {
                Some(0) => Some("Ring"),
                Some(1) => Some("Tree"),
                Some(2 | 4) => Some("CollNet"),
                Some(3) => Some("NVLS"),
                _ => None,
            },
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
