//! NCCL's debug records and the foreign lines among them, on synthetic samples.

use nccl_parse::Table::{
    Banners, Calls, Commands, Comms, Connections, Graphs, Paths, ProxyDumps, ProxyOps, Settings,
    Warnings,
};

use crate::support::{parse, parse_clean};

const MESSAGES: [&str; 10] = [
    "NCCL version 2.28.9+cuda13.0",
    "NCCL_IB_TIMEOUT set by environment to 22.",
    "ncclCommInitRank comm 0x10 rank 1 nranks 4 cudaDev 0 busId 1000 commId 0xab - Init START",
    "GPU/1000 :GPU/1000 (0/5000.0/LOC) CPU/0 (2/12.0/PHB)",
    "Pattern 4, crossNic 0, nChannels 1, bw 20.0/12.0, type NVL/PIX, sameChannels 1",
    " 0 : NET/2 GPU/0 GPU/1 NET/2",
    "Channel 01/0 : 1[0] -> 2[0] [send] via NET/IB/3/GDRDMA",
    "ncclCommInitRank comm 0x10 rank 1 nranks 4 cudaDev 0 busId 1000 commId 0xab - Init COMPLETE",
    "AllGather: opCount a sendbuff 0x1 recvbuff 0x2 count 8 datatype 7 op 0 root 0 comm 0x10 [nranks=4] stream 0x3",
    "AllGather: 128 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}",
];

fn log() -> String {
    MESSAGES.map(|message| format!("node0:7:7 [0] NCCL INFO {message}\n")).concat()
}

#[test]
fn each_message_reaches_its_table() {
    let parsed = parse_clean(log());
    assert_eq!(parsed.kind, Some("nccl_log"));
    assert_eq!(parsed.show(Banners, "host pid nccl_version"), ["node0 7 2.28.9"]);
    assert_eq!(parsed.show(Settings, "setting value"), ["NCCL_IB_TIMEOUT 22"]);
    assert_eq!(
        parsed.show(Comms, "line comm_id rank nranks started completed"),
        ["3 0xab 1 4 true true"]
    );
    assert_eq!(parsed.show(Paths, "hops bandwidth_gbs path_type"), ["0 5000 LOC", "2 12 PHB"]);
    assert_eq!(
        parsed.show(Graphs, "algorithm channel_orders channel_nets"),
        ["Ring [[0,1]] [[2,2]]"]
    );
    assert_eq!(
        parsed.show(Connections, "comm channel sender receiver direction network net_dev gdr"),
        ["0 1 1 2 send IB 3 true"]
    );
    assert_eq!(
        parsed.show(Calls, "rank op_count collective dtype redop size_bytes algorithm protocol"),
        ["1 10 all_gather float null 128 RING LL"]
    );
}

#[test]
fn a_cut_setting_is_counted_and_not_guessed() {
    let parsed = parse("node0:7:7 [0] NCCL INFO NCCL_IB_TIMEOUT set by environment to 2");
    assert_eq!(parsed.problems(), ["cut_log_line 1"]);
    assert!(parsed.rows(Settings).is_empty());
}

#[test]
fn a_proxy_dump_belongs_to_the_last_writer() {
    let parsed = parse_clean(log() + "ACTIVE OPS\n[0-1|5| Recv 2R/0 2D/1]\n[X]\n");
    assert_eq!(
        parsed.show(ProxyOps, "host rank op_count peer channel state"),
        ["node0 1 5 2 0 receiving", "node0 1 5 2 1 done"]
    );
}

#[test]
fn each_warning_is_told_by_its_writer() {
    let lines = [
        "node0:7:7 [0] init.cc:12 NCCL WARN Cuda failure",
        "[rank3]:[PG 2 Rank 0] error: Watchdog caught collective operation timeout",
        "[PG 2 Rank 0] Watchdog caught collective operation timeout",
        "error: the application's own",
        "[rank5]: ncclInvalidUsage: This usually reflects invalid usage",
        "[rank5]: Last error:",
        "[rank5]: Duplicate GPU detected",
        "srun: error: node2: task 4: Killed",
    ];
    assert_eq!(
        parse_clean(log() + &lines.join("\n") + "\n").show(Warnings, "line origin host rank"),
        [
            "11 nccl node0 1",
            "12 torch null 3",
            "13 torch null null",
            "17 torch null 5",
            "18 slurm node2 null"
        ]
    );
}

#[test]
fn a_foreign_line_survives_a_record_glued_to_it() {
    let text = format!("{}srun: error: node2: task 4: Killed {}", log(), log());
    assert_eq!(parse_clean(text).show(Warnings, "origin host"), ["slurm node2"]);
}

#[test]
fn what_a_sweeps_record_quotes_is_not_read() {
    let parsed = parse_clean(concat!(
        r#"{"polars_nccl_sweep": 1, "command": ["grep", "n:1:1 [0] NCCL WARN x"], "environment": [], "#,
        r#""exit_code": 3, "timed_out": false, "started_at_us": 0, "duration_s": 1.5}"#,
    ));
    assert_eq!(parsed.show(Commands, "exit_code duration_s"), ["3 1.5"]);
    assert!(parsed.rows(Warnings).is_empty());
}

#[test]
fn a_signal_and_a_number_are_a_proxy_dump_only_in_a_log_of_nccl() {
    let empty_dump = "received signal 10\n[0]\n";
    assert!(parse_clean(empty_dump).rows(ProxyDumps).is_empty());
    let log = parse_clean(format!("RCCL version : 2.26.6-HEAD:abc\n{empty_dump}"));
    assert_eq!(log.show(ProxyDumps, "ops completed"), ["0 true"]);
}
