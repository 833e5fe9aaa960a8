//! Topology and graph XML, on synthetic samples.

use nccl_parse::Table::{Graphs, TopoLinks, TopoNodes, Topologies};
use nccl_parse::{TopologyError, topology};

use crate::support::{parse, parse_clean};

const TOPOLOGY: &str = r#"<system version="1">
  <cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="85">
    <pci busid="0000:11:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
      <gpu dev="0" sm="70" rank="0" gdr="1">
        <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
      </gpu>
    </pci>
    <pci busid="0000:12:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="8">
      <gpu dev="1" sm="70" rank="1" gdr="0">
        <nvlink target="0000:11:00.0" count="3" tclass="0x030200"/>
      </gpu>
    </pci>
  </cpu>
</system>
"#;

const GRAPHS: &str = r#"<graphs version="1">
  <graph id="0" pattern="4" nchannels="2" speedintra="20" typeintra="NVL">
    <channel><net dev="0"/><gpu dev="0"/><gpu dev="10"/></channel>
    <channel><net dev="1"/><gpu dev="10"/><gpu dev="0"/></channel>
  </graph>
</graphs>
"#;

#[test]
fn a_topology_gives_its_summary_nodes_and_links() {
    let parsed = parse_clean(TOPOLOGY);
    assert_eq!(parsed.kind, Some("topology_xml"));
    let summary = "cpu_nodes gpu_nodes nvlink_records sum_directed_nvlink_count gpu_pci_widths";
    assert_eq!(parsed.show(Topologies, summary), ["1 2 2 5 [8,16]"]);
    let mut gpus = parsed.show(TopoNodes, "kind line bus_id link_width gdr");
    gpus.retain(|node| node.starts_with("gpu"));
    assert_eq!(gpus, ["gpu 4 0000:11:00.0 16 true", "gpu 9 0000:12:00.0 8 false"]);
    let mut nvlinks = parsed.show(TopoLinks, "kind line count");
    nvlinks.retain(|link| link.starts_with("nvlink"));
    assert_eq!(nvlinks, ["nvlink 5 2", "nvlink 10 3"]);
}

#[test]
fn the_encoding_changes_nothing() {
    let marked = format!("\u{feff}{TOPOLOGY}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.as_bytes(), &utf16] {
        assert_eq!(parse(bytes).all_except(""), parse(TOPOLOGY).all_except(""));
    }
    assert!(topology(&marked).is_ok());
}

#[test]
fn a_cut_topology_keeps_its_nodes_but_gives_no_summary() {
    let cut = &TOPOLOGY[..TOPOLOGY.find("</gpu>").unwrap()];
    let parsed = parse(cut);
    assert_eq!(parsed.problems(), ["malformed_xml 1"]);
    assert_eq!(parsed.show(TopoNodes, "kind"), ["cpu", "pci", "gpu"]);
    assert!(parsed.rows(Topologies).is_empty());
    assert_eq!(topology(cut).unwrap_err().to_string(), "line 6: the file ends within <gpu>");
}

#[test]
fn other_xml_is_no_topology() {
    assert_eq!(topology(GRAPHS).unwrap_err(), TopologyError::GraphFile);
    assert_eq!(topology("<system><user/></system>").unwrap_err(), TopologyError::Unrecognised);
}

#[test]
fn a_graph_gives_its_channels() {
    let parsed = parse_clean(GRAPHS);
    assert_eq!(parsed.kind, Some("graph_xml"));
    assert_eq!(
        parsed.show(Graphs, "algorithm speed_intra_gbs type_intra channel_orders channel_nets"),
        ["Ring 20 NVL [[0,10],[10,0]] [[0],[1]]"]
    );
}

#[test]
fn one_hexadecimal_device_makes_all_so() {
    let parsed = parse_clean(GRAPHS.replace(r#"dev="1""#, r#"dev="0x1""#));
    assert_eq!(parsed.show(Graphs, "channel_orders"), ["[[0,16],[16,0]]"]);
}

#[test]
fn a_cut_graph_has_no_channels() {
    let parsed = parse(&GRAPHS[..GRAPHS.rfind("<channel>").unwrap()]);
    assert_eq!(parsed.problems(), ["malformed_xml 1"]);
    assert_eq!(parsed.show(Graphs, "channels channel_orders"), ["2 null"]);
}
