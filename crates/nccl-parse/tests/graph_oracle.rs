//! The graphs of `nccl-analysis` against those that NCCL's own search found for the same files.
//!
//! The test lives here because it needs this crate's XML reader.

#![allow(clippy::unwrap_used)]

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use nccl_analysis::topology::{Graphs, Job, Node, SearchedGraph, graphs};
use rayon::prelude::*;

const SCOPES: [(&str, usize); 2] = [("single", 1), ("multi", 2)];

fn corpus(folder: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus").join(folder);
    if !path.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "CI needs the corpus at {}", path.display());
        println!("skipped: no corpus at {}", path.display());
        return None;
    }
    Some(path)
}

fn search(topology: &Path, version: &str, hosts: usize) -> Graphs {
    let xml = fs::read_to_string(topology).unwrap();
    let system = nccl_parse::topology(&xml).unwrap();
    let settings = fs::read_to_string(topology.with_file_name("env.txt")).unwrap_or_default();
    let env: HashMap<_, _> = settings.lines().filter_map(|line| line.split_once('=')).collect();
    let value_of = |name: &str| env.get(name).map(|&value| value.to_owned());
    let job =
        Job { version: version.parse().unwrap(), env: &value_of, hosts, is_interrupted: &|| false };
    graphs(&system, &job).unwrap()
}

/// A graph's channels, spelt as in the oracle's CSV files.
fn rows(scope: &str, graph: &SearchedGraph) -> Vec<String> {
    let shared_cells = [
        scope.to_owned(),
        graph.group.to_string(),
        graph.kind.name().to_owned(),
        (graph.pattern as u8).to_string(),
        graph.cross_nic.to_string(),
        graph.channels.len().to_string(),
        format!("{:?}", graph.speed_intra_gbs),
        format!("{:?}", graph.speed_inter_gbs),
        format!("{:?}", graph.latency_inter_us),
        graph.type_intra.name().to_owned(),
        graph.type_inter.name().to_owned(),
        u8::from(graph.same_channels).to_string(),
    ];
    let shared = shared_cells.join(",");
    let name = |net: Option<Node>| net.map(|net| net.to_string()).unwrap_or_default();
    let mut rows = Vec::new();
    for (index, channel) in graph.channels.iter().enumerate() {
        let ranks: Vec<String> = channel.gpus.iter().map(|gpu| gpu.rank.to_string()).collect();
        let (net_in, net_out) = (name(channel.net_in), name(channel.net_out));
        rows.push(format!("{shared},{index},{net_in},{},{net_out}", ranks.join(" ")));
    }
    rows
}

/// What differs for one case. `efforts` has the first seven cells of each row of `SEARCH.tsv`: a
/// wrong rule often still finds the right graph, but not in the same number of steps.
fn differences(oracle: &Path, name: &str, version: &str, efforts: &HashSet<String>) -> Vec<String> {
    let case = oracle.join(name);
    let mut faults = Vec::new();
    let mut computed = Vec::new();
    for (scope, hosts) in SCOPES {
        for graph in search(&case.join("topology.xml"), version, hosts).graphs {
            computed.extend(rows(scope, &graph));
            let SearchedGraph { group, kind, attempts, steps, .. } = graph;
            let effort =
                format!("{name} {version} {scope} {group} {} {attempts} {steps}", kind.name());
            if !efforts.contains(&effort) {
                faults.push(format!("other attempts or steps: {effort}"));
            }
        }
    }
    let csv = fs::read_to_string(case.join(format!("graphs-{version}.csv"))).unwrap();
    let expected: Vec<&str> = csv.lines().skip(1).collect();
    if computed != expected {
        let first = computed.iter().zip(&expected).find(|(ours, theirs)| ours != theirs);
        faults.push(format!("{name} {version}: other rows, first {first:?}"));
    }
    faults
}

#[test]
fn graphs_equal_those_of_nccl() {
    let Some(oracle) = corpus("path-oracle") else { return };
    let searches = fs::read_to_string(oracle.join("SEARCH.tsv")).unwrap();
    let effort = |line: &str| line.split('\t').take(7).collect::<Vec<_>>().join(" ");
    let efforts: HashSet<String> = searches.lines().map(effort).collect();
    let cases = fs::read_to_string(oracle.join("CASES.tsv")).unwrap();
    let names = cases.lines().skip(1).map(|line| line.split('\t').next().unwrap());
    let runs: Vec<(&str, &str)> =
        names.flat_map(|name| [(name, "2.22.3"), (name, "2.30.7")]).collect();
    assert_eq!(runs.len(), 128);
    let faults: Vec<String> = runs
        .par_iter()
        .flat_map(|(name, version)| differences(&oracle, name, version, &efforts))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn graph_files_equal_those_that_real_runs_dumped() {
    let Some(artifacts) = corpus("v100-fixtures/artifacts") else { return };
    let mut fixture_count = 0;
    for entry in fs::read_dir(artifacts.join("resolved")).unwrap() {
        let run = entry.unwrap().path();
        let fixture =
            artifacts.join("fixtures").join(run.file_name().unwrap()).with_extension("xml");
        let written = search(&fixture, "2.22.3", 1).to_xml(0).unwrap();
        let dumped = fs::read_to_string(run.join("graphs.xml")).unwrap();
        let used: Vec<&str> =
            dumped.lines().filter(|line| !line.contains("nchannels=\"0\"")).collect();
        assert_eq!(written.lines().collect::<Vec<_>>(), used, "{}", fixture.display());
        fixture_count += 1;
    }
    assert_eq!(fixture_count, 5);
}
