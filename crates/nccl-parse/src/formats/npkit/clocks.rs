//! What a dump's small text files say about each rank's clocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use nccl_analysis::clock::Sync;

use super::codes;
use super::member::{ClockFile, EventFile, Side};
use super::record::{Record, is_date};
use crate::problem::Problems;
use crate::text::decode::decode;

/// The number in each of a rank's [`ClockFile`]s.
#[derive(Clone, Copy, Default)]
pub(super) struct RankClocks {
    gpu_khz: Option<i64>,
    period_numerator: Option<i64>,
    period_denominator: Option<i64>,
    calibration_ns: Option<i64>,
    calibration_ticks: Option<i64>,
    cpu_global: Option<i64>,
    cpu_local: Option<i64>,
}

impl RankClocks {
    fn number_of(&mut self, file: ClockFile) -> &mut Option<i64> {
        match file {
            ClockFile::GpuRate => &mut self.gpu_khz,
            ClockFile::CpuPeriodNumerator => &mut self.period_numerator,
            ClockFile::CpuPeriodDenominator => &mut self.period_denominator,
            ClockFile::GpuCalibrationNs => &mut self.calibration_ns,
            ClockFile::GpuCalibrationTicks => &mut self.calibration_ticks,
            ClockFile::CpuCalibrationGlobal => &mut self.cpu_global,
            ClockFile::CpuCalibrationLocal => &mut self.cpu_local,
        }
    }

    pub fn gpu_ghz(&self) -> Option<f64> {
        self.gpu_khz.map(|khz| khz as f64 / 1e6)
    }

    /// AMD's counters run at 25 or 100 MHz, far below any NVIDIA clock.
    pub fn is_amd(&self) -> Option<bool> {
        self.gpu_khz.map(|khz| khz <= 100_000)
    }

    /// RCCL 5.6 records one sync for the whole rank, in files.
    pub fn calibration(&self) -> Option<Sync> {
        Some(Sync { row: 0, ns: self.calibration_ns?, ticks: self.calibration_ticks? })
    }

    /// The Unix time of a record that the CPU stamped.
    #[inline(always)]
    pub fn time_of(&self, record: Record) -> Option<i64> {
        self.cpu_ns(record.stamp()).filter(|_| record.id() != 0)
    }

    /// A CPU stamp as Unix nanoseconds.
    #[inline(always)]
    pub fn cpu_ns(&self, stamp: i64) -> Option<i64> {
        let offset =
            self.cpu_global.zip(self.cpu_local).map_or(0, |(global, local)| global - local);
        let stamp = stamp.checked_add(offset)?;
        let ns = match self.period_numerator.zip(self.period_denominator) {
            Some((1, 1_000_000_000)) => stamp,
            Some((numerator, denominator)) => {
                let scaled = (i128::from(stamp) * 1_000_000_000).checked_mul(numerator.into())?;
                (scaled / i128::from(denominator)).try_into().ok()?
            }
            // Without the period, only a stamp that reads as a date shows its own unit.
            None if is_date(stamp) => stamp,
            None => return None,
        };
        (ns > 0).then_some(ns)
    }
}

#[derive(Default)]
pub(super) struct Clocks(BTreeMap<i32, RankClocks>);

impl Clocks {
    /// A file that cannot be read counts as missing.
    pub fn set(&mut self, rank: i32, file: ClockFile, content: io::Result<Vec<u8>>) {
        let possible = match file {
            // GPUs count at between 25 MHz and a few GHz, and the rate is in kHz.
            ClockFile::GpuRate => 10_000..10_000_000,
            _ => 1..i64::MAX,
        };
        let number = content.ok().as_deref().and_then(number_in);
        *self.0.entry(rank).or_default().number_of(file) =
            number.filter(|number| possible.contains(number));
    }

    pub fn of(&self, rank: i32) -> RankClocks {
        self.0.get(&rank).copied().unwrap_or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = &RankClocks> {
        self.0.values()
    }

    pub fn report_missing(&self, files: &[EventFile], problems: &mut Problems) {
        let mut needed = BTreeSet::new();
        for file in files {
            if file.side == Side::Gpu {
                needed.insert((file.rank, ClockFile::GpuRate));
            }
            needed.insert((file.rank, ClockFile::CpuPeriodNumerator));
            needed.insert((file.rank, ClockFile::CpuPeriodDenominator));
        }
        for (rank, file) in needed {
            if self.of(rank).number_of(file).is_none() {
                problems.add(codes::MISSING_CLOCK, None, || {
                    format!(
                        "{}_rank_{rank} is missing or holds no possible number, so times rest on the syncs \
                         alone and are null without them; copy the dump's whole folder",
                        file.stem()
                    )
                });
            }
        }
    }
}

/// RCCL writes its rate with a fraction.
fn number_in(content: &[u8]) -> Option<i64> {
    let text = io::read_to_string(decode(content)).ok()?;
    let text = text.trim();
    text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|number| number as i64))
}
