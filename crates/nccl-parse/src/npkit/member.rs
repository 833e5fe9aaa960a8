//! The names of a dump's files.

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

/// The files that hold one number about a rank's clocks.
pub(super) const CLOCK_FILES: [&str; 7] = [
    "gpu_clock_rate",
    "cpu_clock_period_num",
    "cpu_clock_period_den",
    "clock_calibration_gpu_cpu",
    "clock_calibration_gpu_gpu",
    "clock_calibration_cpu_global",
    "clock_calibration_cpu_local",
];

pub(super) enum Member {
    Events {
        rank: i32,
        side: Side,
        buffer: i32,
        by_channel: bool,
    },
    /// `what` is an index into [`CLOCK_FILES`].
    Clock {
        rank: i32,
        what: usize,
    },
}

impl Member {
    pub fn parse(name: &str) -> Option<Self> {
        if !name.starts_with(['c', 'g']) {
            return None;
        }
        let number = |text: &str| i32::try_from(unsigned(text)?).ok();
        let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(name);
        let (stem, rest) = name.split_once("_rank_")?;
        let side = match stem {
            "gpu_events" => Side::Gpu,
            "cpu_events" => Side::Cpu,
            _ => {
                let what = CLOCK_FILES.iter().position(|&known| known == stem)?;
                return Some(Member::Clock { rank: number(rest)?, what });
            }
        };
        let channel = rest.split_once("_channel_");
        let (rank, buffer) = channel.or_else(|| rest.split_once("_buf_"))?;
        let by_channel = channel.is_some() && side == Side::Gpu;
        Some(Member::Events { rank: number(rank)?, side, buffer: number(buffer)?, by_channel })
    }
}
