//! NCCL's releases, and how they differ in building a graph and routing through it.
//!
//! Other modules ask a [`Release`] for a behaviour by name. Only this one and `bandwidth`, which has
//! the numbers that changed, compare versions.

use std::fmt;
use std::str::FromStr;

use super::node::NodeKind;
use crate::error::Error;

/// The number of a release of NCCL 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    minor: u32,
    patch: u32,
}

/// Above every patch number that a series has had.
const LAST_PATCH: u32 = 99;

impl Version {
    /// The newest release whose paths are verified.
    pub const LATEST: Self = Self { minor: 30, patch: 7 };

    /// The older of the two releases whose search is verified. The other is [`Self::LATEST`].
    pub const SEARCH_2_22: Self = Self { minor: 22, patch: 3 };

    /// The nearer of the two releases whose search is verified. Midway is the newer, since 2.26
    /// knows Blackwell and 2.22 does not.
    pub fn nearest_searched(self) -> Self {
        if self.is_at_least(26, 0) { Self::LATEST } else { Self::SEARCH_2_22 }
    }

    /// Whether the search of this series was checked against NCCL's own code.
    pub(super) fn has_verified_search(self) -> bool {
        self.minor == self.nearest_searched().minor
    }

    /// Whether it is 2.`minor`.`patch` or later.
    pub(super) fn is_at_least(self, minor: u32, patch: u32) -> bool {
        self >= Self { minor, patch }
    }

    /// Whether paths for this series were checked against NCCL's own code.
    pub(super) fn is_verified(self) -> bool {
        matches!(self.minor, 18 | 22 | 30)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.patch {
            LAST_PATCH => write!(f, "2.{}", self.minor),
            patch => write!(f, "2.{}.{patch}", self.minor),
        }
    }
}

impl FromStr for Version {
    type Err = Error;

    /// Reads `2.22.3`, `v2.22.3-1` or `22203`. `2.22` is the last of its series.
    fn from_str(text: &str) -> Result<Self, Error> {
        let bare = text.trim().trim_start_matches('v');
        let dotted = bare.split(['-', '+']).next().unwrap_or_default();
        let numbers: Option<Vec<u32>> = dotted.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[2, minor, patch]) if minor >= 6 => Ok(Self { minor, patch }),
            Some(&[2, minor]) if minor >= 6 => Ok(Self { minor, patch: LAST_PATCH }),
            Some(&[code @ 20900..30000]) => {
                Ok(Self { minor: code % 10000 / 100, patch: code % 100 })
            }
            _ => Err(Error::Version { found: text.to_owned() }),
        }
    }
}

/// How one release behaves.
pub(super) struct Release {
    pub version: Version,
    /// Several hosts may share a file.
    pub loads_several_hosts: bool,
    /// The PCI functions of one card are one NIC.
    pub merges_nic_functions: bool,
    /// `c2c` elements are links.
    pub reads_c2c: bool,
    /// C2C has a link kind of its own, and is not taken for NVLink.
    pub tells_c2c_from_nvlink: bool,
    /// `pcilink` elements are links.
    pub reads_pcilink: bool,
    /// Gen5 switches are flattened too, and a Gen4 child need not equal its parent.
    pub flattens_widely: bool,
    /// A GPU hangs on a DEV node, which has its links.
    pub has_dev_nodes: bool,
    /// A `net` element with `net="0"` is left out.
    pub skips_unused_nets: bool,
    /// A path may pass through a neighbouring GPU.
    pub has_nvb: bool,
    /// The search prefers a better type to more bandwidth.
    pub ranks_type_first: bool,
    /// What a node's own search never reaches is marked LOC, not DIS.
    pub unreached_is_local: bool,
    /// P2P beyond a switch is the exception, not the rule.
    pub has_narrow_p2p: bool,
    /// A GPU may reach a NIC through another GPU, its relay.
    pub has_pxn: bool,
    /// The relay is sought among the NET's best GPUs only.
    pub relays_among_best: bool,
    /// A path that crosses a CPU already is not sent there again.
    pub gdr_spares_far_paths: bool,
    /// The P2C type, and the choices of CPU and relay that are verified with it.
    pub has_p2c: bool,
    pub most_channels: usize,
}

impl Release {
    /// The kind of vertex that has a GPU's links.
    pub fn card_kind(&self) -> NodeKind {
        if self.has_dev_nodes { NodeKind::Dev } else { NodeKind::Gpu }
    }

    pub fn of(version: Version) -> Self {
        let since = |minor, patch| version.is_at_least(minor, patch);
        Self {
            version,
            loads_several_hosts: since(21, 0),
            merges_nic_functions: !since(24, 0),
            reads_c2c: since(19, 0),
            tells_c2c_from_nvlink: since(26, 0),
            reads_pcilink: since(22, 0),
            flattens_widely: since(20, 0),
            has_dev_nodes: since(30, 0),
            skips_unused_nets: since(30, 0),
            has_nvb: since(8, 0),
            ranks_type_first: since(30, 0),
            unreached_is_local: !since(23, 0),
            has_narrow_p2p: since(23, 0),
            has_pxn: since(12, 0),
            relays_among_best: since(19, 0),
            gdr_spares_far_paths: since(21, 0),
            has_p2c: since(27, 3),
            most_channels: if since(30, 0) { 64 } else { 32 },
        }
    }
}
