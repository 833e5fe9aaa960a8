//! The paths of `nccl-analysis` against the tables that NCCL's own code gave for the same files.
//!
//! The test lives here because it needs this crate's XML reader.

#![allow(clippy::unwrap_used)]

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use nccl_analysis::topology::paths;

/// The rows of a case for one version, spelt as in its CSV files.
fn computed_rows(case: &Path, version: &str) -> Vec<String> {
    let xml = fs::read_to_string(case.join("topology.xml")).unwrap();
    let system = nccl_parse::topology(&xml).unwrap();
    let settings = fs::read_to_string(case.join("env.txt")).unwrap_or_default();
    let env: HashMap<_, _> = settings.lines().filter_map(|line| line.split_once('=')).collect();
    let value_of = |name: &str| env.get(name).map(|&value| value.to_owned());
    let table = paths(&system, version.parse().unwrap(), &value_of).unwrap();
    let rows = table.entries.iter().map(|path| {
        let path_type = path.kind.name();
        format!("{},{},{},{:?},{path_type}", path.source, path.target, path.hops, path.gbs)
    });
    rows.collect()
}

#[test]
fn paths_equal_those_of_nccl() {
    let oracle = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/path-oracle");
    if !oracle.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "CI needs the corpus at {}", oracle.display());
        println!("skipped: no corpus at {}", oracle.display());
        return;
    }
    let mut table_count = 0;
    for line in fs::read_to_string(oracle.join("CASES.tsv")).unwrap().lines().skip(1) {
        let cells: Vec<&str> = line.split('\t').collect();
        let (name, versions) = (cells[0], cells[4]);
        let case = oracle.join(name);
        for version in versions.split(' ') {
            let csv = fs::read_to_string(case.join(format!("paths-{version}.csv"))).unwrap();
            // Older releases call an unreachable pair local.
            let csv = csv.replace(",0,0.0,LOC", ",0,0.0,DIS");
            let expected: Vec<&str> = csv.lines().skip(1).collect();
            assert_eq!(computed_rows(&case, version), expected, "{name}, NCCL {version}");
            table_count += 1;
        }
    }
    assert_eq!(table_count, 191);
}
