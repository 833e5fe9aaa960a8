//! The *members* of a dump: its files, whose names say whose they are and what they hold.

use crate::text::number::unsigned;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Gpu,
    Cpu,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Side::Gpu => "gpu",
            Side::Cpu => "cpu",
        }
    }
}

/// The files that hold one number about a rank's clocks. The calibrations are RCCL 5.6's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ClockFile {
    GpuRate,
    CpuPeriodNumerator,
    CpuPeriodDenominator,
    GpuCalibrationNs,
    GpuCalibrationTicks,
    CpuCalibrationGlobal,
    CpuCalibrationLocal,
}

impl ClockFile {
    const ALL: [Self; 7] = [
        Self::GpuRate,
        Self::CpuPeriodNumerator,
        Self::CpuPeriodDenominator,
        Self::GpuCalibrationNs,
        Self::GpuCalibrationTicks,
        Self::CpuCalibrationGlobal,
        Self::CpuCalibrationLocal,
    ];

    /// The file's name without its rank.
    pub fn stem(self) -> &'static str {
        match self {
            Self::GpuRate => "gpu_clock_rate",
            Self::CpuPeriodNumerator => "cpu_clock_period_num",
            Self::CpuPeriodDenominator => "cpu_clock_period_den",
            Self::GpuCalibrationNs => "clock_calibration_gpu_cpu",
            Self::GpuCalibrationTicks => "clock_calibration_gpu_gpu",
            Self::CpuCalibrationGlobal => "clock_calibration_cpu_global",
            Self::CpuCalibrationLocal => "clock_calibration_cpu_local",
        }
    }
}

/// A file of records.
#[derive(Clone, Copy)]
pub(super) struct EventFile<'a> {
    pub index: usize,
    pub name: &'a str,
    pub size: u64,
    pub rank: i32,
    pub side: Side,
    pub buffer: i32,
    /// The 2021 patches number their GPU files by channel.
    pub by_channel: bool,
}

/// The buffer that a file holds. Rows come in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    rank: i32,
    side: Side,
    buffer: i32,
}

impl EventFile<'_> {
    pub fn place(&self) -> Place {
        Place { rank: self.rank, side: self.side, buffer: self.buffer }
    }
}

pub(super) enum Member {
    Events { rank: i32, side: Side, buffer: i32, by_channel: bool },
    Clock { rank: i32, file: ClockFile },
}

impl Member {
    pub fn parse(name: &str) -> Option<Self> {
        if !name.starts_with(['c', 'g']) {
            return None;
        }
        let number = |text: &str| i32::try_from(unsigned(text)?).ok();
        let endings = [".gz", ".zst", ".xz", ".bz2"];
        let name = endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
        let (stem, rest) = name.split_once("_rank_")?;
        let side = match stem {
            "gpu_events" => Side::Gpu,
            "cpu_events" => Side::Cpu,
            _ => {
                let file = ClockFile::ALL.into_iter().find(|file| file.stem() == stem)?;
                return Some(Member::Clock { rank: number(rest)?, file });
            }
        };
        let channel = rest.split_once("_channel_");
        let (rank, buffer) = channel.or_else(|| rest.split_once("_buf_"))?;
        let by_channel = channel.is_some() && side == Side::Gpu;
        Some(Member::Events { rank: number(rank)?, side, buffer: number(buffer)?, by_channel })
    }
}
