//! The collective of a launch that does not name it, on synthetic logs.

use nccl_parse::Table::{Perf, Tests};

use crate::perf_samples::*;
use crate::support::parse_clean;

/// `labels` follow a size of 4,000,000 bytes that took 100 µs; `checks` end the two halves.
fn infer(
    ranks: usize,
    headings: &str,
    labels: &str,
    bandwidths: &str,
    checks: [&str; 2],
) -> String {
    let [out, inside] = checks.map(|check| format!("100.0 {bandwidths} {check}"));
    let text = format!("{}{headings}4000000 {labels} {out} {inside}\n", devices(ranks));
    let parsed = parse_clean(text);
    assert_eq!(parsed.show(Perf, "collective nranks"), parsed.show(Tests, "collective nranks"));
    parsed.show(Tests, "collective nranks").concat()
}

const CHECKED: [&str; 2] = ["0", "0"];
const OUT_OF_PLACE_CHECKED: [&str; 2] = ["0", "N/A"];
const UNCHECKED: [&str; 2] = ["N/A", "N/A"];

#[test]
fn each_collective_has_a_signature() {
    for (labels, bandwidths, checks, expected) in [
        ("1000000 float sum -1", "40.00 60.00", CHECKED, "all_reduce 4"),
        ("1000000 float sum -1", "40.00 60.00", UNCHECKED, "all_reduce 4"),
        ("1000000 float sum 0", "40.00 40.00", CHECKED, "reduce 4"),
        ("1000000 float none 0", "40.00 40.00", CHECKED, "broadcast 4"),
        ("1000000 float sum -1", "40.00 40.00", OUT_OF_PLACE_CHECKED, "sendrecv 4"),
        ("250000 float sum -1", "40.00 30.00", CHECKED, "reduce_scatter 4"),
        ("250000 float none -1", "40.00 30.00", CHECKED, "all_gather 4"),
        ("250000 float none -1", "40.00 30.00", OUT_OF_PLACE_CHECKED, "alltoall 4"),
        ("250000 float -1", "30.00 30.00", CHECKED, "hypercube 4"),
    ] {
        assert_eq!(infer(4, HEADINGS, labels, bandwidths, checks), expected);
    }
}

#[test]
fn older_tables_tell_by_their_labels() {
    for (headings, labels, bandwidths, expected) in [
        ("redop", "1000000 float sum", "40.00 60.00", "all_reduce 4"),
        ("redop", "250000 float", "40.00 30.00", "alltoall 4"),
        ("", "250000 float", "40.00 30.00", "all_gather 4"),
        ("", "1000000 float", "40.00 40.00", "sendrecv 4"),
        ("root", "1000000 float 0", "40.00 40.00", "broadcast 4"),
        // Before June 2020 algbw left out a rank's own share, as hypercube's does.
        ("redop", "250000 float sum", "30.00 30.00", "reduce_scatter 4"),
        ("", "250000 float", "30.00 30.00", "null 4"),
    ] {
        let headings =
            format!("# size count type {headings} time algbw busbw error time algbw busbw error\n");
        assert_eq!(infer(4, &headings, labels, bandwidths, ["0e+00"; 2]), expected);
    }
}

#[test]
fn an_ambiguous_collective_is_null() {
    for (ranks, labels, bandwidths, checks, candidates) in [
        (4, "250000 float none 0", "40.00 30.00", CHECKED, "gather, scatter"),
        (4, "250000 float none -1", "40.00 30.00", UNCHECKED, "all_gather, alltoall"),
        (2, "1000000 float sum -1", "40.00 40.00", UNCHECKED, "all_reduce, sendrecv"),
        (1, "1000000 float sum -1", "40.00 0.00", CHECKED, "all_reduce, reduce_scatter"),
        (4, "1000000 float sum -1", "0.00 0.00", UNCHECKED, "all_reduce, sendrecv"),
    ] {
        let found = infer(ranks, HEADINGS, labels, bandwidths, checks);
        assert_eq!(found, format!("null {ranks}"), "{candidates}");
    }
}

#[test]
fn without_devices_only_the_count_gives_the_ranks() {
    assert_eq!(infer(0, HEADINGS, "125000 float none -1", "40.00 35.00", CHECKED), "all_gather 8");
    assert_eq!(
        infer(0, HEADINGS, "1000000 float sum -1", "40.00 70.00", CHECKED),
        "all_reduce null"
    );
}

#[test]
fn a_programs_name_gives_the_collective() {
    for (program, expected) in [
        ("all_reduce_perf_mpi", "all_reduce"),
        ("reduce_scatter_perf", "reduce_scatter"),
        ("nccl_all_gather_perf", "all_gather"),
        ("all_reduce_bias_perf", "all_reduce_bias"),
        ("alltoallv_perf", "alltoallv"),
        ("a.out", "null"),
    ] {
        let parsed = parse_clean(preamble().replace("all_reduce_perf", program));
        assert_eq!(parsed.show(Tests, "collective"), [expected]);
    }
}

#[test]
fn an_old_meaningless_in_place_check_is_null() {
    let parsed = parse_clean(format!(
        "{}# size count type redop time algbw busbw error time algbw busbw error\n\
         4000000 250000 float 100.0 40.00 30.00 0e+00 100.0 40.00 30.00 1e+00\n",
        devices(4)
    ));
    assert_eq!(parsed.show(Perf, "collective max_error in_place_max_error"), ["alltoall 0 null"]);
}
