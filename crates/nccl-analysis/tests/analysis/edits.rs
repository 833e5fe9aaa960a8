//! Each edit of the synthetic machine, judged by the paths that it leaves.

use nccl_analysis::topology::{Edit, apply, fingerprint};
use nccl_analysis::{EditError, Error};

use crate::machine::*;

#[test]
fn a_count_changes_in_both_directions() {
    let table = paths_after(&Edit::NvlinkCount { count: 3, gpus: names(&["0"]) });
    assert_eq!(path(&table, GPU_0, GPU_1), "1/60/NVL");
    assert_eq!(path(&table, GPU_1, GPU_0), "1/60/NVL");
}

#[test]
fn a_gpu_without_nvlinks_uses_pci_and_keeps_a_placeholder() {
    let edit = Edit::DisableNvlink { gpus: names(&["0000:11:00.0"]) };
    assert_eq!(path(&paths_after(&edit), GPU_0, GPU_1), "2/12/PIX");
    let system = machine();
    let xml = apply(&system, &edit).unwrap().to_string();
    assert!(xml.contains(r#"<nvlink target="0000:11:00.0" count="0" tclass="0x030200"/>"#));
}

#[test]
fn keeping_the_old_pair_undoes_a_new_one() {
    let system = machine();
    let linked = apply(&system, &Edit::PairCount { count: 1, pairs: pair("0", "2") }).unwrap();
    let kept = apply(&linked, &Edit::KeepPairs { pairs: pair("1", "0") }).unwrap();
    assert_ne!(fingerprint(&linked), fingerprint(&system));
    assert_eq!(fingerprint(&kept), fingerprint(&system));
}

#[test]
fn pci_links_get_narrower_and_slower() {
    let narrow = paths_after(&Edit::PciWidth { width: 4, devices: names(&["mlx5_0"]) });
    assert_eq!(path(&narrow, GPU_0, NET), "3/3/PIX");
    for speed in ["gen2", "5", "5 GT/s"] {
        let slow = paths_after(&Edit::PciSpeed { speed: speed.into(), devices: names(&[GPU_2]) });
        assert_eq!(path(&slow, GPU_2, "CPU/0-1"), "1/6/PHB");
    }
}

#[test]
fn a_removed_gpu_takes_the_links_to_it_along() {
    let system = machine();
    let edited = apply(&system, &Edit::Remove { devices: names(&["1"]) }).unwrap();
    assert!(!edited.to_string().contains("0000:12:00.0"));
    let table = paths_with(&edited, "2.22.3", &[]).unwrap();
    assert_eq!(path(&table, GPU_0, GPU_1), "absent");
    assert_eq!(path(&table, GPU_0, GPU_2), "4/10/SYS");
}

#[test]
fn an_edit_that_makes_no_sense_is_refused() {
    let system = machine();
    let refusal = |edit| match apply(&system, &edit) {
        Err(Error::Edit(cause)) => cause,
        other => panic!("expected a refusal, found {other:?}"),
    };
    assert_eq!(
        refusal(Edit::Remove { devices: names(&["7"]) }),
        EditError::UnknownDevice { device: "7".into(), example: GPU_0.into() }
    );
    assert_eq!(
        refusal(Edit::DisableNvlink { gpus: names(&["NIC"]) }),
        EditError::NotAGpu { device: "NIC".into() }
    );
    assert_eq!(
        refusal(Edit::KeepPairs { pairs: pair("0", "2") }),
        EditError::UnlinkedPair { first: GPU_0.into(), second: GPU_2.into() }
    );
    assert_eq!(
        refusal(Edit::NvlinkCount { count: 1, gpus: names(&["2"]) }),
        EditError::UnlinkedGpus
    );
    assert_eq!(
        refusal(Edit::PciWidth { width: 0, devices: names(&["0"]) }),
        EditError::PciWidth { width: 0 }
    );
}
