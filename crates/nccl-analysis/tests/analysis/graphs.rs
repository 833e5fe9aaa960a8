//! Rings and trees of synthetic machines, worked out by hand, and the jobs that are refused.

use std::cell::Cell;

use nccl_analysis::topology::{
    Edit, Element, GraphKind, Graphs, Job, PathType, Pattern, SearchedGraph, Version, apply, graphs,
};
use nccl_analysis::{Error, LoadError};

use crate::machine::*;

fn search(
    system: &Element,
    version: &str,
    hosts: usize,
    env: &[(&str, &str)],
) -> Result<Graphs, Error> {
    let value_of = |name: &str| {
        let (_, value) = env.iter().find(|(key, _)| *key == name)?;
        Some((*value).to_owned())
    };
    graphs(
        system,
        &Job { version: version.parse()?, env: &value_of, hosts, is_interrupted: &|| false },
    )
}

fn ring(system: &Tree, hosts: usize, env: &[(&str, &str)]) -> SearchedGraph {
    search(system, "2.22.3", hosts, env).unwrap().graphs.remove(0)
}

fn bottleneck(ring: &SearchedGraph) -> Vec<String> {
    let links = ring.bottleneck.iter();
    links
        .map(|link| {
            format!("{} {} {} {}/{}", link.source, link.kind, link.target, link.used_gbs, link.gbs)
        })
        .collect()
}

fn nic(number: u32, bus: &str, mbps: u32) -> Tree {
    let net = element(&format!("net dev={number} speed={mbps} gdr=1"), vec![]);
    slot(bus, "0x020700", vec![element("nic", vec![net])])
}

fn system(cpus: Vec<Tree>) -> Tree {
    element("system version=1", cpus)
}

fn linked_pair() -> Tree {
    system(vec![cpu(0, vec![gpu(0, "11", &["12"]), gpu(1, "12", &["11"])])])
}

/// Two sockets, each with a GPU and a NIC on one switch.
fn two_sockets(gpus: [Tree; 2]) -> Tree {
    let [first, second] = gpus;
    system(vec![
        cpu(0, vec![slot("10", "0x060400", vec![first, nic(0, "13", 100_000)])]),
        cpu(1, vec![slot("80", "0x060400", vec![second, nic(1, "83", 100_000)])]),
    ])
}

#[test]
fn a_fast_channel_is_split_in_two() {
    for version in ["2.22.3", "2.30.7"] {
        let found = search(&linked_pair(), version, 1, &[]).unwrap();
        let [ring, tree] = found.graphs.as_slice() else { panic!("expected a ring and a tree") };
        assert_eq!((ring.channels.len(), ring.speed_intra_gbs), (2, 20.0));
        assert_eq!(ring.type_intra, PathType::Nvl);
        assert_eq!(
            bottleneck(ring),
            [format!("{GPU_0} NVL {GPU_1} 40/40"), format!("{GPU_1} NVL {GPU_0} 40/40")]
        );
        // A chain uses one direction only, so the second channel has the other to itself.
        assert_eq!((tree.kind, tree.pattern), (GraphKind::Tree, Pattern::BalancedTree));
        assert_eq!((tree.channels.len(), tree.speed_intra_gbs), (2, 40.0));
        assert!(found.caveats.is_empty());
    }
}

#[test]
fn the_link_between_cpus_limits_a_ring_that_crosses_it() {
    let ring = ring(&machine(), 1, &[]);
    assert_eq!((ring.channels.len(), ring.speed_intra_gbs), (1, 10.0));
    assert_eq!(bottleneck(&ring), ["CPU/0-0 SYS CPU/0-1 10/10", "CPU/0-1 SYS CPU/0-0 10/10"]);
    assert_eq!(ring.channels[0].net_in, None);
}

#[test]
fn an_intel_host_bridge_costs_a_fifth_more() {
    let ring = ring(&linked_pair(), 1, &[("NCCL_P2P_DISABLE", "1")]);
    assert_eq!((ring.speed_intra_gbs, ring.type_intra), (10.0, PathType::Phb));
    assert!(bottleneck(&ring).contains(&format!("{GPU_0} PCI CPU/0-0 12/12")));
}

#[test]
fn a_slow_nic_limits_a_job_of_several_hosts() {
    let devices = vec![gpu(0, "11", &["12"]), gpu(1, "12", &["11"]), nic(0, "13", 25_000)];
    let ring = ring(&system(vec![cpu(0, vec![slot("10", "0x060400", devices)])]), 2, &[]);
    assert_eq!((ring.channels.len(), ring.speed_inter_gbs), (1, 3.0));
    assert_eq!(ring.channels[0].net_out.unwrap().to_string(), NET);
    assert!(bottleneck(&ring).contains(&format!("NIC/0-13000 NET {NET} 3/3.125")));
}

#[test]
fn a_ring_crosses_nics_only_where_it_may() {
    let machine = two_sockets([gpu(0, "11", &["81"]), gpu(1, "81", &["11"])]);
    let crosses = |setting| {
        let ring = ring(&machine, 2, &[("NCCL_CROSS_NIC", setting), ("NCCL_PXN_DISABLE", "1")]);
        ring.channels.iter().any(|channel| channel.net_in != channel.net_out)
    };
    assert_eq!([crosses("0"), crosses("1"), crosses("2")], [false, true, true]);
}

