//! Every layout of the text table, on synthetic logs.

use nccl_parse::Table::{Devices, Perf, Problems, Tests};

use crate::perf_samples::*;
use crate::support::{Parsed, parse, parse_clean};

const LABELS: &str = "size count type redop root";
const HALF: &str = "time algbw busbw #wrong";

fn table(headings: &str, rows: &str) -> Parsed {
    parse_clean(format!("#  {headings}\n{rows}\n"))
}

fn only_row(parsed: &Parsed) -> String {
    assert_eq!(parsed.rows(Perf).len(), 1);
    parsed.rows(Perf)[0].show_except(CONTEXT)
}

#[test]
fn a_whole_launch_fills_every_table() {
    let parsed = parse_clean(log());
    assert_eq!(parsed.kind, Some("nccl_tests"));
    assert_eq!(parsed.show(Perf, CELLS), VALUES);
    assert_eq!(
        parsed.show(Perf, "test line collective nranks nnodes cycle"),
        ["0 14 all_reduce 4 2 0", "0 15 all_reduce 4 2 0"]
    );
    assert_eq!(
        parsed.rows(Tests)[0].show_except("file file_id"),
        "test=0 line=1 format=text collective=all_reduce status=passed nranks=4 world_size=4 \
         nnodes=2 hosts=[node0,node1] gpu=Test GPU 80GB nccl_version=2.28.9 tests_version=2.17.6 \
         nthreads=1 ngpus=1 min_bytes=1048576 max_bytes=2097152 step_factor=2 warmup_iters=5 \
         iters=20 agg_iters=3 validation=1 graph_launches=0 blocking=false parallel_init=false \
         copies=1 out_of_bounds=0 avg_busbw_gbs=39.8125"
    );
    assert_eq!(
        parsed.show(Devices, "rank split_group host pid device bus_id gpu")[3],
        "3 0 node1 103 1 0000:11:00 Test GPU 80GB"
    );
}

#[test]
fn optional_header_lines() {
    let notes = "graph: 2 unalign: 1\n# Blocking Enabled: wait for completion\n\
        # Parallel Init Enabled: threads\n# Reducing maxBytes to 2000000 due to memory limitation\n";
    let text = log().replace("graph: 0\n", notes).replace("2(factor)", "1048576(bytes)");
    let columns = "graph_launches unalign blocking parallel_init max_bytes step_factor step_bytes";
    assert_eq!(parse_clean(text).show(Tests, columns), ["2 1 true true 2000000 null 1048576"]);
}

#[test]
fn older_rccl_header() {
    let parsed = parse_clean(
        "# nThreads: 1 nGpus: 1 nRanks: 1 minBytes: 8 maxBytes: 64 step: 2(factor) warmupIters: 4 iters: 9 agg iters: 1 validation: 1 graph: 0\n\
         rccl-tests: Version develop:abc1234\n# Using devices\n\
         #   Rank  0 Pid  7 on amd1 device  0 [0000:0c:00.0] Test GPU\nRCCL version : 2.26.6-HEAD:abc\n",
    );
    assert_eq!(
        parsed.show(
            Tests,
            "nthreads min_bytes max_bytes warmup_iters iters tests_version nccl_version"
        ),
        ["1 8 64 4 9 develop:abc1234 2.26.6"]
    );
    assert_eq!(parsed.show(Devices, "split_group pid bus_id"), ["null 7 0000:0c:00.0"]);
}

#[test]
fn v1_prints_milliseconds() {
    let parsed = parse_clean(
        "nThread 1 nGpus 2 minBytes 1000000 maxBytes 1000000 step: 1048576(bytes) warmup iters: 5 iters: 20 validation: 1
# NCCL Tests compiled with NCCL 2.4
# Using devices
#   Rank  0 on  old1 device  0 [0x04] Test GPU
#   Rank  1 on  old1 device  1 [0x05] Test GPU

#                                 out-of-place                    in-place
#  bytes       N   type   op   time  algbw  busbw    res    time  algbw  busbw    res
 1000000  250000  float  sum  0.101   9.90   9.90  1e-07   0.125   8.00   8.00  0e+00
 Out of bounds values : 0 OK
 Avg bus bandwidth    : 8.95
",
    );
    assert_eq!(
        parsed.show(Perf, "time_us max_error in_place_time_us wrong"),
        ["101 0.0000001 125 null"]
    );
    assert_eq!(parsed.show(Tests, "collective status nranks iters"), ["all_reduce passed 2 20"]);
    assert_eq!(parsed.show(Devices, "host pid bus_id"), ["old1 null 0x04", "old1 null 0x05"]);
}

