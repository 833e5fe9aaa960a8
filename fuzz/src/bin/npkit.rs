//! NPKit dumps: names, clocks, spans and traces.
#![no_main]

use nccl_analysis::trace::{Dialect, Plan, Process, RankId, TraceWriter};
use nccl_parse::arrow::array::AsArray;
use nccl_parse::arrow::datatypes::Int64Type;
use nccl_parse::{Dump, Origin, Table};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The last bytes hold the clock files, so that a real buffer is a good seed.
    let (records, clocks) = bytes.split_at(bytes.len().saturating_sub(32));
    let mut given = clocks.split(|&byte| byte == b';').filter(|text| text.is_ascii());
    let mut clock = |usual: &'static str| given.next().unwrap_or(usual.as_bytes());
    let files = [
        ("gpu_events_rank_0_buf_0", records),
        ("cpu_events_rank_0_channel_0", records),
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
    for spans in tables.get(&Table::NpkitSpans).into_iter().flatten() {
        let durations = spans["duration_ns"].as_primitive::<Int64Type>();
        assert!(durations.iter().flatten().all(|ns| ns >= 0));
        let dialect = if bytes.len().is_multiple_of(2) { Dialect::Native } else { Dialect::Npkit };
        let process = Process { pid: 0, name: String::new(), offset_ns: 0 };
        let processes = [(RankId { file_id: 0, rank: 0 }, process)].into();
        let plan = Plan { dialect, processes, origin_ns: 1, window: None, events: None };
        let mut writer = TraceWriter::new(plan, Vec::new());
        writer.write(spans).expect("the table's own columns");
        let json = writer.finish().expect("room in memory").0;
        serde_json::from_slice::<serde_json::Value>(&json).expect("valid JSON");
    }
});
