//! Synthetic nccl-tests output for the other modules. No program printed it; the numbers are made up
//! to agree with each other.

pub const NAME: &str = "\
# nccl-tests version 2.17.6 nccl-headers=22807 nccl-library=22809
# Collective test starting: all_reduce_perf
";

pub const PARAMETERS: &str = "\
# nThread 1 nGpus 1 minBytes 1048576 maxBytes 2097152 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 3 validation: 1 graph: 0
#
";

pub const HEADINGS: &str = "\
#
#                                    out-of-place                 in-place
#    size   count   type redop root  time  algbw  busbw #wrong    time  algbw  busbw #wrong
#     (B) (elements)                 (us) (GB/s) (GB/s)           (us) (GB/s) (GB/s)
";

/// An all_reduce over four ranks.
pub const ROWS: &str = concat!(
    "  1048576  262144  float   sum   -1    50.00  20.97  31.46      0    40.00  26.21  39.32      0\n",
    "  2097152  524288  float   sum   -1    80.00  26.21  39.32      0    64.00  32.77  49.15      0\n",
);

pub const FOOTER: &str = "\
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 39.8125
#
";

/// The columns of `perf` that the usual table fills.
pub const CELLS: &str = "size_bytes count dtype redop root time_us algbw_gbs busbw_gbs wrong \
    in_place_time_us in_place_algbw_gbs in_place_busbw_gbs in_place_wrong";

/// [`CELLS`] of [`ROWS`].
pub const VALUES: [&str; 2] = [
    "1048576 262144 float sum -1 50 20.97 31.46 0 40 26.21 39.32 0",
    "2097152 524288 float sum -1 80 26.21 39.32 0 64 32.77 49.15 0",
];

/// The columns of `perf` that come from the launch and the place in the file, not from the row.
pub const CONTEXT: &str = "file file_id test line collective nranks nnodes cycle";

/// A device list with two GPUs on each host.
pub fn devices(ranks: usize) -> String {
    let line = |rank| {
        let (pid, host, device) = (100 + rank, rank / 2, rank % 2);
        format!(
            "#  Rank {rank:2} Group  0 Pid {pid:6} on      node{host} device {device:2} [0000:1{device}:00] Test GPU 80GB\n"
        )
    };
    (0..ranks).fold("# Using devices\n".to_owned(), |list, rank| list + &line(rank))
}

/// A named launch of four ranks, up to its first row.
pub fn preamble() -> String {
    format!("{NAME}{PARAMETERS}{}{HEADINGS}", devices(4))
}

/// A whole launch, with `rows` in the place of [`ROWS`].
pub fn log_with(rows: &str) -> String {
    format!("{}{rows}{FOOTER}", preamble())
}

pub fn log() -> String {
    log_with(ROWS)
}

/// [`ROWS`] with `text` after the labels and after the first half, as a flush would put it.
pub fn torn_rows(text: &str) -> String {
    ROWS.replace("-1 ", &format!("-1{text} ")).replace("      0 ", &format!("      0{text} "))
}

pub fn prefixed(text: &str, prefix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}\n")).collect()
}

/// [`log`] as `-J` writes it.
pub const JSON: &str = r#"{"version":1,"start_time":"2026-01-28 01:07:02","args":[".\/build\/all_reduce_perf","--key","hunter1"],
"env":["API_TOKEN=hunter2","NCCL_DEBUG=WARN","MY_NCCL_KEY=hunter3","RCCL_MSCCL_ENABLE=0"],"nccl_version":22809,
"config":{"nthreads":1,"ngpus":2,"minimum_bytes":1048576,"maximum_bytes":2097152,"step_factor":2,"warmup_iters":5,"iterations":20,"aggregated_iterations":3,"validation":1,"graph":0,"blocking_collectives":"true","parallel_init":"false","devices":[
{"rank":0,"group":0,"pid":100,"hostname":"node0","device":0,"device_hex":"0000:10:00","device_info":"Test GPU 80GB"},
{"rank":2,"group":0,"pid":102,"hostname":"node1","device":0,"device_hex":"0000:10:00","device_info":"Test GPU 80GB"}]},"results":[
{"size":1048576,"count":262144,"type":"float","redop":"sum","root":"    -1","out_of_place":{"time":50.0,"alg_bw":20.97,"bus_bw":31.46,"nwrong":0.000000},"in_place":{"time":40.0,"alg_bw":26.21,"bus_bw":39.32,"nwrong":0.000000}},
{"size":2097152,"count":524288,"type":"float","redop":"sum","root":"    -1","out_of_place":{"time":80.0,"alg_bw":26.21,"bus_bw":39.32,"nwrong":0.000000},"in_place":{"time":64.0,"alg_bw":32.77,"bus_bw":49.15,"nwrong":0.000000}}],
"out_of_bounds":{"count":0,"okay":"true"},"average_bus_bandwidth":{"bandwidth":39.8125,"okay":"unchecked"},"errors":[""],"end_time":"2026-01-28 01:07:09"}
"#;

pub const RCCL_JSON: &str = r#"{"name":"AllReduce", "nodes":2, "ranks":4, "ranksPerNode":2, "gpusPerRank":2, "size":1048576, "type":"float", "redop":"sum", "inPlace":0, "time":50.0, "algBw":20.97, "busBw":31.46, "wrong":"0"}
{"name":"AllReduce", "nodes":2, "ranks":4, "ranksPerNode":2, "gpusPerRank":2, "size":1048576, "type":"float", "redop":"sum", "inPlace":1, "time":40.0, "algBw":26.21, "busBw":39.32, "wrong":"0"}
{"name":"AllReduce", "nodes":2, "ranks":4, "ranksPerNode":2, "gpusPerRank":2, "size":2097152, "type":"float", "redop":"sum", "inPlace":0, "time":80.0, "algBw":26.21, "busBw":39.32, "wrong":"0"}
{"name":"AllReduce", "nodes":2, "ranks":4, "ranksPerNode":2, "gpusPerRank":2, "size":2097152, "type":"float", "redop":"sum", "inPlace":1, "time":64.0, "algBw":32.77, "busBw":49.15, "wrong":"0"}
"#;

/// Its header lacks `nodes`, which the records have.
pub const RCCL_CSV: &str = r#"numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong
0,"AllReduce",2,4,2,2,1048576,"float","sum",0,50.00,20.97,31.46,"0"
0,"AllReduce",2,4,2,2,1048576,"float","sum",1,40.00,26.21,39.32,"0"
0,"AllReduce",2,4,2,2,2097152,"float","sum",0,80.00,26.21,39.32,"0"
0,"AllReduce",2,4,2,2,2097152,"float","sum",1,64.00,32.77,49.15,"0"
"#;

pub fn rccl_json_array() -> String {
    format!("[\n{}\n]\n", RCCL_JSON.trim_end().replace('\n', ",\n"))
}
