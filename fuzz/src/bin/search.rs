//! The search for rings and trees in any topology that can be read, and its graph files.
#![no_main]

use std::time::{Duration, Instant};

use nccl_analysis::topology::{Job, Version, graphs};

/// A sound search may take seconds, which are better spent on other inputs.
const PATIENCE: Duration = Duration::from_millis(100);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let Ok(system) = nccl_parse::topology(&text) else { return };
    for version in [Version::SEARCH_2_22, Version::LATEST] {
        for hosts in [1, 2] {
            let start = Instant::now();
            let is_interrupted = &|| start.elapsed() > PATIENCE;
            let job = Job { version, env: &|_| None, hosts, is_interrupted };
            let Ok(found) = graphs(&system, &job) else { continue };
            for graph in &found.graphs {
                assert!(!graph.channels.is_empty());
                drop(found.to_xml(graph.group));
            }
        }
    }
});
