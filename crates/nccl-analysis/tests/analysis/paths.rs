//! Paths through the synthetic machine, and the topologies and settings that are refused.

use nccl_analysis::topology::{Edit, Version};
use nccl_analysis::{Error, LoadError};

use crate::machine::*;

#[test]
fn a_path_has_its_narrowest_link_and_its_worst_type() {
    let table = paths_with(&machine(), "2.22.3", &[]).unwrap();
    assert_eq!(path(&table, GPU_0, GPU_0), "0/5000/LOC");
    assert_eq!(path(&table, GPU_0, GPU_1), "1/40/NVL");
    assert_eq!(path(&table, GPU_0, NET), "3/12/PIX");
    assert_eq!(path(&table, GPU_0, "CPU/0-0"), "2/12/PHB");
    assert_eq!(path(&table, GPU_0, GPU_2), "4/10/SYS");
    assert_eq!(path(&table, NET, GPU_2), "5/10/SYS");
    assert!(table.caveats.is_empty());
}

#[test]
fn releases_differ_in_hops_and_bandwidths() {
    let latest = paths_with(&machine(), "2.30.7", &[]).unwrap();
    assert_eq!(path(&latest, GPU_0, GPU_1), "3/40/NVL");
    let old = paths_with(&machine(), "2.12.12", &[]).unwrap();
    assert_eq!(path(&old, GPU_0, GPU_1), "1/44/NVL");
    assert_eq!(path(&old, GPU_0, GPU_2), "4/9/SYS");
    assert!(old.caveats[0].contains("unverified"));
}

#[test]
fn settings_send_traffic_through_the_cpu() {
    let without_p2p = paths_with(&machine(), "2.22.3", &[("NCCL_P2P_DISABLE", "1")]).unwrap();
    assert_eq!(path(&without_p2p, GPU_0, GPU_1), "4/12/PHB");
    for level in ["LOC", "0"] {
        let without_gdr =
            paths_with(&machine(), "2.22.3", &[("NCCL_NET_GDR_LEVEL", level)]).unwrap();
        assert_eq!(path(&without_gdr, GPU_0, NET), "5/12/PHB");
    }
}

#[test]
fn a_neighbour_relays_to_its_gpus_and_its_nic() {
    let table = paths_after(&Edit::PairCount { count: 1, pairs: pair("0", "2") });
    assert_eq!(path(&table, GPU_2, GPU_1), "2/20/NVB");
    assert_eq!(path(&table, GPU_2, NET), "4/12/PXN");
}

#[test]
fn a_link_with_no_way_back_is_a_caveat() {
    let gpus = vec![gpu(0, "11", &["12"]), gpu(1, "12", &[])];
    let table = paths_with(&element("system", vec![cpu(0, gpus)]), "2.22.3", &[]).unwrap();
    assert_eq!(table.caveats.len(), 1);
    assert!(table.caveats[0].contains("GPU/0-11000 has an NVLink to GPU/0-12000, which has none"));
}

#[test]
fn what_nccl_could_not_use_is_refused() {
    let refusal = |slots| match paths_with(&element("system", vec![cpu(0, slots)]), "2.22", &[]) {
        Err(Error::Load(cause)) => cause,
        other => panic!("expected a refusal, found {other:?}"),
    };
    let slot_with = |tag| vec![slot("11", "0x030200", vec![element(tag, vec![])])];
    let empty_slot = vec![slot("11", "0x030200", vec![])];
    assert_eq!(refusal(empty_slot), LoadError::Skeleton { has_nets: false });
    assert_eq!(refusal(slot_with("gpu dev=0 sm=70")), LoadError::NoRanks);
    assert_eq!(refusal(slot_with("gpu dev=0 rank=0")).to_string(), "line 1: <gpu> has no valid sm");
    let twins = vec![gpu(0, "11", &[]), gpu(1, "11", &[])];
    assert!(matches!(refusal(twins), LoadError::RepeatedBusId { .. }));
}

#[test]
fn a_setting_that_means_nothing_is_refused() {
    let error = paths_with(&machine(), "2.22.3", &[("NCCL_P2P_LEVEL", "far")]).unwrap_err();
    assert!(matches!(error, Error::Setting { name: "NCCL_P2P_LEVEL", .. }));
}

#[test]
fn versions_are_read_in_each_spelling() {
    let version = |text: &str| text.parse::<Version>();
    assert_eq!(version("v2.30.7-1").unwrap(), Version::LATEST);
    assert_eq!(version("23007").unwrap(), Version::LATEST);
    assert!(version("2.30").unwrap() > Version::LATEST);
    assert!(matches!(version("2.4.8"), Err(Error::Version { .. })));
}
