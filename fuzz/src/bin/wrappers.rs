//! Notebooks, containers' logs, exports and pastes.
#![no_main]

use nccl_fuzz::{check_file, pick, text_target};

/// The last two only quote what they hold.
const NAMES: [&str; 7] = ["a.log", "a.json", "a.csv", "a.md", "a.ipynb", "docs/a.md", "a.py"];

text_target!(|bytes: &[u8]| {
    check_file(pick(bytes, &NAMES), bytes);
    drop(nccl_parse::topology(&String::from_utf8_lossy(bytes)));
});
