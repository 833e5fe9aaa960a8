//! The two verified forms of NCCL's search, and the constants in which they differ.

use strum::VariantArray;

use crate::topology::path_type::PathType;
use crate::topology::release::Version;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edition {
    V2_22,
    V2_30,
}

/// The speeds that a channel may have, in 10⁹ bytes a second, fastest first.
pub(super) struct Speeds {
    pub within_host: &'static [f32],
    pub networked: &'static [f32],
}

const BEFORE_HOPPER: Speeds = Speeds {
    within_host: &[40., 30., 20., 18., 15., 12., 10., 9., 7., 6., 5., 4., 3.],
    networked: &[
        48., 30., 28., 24., 20., 18., 15., 12., 10., 9., 7., 6., 5., 4., 3., 2.4, 1.2, 0.24, 0.12,
    ],
};
const HOPPER: Speeds = Speeds {
    within_host: &[60., 50., 40., 30., 24., 20., 15., 12., 11., 6., 3.],
    networked: &[
        48., 45., 42., 40., 30., 24., 22., 20., 17.5, 15., 12., 6., 3., 2.4, 1.2, 0.24, 0.12,
    ],
};
const BLACKWELL: Speeds = Speeds {
    within_host: &[90., 80., 70., 60., 50., 45., 40., 30., 24., 20., 19., 18.],
    networked: &[
        96., 86., 80., 48., 45.1, 42., 40., 30., 24., 22., 20., 17.5, 15., 12., 6., 3., 2.4, 1.2,
        0.24, 0.12,
    ],
};

impl Edition {
    pub fn of(version: Version) -> Self {
        if version == Version::SEARCH_2_22 { Self::V2_22 } else { Self::V2_30 }
    }

    pub fn speeds(self, sm: i64) -> Speeds {
        match sm {
            100.. if self == Self::V2_30 => BLACKWELL,
            90.. => HOPPER,
            _ => BEFORE_HOPPER,
        }
    }

    pub fn most_ring_channels(self) -> usize {
        match self {
            Self::V2_22 => 16,
            Self::V2_30 => 32,
        }
    }

    /// The channels of an NVLS graph, or `None` if the GPUs are too few to have one.
    pub fn most_nvls_channels(self, gpu_count: usize) -> Option<usize> {
        match self {
            Self::V2_22 => (gpu_count >= 3).then_some(gpu_count),
            Self::V2_30 => (gpu_count >= 2).then_some(gpu_count.min(32)),
        }
    }

    /// The next worse path type that this edition has. DIS is never a limit.
    pub fn type_after(self, kind: PathType) -> Option<PathType> {
        let is_known = |other: PathType| {
            self == Self::V2_30 || !matches!(other, PathType::C2c | PathType::P2c)
        };
        let mut types = PathType::VARIANTS.iter().copied();
        types.find(|&other| other > kind && other < PathType::Dis && is_known(other))
    }
}
