//! What a dump's small text files say about each rank's clocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytes;
use nccl_analysis::clock::Sync;

use super::EventFile;
use super::member::{CLOCK_FILES, Side};
use super::record::is_date;
use crate::problem::{Code, Problems};

/// The numbers in the order of [`CLOCK_FILES`].
#[derive(Clone, Copy, Default)]
pub(super) struct RankClocks([Option<i64>; CLOCK_FILES.len()]);

impl RankClocks {
    pub fn gpu_ghz(&self) -> Option<f64> {
        self.0[0].map(|khz| khz as f64 / 1e6)
    }

    /// AMD's counters run at 25 or 100 MHz, far below any NVIDIA clock.
    pub fn is_amd(&self) -> Option<bool> {
        self.0[0].map(|khz| khz <= 100_000)
    }

    /// RCCL 5.6 records one sync for the whole rank, in files.
    pub fn calibration(&self) -> Option<Sync> {
        Some(Sync { row: 0, ns: self.0[3]?, ticks: self.0[4]? })
    }

    /// A CPU stamp as Unix nanoseconds.
    #[inline]
    pub fn cpu_ns(&self, stamp: i64) -> Option<i64> {
        let [_, num, den, _, _, global, local] = self.0;
        let stamp =
            stamp.checked_add(global.zip(local).map_or(0, |(global, local)| global - local))?;
        match num.zip(den) {
            Some((1, 1_000_000_000)) => Some(stamp),
            Some((num, den)) => {
                let ns = (i128::from(stamp) * 1_000_000_000).checked_mul(num.into())?;
                (ns / i128::from(den)).try_into().ok()
            }
            // Without the period, only a stamp that reads as a date shows its own unit.
            None => Some(stamp).filter(|&ns| is_date(ns)),
        }
        .filter(|&ns| ns > 0)
    }
}

#[derive(Default)]
pub(super) struct Clocks(BTreeMap<i32, RankClocks>);

impl Clocks {
    /// A file that cannot be read counts as missing.
    pub fn set(&mut self, rank: i32, what: usize, content: io::Result<Vec<u8>>) {
        let number = || -> Option<i64> {
            let mut text = String::new();
            DecodeReaderBytes::new(content.ok()?.as_slice()).read_to_string(&mut text).ok()?;
            let text = text.trim_start_matches('\u{feff}').trim();
            text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|number| number as i64))
        };
        // GPUs count at between 25 MHz and a few GHz, and the rate is in kHz.
        let possible = if what == 0 { 10_000..10_000_000 } else { 1..i64::MAX };
        self.0.entry(rank).or_default().0[what] =
            number().filter(|number| possible.contains(number));
    }

    pub fn of(&self, rank: i32) -> RankClocks {
        self.0.get(&rank).copied().unwrap_or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = &RankClocks> {
        self.0.values()
    }

    pub fn report_missing(&self, files: &[EventFile], problems: &mut Problems) {
        let needed = files.iter().flat_map(|file| {
            let first = if file.side == Side::Gpu { 0 } else { 1 };
            (first..3).map(|what| (file.rank, what))
        });
        for (rank, what) in needed.collect::<BTreeSet<_>>() {
            if self.of(rank).0[what].is_none() {
                problems.add(Code::NpkitMissingClock, None, || {
                    format!(
                        "{}_rank_{rank} is missing or holds no possible number, so times rest on the syncs \
                         alone and are null without them; copy the dump's whole folder",
                        CLOCK_FILES[what]
                    )
                });
            }
        }
    }
}
