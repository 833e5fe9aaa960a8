//! NPKit dumps, on a synthetic one with its own header: a GPU at 1 GHz, so that a tick is 1 ns.

use nccl_parse::Table::{NpkitEvents as Events, NpkitSpans as Spans};
use nccl_parse::{Dump, NpkitEvents, Origin, Request};

use crate::support::{Parsed, gather};

const HEADER: &str = "#define NPKIT_EVENT_WORK_ENTRY 0x1
#define NPKIT_EVENT_WORK_EXIT 2
// #define NPKIT_EVENT_WORK_EXIT 9
#define NPKIT_EVENT_TIME_SYNC_GPU 0x33
#define NPKIT_EVENT_TIME_SYNC_CPU 0x34";
const START_NS: u64 = 1_700_000_000_000_000_000;

fn record(id: u8, size: u32, stamp: u64) -> Vec<u8> {
    [&[id][..], &size.to_le_bytes(), &[0; 3], &stamp.to_le_bytes()].concat()
}

/// A sync at tick 1000, and then 4000 bytes of work from tick 1500 to 3500.
fn buffer() -> Vec<u8> {
    let sync = [record(0x34, 0, START_NS), record(0x33, 0, 1000)];
    [sync, [record(1, 0, 1500), record(2, 4000, 3500)]].concat().concat()
}

fn parse_dump(records: &[u8], gpu_rate: &str) -> Parsed {
    let files = [
        ("gpu_events_rank_3_buf_5", records),
        ("gpu_clock_rate_rank_3", gpu_rate.as_bytes()),
        ("cpu_clock_period_num_rank_3", b"1"),
        ("cpu_clock_period_den_rank_3", b"1000000000"),
    ];
    let read = |index: usize, _most: u64| Ok(files[index].1.to_vec());
    let sizes = files.map(|(name, content)| (name, content.len() as u64));
    let dump = Dump { files: sizes.into(), read: &read };
    let request = Request::everything().npkit_events(NpkitEvents::of_header(HEADER));
    gather(&request, |parser| parser.parse_dump(Origin::named("dump"), &dump))
}

#[test]
fn an_entry_and_its_exit_make_a_timed_span() {
    for gpu_rate in ["1000000", "\u{feff}1000000.000000\r\n"] {
        let parsed = parse_dump(&buffer(), gpu_rate);
        assert_eq!(parsed.kind, Some("npkit_dump"));
        assert_eq!(parsed.problems(), [""; 0]);
        assert_eq!(
            parsed.show(Events, "event phase"),
            ["TIME_SYNC_CPU sync", "TIME_SYNC_GPU sync", "WORK entry", "WORK exit"]
        );
        assert_eq!(
            parsed.show(Spans, "rank buffer event start_ns duration_ns bandwidth_gbs clock"),
            [format!("3 5 WORK {} 2000 2 sync", START_NS + 500)]
        );
    }
}

#[test]
fn a_cut_file_keeps_its_whole_records() {
    let parsed = parse_dump(&[buffer(), record(1, 0, 4000), vec![2, 0]].concat(), "1000000");
    assert_eq!(parsed.problems(), ["npkit_unpaired 1", "npkit_partial_record 1"]);
    assert_eq!((parsed.rows(Events).len(), parsed.rows(Spans).len()), (5, 1));
}

#[test]
fn an_impossible_rate_is_a_missing_clock() {
    assert_eq!(parse_dump(&buffer(), "7").problems(), ["npkit_missing_clock 1"]);
}

#[test]
fn a_dump_without_records_says_so() {
    assert_eq!(parse_dump(&[], "1000000").problems(), ["npkit_empty_dump 1"]);
}
