//! NCCL's ranking of paths by what they cross. Settings name a type as a limit, and routes carry one.

use strum::{EnumString, IntoStaticStr, VariantArray};

/// The worst thing that a path has to cross. Better types compare as less.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "UPPERCASE")]
#[non_exhaustive]
pub enum PathType {
    /// Nothing: it stays within a device.
    Loc,
    /// NVLink, or AMD's XGMI.
    Nvl,
    /// NVLink, through another GPU.
    Nvb,
    /// The chip-to-chip link between a GPU and its CPU.
    C2c,
    /// At most one PCI switch.
    Pix,
    /// Several PCI switches.
    Pxb,
    /// The chip-to-chip link, and then PCI to a NIC.
    P2c,
    /// NVLink to another GPU, and then PCI to that GPU's NIC.
    Pxn,
    /// A CPU's PCI host bridge.
    Phb,
    /// The link between CPUs.
    Sys,
    /// The network.
    Net,
    /// There is no path: the ends are disconnected.
    Dis,
}

impl PathType {
    /// Every type, best first.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// NCCL's name for it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// RCCL's name for it, where that is another.
    pub fn rccl_name(self) -> Option<&'static str> {
        (self == Self::Nvl).then_some("XGMI")
    }
}
