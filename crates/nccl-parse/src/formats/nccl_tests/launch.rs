//! One run of a test program, as its reader has gathered it so far.
//!
//! A program built without MPI, but started by a launcher, runs as several *copies*. Each believes
//! itself alone and prints everything, and together they are one launch.

use std::collections::BTreeSet;

use chrono::NaiveDateTime;

use super::codes;
use super::cycles::Cycles;
use super::devices::{Device, Extent};
use super::layout::Layout;
use super::parameters::Parameters;
use super::row::{Row, bandwidth_rounding};
use crate::problem::Problems;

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
    pub copies: i64,
    pub layout: Option<Layout>,
    pub out_of_bounds: Option<i64>,
    /// Each copy's footer average, and the line of the last.
    pub averages: Vec<f64>,
    pub average_line: Option<i64>,
    pub failure: Option<String>,
    pub last_error: Option<String>,
    pub end: End,
    /// The rows that are not written yet. [`Launch::push`] adds to them.
    pub rows: Vec<Row>,
    pub settled: Option<Settled>,
    tally: Tally,
}

/// What is fixed once the first rows are written, and what is counted from then on.
pub(super) struct Settled {
    pub collective: Option<String>,
    pub extent: Extent,
    pub cycles: Cycles,
    pub rows_with_wrong: i64,
}

/// What came after a row that lacks a part.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sequel {
    /// The program went on to its next row or its footer, so no more of this one was to come.
    MovedOn,
    /// The rest may have been cut off.
    Unknown,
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
        if self.rows.len() == self.rows.capacity() {
            // Most launches have a few sizes, or else a sweep of about thirty.
            self.rows.reserve(if self.rows.is_empty() { 5 } else { 32 });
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
    /// Unless the program moved on, or all its rows are like this, the rest may have been cut off.
    pub fn push_half(&mut self, row: Row, sequel: Sequel, problems: &mut Problems) {
        let is_habit = self.tally.half_rows > 0 && self.tally.half_rows == self.tally.rows;
        if sequel == Sequel::Unknown && !is_habit {
            return row.report_lost(problems);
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
        self.settled.is_some()
    }

    /// Takes in a later launch that turned out to be a copy running beside this one.
    pub fn absorb(&mut self, later: Launch) {
        self.named = self.named.take().or(later.named);
        self.nccl_version = self.nccl_version.take().or(later.nccl_version);
        self.tests_version = self.tests_version.take().or(later.tests_version);
        self.failure = self.failure.take().or(later.failure);
        self.networks.extend(later.networks);
        self.rccl = self.rccl || later.rccl;
        self.parameters = self.parameters.or(later.parameters);
        self.reduced_max_bytes = self.reduced_max_bytes.or(later.reduced_max_bytes);
        self.layout = self.layout.or(later.layout);
        self.out_of_bounds = self.out_of_bounds.max(later.out_of_bounds);
        self.averages.extend(later.averages);
        self.devices.extend(later.devices);
        for row in later.rows {
            self.push(row);
        }
    }

    /// How many rows there are, written or not.
    pub fn row_count(&self) -> i64 {
        self.tally.rows
    }

    /// The footer's average bus bandwidth, over all copies.
    pub fn average(&self) -> Option<f64> {
        let all_there =
            self.averages.len() as i64 >= self.copies.max(1) || self.averages.len() == 1;
        all_there.then(|| self.averages.iter().sum::<f64>() / self.averages.len() as f64)
    }

    /// Notes what is wrong with the launch as a whole.
    pub fn report(&self, problems: &mut Problems) {
        let tally = &self.tally;
        if tally.half_rows < tally.rows || tally.half_rows_doubted {
            problems.add_many(codes::INCOMPLETE_ROW, tally.first_half_row, tally.half_rows, || {
                "expected two placements in a row, found one; the other is null".to_owned()
            });
        }
        if self.copies > 1 {
            problems.add(codes::INDEPENDENT_COPIES, self.line, || {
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
            problems.add(codes::AVERAGE_MISMATCH, self.average_line, || {
                format!(
                    "the footer gives an average bus bandwidth of {average} GB/s, but the {} rows read \
                     give {mean:.4}: rows are missing or were changed",
                    tally.rows
                )
            });
        }
    }
}