#[test]
fn gpus_with_a_faster_network_between_them_are_separate_groups() {
    let machine = two_sockets([gpu(0, "11", &[]), gpu(1, "81", &[])]);
    let split = search(&machine, "2.30.7", 1, &[]).unwrap();
    assert_eq!(split.graphs.iter().map(|graph| graph.group).collect::<Vec<_>>(), [0, 0, 1, 1]);
    assert!(split.graphs.iter().all(|graph| graph.is_networked));
    let whole = search(&machine, "2.30.7", 1, &[("NCCL_NET_DISABLE_INTRA", "1")]).unwrap();
    assert_eq!((split.machine.group_count, whole.machine.group_count), (2, 1));
}

#[test]
fn the_fallback_is_marked_and_has_no_file() {
    // One lane carries 0.75 GB/s, and the lowest speed within a host is 3.
    let mut narrow = gpu(0, "11", &[]);
    narrow.attributes.insert(0, ("link_width".into(), "1".into()));
    let found =
        search(&system(vec![cpu(0, vec![narrow, gpu(1, "12", &[])])]), "2.22.3", 1, &[]).unwrap();
    assert!(found.graphs.iter().all(|graph| !graph.has_route && graph.bottleneck.is_empty()));
    assert!(found.caveats[0].starts_with("no route found"));
    assert_eq!(found.to_xml(0), None);
}

#[test]
fn nvlinks_of_count_0_are_named_where_they_leave_no_route() {
    let pair = linked_pair();
    let emptied = apply(&pair, &Edit::NvlinkCount { count: 0, gpus: names(&["GPU"]) }).unwrap();
    assert!(search(&emptied, "2.22.3", 1, &[]).unwrap().caveats.is_empty());
    assert!(search(&emptied, "2.30.7", 1, &[]).unwrap().caveats[0].contains("NVLinks of count 0"));
}

#[test]
fn a_rank_that_is_no_number_is_refused() {
    let gpu = slot("11", "0x030200", vec![element("gpu dev=0 sm=70 rank=first", vec![])]);
    let refusal = search(&system(vec![cpu(0, vec![gpu])]), "2.30.7", 1, &[]).unwrap_err();
    assert_eq!(refusal.to_string(), "line 1: <gpu> has no valid rank");
}

#[test]
fn a_graph_file_lists_nets_around_the_gpus() {
    let machine = machine();
    let lone_gpu = apply(&machine, &Edit::Remove { devices: names(&["0", "2"]) }).unwrap();
    let found = search(&lone_gpu, "2.22.3", 2, &[]).unwrap();
    let file = found.to_xml(found.graphs[0].group).unwrap();
    let tags: String = file.lines().map(str::trim).collect();
    assert!(
        tags.contains(r#"<channel><net dev="0"/><gpu dev="0x1"/><net dev="0"/></channel>"#),
        "{file}"
    );
    assert_eq!(found.to_xml(7), None);
}

#[test]
fn another_version_takes_the_nearer_and_says_so() {
    for (asked, used) in [("2.18.1", "2.22.3"), ("2.25", "2.22.3"), ("2.27.7", "2.30.7")] {
        let found = search(&linked_pair(), asked, 1, &[]).unwrap();
        assert_eq!(found.version.to_string(), used);
        assert!(found.caveats[0].contains(asked) && found.caveats[0].contains(used));
    }
}

/// GPUs on NVSwitches that can carry the most channels.
fn switched(gpu_count: u32) -> Tree {
    let gpu = |number: u32| {
        let link = element("nvlink target=0000:ff:00.0 count=100 tclass=0x068000", vec![]);
        let gpu = element(&format!("gpu dev={number} rank={number} sm=100"), vec![link]);
        slot(&format!("{number:02x}"), "0x030200", vec![gpu])
    };
    system(vec![cpu(0, (0..gpu_count).map(gpu).collect())])
}

#[test]
fn the_largest_machine_is_searched_and_a_larger_one_refused() {
    let found = search(&switched(128), "2.30.7", 1, &[]).unwrap();
    assert_eq!(found.graphs[0].channels.len(), 32);
    assert_eq!(found.graphs[2].kind, GraphKind::Nvls);
    let refusal = search(&switched(129), "2.30.7", 1, &[]).unwrap_err();
    assert!(matches!(refusal, Error::Load(LoadError::TooLargeToSearch { found: 129, .. })));
}

#[test]
fn a_job_that_cannot_be_is_refused() {
    let refusal = |hosts, env| search(&linked_pair(), "2.30.7", hosts, env).unwrap_err();
    assert!(matches!(refusal(2, &[]), Error::Load(LoadError::NoNetwork)));
    assert!(matches!(refusal(0, &[]), Error::Setting { name: "hosts", .. }));
    assert!(matches!(
        refusal(1, &[("NCCL_CROSS_NIC", "3")]),
        Error::Setting { name: "NCCL_CROSS_NIC", .. }
    ));
}

#[test]
fn one_interrupt_ends_a_search() {
    let is_pending = Cell::new(true);
    let job = Job {
        version: Version::LATEST,
        env: &|_| None,
        hosts: 1,
        is_interrupted: &|| is_pending.take(),
    };
    assert!(matches!(graphs(&machine(), &job), Err(Error::Interrupted)));
}
