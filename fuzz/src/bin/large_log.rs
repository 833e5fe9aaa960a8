//! The short cut that large logs take, on several threads, must give the rows of the general way.
#![no_main]

use std::sync::LazyLock;

use nccl_fuzz::{Tables, tables, text_target};
use nccl_parse::Origin;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The input follows so many lines of dashes, which hide it from the readers of a file's head.
const LEADING_LINES: usize = 8;
/// In a build for fuzzing a log is large after 4 KiB, which only the wider lines fill.
const NARROW: usize = 130;
const WIDE: usize = 520;

static POOL: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(2).build().expect("two threads"));

fn parse_after_lines(width: usize, bytes: &[u8]) -> Tables {
    let mut log = format!("{}\n", "-".repeat(width)).repeat(LEADING_LINES).into_bytes();
    log.extend_from_slice(bytes);
    tables(|parser| {
        parser.parse(Origin::named("run.log"), &mut log.as_slice());
    })
}

text_target!(|bytes: &[u8]| {
    let small = parse_after_lines(NARROW, bytes);
    let large = POOL.install(|| parse_after_lines(WIDE, bytes));
    assert_eq!(small, large);
});
