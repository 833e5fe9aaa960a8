//! Where launches begin and end, their sizes and their verdicts, on synthetic logs.

use nccl_parse::Request;
use nccl_parse::Table::{Devices, Perf, Problems, Tests};

use crate::perf_samples::*;
use crate::support::{parse, parse_clean, parse_with};

const FAILURE: &str = "node1: Test NCCL failure common.cu:401 'remote error / '";
const TRACE: &str = " .. node1 pid 102: Test failure common.cu:519";

#[test]
fn several_launches_in_a_file() {
    let (whole, hung) = (log(), preamble());
    let parsed =
        parse_clean(format!("{whole}{hung}{hung}{whole}{hung}{FAILURE}\n{whole}{hung}{ROWS}"));
    assert_eq!(
        parsed.show(Tests, "test status copies").join(", "),
        "0 passed 1, 1 incomplete 1, 2 incomplete 1, 3 passed 1, 4 failed 1, 5 passed 1, 6 incomplete 1"
    );
    assert_eq!(parsed.show(Perf, "test").join(" "), "0 0 3 3 5 5 6 6");
    assert_eq!(parsed.rows(Devices).len(), 7 * 4);
}

#[test]
fn bare_tables_are_separate_launches() {
    let parsed = parse_clean(format!("{HEADINGS}{ROWS}{FOOTER}{HEADINGS}{ROWS}{HEADINGS}{ROWS}"));
    assert_eq!(
        parsed.show(Tests, "status nranks"),
        ["passed null", "incomplete null", "incomplete null"]
    );
    assert_eq!(parsed.show(Perf, "test").join(" "), "0 0 1 1 2 2");
}

fn interleave(a: &str, b: &str) -> String {
    a.split_inclusive('\n').zip(b.split_inclusive('\n')).flat_map(|(a, b)| [a, b]).collect()
}

#[test]
fn launches_of_two_pods_stay_apart() {
    let other = prefixed(&log().replace("float", "int32"), "[pod/b/main] ");
    let parsed = parse_clean(interleave(&prefixed(&log(), "[pod/a/main] "), &other));
    assert_eq!(parsed.show(Tests, "status copies"), ["passed 1"; 2]);
    assert_eq!(parsed.show(Perf, "test dtype"), ["0 float", "0 float", "1 int32", "1 int32"]);
}

#[test]
fn failures_give_their_cause() {
    for cause in [
        FAILURE,
        "node1: Test CUDA failure common.cu:892 'invalid device ordinal'",
        "node1: Test HIP failure common.cu.cpp:892 'out of memory'",
        "7f3a9c: Test timeout (60s) common.cu:410",
        "NCCL failure common.cu:401 'unhandled system error'",
        "Cuda failure common.cu:892 'out of memory'",
    ] {
        for lines in [format!("{cause}\n{TRACE}\n"), format!("{TRACE}\n{cause}\n")] {
            let parsed = parse_clean(preamble() + &lines);
            assert_eq!(parsed.show(Tests, "status failure"), [format!("failed {cause}")]);
        }
    }
}

#[test]
fn a_failure_on_another_ranks_stream_joins_its_launch() {
    let parsed = parse_clean(format!("{}2: {FAILURE}\n", prefixed(&preamble(), "0: ")));
    assert_eq!(parsed.show(Tests, "status hosts"), ["failed [node0,node1]"]);
}

#[test]
fn a_failure_before_any_output_is_a_launch() {
    let parsed = parse_clean(format!("{FAILURE}\n{}", log()));
    assert_eq!(parsed.show(Tests, "status nranks"), ["failed null", "passed 4"]);
}

#[test]
fn verdicts() {
    let verdict =
        |from, to| parse_clean(log().replace(from, to)).show(Tests, "status out_of_bounds failure");
    assert_eq!(verdict("0 OK", "16 FAILED"), ["failed 16 Out of bounds values : 16 FAILED"]);
    assert_eq!(
        verdict("39.8125", "39.8125 FAILED"),
        ["failed 0 Avg bus bandwidth    : 39.8125 FAILED"]
    );
    assert_eq!(verdict("39.8125", "39.8125 OK"), ["passed 0 null"]);
    assert_eq!(verdict("49.15      0", "49.15      9"), ["failed 0 wrong results in 1 of 2 rows"]);
    assert_eq!(verdict("# Out of bounds values : 0 OK\n", ""), ["incomplete null null"]);
    assert_eq!(verdict("# Avg bus bandwidth    : 39.8125\n", ""), ["incomplete 0 null"]);
    let parsed = parse_clean(log() + "# error: a late warning\n");
    assert_eq!(parsed.show(Tests, "status last_error"), ["passed a late warning"]);
}

