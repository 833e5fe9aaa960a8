//! Topology and graph XML, with the paths, the edits and the writer.
#![no_main]

use nccl_analysis::topology::{Edit, apply, paths};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    nccl_fuzz::parse(bytes);
    let text = String::from_utf8_lossy(bytes);
    let Ok(system) = nccl_parse::topology(&text) else { return };
    for version in ["2.18.3", "2.22.3", "2.30.7"] {
        drop(paths(&system, version.parse().expect("a version"), &|_| None));
    }
    let (gpus, pair) = (|| vec!["GPU".to_owned()], || vec![["0".to_owned(), "1".to_owned()]]);
    for edit in [
        Edit::NvlinkCount { count: 1, gpus: gpus() },
        Edit::PairCount { count: 2, pairs: pair() },
        Edit::KeepPairs { pairs: pair() },
        Edit::DisableNvlink { gpus: gpus() },
        Edit::PciSpeed { speed: "gen4".to_owned(), devices: gpus() },
        Edit::Remove { devices: vec!["0".to_owned()] },
    ] {
        drop(apply(&system, &edit));
    }
    let written = system.to_string();
    nccl_parse::topology(&written).expect("what was written can be read");
});
