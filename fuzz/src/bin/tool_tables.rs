//! The tables that other tools print: three benchmarks', and the matrix of `nvidia-smi`.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_fuzz::{check_kind, text_target};

const KINDS: [&str; 4] = ["ds_bench", "param_comms", "all_reduce_bench", "nvidia_smi_topo"];

text_target!(|bytes: &[u8]| -> Corpus { check_kind("run.log", bytes, &KINDS) });
