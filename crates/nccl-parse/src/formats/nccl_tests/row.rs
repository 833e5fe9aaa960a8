//! One measured size, whatever format it came from.
//!
//! nccl-tests measures each size in two *placements*, out of place and in place. The numbers of one
//! placement are a *half* of the row.

use std::borrow::Cow;

use chrono::NaiveDateTime;

use super::codes;
use crate::problem::Problems;

/// A word that is nearly always one of a few, and then costs no allocation.
pub(super) type Name = Cow<'static, str>;

const DTYPES: [(&str, i64); 16] = [
    ("float", 4),
    ("double", 8),
    ("half", 2),
    ("bfloat16", 2),
    ("int8", 1),
    ("uint8", 1),
    ("char", 1),
    ("int", 4),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("f8e4m3", 1),
    ("f8e5m2", 1),
    ("fp8_e4m3", 1),
    ("fp8_e5m2", 1),
];

pub(super) const REDOPS: [&str; 7] = ["sum", "none", "prod", "max", "min", "avg", "mulsum"];

pub(super) fn element_bytes(dtype: &str) -> Option<i64> {
    DTYPES.iter().find(|(name, _)| *name == dtype).map(|&(_, bytes)| bytes)
}

pub(super) fn name(word: &str) -> Name {
    let known = DTYPES.iter().map(|&(name, _)| name).chain(REDOPS).find(|&name| name == word);
    known.map_or_else(|| Cow::Owned(word.to_owned()), Cow::Borrowed)
}

/// An algorithm's or a protocol's name, unless the library reported none.
pub(super) fn tuning_name(cell: &str) -> Option<String> {
    (!cell.is_empty() && cell != "N/A").then(|| cell.to_owned())
}

#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub line: Option<i64>,
    /// Set only where the format numbers its cycles.
    pub cycle: Option<i64>,
    pub size: i64,
    pub count: Option<i64>,
    /// Empty where the table has no such column.
    pub dtype: Name,
    pub redop: Option<Name>,
    pub root: Option<i64>,
    pub out_of_place: Option<Half>,
    pub in_place: Option<Half>,
    pub trailer: Option<Box<Trailer>>,
}

impl Row {
    pub fn halves(&self) -> impl Iterator<Item = &Half> {
        self.out_of_place.iter().chain(&self.in_place)
    }

    /// How many times the size exceeds the count's bytes: 1, or the number of ranks.
    pub fn shares(&self) -> Option<i64> {
        let share = self.count?.checked_mul(element_bytes(&self.dtype)?)?;
        (share > 0 && self.size % share == 0).then(|| self.size / share)
    }

    /// Notes that the row is left out.
    pub fn report_lost(&self, problems: &mut Problems) {
        problems.add(codes::INCOMPLETE_ROW, self.line, || {
            format!(
                "left out the row for {} bytes: its measurements are missing, cut short or garbled",
                self.size
            )
        });
    }
}

/// The optional columns after the second half.
#[derive(Clone, Debug, Default)]
pub(super) struct Trailer {
    pub local_time: Option<NaiveDateTime>,
    pub algorithm: Option<String>,
    pub protocol: Option<String>,
    pub channels: Option<i64>,
}

/// The measurements of one placement.
#[derive(Clone, Debug)]
pub(super) struct Half {
    pub time: Time,
    pub algbw: f64,
    pub busbw: f64,
    pub check: Check,
    pub per_iteration: Option<Box<Spread>>,
}

/// How the times of a half's iterations differ.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spread {
    pub min_us: Option<f64>,
    pub max_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub cv_percent: Option<f64>,
}

/// Microseconds.
#[derive(Clone, Copy, Debug)]
pub(super) enum Time {
    Operation(f64),
    /// `-C 1` prints only the time that the CPU took to launch it.
    Launch(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Check {
    Unchecked,
    Wrong(i64),
    MaxError(f64),
}

impl Half {
    pub fn time_us(&self) -> Option<f64> {
        if let Time::Operation(us) = self.time { Some(us) } else { None }
    }

    pub fn cpu_time_us(&self) -> Option<f64> {
        if let Time::Launch(us) = self.time { Some(us) } else { None }
    }

    pub fn wrong(&self) -> Option<i64> {
        if let Check::Wrong(count) = self.check { Some(count) } else { None }
    }

    pub fn max_error(&self) -> Option<f64> {
        if let Check::MaxError(error) = self.check { Some(error) } else { None }
    }

    /// The range of the true `size ÷ time`, in GB/s, given how times are rounded.
    pub fn rate_range(&self, size: i64) -> Option<(f64, f64)> {
        let us = self.time_us()?;
        // The oldest tables print milliseconds, and so whole microseconds.
        let error = if us.fract() == 0.0 { time_rounding(us).max(0.5) } else { time_rounding(us) };
        let rate = |us: f64| size as f64 / us.max(f64::MIN_POSITIVE) / 1e3;
        Some((rate(us + error), rate(us - error)))
    }

    /// Whether algbw is this part of `size ÷ time`, as far as the digits tell.
    pub fn algbw_is(&self, part_of_rate: f64, size: i64) -> bool {
        let error = bandwidth_rounding(self.algbw);
        self.rate_range(size).is_none_or(|(low, high)| {
            (low * part_of_rate - error..=high * part_of_rate + error).contains(&self.algbw)
        })
    }

    /// Whether these numbers can have been measured for a message of this size.
    pub fn fits(&self, size: i64) -> bool {
        // Some collectives leave a rank's own share, up to half the size, out of algbw.
        self.rate_range(size).is_none_or(|(low, high)| {
            let error = bandwidth_rounding(self.algbw);
            !self.algbw.is_finite() || (low / 2.0 - error..=high + error).contains(&self.algbw)
        })
    }
}

/// The most that printing can have moved a time, in any version.
fn time_rounding(us: f64) -> f64 {
    match us {
        ..100.0 => 0.005,
        ..1e4 => 0.05,
        ..1e7 => 0.5,
        _ => 0.05 * us,
    }
}

/// The most that printing can have moved a bandwidth, in any version, and a hair for the arithmetic.
pub(super) fn bandwidth_rounding(gbs: f64) -> f64 {
    let rounding = match gbs {
        ..1e3 => 0.005,
        ..1e4 => 0.05,
        ..1e6 => 0.5,
        _ => 0.5 * gbs,
    };
    1.001 * rounding
}
