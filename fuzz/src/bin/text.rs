//! nccl-tests' text, other tools' tables, debug logs, proxy dumps, Inspector's lines and sweeps'
//! records.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nccl_fuzz::parse_twice(bytes));
