//! NPKit dumps: names, clocks, spans and traces.
#![no_main]

use nccl_analysis::trace::{Dialect, Plan, Process, RankId, TraceWriter};
use nccl_fuzz::{check_rows, pick};
use nccl_parse::arrow::array::AsArray;
use nccl_parse::arrow::datatypes::Int64Type;
use nccl_parse::{Dump, Origin, Table};

/// What stands before and after the first `NEXT`.
fn split_at_mark(bytes: &[u8]) -> (&[u8], &[u8]) {
    const MARK: &[u8] = b"NEXT";
    match memchr::memmem::find(bytes, MARK) {
        Some(start) => (&bytes[..start], &bytes[start + MARK.len()..]),
        None => (bytes, &[]),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Records come first, so that a real buffer is a good seed. The other files may follow them.
    let (gpu_records, rest) = split_at_mark(bytes);
    let (cpu_records, clocks) = split_at_mark(rest);
    let mut given = clocks.split(|&byte| byte == b';').filter(|text| !text.is_empty());
    let mut clock = |usual: &'static str| given.next().unwrap_or(usual.as_bytes());
    let gpu_name = pick(
        bytes,
        &["gpu_events_rank_0_buf_0", "gpu_events_rank_0_buf_1", "gpu_events_rank_0_channel_0"],
    );
    let files = [
        (gpu_name, gpu_records),
        ("cpu_events_rank_0_channel_0", cpu_records),
        ("gpu_clock_rate_rank_0", clock("1980000")),
        ("cpu_clock_period_num_rank_0", clock("1")),
        ("cpu_clock_period_den_rank_0", clock("1000000000")),
        ("clock_calibration_gpu_cpu_rank_0", clock("")),
        ("clock_calibration_gpu_gpu_rank_0", clock("")),
        ("clock_calibration_cpu_global_rank_0", clock("")),
        ("clock_calibration_cpu_local_rank_0", clock("")),
    ];
    let read = |index: usize, most: u64| {
        let content = files[index].1;
        Ok(content[..most.min(content.len() as u64) as usize].to_vec())
    };
    let dump = Dump {
        files: files.map(|(name, content)| (name, content.len() as u64)).into(),
        read: &read,
    };
    let tables = nccl_fuzz::tables(|parser| {
        parser.parse_dump(Origin::named("dump"), &dump);
    });
    check_rows(&tables, bytes.len());
    for spans in tables.get(&Table::NpkitSpans).into_iter().flatten() {
        let durations = spans["duration_ns"].as_primitive::<Int64Type>();
        assert!(durations.iter().flatten().all(|ns| ns >= 0));
        let dialect = pick(bytes, &[Dialect::Native, Dialect::Npkit, Dialect::Msccl]);
        let process = Process { pid: 0, name: String::new(), offset_ns: 0 };
        let processes = [(RankId { file_id: 0, rank: 0 }, process)].into();
        let plan = Plan { dialect, processes, origin_ns: 1, window: None, events: None };
        let mut writer = TraceWriter::new(plan, Vec::new());
        writer.write(spans).expect("the table's own columns");
        let json = writer.finish().expect("room in memory").0;
        serde_json::from_slice::<serde::de::IgnoredAny>(&json).expect("valid JSON");
    }
});
