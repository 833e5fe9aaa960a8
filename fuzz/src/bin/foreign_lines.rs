//! Other programs' lines in a log: failures, Inspector's records and sweeps' records.
#![no_main]

use nccl_fuzz::{check_file, text_target};

text_target!(|bytes: &[u8]| {
    check_file("run.log", bytes);
});
