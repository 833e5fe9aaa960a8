//! rccl-tests' CSV and JSON.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_fuzz::{check_kind, text_target};

text_target!(|bytes: &[u8]| -> Corpus {
    check_kind("run", bytes, &["rccl_tests_csv", "rccl_tests_json"])
});
