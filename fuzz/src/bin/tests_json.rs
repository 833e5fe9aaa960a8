//! nccl-tests' JSON, and its repair.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_fuzz::{check_kind, text_target};

text_target!(|bytes: &[u8]| -> Corpus { check_kind("run.json", bytes, &["nccl_tests_json"]) });
