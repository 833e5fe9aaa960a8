//! The search for rings and trees in any topology that can be read, and its graph files.
//!
//! A build for fuzzing gives the search far fewer steps, so no input has to be interrupted.
#![no_main]

use std::collections::HashSet;

use libfuzzer_sys::Corpus;
use nccl_analysis::topology::{Channel, GraphKind, Job, Node, SearchedGraph, Version, graphs};
use nccl_fuzz::{check_file, pick, text_target, variable};
use nccl_parse::Table;

const JOBS: [(Version, usize); 4] = [
    (Version::SEARCH_2_22, 1),
    (Version::SEARCH_2_22, 2),
    (Version::LATEST, 1),
    (Version::LATEST, 2),
];

/// Every channel of a ring or a tree passes the same GPUs, and each of them once.
fn check_channels(graph: &SearchedGraph) {
    let nodes =
        |channel: &Channel| -> HashSet<Node> { channel.gpus.iter().map(|gpu| gpu.node).collect() };
    let first = nodes(&graph.channels[0]);
    if graph.kind != GraphKind::Nvls {
        for channel in &graph.channels {
            assert_eq!(channel.gpus.len(), first.len());
            assert_eq!(nodes(channel), first);
        }
    }
}

text_target!(|bytes: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(bytes);
    let Ok(system) = nccl_parse::topology(&text) else { return Corpus::Reject };
    let (version, hosts) = pick(bytes, &JOBS);
    let job = Job { version, env: &|name| variable(&text, name), hosts, is_interrupted: &|| false };
    let Ok(found) = graphs(&system, &job) else { return Corpus::Keep };
    for graph in &found.graphs {
        check_channels(graph);
    }
    if let Some(file) = found.to_xml(found.graphs[0].group) {
        let tables = check_file("graph.xml", file.as_bytes());
        assert!(tables.contains_key(&Table::Graphs));
    }
    Corpus::Keep
});
