//! DeepSpeed's `ds_bench`: a title, headings, and a row for each size.
//!
//! A row's size is rounded, but its description, `ELEMENTSxBYTES`, is exact. Both are of a rank's
//! input, which for an all-gather is only a share. An all-reduce's throughput counts each byte twice.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::launches::{
    Facts, Launch, Launches, Measurement, Tool, collective_name, is_cut_short, leave_out,
};
use super::units_per_gbs;
use crate::format::Claim;
use crate::problem::Problems;
use crate::text::number::{float, unsigned};
use crate::text::pattern::{first_group, pattern};
use crate::text::piece::Piece;

static TITLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"-- Performance of ([a-z0-9_ ]{1,40}) on ([0-9]+) devices"));
static HEADINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"Description\s+Duration.*Throughput\s+\(G[Bb]ps\)\s+BusBW\s+\((G[Bb]ps)\)")
});
static ROW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) [0-9B] \s+ (?<elements>[0-9]+) x (?<element_bytes>[0-9]{1,2})
        \s+ (?<time>[0-9.]+) (?:\s*(?<time_unit>us|ms))?
        \s+ (?<throughput>[0-9.]+) \s+ (?<busbw>[0-9.]+) \s*$",
    )
});
/// How a row begins, whatever became of its end.
static ROW_START: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[0-9.]+\s*(?:[KMGT]?B)?\s+[0-9]+x[0-9]"));

pub(super) fn read(piece: Piece, launches: &mut Launches, problems: &mut Problems) -> Claim {
    if let Some(title) = TITLE.captures(piece.text) {
        let collective = Some(collective_name(&title[1]));
        let facts = Facts { collective, nranks: unsigned(&title[2]), ..Facts::default() };
        launches.begin(Tool::DsBench, piece, facts);
        return Claim::Taken;
    }
    let Some(launch) = launches.on(Tool::DsBench, piece.stream) else { return Claim::Declined };
    if let Some(unit) = first_group(&HEADINGS, piece.text) {
        launch.unit = Some(unit.to_owned());
        return Claim::Taken;
    }
    let cells = ROW.captures(piece.text);
    if cells.is_none() && !ROW_START.is_match(piece.text) {
        return Claim::Declined;
    }
    let whole_cells = cells.filter(|cells| !is_cut_short(piece, &cells["busbw"]));
    match whole_cells.and_then(|cells| measurement(&cells, launch)) {
        Some(row) => launches.push(Tool::DsBench, piece, row, problems),
        None => leave_out(piece, "it is not whole, or has no headings above it", problems),
    }
    Claim::Taken
}

fn measurement(cells: &Captures, launch: &Launch) -> Option<Measurement> {
    let units = units_per_gbs(launch.unit.as_deref()?);
    let nranks = launch.facts.nranks?;
    let elements = unsigned(&cells["elements"])?;
    let mut time_us = float(&cells["time"])?;
    if cells.name("time_unit").is_some_and(|unit| unit.as_str() == "ms") {
        // Whole microseconds were printed.
        time_us = (time_us * 1e3).round();
    }
    let throughput_gbs = float(&cells["throughput"])? / units;
    let mut row = Measurement {
        size_bytes: elements.checked_mul(unsigned(&cells["element_bytes"])?)?,
        count: Some(elements),
        dtype: None,
        time_us: Some(time_us),
        algbw_gbs: Some(throughput_gbs),
        busbw_gbs: Some(float(&cells["busbw"])? / units),
    };
    let collective = launch.facts.collective.as_deref()?;
    match collective {
        "all_reduce" => row.algbw_gbs = Some(throughput_gbs / 2.0),
        "all_gather" => row.size_bytes = row.size_bytes.checked_mul(nranks)?,
        "alltoall" | "reduce_scatter" => row.count = elements.checked_div(nranks),
        _ => {}
    }
    // Forks add collectives, and count their bytes in ways of their own.
    let is_upstream =
        matches!(collective, "all_reduce" | "all_gather" | "alltoall" | "broadcast" | "sendrecv");
    if !is_upstream && !row.is_consistent() {
        row.algbw_gbs = None;
        row.busbw_gbs = None;
    }
    Some(row)
}
