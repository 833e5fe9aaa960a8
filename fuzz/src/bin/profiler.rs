//! Traces of PyTorch's profiler.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_fuzz::{check_kind, text_target};

text_target!(|bytes: &[u8]| -> Corpus {
    check_kind("node0_77.1.pt.trace.json", bytes, &["torch_profiler"])
});
