//! The JSON and CSV files of nccl-tests and rccl-tests, on synthetic samples.

use nccl_parse::Table::{Devices, Perf, Problems, Tests};

use crate::perf_samples::*;
use crate::support::{parse, parse_clean};

const RCCL_VALUES: [&str; 2] = [
    "1048576 null float sum null 50 20.97 31.46 0 40 26.21 39.32 0",
    "2097152 null float sum null 80 26.21 39.32 0 64 32.77 49.15 0",
];
const LAUNCH: &str = "format collective status nranks world_size nnodes";

#[test]
fn json_gives_the_texts_rows() {
    let parsed = parse_clean(JSON);
    assert_eq!(parsed.kind, Some("nccl_tests_json"));
    assert_eq!(parsed.show(Perf, CELLS), VALUES);
    assert_eq!(parsed.show(Tests, LAUNCH), ["json all_reduce passed 4 4 2"]);
    assert_eq!(
        parsed.show(Tests, "nccl_version local_time iters blocking avg_busbw_gbs last_error"),
        ["2.28.9 2026-01-28 01:07:02 20 true 39.8125 null"]
    );
    assert_eq!(parsed.show(Devices, "rank host"), ["0 node0", "2 node1"]);
}

#[test]
fn json_keeps_no_secret_wherever_it_is_cut() {
    let environment = parse_clean(JSON).show(Tests, "environment");
    assert_eq!(environment, ["[NCCL_DEBUG=WARN,RCCL_MSCCL_ENABLE=0]"]);
    for end in (0..JSON.find("\"config\"").unwrap()).chain([JSON.len()]) {
        let everything = parse(&JSON[..end]).all_except("").concat();
        assert!(!everything.contains("hunter"), "{everything}");
    }
}

#[test]
fn json_with_bare_inf_nan_and_unchecked_halves() {
    let text = JSON
        .replace(
            r#""alg_bw":20.97,"bus_bw":31.46,"nwrong":0.000000"#,
            r#""alg_bw":inf,"bus_bw":"nan","nwrong":null"#,
        )
        .replace("39.8125", r#""nan""#);
    let parsed = parse_clean(text);
    assert_eq!(parsed.show(Perf, "algbw_gbs busbw_gbs wrong"), ["inf NaN null", "26.21 39.32 0"]);
}

#[test]
fn json_cpu_time_and_per_iteration() {
    let spread =
        r#""in_place_per_iter":{"min_us":1.5,"max_us":4.5,"p99_us":4.0,"cv_pct":2.5},"in_place":"#;
    let parsed =
        parse_clean(JSON.replace("\"time\"", "\"cpu_time\"").replace("\"in_place\":", spread));
    let columns = "time_us cpu_time_us iter_min_us in_place_iter_min_us in_place_iter_max_us \
        in_place_iter_p99_us in_place_iter_cv_percent";
    assert_eq!(parsed.show(Perf, columns)[0], "null 50 null 1.5 4.5 4 2.5");
}

#[test]
fn json_verdicts() {
    let status = |text: String| parse_clean(text).show(Tests, "status avg_busbw_gbs");
    assert_eq!(status(JSON.replace("bandwidth", "bandwidith")), ["passed 39.8125"]);
    assert_eq!(status(JSON.replace("unchecked", "false")), ["failed 39.8125"]);
    assert_eq!(
        status(JSON.replace(r#"0,"okay":"true""#, r#"2,"okay":"false""#)),
        ["failed 39.8125"]
    );
}

#[test]
fn truncated_json_keeps_its_whole_rows() {
    let parsed = parse(&JSON[..JSON.find("32.77").unwrap()]);
    assert_eq!(parsed.show(Perf, CELLS), VALUES[..1]);
    assert_eq!(parsed.show(Tests, LAUNCH), ["json all_reduce incomplete 4 4 2"]);
    assert_eq!(parsed.show(Problems, "code line"), ["malformed_json 7"]);
}

#[test]
fn other_json_and_csv_are_not_recognised() {
    for text in [
        r#"{"start_time":"now","args":["train.py"]}"#,
        "[1, 2]",
        "collective,busbw\nall_reduce,3\n",
    ] {
        assert_eq!(parse_clean(text).kind, None, "{text}");
    }
}

#[test]
fn rccl_json_pairs_its_records() {
    let parsed = parse_clean(RCCL_JSON);
    assert_eq!(parsed.kind, Some("rccl_tests_json"));
    assert_eq!(parsed.show(Perf, CELLS), RCCL_VALUES);
    assert_eq!(parsed.show(Tests, LAUNCH), ["json all_reduce null 4 8 null"]);
    assert_eq!(parse_clean(rccl_json_array()).show(Perf, CELLS), RCCL_VALUES);
}

#[test]
fn rccl_json_without_mpi_and_with_two_programs() {
    let alone = RCCL_JSON
        .replace(r#""nodes":2, "ranks":4, "ranksPerNode":2, "gpusPerRank":2"#, r#""gpus":4"#);
    let parsed = parse_clean(alone + &RCCL_JSON.replace("\"0\"}", "\"7\"}"));
    assert_eq!(
        parsed.show(Tests, LAUNCH),
        ["json all_reduce null 4 4 1", "json all_reduce failed 4 8 null"]
    );
    assert_eq!(parsed.show(Perf, "test wrong"), ["0 0", "0 0", "1 7", "1 7"]);
}

#[test]
fn rccl_csv_in_each_dialect() {
    for text in [
        RCCL_CSV.to_owned(),
        RCCL_CSV.replace("collective,", "collective,nodes,"),
        RCCL_CSV.replace(',', ", "),
        RCCL_CSV.replace(',', ";"),
    ] {
        let parsed = parse_clean(&text);
        assert_eq!(parsed.kind, Some("rccl_tests_csv"));
        assert_eq!(parsed.show(Perf, CELLS), RCCL_VALUES, "{text}");
        assert_eq!(parsed.show(Perf, "line cycle"), ["2 0", "4 0"]);
        assert_eq!(parsed.show(Tests, LAUNCH), ["csv all_reduce null 4 8 null"]);
    }
}

#[test]
fn rccl_files_with_one_placement() {
    for (other, expected) in
        [("\"sum\",0", ["null 40", "null 64"]), ("\"sum\",1", ["50 null", "80 null"])]
    {
        let text: String =
            RCCL_CSV.split_inclusive('\n').filter(|line| !line.contains(other)).collect();
        assert_eq!(parse_clean(text).show(Perf, "time_us in_place_time_us"), expected);
    }
}

#[test]
fn a_bad_rccl_record_is_counted() {
    let parsed = parse(RCCL_CSV.replace("80.00", "eighty"));
    assert_eq!(parsed.show(Perf, "time_us in_place_time_us"), ["50 40", "null 64"]);
    assert_eq!(parsed.show(Problems, "code line"), ["unreadable_row 4", "incomplete_row 5"]);
}