#[test]
fn v1_broadcast_has_one_half() {
    let parsed = table(
        "bytes N type root time algbw busbw res",
        "1000000 250000 float 1 0.100 10.00 10.00 0e+00",
    );
    assert_eq!(
        parsed.show(Perf, "collective root time_us in_place_time_us"),
        ["broadcast 1 100 null"]
    );
}

#[test]
fn nccl_1_calls_the_deviation_delta() {
    let parsed = table(
        "bytes N type root time algbw busbw delta",
        "1000000 250000 float 1 0.100 10.00 10.00 2e-01",
    );
    assert_eq!(parsed.show(Perf, "time_us max_error"), ["100 0.2"]);
}

#[test]
fn labels_of_2_0_to_2_11_and_their_error_column() {
    for (headings, cells, expected) in [
        ("redop", "sum", "sum null"),
        ("root", "3", "null 3"),
        ("redop root", "max 0", "max 0"),
        ("", "", "null null"),
        ("redop", "", "null null"),
    ] {
        let parsed = table(
            &format!("size count type {headings} time algbw busbw error time algbw busbw error"),
            &format!("4000 1000 float {cells} 2.00 2.00 2.00 5e-01 4.00 1.00 1.00 2e-01*"),
        );
        assert_eq!(parsed.show(Perf, "redop root"), [expected]);
        assert_eq!(
            parsed.show(Perf, "time_us max_error wrong in_place_time_us in_place_wrong"),
            ["2 0.5 null 4 null"]
        );
        assert_eq!(parsed.show(Tests, "failure"), ["null"]);
    }
}

#[test]
fn exponents_unchecked_cells_and_a_blank_redop() {
    let parsed = table(
        &format!("{LABELS} {HALF} {HALF}"),
        "17179869184 2147483648 double      -1 1.6e+07 1.09 1.09 3.14573e+06 2.86 6e+06 6e+06 N/A",
    );
    assert_eq!(
        parsed.show(Perf, CELLS),
        [
            "17179869184 2147483648 double null -1 16000000 1.09 1.09 3145730 2.86 6000000 6000000 null"
        ]
    );
}

#[test]
fn cputime_is_not_time() {
    let half = "cputime algbw busbw #wrong";
    let parsed = table(
        &format!("{LABELS} {half} {half}"),
        "4000 1000 float sum -1 7.50 0.10 0.15 0 6.50 0.20 0.30 0",
    );
    assert_eq!(
        parsed.show(Perf, "time_us in_place_time_us cpu_time_us in_place_cpu_time_us busbw_gbs"),
        ["null null 7.5 6.5 0.15"]
    );
}

#[test]
fn per_iteration_columns_and_timestamps() {
    let half = format!("{HALF} i_min i_max i_p99 i_cv%");
    let parsed = table(
        &format!("{LABELS} {half} {half} timestamp"),
        "4000 1000 float sum -1 2.00 2.00 3.00 0 1.10 2.90 2.80 5.00 4.00 1.00 1.50 0 3.10 4.90 4.80 6.00  2026-01-28 01:07:02",
    );
    assert_eq!(
        only_row(&parsed),
        "size_bytes=4000 count=1000 dtype=float redop=sum root=-1 time_us=2 algbw_gbs=2 busbw_gbs=3 \
         wrong=0 in_place_time_us=4 in_place_algbw_gbs=1 in_place_busbw_gbs=1.5 in_place_wrong=0 \
         iter_min_us=1.1 iter_max_us=2.9 iter_p99_us=2.8 iter_cv_percent=5 in_place_iter_min_us=3.1 \
         in_place_iter_max_us=4.9 in_place_iter_p99_us=4.8 in_place_iter_cv_percent=6 \
         local_time=2026-01-28 01:07:02"
    );
    assert_eq!(parsed.show(Tests, "local_time"), ["2026-01-28 01:07:02"]);
}

#[test]
fn rccl_tuning_columns() {
    let row = "4000 1000 float sum -1 2.00 2.00 3.00 0 4.00 1.00 1.50      0";
    let columns = "in_place_wrong algorithm protocol channels local_time";
    let parsed = table(
        &format!("{LABELS} {HALF} {HALF} algo proto nchannels"),
        &format!(
            "{row}    RING    SIMPLE  32\n{row}     N/A  N/A  N/A\n{row}COLLNET_DIRECT  LL128  4"
        ),
    );
    assert_eq!(
        parsed.show(Perf, columns),
        ["0 RING SIMPLE 32 null", "0 null null null null", "0 COLLNET_DIRECT LL128 4 null"]
    );
    let parsed = table(
        &format!("{LABELS} {HALF} {HALF} algo proto nchannels timestamp"),
        &format!("{row}  2026-01-28 01:07:02COLLNET_CHAIN  LL  2"),
    );
    assert_eq!(parsed.show(Perf, columns), ["0 COLLNET_CHAIN LL 2 2026-01-28 01:07:02"]);
}

