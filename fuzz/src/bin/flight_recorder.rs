//! The flight recorder's dumps, as pickles and as JSON.
#![no_main]

use libfuzzer_sys::Corpus;
use nccl_fuzz::{check_kind, pick, text_target};

/// PyTorch's own name lets even a ruined dump through, and gives its rank.
const NAMES: [&str; 4] =
    ["nccl_trace_rank_0", "nccl_trace_rank_1", "nccl_trace_rank_9.pkl", "dump"];

text_target!(|bytes: &[u8]| -> Corpus {
    check_kind(pick(bytes, &NAMES), bytes, &["flight_recorder"])
});
