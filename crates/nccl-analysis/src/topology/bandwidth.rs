//! The nominal bandwidth that NCCL gives each kind of link, in 10⁹ bytes a second.
//!
//! These are NCCL's constants, not measurements. They are 32-bit floats as in NCCL, because ties
//! between routes depend on the rounding.

use super::element::Element;
use super::release::Version;

/// The bandwidth of a path that crosses no real link.
pub(super) const LOCAL_GBS: f32 = 5000.0;

/// The spelling of each PCI generation's speed from the first on, with a lane's rate in 100 Mbit/s.
pub(super) const PCI_GENERATIONS: [(&str, i64); 6] = [
    ("2.5 GT/s PCIe", 15),
    ("5.0 GT/s PCIe", 30),
    ("8.0 GT/s PCIe", GEN3_LANE_RATE),
    ("16.0 GT/s PCIe", 120),
    ("32.0 GT/s PCIe", 240),
    ("64.0 GT/s PCIe", 480),
];

/// The spellings of older kernels, which NCCL knows too.
const OLD_PCI_SPEEDS: [(&str, i64); 4] =
    [("2.5 GT/s", 15), ("5 GT/s", 30), ("16 GT/s", 120), ("32 GT/s", 240)];

/// What NCCL takes any unknown spelling for.
pub(super) const GEN3_LANE_RATE: i64 = 60;

/// A lane's rate in 100 Mbit/s, as NCCL reads this `link_speed`.
pub(super) fn lane_rate(link_speed: &str) -> i64 {
    let mut speeds = PCI_GENERATIONS.iter().chain(&OLD_PCI_SPEEDS);
    match speeds.find(|(spelling, _)| link_speed.starts_with(spelling)) {
        Some(&(_, rate)) => rate,
        None => GEN3_LANE_RATE,
    }
}

/// The link from a `pci` element to its parent.
pub(super) fn pci_gbs(pci: &Element) -> f32 {
    let rate = lane_rate(pci.get("link_speed").unwrap_or_default());
    let width = pci.int("link_width").filter(|&width| width != 0).unwrap_or(16);
    (width as f64 * rate as f64 / 80.0) as f32
}

/// The port of a `net` element.
pub(super) fn net_gbs(net: &Element) -> f32 {
    let mbps = net.int("speed").filter(|&speed| speed > 0).unwrap_or(10_000);
    (mbps as f64 / 8000.0) as f32
}

/// All the lanes of a `c2c` element.
pub(super) fn c2c_gbs(c2c: &Element) -> Option<f32> {
    let lane_mbs = c2c.int("bw")? as f64;
    let lanes = c2c.int("count")? as f64;
    Some((lane_mbs * lanes / 1000.0) as f32)
}

/// All the lanes of an `nvlink` or `xgmi` element of this GPU.
pub(super) fn gpu_link_gbs(gpu: &Element, link: &Element, version: Version) -> Option<f32> {
    let lane_gbs = if link.name == "xgmi" {
        xgmi_lane_gbs(gpu.get("gcn").unwrap_or_default())
    } else {
        nvlink_lane_gbs(gpu.int("sm")?, version)
    };
    Some(link.int("count")? as f32 * lane_gbs)
}

fn xgmi_lane_gbs(architecture: &str) -> f32 {
    let number = architecture.trim_start_matches("gfx");
    if number.starts_with("90a") || number == "910" {
        36.0
    } else if number.starts_with("94") || number.starts_with("95") {
        48.0
    } else {
        24.0
    }
}

fn nvlink_lane_gbs(compute_capability: i64, version: Version) -> f32 {
    match compute_capability {
        60..=69 => 18.0,
        86 => 12.0,
        100.. if version.is_at_least(27, 5) => 40.1,
        100.. if version.is_at_least(25, 0) => 40.0,
        90.. if version.is_at_least(20, 0) => 20.6,
        90.. => 20.0,
        _ if version.is_at_least(18, 0) => 20.0,
        _ if version.is_at_least(10, 0) => 22.0,
        _ => 21.0,
    }
}

/// The link from this CPU to each other CPU of its host.
pub(super) fn cpu_link_gbs(cpu: &Element, version: Version) -> f32 {
    let family = cpu.int("familyid");
    let model = cpu.int("modelid");
    match (Maker::of(cpu), family) {
        (Maker::Intel, Some(6)) => intel_link_gbs(model.unwrap_or(0), version),
        (Maker::Amd, _) => amd_link_gbs(version),
        (Maker::Zhaoxin, Some(7)) if model == Some(91) => 9.0,
        (Maker::Intel | Maker::Zhaoxin | Maker::Arm, _) => 6.0,
        (Maker::Power, _) => 32.0,
        (Maker::Other, _) => LOCAL_GBS,
    }
}

/// Model 85 is Skylake, 143 Sapphire Rapids and 207 Emerald Rapids.
fn intel_link_gbs(model: i64, version: Version) -> f32 {
    match model {
        207.. if version.is_at_least(26, 0) => 40.0,
        143.. if version.is_at_least(26, 0) => 22.0,
        85.. if version.is_at_least(18, 0) => 10.0,
        85.. => 9.0,
        _ => 6.0,
    }
}

fn amd_link_gbs(version: Version) -> f32 {
    // The limit came with 2.16.2, left with the next release, and returned with 2.19.
    let is_2_16_2 = version.is_at_least(16, 2) && !version.is_at_least(16, 3);
    if is_2_16_2 || version.is_at_least(19, 0) { 16.0 } else { LOCAL_GBS }
}

/// The makers of CPUs that NCCL tells apart. Intel, AMD and Zhaoxin are x86.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Intel,
    Amd,
    Zhaoxin,
    Arm,
    Power,
    Other,
}

impl Maker {
    pub(super) fn of(cpu: &Element) -> Self {
        let architecture = cpu.get("arch").unwrap_or_default();
        Self::named(architecture, cpu.get("vendor").unwrap_or_default())
    }

    /// From a `cpu` element's `arch` and `vendor`.
    pub fn named(architecture: &str, vendor: &str) -> Self {
        let is_x86_by = |name: &str| architecture.starts_with("x86_64") && vendor.starts_with(name);
        if is_x86_by("GenuineIntel") {
            Self::Intel
        } else if is_x86_by("AuthenticAMD") {
            Self::Amd
        } else if is_x86_by("CentaurHauls") || is_x86_by("  Shanghai  ") {
            Self::Zhaoxin
        } else if architecture.starts_with("arm64") {
            Self::Arm
        } else if architecture.starts_with("ppc64") {
            Self::Power
        } else {
            Self::Other
        }
    }
}

/// NCCL's 32-bit bandwidth as the shortest decimal that gives it back: 40.1, not 40.099998.
pub fn widen(gbs: f32) -> f64 {
    if gbs.fract() == 0.0 {
        return gbs.into();
    }
    gbs.to_string().parse().unwrap_or(gbs.into())
}
