//! `all_reduce_bench.py`, of the Machine Learning Engineering book. It prints no time.
//!
//! Under its title is a Markdown table, whose sizes are binary even where they say `MB`. Old versions
//! measure one size, which the title gives in decimal GB, and print a line for each bandwidth.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::launches::{Facts, Launches, Measurement, Tool, collective_name, leave_out};
use super::units_per_gbs;
use crate::format::Claim;
use crate::problem::Problems;
use crate::text::number::{float, unsigned};
use crate::text::pattern::{first_group, pattern};
use crate::text::piece::Piece;
use crate::text::prefix::Stream;

const TOOL: Tool = Tool::AllReduceBench;

static TITLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"The (?:average|(?<gib>[0-9.]+)GiB payload) bandwidth of (?<collective>[a-z_]+) ",
        r"(?:over |with a (?<gb>[0-9.e-]+)GB payload \([0-9]+ trials, )(?<nranks>[0-9]+) ranks",
    ))
});
static WARMUPS: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]+) warmups"));
static TRIALS: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]+) trials"));
static NCCL_VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"software: torch=.* nccl=\(([0-9]+, [0-9]+, [0-9]+)\)"));
static GPU: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"_CudaDeviceProperties\(name='([^']{1,100})'"));
// A piece has lost its first bar, which counts as a blank.
static HEADINGS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\|)\s*payload\s*\|\s*busbw\s*\|\s*algbw\s*\|\s*$"));
static ROW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?:^|\|) \s* (?: (?<size>[0-9.]+) \s* (?<scale>[KMGT]?) i?B \s* \| \s* )?
        (?<busbw>[0-9.]+) \s* (?<unit>G[Bb]ps) \s*
        \| \s* (?<algbw>[0-9.]+) \s* G[Bb]ps \s* \|? \s*$",
    )
});
/// How a row begins, whatever became of its end.
static ROW_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\|?\s*[0-9]+[KMGT]?iB\s*\|"));
static BANDWIDTH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(algbw|busbw):\s+([0-9.]+) (G[Bb]ps)"));

#[derive(Default)]
pub(super) struct Reader {
    /// What the lines above the coming title said.
    environment: Facts,
    /// For each writer, the size in its latest title.
    title_sizes: HashMap<Stream, Option<i64>>,
    /// An old version's row, until both its bandwidths have come.
    unfinished: Option<(Stream, Measurement)>,
}

impl Reader {
    pub fn read(
        &mut self,
        piece: Piece,
        whole_line: &str,
        launches: &mut Launches,
        problems: &mut Problems,
    ) -> Claim {
        if let Some(title) = TITLE.captures(piece.text) {
            self.begin(&title, piece, launches);
            return Claim::Taken;
        }
        if HEADINGS.is_match(piece.text) {
            let lacks_title = launches.on(TOOL, piece.stream).is_none_or(|open| open.has_rows());
            if lacks_title {
                launches.begin(TOOL, piece, Facts::default());
            }
            return Claim::Taken;
        }
        self.note_environment(piece.text);
        // `algbw: ` passes for a launcher's prefix, so the piece has lost it.
        if self.unfinished.is_some()
            && let Some(bandwidth) = BANDWIDTH.captures(whole_line)
        {
            self.read_bandwidth(&bandwidth, piece, launches, problems);
            return Claim::Taken;
        }
        if launches.on(TOOL, piece.stream).is_none() {
            return Claim::Declined;
        }
        let cells = ROW.captures(piece.text);
        if cells.is_none() && !ROW_START.is_match(piece.text) {
            return Claim::Declined;
        }
        let title_size = self.title_sizes.get(&piece.stream).copied().flatten();
        match cells.and_then(|cells| measurement(&cells, title_size)) {
            Some(row) => launches.push(TOOL, piece, row, problems),
            None => leave_out(piece, "it is not whole", problems),
        }
        Claim::Taken
    }

    fn note_environment(&mut self, text: &str) {
        if let Some(version) = first_group(&NCCL_VERSION, text) {
            self.environment.nccl_version = Some(version.replace(", ", "."));
        }
        if let Some(gpu) = first_group(&GPU, text) {
            self.environment.gpu = Some(gpu.to_owned());
        }
    }

    fn begin(&mut self, title: &Captures, piece: Piece, launches: &mut Launches) {
        let facts = Facts {
            collective: Some(collective_name(&title["collective"])),
            nranks: unsigned(&title["nranks"]),
            warmup_iters: first_group(&WARMUPS, piece.text).and_then(unsigned),
            iters: first_group(&TRIALS, piece.text).and_then(unsigned),
            ..std::mem::take(&mut self.environment)
        };
        launches.begin(TOOL, piece, facts);
        let profiled_size = title.name("gib").and_then(|size| bytes(size.as_str(), 2_f64.powi(30)));
        self.title_sizes.insert(piece.stream, profiled_size);
        let only_size = title.name("gb").and_then(|size| bytes(size.as_str(), 1e9));
        self.unfinished = only_size
            .map(|size_bytes| (piece.stream, Measurement { size_bytes, ..Measurement::default() }));
    }

    fn read_bandwidth(
        &mut self,
        bandwidth: &Captures,
        piece: Piece,
        launches: &mut Launches,
        problems: &mut Problems,
    ) {
        let Some((stream, mut row)) = self.unfinished.take() else { return };
        let gbs = float(&bandwidth[2]).map(|value| value / units_per_gbs(&bandwidth[3]));
        if &bandwidth[1] == "algbw" {
            row.algbw_gbs = gbs;
            self.unfinished = Some((stream, row));
        } else {
            row.busbw_gbs = gbs;
            launches.push(TOOL, Piece { stream, ..piece }, row, problems);
        }
    }
}

/// A profile of one size has no column for it, so `title_size` stands in.
fn measurement(cells: &Captures, title_size: Option<i64>) -> Option<Measurement> {
    let size_bytes = match cells.name("size") {
        Some(size) => {
            let power = ["", "K", "M", "G", "T"].iter().position(|&own| own == &cells["scale"])?;
            bytes(size.as_str(), 1024_f64.powi(power as i32))?
        }
        None => title_size?,
    };
    let units = units_per_gbs(&cells["unit"]);
    Some(Measurement {
        size_bytes,
        algbw_gbs: Some(float(&cells["algbw"])? / units),
        busbw_gbs: Some(float(&cells["busbw"])? / units),
        ..Measurement::default()
    })
}

fn bytes(number: &str, unit_bytes: f64) -> Option<i64> {
    let size = (float(number)? * unit_bytes).round();
    (0.0..i64::MAX as f64).contains(&size).then_some(size as i64)
}
