//! Past its first lines a log is read another way, on all cores. The rows must be the same.

use nccl_parse::Request;

use crate::support::{corpus, files_below, parse, parse_with, read};

/// Blank lines make no rows, and only move the numbers of those that follow.
fn assert_same_when_late(log: &[u8], threads: usize, what: &str) {
    let padded = [[b' '; 1023].as_slice(), b"\n"].concat().repeat(1030);
    let late = [&padded, log].concat();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads");
    let request = Request::everything().batch_rows(1024);
    let rows = pool.install(|| parse_with(&request, &mut late.as_slice()).all_except("line"));
    assert!(rows == parse(log).all_except("line"), "{what}");
}

#[test]
fn synthetic_calls_with_prefixes_times_and_damage() {
    let mut log = String::new();
    for step in 0..5000 {
        let (rank, count) = (step % 3, step + 1);
        let prefix = ["", "2: ", "[2025-10-16 10:30:08.5] ", "[1,0]<stdout>:"][step % 4];
        let who = format!("{prefix}7n{rank}:{rank}:9 [0] NCCL INFO");
        log += &format!(
            "{who} AllReduce: opCount {step:x} sendbuff 0x1 recvbuff (nil) count {count} datatype 7 \
             op 0 root 0 comm 0x{:x} [nranks=3] stream 0x2 task 0 globalrank {rank}",
            step % 2
        );
        log += match step % 50 {
            7 => "",
            8 => "\r\n\x1b[31mloss\x1b[0m 0.5\n",
            _ => "\n",
        };
        if step % 7 == 0 {
            log += &format!("{prefix}7n{rank}:{rank}:9 NCCL CALL ncclAllReduce(1,2,{count})\n");
            log += &format!("{who} ncclPollProxyResponse Received new opId=0x{step:x}\n");
            log += &format!("{who} NewKind: opCount 1 count 8 datatype 7 op 0 root 0 comm 0x1 \n");
        }
        if step % 5 == 0 {
            log += &format!("{who} AllReduce: {} Bytes -> Algo RING proto LL channel\n", 4 * count);
        }
    }
    for threads in [1, 3] {
        assert_same_when_late(log.as_bytes(), threads, "synthetic");
    }
}

#[test]
fn real_logs() {
    for folder in ["logs", "captured"].into_iter().filter_map(corpus) {
        for path in files_below(&folder) {
            let bytes = read(&path);
            if bytes.len() < 300_000 && memchr::memmem::find(&bytes, b" NCCL INFO ").is_some() {
                assert_same_when_late(&bytes, 2, &path.display().to_string());
            }
        }
    }
}
