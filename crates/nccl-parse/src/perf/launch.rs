//! One run of a test program, and its rows in `tests`, `devices` and `perf`.

mod cycles;
mod write;

use std::collections::BTreeSet;

use chrono::NaiveDateTime;

use super::devices::{Device, Extent};
use super::layout::Layout;
use super::row::{Row, bandwidth_rounding};
use super::table_text::lost;
use crate::problem::{Code, Problems};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Parameters {
    pub nthreads: Option<i64>,
    pub ngpus: Option<i64>,
    pub min_bytes: Option<i64>,
    pub max_bytes: Option<i64>,
    pub step_factor: Option<i64>,
    pub step_bytes: Option<i64>,
    pub warmup_iters: Option<i64>,
    pub iters: Option<i64>,
    pub agg_iters: Option<i64>,
    pub validation: Option<i64>,
    pub graph: Option<i64>,
    pub unalign: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum SavedAs {
    #[default]
    Text,
    Json,
    Csv,
}

/// How much a launch's end says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum End {
    /// The file stops before the verdict.
    #[default]
    Missing,
    Reached,
    /// The format has no verdict, so a whole file and a cut one look alike.
    Unmarked,
}

#[derive(Default)]
pub(super) struct Launch {
    pub line: Option<i64>,
    pub saved_as: SavedAs,
    /// The collective, where the file names it.
    pub named: Option<String>,
    pub nccl_version: Option<String>,
    pub tests_version: Option<String>,
    pub networks: BTreeSet<String>,
    pub rccl: bool,
    pub local_time: Option<NaiveDateTime>,
    pub parameters: Option<Parameters>,
    /// Replaces the parameters' maximum where GPU memory was short.
    pub reduced_max_bytes: Option<i64>,
    pub blocking: Option<bool>,
    pub parallel_init: Option<bool>,
    pub environment: Option<Vec<String>>,
    pub devices: Vec<Device>,
    /// Given by formats that have counts instead of a device list, or known to be unknown.
    pub extent: Option<Extent>,
    /// How many programs, each believing itself alone, printed this output together.
    pub copies: i64,
    pub layout: Option<Layout>,
    pub out_of_bounds: Option<i64>,
    /// Each copy's footer average, and the line of the last.
    pub averages: Vec<f64>,
    pub average_line: Option<i64>,
    pub failure: Option<String>,
    pub last_error: Option<String>,
    pub end: End,
    rows: Vec<Row>,
    tally: Tally,
    written: Option<write::Written>,
}

/// Totals over all rows so far, written or not.
#[derive(Default)]
struct Tally {
    rows: i64,
    halves: i64,
    busbw: f64,
    rounding: f64,
    half_rows: i64,
    first_half_row: Option<i64>,
    half_rows_doubted: bool,
}

impl Launch {
    pub fn new(saved_as: SavedAs, line: Option<i64>) -> Self {
        Self { saved_as, line, copies: 1, ..Self::default() }
    }

    pub fn push(&mut self, row: Row) {
        if self.rows.capacity() == 0 {
            // Enough for a usual sweep.
            self.rows.reserve(40);
        }
        self.tally.rows += 1;
        for half in row.halves() {
            self.tally.halves += 1;
            self.tally.busbw += half.busbw;
            self.tally.rounding += bandwidth_rounding(half.busbw);
        }
        self.rows.push(row);
    }

    /// Takes a row with one placement where two were expected. Some builds print only such rows.
    /// Unless the program `moved_on`, or all its rows are like this, the rest may have been cut off.
    pub fn push_half(&mut self, row: Row, moved_on: bool, problems: &mut Problems) {
        let habit = self.tally.half_rows > 0 && self.tally.half_rows == self.tally.rows;
        if !moved_on && !habit {
            return lost(&row, problems);
        }
        self.tally.half_rows += 1;
        self.tally.first_half_row = self.tally.first_half_row.or(row.line);
        self.push(row);
    }

    /// Notes that other text stood where a second half might have.
    pub fn doubt_half_rows(&mut self) {
        self.tally.half_rows_doubted = true;
    }

    /// Keeps the first reason: later ones are usually its effects.
    pub fn fail(&mut self, reason: &str) {
        self.failure.get_or_insert_with(|| reason.trim_end().to_owned());
    }

    /// Whether rows have left already, so that the launch can no longer be merged with another.
    pub fn is_partly_written(&self) -> bool {
        self.written.is_some()
    }

    /// Takes in a later launch that turned out to be a copy running beside this one.
    pub fn absorb(&mut self, later: Launch) {
        self.named = self.named.take().or(later.named);
        self.nccl_version = self.nccl_version.take().or(later.nccl_version);
        self.tests_version = self.tests_version.take().or(later.tests_version);
        self.failure = self.failure.take().or(later.failure);
        self.networks.extend(later.networks);
        self.rccl |= later.rccl;
        self.parameters = self.parameters.or(later.parameters);
        self.reduced_max_bytes = self.reduced_max_bytes.or(later.reduced_max_bytes);
        self.layout = self.layout.or(later.layout);
        self.out_of_bounds = self.out_of_bounds.max(later.out_of_bounds);
        self.averages.extend(later.averages);
        self.devices.extend(later.devices);
        later.rows.into_iter().for_each(|row| self.push(row));
    }

    fn average(&self) -> Option<f64> {
        let all_there =
            self.averages.len() as i64 >= self.copies.max(1) || self.averages.len() == 1;
        all_there.then(|| self.averages.iter().sum::<f64>() / self.averages.len() as f64)
    }

    fn report(&self, problems: &mut Problems) {
        let tally = &self.tally;
        if tally.half_rows < tally.rows || tally.half_rows_doubted {
            problems.add_many(Code::IncompleteRow, tally.first_half_row, tally.half_rows, || {
                "expected two placements in a row, found one; the other is null".to_owned()
            });
        }
        if self.copies > 1 {
            problems.add(Code::IndependentCopies, self.line, || {
                format!(
                    "{} copies of the test ran side by side, each as rank 0, so nothing between them \
                     was measured; build nccl-tests with MPI=1",
                    self.copies
                )
            });
        }
        let Some(average) = self.average().filter(|_| self.end == End::Reached) else { return };
        let halves = tally.halves.max(1) as f64;
        let mean = tally.busbw / halves;
        // The footer has six significant digits.
        if (mean - average).abs() > tally.rounding / halves + 1e-5 * average.abs() {
            problems.add(Code::AverageMismatch, self.average_line, || {
                format!(
                    "the footer gives an average bus bandwidth of {average} GB/s, but the {} rows read \
                     give {mean:.4}: rows are missing or were changed",
                    tally.rows
                )
            });
        }
    }
}