#[test]
fn only_the_banner_says_which_placement_a_single_half_is() {
    let text = |banner| {
        format!("# {banner}\n# {LABELS} {HALF}\n4000 1000 float sum -1 2.00 2.00 3.00 0\n")
    };
    let times = "time_us in_place_time_us";
    assert_eq!(parse_clean(text("in-place")).show(Perf, times), ["null 2"]);
    assert_eq!(parse_clean(text("out-of-place")).show(Perf, times), ["2 null"]);
    assert_eq!(parse(text("")).problems(), ["unknown_layout 1"]);
}

#[test]
fn patched_builds() {
    let tagged =
        ROWS.replace("  1048576", "[STAT]:1048576").replace("  2097152", "[STAT]: 2097152");
    assert_eq!(parse_clean(log_with(&tagged)).show(Perf, CELLS), VALUES);
    let halves = "1048576 262144 float sum -1 50.00 20.97 31.46 0\n2097152 524288 float sum -1 80.00 26.21 39.32 0\n";
    let parsed = parse_clean(log_with(halves).replace("39.8125", "35.39"));
    assert_eq!(parsed.show(Perf, "time_us in_place_time_us"), ["50 null", "80 null"]);
}

#[test]
fn cycles_count_from_zero() {
    let cycles = |rows: &str| parse_clean(log_with(rows)).show(Perf, "cycle").join(" ");
    assert_eq!(cycles(&ROWS.repeat(3)), "0 0 1 1 2 2");
    let every_op = ROWS.to_owned() + &ROWS.replace("sum", "max");
    assert_eq!(cycles(&every_op.repeat(2)), "0 0 0 0 1 1 1 1");
    let rccl = format!("# Testing 1 cycle.\n{ROWS}# Testing 2 cycle.\n{HEADINGS}{ROWS}");
    assert_eq!(cycles(&rccl), "0 0 1 1");
}

#[test]
fn repeated_size_zero_is_no_new_cycle() {
    let zero = "0 0 float none -1 1.00 0.00 0.00 0 1.00 0.00 0.00 0\n";
    let sweep = format!("{zero}{zero}64 4 float none -1 9.00 0.01 0.01 0 9.00 0.01 0.01 0\n");
    let parsed = table(&format!("{LABELS} {HALF} {HALF}"), &sweep.repeat(2));
    assert_eq!(parsed.show(Perf, "cycle").join(" "), "0 0 0 1 1 1");
}

#[test]
fn rows_are_not_guessed_where_their_cells_are_in_doubt() {
    let unknown = parse(log().replace("busbw #wrong    time", "busbw jitter  time"));
    assert_eq!(unknown.rows(Perf).len(), 0);
    assert_eq!(unknown.problems()[0], "unknown_layout 1");
    let headless = parse("4000 1000 float sum -1 9.00 2.00 3.00 0 9.00 2.00 3.00 0\n");
    assert_eq!(headless.rows(Perf).len(), 0);
    assert_eq!(headless.show(Problems, "code line count"), ["row_without_header 1 1"]);
}

#[test]
fn a_garbled_row_is_counted_and_its_neighbour_kept() {
    for (cell, garbled) in [
        ("20.97", "2x.97"),
        ("50.00", "50.00 7.00"),
        ("262144", "26x144"),
        ("1048576  262144", "10x8576  262144"),
    ] {
        let parsed = parse(preamble() + &ROWS.replacen(cell, garbled, 1));
        assert_eq!(parsed.show(Perf, CELLS), VALUES[1..], "{garbled}");
        assert_eq!(parsed.show(Problems, "line count"), ["14 1"], "{garbled}");
    }
}

#[test]
fn other_output_is_neither_a_result_nor_a_problem() {
    let chatter = "Rank 0 of 4 is ready\n12 34 packets 5.00 6.00 7.00 0\nUsing devices\nsuite: Test failure in setup\n";
    let unrelated = parse_clean(chatter);
    assert_eq!((unrelated.kind, unrelated.rows(Tests).len()), (None, 0));
    assert_eq!(parse_clean([1, 2, 3, 0, 255]).kind, None);
    assert_eq!(parse_clean("").kind, None);
    let parsed = parse_clean(format!("{chatter}{}{chatter}", log()));
    assert_eq!(parsed.show(Perf, CELLS), VALUES);
    assert_eq!(parsed.show(Tests, "status"), ["passed"]);
    let amid = parse_clean(log_with(&ROWS.replace('\n', "\n4 8 workers are ready\n")));
    assert_eq!(amid.show(Perf, CELLS), VALUES);
}
