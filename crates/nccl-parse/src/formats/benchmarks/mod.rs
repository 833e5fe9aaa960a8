//! Benchmarks other than nccl-tests: DeepSpeed's `ds_bench`, PARAM's `comms.py` and
//! `all_reduce_bench.py`. Each has a module, which brings its numbers into nccl-tests' units.
//!
//! Their tables lie among other output, so the log's driver offers them its lines.

mod all_reduce_bench;
mod ds_bench;
mod launches;
mod param;

use std::sync::LazyLock;

use launches::{Launches, Tool};
use regex::Regex;

use crate::format::{Claim, Kind, Output};
use crate::text::pattern::pattern;
use crate::text::piece::Piece;

/// One of these is in a tool's first line. Until then, a line costs only the search for them.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"Performance of |COMMS-RES|master_ip|src_ranks=|bandwidth of |payload|software: |DeviceProperties",
    )
});

/// The reader of one file.
#[derive(Default)]
pub(super) struct BenchmarkReader {
    launches: Launches,
    param: param::Reader,
    all_reduce_bench: all_reduce_bench::Reader,
}

impl BenchmarkReader {
    /// Reads a piece if it is a benchmark's. `whole_line` is the line with its prefixes.
    pub fn read(&mut self, piece: Piece, whole_line: &str, output: &mut Output) -> Claim {
        if self.launches.is_empty() && !HINTS.is_match(piece.text) {
            return Claim::Declined;
        }
        let launches = &mut self.launches;
        let problems = &mut output.problems;
        let is_taken = ds_bench::read(piece, launches, problems) == Claim::Taken
            || self.param.read(piece, launches, problems) == Claim::Taken
            || self.all_reduce_bench.read(piece, whole_line, launches, problems) == Claim::Taken;
        if is_taken { Claim::Taken } else { Claim::Declined }
    }

    /// The tool of the file's first launch, as a kind of file.
    pub fn kind(&self) -> Option<Kind> {
        self.launches.first_tool().map(Tool::name).map(Kind::new)
    }

    /// Writes the launches, and numbers them from `first_test`.
    pub fn finish(self, first_test: i64, output: &mut Output) {
        output.has_benchmarks = !self.launches.is_empty();
        self.launches.write(first_test, output.sink);
    }
}

/// How many of a printed unit make one GB/s.
fn units_per_gbs(unit: &str) -> f64 {
    if unit == "Gbps" { 8.0 } else { 1.0 }
}
