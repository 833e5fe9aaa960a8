//! RAS reports and events, as text and as JSON.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_fuzz::{check_kind, text_target};

text_target!(|bytes: &[u8]| -> Corpus { check_kind("ras.txt", bytes, &["ras"]) });
