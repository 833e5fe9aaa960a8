//! nccl-tests' JSON, and its repair.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body = bytes.strip_prefix(b"{").unwrap_or(bytes);
    nccl_fuzz::parse_twice(&[br#"{"args":["all_reduce_perf"],"start_time":"","#, body].concat());
});
