//! RAS reports, as text and as JSON.
#![no_main]

const TEXT: &[u8] = b"NCCL version 2.28.9 compiled with CUDA 13.0\nCommunicators...\n\
0 1 1 4 4 4 RUNNING MISMATCH\n#0-0 (00a5) MISMATCH\n3 ranks have launched up to operation 5\n";
const JSON: &[u8] = b"{\n\"communicators_count\": 1,\n\"communicators\": [\n{\n\"ranks\": [\n";
const EVENT: &[u8] = b"[2026-01-28 01:07:02] PEER_DEAD: Process ";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for start in [TEXT, JSON, EVENT] {
        nccl_fuzz::parse([start, bytes].concat().as_slice());
    }
});