#[test]
fn the_footers_average_reveals_a_missing_row() {
    let parsed = parse(log_with(ROWS.split_inclusive('\n').next().unwrap()));
    assert_eq!(parsed.show(Problems, "code line"), ["average_mismatch 16"]);
    assert_eq!(parsed.show(Tests, "status avg_busbw_gbs"), ["passed 39.8125"]);
}

#[test]
fn split_groups_measure_rank_zeros_group() {
    let list = devices(8).replace("Group  0", "Group  7").replacen("Group  7", "Group  0", 4);
    let parsed = parse_clean(log().replace(&devices(4), &list));
    assert_eq!(parsed.show(Tests, "nranks world_size nnodes"), ["4 8 4"]);
    assert_eq!(parsed.show(Devices, "split_group").join(" "), "0 0 0 0 7 7 7 7");
}

#[test]
fn a_shortened_device_list_gives_no_false_count() {
    let parsed = parse(log().replace(&devices(4), &devices(3)));
    assert_eq!(parsed.show(Tests, "nranks world_size nnodes"), ["null null null"]);
    assert_eq!(parsed.problems(), ["device_list_mismatch 1"]);
    let gap: String =
        log().split_inclusive('\n').filter(|line| !line.contains("Rank  1")).collect();
    assert_eq!(parse(gap).show(Tests, "nranks world_size nnodes"), ["4 null null"]);
}

fn lone_copy(pid: &str) -> String {
    let rows = ROWS.replace("31.46", "0.00").replace("39.32", "0.00").replace("49.15", "0.00");
    log_with(&rows).replace(&devices(4), &devices(1).replace("100", pid)).replace("39.8125", "0")
}

#[test]
fn independent_copies_merge_into_one_launch() {
    let (a, b) = (lone_copy("100"), lone_copy("200"));
    let after_preamble = a.find(HEADINGS).unwrap();
    let ((a_start, a_end), (b_start, b_end)) =
        (a.split_at(after_preamble), b.split_at(after_preamble));
    for text in [
        interleave(&a, &b),
        format!("{a_start}{b_start}{}", interleave(a_end, b_end)),
        format!("{a_start}{b_start}{a_end}{b_end}"),
    ] {
        let parsed = parse(&text);
        assert_eq!(parsed.show(Tests, "status copies nranks nnodes"), ["passed 2 1 1"], "{text}");
        assert_eq!(parsed.show(Perf, "cycle"), ["null"; 4], "{text}");
        assert_eq!(parsed.show(Devices, "rank pid"), ["0 100", "0 200"]);
        assert_eq!(parsed.problems(), ["independent_copies 1"]);
    }
}

#[test]
fn copies_that_a_launcher_labels_are_flagged_and_keep_their_own_rows() {
    let parsed =
        parse(interleave(&prefixed(&lone_copy("100"), "0: "), &prefixed(&lone_copy("200"), "1: ")));
    assert_eq!(parsed.show(Tests, "status copies nranks"), ["passed 2 1"; 2]);
    assert_eq!(parsed.show(Perf, "test cycle"), ["0 0", "0 0", "1 0", "1 0"]);
    assert_eq!(parsed.problems(), ["independent_copies 2"]);
}

#[test]
fn a_launch_too_long_to_hold_is_written_as_it_goes() {
    let request =
        Request::default().columns(Perf, ["test", "cycle", "nranks"]).table(Tests).table(Problems);
    let text = log_with(&ROWS.repeat(8200)) + &log();
    let parsed = parse_with(&request, &mut text.as_bytes());
    assert_eq!(parsed.rows(Perf).len(), 16_402);
    assert_eq!(parsed.rows(Perf)[16_399].show("test cycle nranks"), "0 8199 4");
    assert_eq!(parsed.show(Tests, "test status"), ["0 passed", "1 passed"]);
    assert_eq!(parsed.problems(), [""; 0]);
}
