//! The benchmarks' launches in one file, and how they are written to `tests` and `perf`.
//!
//! They wait for the file's end, because their numbers follow those of nccl-tests' launches.

use std::collections::HashMap;

use nccl_analysis::Collective;

use crate::problem::{Code, Problems, quote};
use crate::table::{PerfRow, Sink, TestRow, texts};
use crate::text::piece::{Ending, Piece};
use crate::text::prefix::Stream;

const UNREAD_BENCHMARK_ROW: Code = Code::warning("unread_benchmark_row");

/// Of launches and rows together. This bounds the memory that a file can take.
const MOST_KEPT: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Tool {
    DsBench,
    Param,
    AllReduceBench,
}

impl Tool {
    /// The value of `tests.format`.
    pub fn name(self) -> &'static str {
        match self {
            Self::DsBench => "ds_bench",
            Self::Param => "param_comms",
            Self::AllReduceBench => "all_reduce_bench",
        }
    }
}

/// What a launch says of itself.
#[derive(Clone, Default)]
pub(super) struct Facts {
    pub collective: Option<String>,
    pub nranks: Option<i64>,
    /// Empty unless every rank named its host.
    pub hosts: Vec<String>,
    pub gpu: Option<String>,
    pub nccl_version: Option<String>,
    pub warmup_iters: Option<i64>,
    pub iters: Option<i64>,
}

/// A measured size, in the units and the sense of nccl-tests.
#[derive(Default)]
pub(super) struct Measurement {
    pub size_bytes: i64,
    pub count: Option<i64>,
    pub dtype: Option<String>,
    pub time_us: Option<f64>,
    pub algbw_gbs: Option<f64>,
    pub busbw_gbs: Option<f64>,
}

impl Measurement {
    /// Whether the size over the time gives the bandwidth, as far as they were rounded.
    pub fn is_consistent(&self) -> bool {
        let Some((time_us, algbw_gbs)) = self.time_us.zip(self.algbw_gbs) else { return false };
        let computed_gbs = self.size_bytes as f64 / time_us / 1e3;
        (computed_gbs - algbw_gbs).abs() <= 0.001 + 0.02 * algbw_gbs
    }
}

pub(super) struct Launch {
    tool: Tool,
    line: i64,
    pub facts: Facts,
    /// The unit of its bandwidths, where only the headings give it.
    pub unit: Option<String>,
    /// Each with its line.
    rows: Vec<(i64, Measurement)>,
}

impl Launch {
    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Launches {
    all: Vec<Launch>,
    /// The index of each writer's latest launch.
    latest: HashMap<(Tool, Stream), usize>,
    kept: usize,
}

impl Launches {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn first_tool(&self) -> Option<Tool> {
        self.all.first().map(|launch| launch.tool)
    }

    pub fn begin(&mut self, tool: Tool, piece: Piece, facts: Facts) {
        if self.kept >= MOST_KEPT {
            return;
        }
        self.kept += 1 + facts.hosts.len();
        self.latest.insert((tool, piece.stream), self.all.len());
        self.all.push(Launch { tool, line: piece.line, facts, unit: None, rows: Vec::new() });
    }

    /// The latest launch of this tool by this writer.
    pub fn on(&mut self, tool: Tool, stream: Stream) -> Option<&mut Launch> {
        let index = *self.latest.get(&(tool, stream))?;
        self.all.get_mut(index)
    }

    /// Adds a row to its writer's latest launch.
    pub fn push(&mut self, tool: Tool, piece: Piece, row: Measurement, problems: &mut Problems) {
        if self.kept >= MOST_KEPT {
            let reason = format!("a file is read up to {MOST_KEPT} such rows");
            return leave_out(piece, &reason, problems);
        }
        self.kept += 1;
        if let Some(launch) = self.on(tool, piece.stream) {
            launch.rows.push((piece.line, row));
        }
    }

    pub fn write(self, first_test: i64, sink: &mut Sink) {
        for (test, launch) in (first_test..).zip(&self.all) {
            write_launch(launch, test, sink);
        }
    }
}

/// Counts a row that gives no measurement.
pub(super) fn leave_out(piece: Piece, reason: &str, problems: &mut Problems) {
    problems.add(UNREAD_BENCHMARK_ROW, Some(piece.line), || {
        format!("left out a benchmark's row, as {reason}: {}", quote(piece.text))
    });
}

/// Whether the file ends within the row's last number. These tools print three decimals.
pub(super) fn is_cut_short(piece: Piece, last_number: &str) -> bool {
    let decimals = last_number.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    piece.ending != Ending::Newline && decimals < 3
}

/// nccl-tests' name for a collective, or else the tool's own.
pub(super) fn collective_name(printed: &str) -> String {
    let name = printed.trim_end_matches("_base").trim_end_matches("_single").replace(' ', "_");
    match Collective::from_name(&name) {
        Some(collective) => collective.name().to_owned(),
        None if name == "pt2pt" || name == "p2p" => Collective::Sendrecv.name().to_owned(),
        None => name,
    }
}

fn write_launch(launch: &Launch, test: i64, sink: &mut Sink) {
    let facts = &launch.facts;
    let hosts = texts(&facts.hosts);
    let nnodes = (!hosts.is_empty()).then_some(hosts.len() as i64);
    // No tool marks its end, so the status is unknown.
    sink.push(TestRow {
        test: Some(test),
        line: Some(launch.line),
        format: Some(launch.tool.name()),
        collective: facts.collective.as_deref(),
        nranks: facts.nranks,
        nnodes,
        hosts: (!hosts.is_empty()).then_some(&hosts),
        gpu: facts.gpu.as_deref(),
        nccl_version: facts.nccl_version.as_deref(),
        warmup_iters: facts.warmup_iters,
        iters: facts.iters,
        copies: Some(1),
        ..TestRow::default()
    });
    let mut cycles = HashMap::new();
    for (line, row) in &launch.rows {
        let cycle = cycles.entry((row.size_bytes, row.dtype.as_deref())).or_insert(0);
        sink.push(PerfRow {
            test: Some(test),
            line: Some(*line),
            collective: facts.collective.as_deref(),
            nranks: facts.nranks,
            nnodes,
            cycle: Some(*cycle),
            size_bytes: Some(row.size_bytes),
            count: row.count,
            dtype: row.dtype.as_deref(),
            time_us: row.time_us,
            algbw_gbs: row.algbw_gbs,
            busbw_gbs: row.busbw_gbs,
            ..PerfRow::default()
        });
        *cycle += 1;
    }
}
