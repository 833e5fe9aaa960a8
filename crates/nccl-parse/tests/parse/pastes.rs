//! A document within a text must not repeat the text's rows. The samples are synthetic.

use nccl_parse::Table::{Calls, Perf, Tests};

use crate::support::parse;

const RECORD: &str = r#"{"name":"AllReduce","gpus":2,"size":8,"type":"float","inPlace":1,"time":1,"algBw":1,"busBw":1,"wrong":"0"}"#;
const BENCHMARK: &str = "---- Performance of all_reduce on 2 devices ----\n";

#[test]
fn records_after_a_damaged_line_are_read_once() {
    let parsed = parse(format!("{{:}}\n{RECORD}\n"));
    assert_eq!(parsed.show(Perf, "test size_bytes"), ["0 8"]);
}

#[test]
fn a_trace_with_a_damaged_start_is_read_once() {
    let kernel = r#"{"name":"ncclKernel_AllReduce","ts":1,"dur":2}"#;
    let trace = format!(r#"{{"deviceProperties":[],"traceEvents":[{kernel}]}}"#);
    let parsed = parse(format!("{{x,\"traceEvents\":[{kernel}],\n{trace}\n"));
    assert_eq!(parsed.rows(Calls).len(), 1);
}

#[test]
fn a_pasted_launch_does_not_take_the_number_of_a_benchmarks() {
    // A report of RAS gives the file another kind than the benchmark's.
    for opening in ["", "Communicators...\n"] {
        let parsed = parse(format!("{opening}{BENCHMARK}{RECORD}\n"));
        assert_eq!(parsed.show(Tests, "test format"), ["0 ds_bench"]);
        assert_eq!(parsed.problems(), ["unread_document 1"]);
    }
}
