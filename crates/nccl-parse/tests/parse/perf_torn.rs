//! Launcher prefixes, and rows that other output tears apart, on synthetic logs.

use nccl_parse::Table::{Perf, Problems, Tests};

use crate::perf_samples::*;
use crate::support::{parse, parse_clean};

#[track_caller]
fn assert_whole(text: &str) {
    let parsed = parse_clean(text);
    assert_eq!(parsed.show(Perf, CELLS), VALUES, "{text}");
    assert_eq!(parsed.show(Tests, "status nranks iters"), ["passed 4 20"], "{text}");
}

const PREFIXES: [&str; 14] = [
    "[1,0]<stdout>:",
    "[job-7@1,0]<stdout>: ",
    "0: ",
    "   0: ",
    "2026-08-06T09:30:28.572913519-07:00 ",
    "2026-08-06T09:30:28Z ",
    "[pod/launcher-1/main] ",
    "nccl-test_1  | ",
    "[default0]:",
    "[rank0]:",
    "[0] ",
    "node0: ",
    "[pod/launcher-1/main] 2026-08-06T09:30:28Z [1,0]<stdout>:",
    "\x1b[36mnccl-test_1  |\x1b[0m ",
];

#[test]
fn prefixes_change_nothing() {
    let failed = preamble() + "node1: Test NCCL failure common.cu:401 'remote error'\n";
    let torn = log_with(&torn_rows("node0:100:100 [0] NCCL INFO Connected all rings\n"));
    for text in [log(), failed, torn] {
        let expected = parse_clean(&text).all_except("");
        for prefix in PREFIXES {
            assert_eq!(parse(prefixed(&text, prefix)).all_except(""), expected, "{prefix}");
        }
    }
}

#[test]
fn debug_lines_tear_rows() {
    for record in [
        "node0:100:100 [0] NCCL INFO Connected all rings\n",
        "node0:100:100 [0] NCCL INFO a\nnode1:102:140 [0] NCCL INFO 8 2 channels\nother chatter\n",
        "unlisted:100:100 [0] NCCL INFO Connected all rings\n",
        "node0:100:100 NCCL CALL ncclGroupStart()\n",
        "[2026-01-28 01:07:02] node0:100:100 [0] NCCL INFO Connected all rings\n",
        "\nnode0:100:100 [0] net.cc:12 NCCL WARN retrying\n",
        "\n[2026-01-28 01:07:02] node0:100:100 [0] net.cc:12 NCCL WARN retrying\n",
    ] {
        assert_whole(&log_with(&torn_rows(record)));
        assert_whole(&log_with(&ROWS.replace('\n', &format!("{record}\n"))));
    }
}

#[test]
fn a_host_that_starts_with_a_digit_does_not_join_the_cell() {
    for host in ["7f3a9c", "10-0-0-7", "0123", "1e5"] {
        let record = format!("{host}:100:100 [0] NCCL INFO Connected all rings\n");
        assert_whole(&log_with(&torn_rows(&record)).replace("node0", host));
    }
}

#[test]
fn a_host_whose_name_ends_with_anothers_does_not_join_the_cell() {
    let text = log_with(&torn_rows("11a:102:102 [0] NCCL INFO Connected all rings\n"));
    assert_whole(&text.replace("node0", "1a").replace("node1", "11a"));
}

#[test]
fn a_host_may_touch_the_redop_or_an_old_check() {
    let record = "maxwell:1:1 [0] NCCL INFO Launch mode Parallel\n";
    let parsed = parse_clean(format!(
        "# size count type redop time algbw busbw error time algbw busbw error\n\
         4000 1000 float sum{record} 2.00 2.00 3.00 5e-01{record} 4.00 1.00 1.50 N/A{record}\n"
    ));
    assert_eq!(parsed.show(Perf, "redop time_us max_error in_place_time_us"), ["sum 2 0.5 4"]);
}

#[test]
fn an_unlisted_host_keeps_its_name_and_leaves_an_exponent_whole() {
    let headings = "# size count type redop time algbw busbw error time algbw busbw error\n";
    for (cell, host, error) in
        [("2e-01", "7f3a", "0.2"), ("1e+00", "7f3a", "1"), ("N/A", "maxwell", "null")]
    {
        let failure = format!("{host}: Test timeout (60s) common.cu:410");
        let row = format!("4000 1000 float sum 2.00 2.00 3.00 0e+00 4.00 1.00 1.50 {cell}");
        let parsed = parse_clean(format!("{headings}{row}{failure}\n"));
        assert_eq!(parsed.show(Perf, "in_place_max_error"), [error]);
        assert_eq!(parsed.show(Tests, "failure"), [failure]);
    }
}

#[test]
fn mpirun_tags_recur_within_a_line() {
    let tag = "[1,0]<stdout>:";
    assert_whole(&prefixed(&log_with(&torn_rows(tag)), tag));
    let other = "[1,2]<stdout>:node1:102:102 [0] NCCL INFO Connected all rings\n";
    assert_whole(&prefixed(&log_with(&torn_rows(other)), tag));
}

#[test]
fn a_half_of_another_size_is_not_joined() {
    let rows = "1048576 262144 float sum -1node0:1:1 [0] NCCL INFO a\n 5.00 0.01 0.02 0 5.00 0.01 0.02 0\n";
    let parsed = parse(preamble() + rows);
    assert_eq!(parsed.rows(Perf).len(), 0);
    assert_eq!(parsed.problems(), ["unreadable_row 1", "incomplete_row 1"]);
}

#[test]
fn a_row_open_at_a_failure_is_incomplete() {
    let open = "4194304 1048576 float sum -1";
    let parsed =
        parse(format!("{}{ROWS}{open}node0: Test timeout (60s) common.cu:410\n", preamble()));
    assert_eq!(parsed.show(Perf, CELLS), VALUES);
    assert_eq!(
        parsed.show(Tests, "status failure"),
        ["failed node0: Test timeout (60s) common.cu:410"]
    );
    assert_eq!(parsed.show(Problems, "code line"), ["incomplete_row 16"]);
}

#[test]
fn an_overlong_line_is_skipped_and_counted() {
    let parsed = parse(log_with(&format!("{}\n{ROWS}", "x".repeat((1 << 20) + 1))));
    assert_eq!(parsed.show(Perf, CELLS), VALUES);
    assert_eq!(parsed.show(Problems, "code line"), ["line_too_long 14"]);
}
