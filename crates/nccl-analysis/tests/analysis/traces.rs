//! Traces of a few synthetic spans, read back as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use nccl_analysis::Error;
use nccl_analysis::trace::{Dialect, Plan, Process, RankId, Survey, TraceWriter};
use serde_json::Value;

const ORIGIN_NS: i64 = 1_000_000;
const RANK: RankId = RankId { file_id: 7, rank: 3 };

struct Span {
    event: &'static str,
    /// After the origin.
    start_ns: i64,
    duration_ns: Option<i64>,
}

/// A span, another within it, and one that has no duration.
const SPANS: [Span; 3] = [
    Span { event: "OUTER", start_ns: 0, duration_ns: Some(10_000) },
    Span { event: "INNER", start_ns: 2_500, duration_ns: Some(1_000) },
    Span { event: "LOST", start_ns: 20_000, duration_ns: None },
];

fn batch(side: &'static str) -> RecordBatch {
    let ints = |value: &dyn Fn(&Span) -> Option<i64>| -> ArrayRef {
        Arc::new(Int64Array::from_iter(SPANS.iter().map(value)))
    };
    let texts = |value: &dyn Fn(&Span) -> &'static str| -> ArrayRef {
        Arc::new(StringViewArray::from_iter_values(SPANS.iter().map(value)))
    };
    let mut columns = vec![
        ("file", texts(&|_| "dump")),
        ("side", texts(&|_| side)),
        ("event", texts(&|span| span.event)),
        ("clock", texts(&|_| "sync")),
        ("file_id", ints(&|_| Some(RANK.file_id))),
        ("rank", ints(&|_| Some(RANK.rank))),
        ("start_ns", ints(&|span| Some(ORIGIN_NS + span.start_ns))),
        ("unanchored_ns", ints(&|_| None)),
        ("duration_ns", ints(&|span| span.duration_ns)),
        ("bandwidth_gbs", Arc::new(Float64Array::new_null(SPANS.len()))),
        ("damaged", Arc::new(BooleanArray::from(vec![false; SPANS.len()]))),
    ];
    for name in
        ["buffer", "event_id", "seq", "size_bytes", "rsvd", "entry_size_bytes", "entry_rsvd"]
    {
        columns.push((name, ints(&|_| Some(0))));
    }
    RecordBatch::try_from_iter(columns).unwrap()
}

fn plan(dialect: Dialect) -> Plan {
    let process = Process { pid: 3, name: "rank \"3\"".to_owned(), offset_ns: 0 };
    let processes = BTreeMap::from([(RANK, process)]);
    Plan { dialect, processes, origin_ns: ORIGIN_NS, window: None, events: None }
}

/// Each event's phase, thread, microseconds and name.
fn events(plan: Plan, side: &'static str) -> Vec<String> {
    let mut writer = TraceWriter::new(plan, Vec::new());
    writer.write(&batch(side)).unwrap();
    let (bytes, _) = writer.finish().unwrap();
    let trace: Value = serde_json::from_slice(&bytes).unwrap();
    let describe = |event: &Value| {
        let phase = event["ph"].as_str().unwrap();
        let name = event["args"]["name"].as_str().or(event["name"].as_str()).unwrap_or("-");
        format!("{phase} {} {} {name}", event["tid"], event["ts"])
    };
    trace["traceEvents"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_gpus_spans_nest_on_one_named_thread() {
    let expected = [
        "M 1000001 0.0 rank \"3\"",
        "M 1000001 0.0 GPU buffer 0",
        "X 1000001 0.0 OUTER",
        "X 1000001 2.5 INNER",
    ];
    assert_eq!(events(plan(Dialect::Native), "gpu"), expected);
}

#[test]
fn stock_events_end_innermost_first() {
    let expected = ["B 1 1000.0 OUTER", "B 1 1002.5 INNER", "E 1 1003.5 -", "E 1 1010.0 -"];
    assert_eq!(events(plan(Dialect::Msccl), "gpu"), expected);
}

#[test]
fn a_cpus_overlapping_spans_get_a_lane_each() {
    let expected =
        ["B 1000 1000.0 NPKIT_EVENT_OUTER_ENTRY", "B 1001 1002.5 NPKIT_EVENT_INNER_ENTRY"];
    assert_eq!(events(plan(Dialect::Npkit), "cpu")[..2], expected);
}

#[test]
fn the_plan_chooses_spans_by_time_event_and_rank() {
    let late = Plan { window: Some(5_000..=6_000), ..plan(Dialect::Msccl) };
    assert_eq!(events(late, "gpu"), ["B 1 1000.0 OUTER", "E 1 1010.0 -"]);
    let inner = Plan { events: Some(vec!["INNER".to_owned()]), ..plan(Dialect::Msccl) };
    assert_eq!(events(inner, "gpu"), ["B 1 1002.5 INNER", "E 1 1003.5 -"]);
    let nobody = Plan { processes: BTreeMap::new(), ..plan(Dialect::Msccl) };
    assert!(events(nobody, "gpu").is_empty());
}

#[test]
fn a_span_without_a_duration_is_counted() {
    let mut writer = TraceWriter::new(plan(Dialect::Native), std::io::sink());
    writer.write(&batch("gpu")).unwrap();
    let (_, counts) = writer.finish().unwrap();
    assert_eq!((counts.drawn, counts.timeless), (2, 1));
}

#[test]
fn a_survey_finds_the_earliest_start_in_any_batch() {
    let mut survey = Survey::default();
    survey.add(&batch("gpu").slice(0, 1)).unwrap();
    survey.add(&batch("gpu").slice(1, 1)).unwrap();
    assert_eq!(survey.ranks[&RANK].file, "dump");
    assert_eq!(survey.ranks[&RANK].first_start_ns, Some(ORIGIN_NS));
    assert_eq!(Vec::from_iter(survey.events), ["INNER", "OUTER"]);
}

#[test]
fn a_missing_column_is_named() {
    let only_file = batch("gpu").project(&[0]).unwrap();
    let error = Survey::default().add(&only_file).unwrap_err();
    assert!(matches!(error, Error::Column { name: "file_id" }));
}
