//! Topology and graph XML, with the paths, the edits and the writer.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_analysis::topology::{Edit, apply, fingerprint, paths};
use nccl_fuzz::{check_kind, pick, text_target, variable};

/// One of the edits, picked by `choice`.
fn edit(choice: usize, device: String) -> Edit {
    let pairs = vec![["0".to_owned(), device.clone()]];
    let devices = vec![device];
    match choice % 7 {
        0 => Edit::NvlinkCount { count: 1, gpus: devices },
        1 => Edit::PairCount { count: 2, pairs },
        2 => Edit::KeepPairs { pairs },
        3 => Edit::DisableNvlink { gpus: devices },
        4 => Edit::PciWidth { width: 8, devices },
        5 => Edit::PciSpeed { speed: "gen4".to_owned(), devices },
        _ => Edit::Remove { devices },
    }
}

text_target!(|bytes: &[u8]| -> Corpus {
    let verdict = check_kind("topo.xml", bytes, &["topology_xml", "graph_xml"]);
    let text = String::from_utf8_lossy(bytes);
    let Ok(system) = nccl_parse::topology(&text) else { return verdict };
    let version = pick(bytes, &["2.12.12", "2.18.3", "2.22.3", "2.26", "23007"]);
    let version = version.parse().expect("a version");
    if let Ok(table) = paths(&system, version, &|name| variable(&text, name)) {
        assert!(table.entries.iter().all(|path| path.gbs.is_finite()));
    }
    let device = variable(&text, "DEVICE").unwrap_or_else(|| "1".to_owned());
    drop(apply(&system, &edit(bytes.len(), device)));
    let written = system.to_string();
    let read_again = nccl_parse::topology(&written).expect("what was written can be read");
    assert_eq!(fingerprint(&read_again), fingerprint(&system));
    verdict
});
