//! The algorithms and protocols among which the model chooses.

use strum::IntoStaticStr;

/// How a collective moves its data. The CollNet algorithms are not modelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[non_exhaustive]
pub enum Algorithm {
    /// A double binary tree between nodes, and a chain within each.
    Tree,
    /// A ring through all ranks.
    Ring,
    /// Reduction in the NVSwitch.
    #[strum(serialize = "NVLS")]
    Nvls,
    /// NVLS within each node, and a tree between them.
    #[strum(serialize = "NVLSTree")]
    NvlsTree,
    /// Parallel aggregated trees, for one rank on each node.
    #[strum(serialize = "PAT")]
    Pat,
}

impl Algorithm {
    /// In the order that breaks ties.
    pub(super) const ALL: [Self; 5] =
        [Self::Tree, Self::Ring, Self::Nvls, Self::NvlsTree, Self::Pat];

    /// Its name in `NCCL_ALGO`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The protocols that it has, in the order that breaks ties.
    pub(super) fn protocols(self) -> &'static [Protocol] {
        match self {
            Self::Tree | Self::Ring => &[Protocol::Ll, Protocol::Ll128, Protocol::Simple],
            Self::Nvls | Self::NvlsTree | Self::Pat => &[Protocol::Simple],
        }
    }
}

/// How a receiver learns that data has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[non_exhaustive]
pub enum Protocol {
    /// Low latency: a flag in every 8 bytes.
    #[strum(serialize = "LL")]
    Ll,
    /// A flag in every 128 bytes.
    #[strum(serialize = "LL128")]
    Ll128,
    /// A memory fence after each chunk.
    Simple,
}

impl Protocol {
    /// Its name in `NCCL_PROTO`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Its own of three values, which are for LL, LL128 and Simple.
    pub(super) fn pick<T: Copy>(self, values: [T; 3]) -> T {
        values[self as usize]
    }
}
