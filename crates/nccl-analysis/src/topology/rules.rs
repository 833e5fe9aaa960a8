//! All that differs between NCCL's versions, and its nominal bandwidths in 10⁹ bytes a second.

use std::str::FromStr;

use super::Element;

/// The bandwidth of a path that crosses no real link.
pub(super) const LOCAL_GBS: f32 = 5000.0;

/// A release of NCCL 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl Version {
    /// The newest release whose paths are verified.
    pub const LATEST: Self = Self(30, 7);

    /// Whether paths for this series were checked against NCCL's own code.
    pub(crate) fn is_verified(self) -> bool {
        matches!(self.0, 18 | 22 | 30)
    }
}

impl FromStr for Version {
    type Err = String;

    /// Reads `2.22.3`, `v2.22.3-1` or `22203`. `2.22` is the last of its series.
    fn from_str(text: &str) -> Result<Self, String> {
        let core = text.trim().trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        let numbers: Option<Vec<u32>> = core.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[2, minor, patch]) if minor >= 6 => Ok(Self(minor, patch)),
            Some(&[2, minor]) if minor >= 6 => Ok(Self(minor, 99)),
            Some(&[code @ 20900..30000]) => Ok(Self(code % 10000 / 100, code % 100)),
            _ => Err(format!("expected an NCCL version from 2.6 on, like 2.22.3, found {text:?}")),
        }
    }
}

pub(super) struct Rules {
    version: Version,
    /// Several hosts may share a file.
    pub hosts: bool,
    /// The functions of one card are one NIC.
    pub merges_nic_functions: bool,
    pub c2c: bool,
    /// C2C has a link kind of its own, and is not taken for NVLink.
    pub c2c_kind: bool,
    pub pcilink: bool,
    /// Gen5 switches are flattened too, and a Gen4 child need not equal its parent.
    pub wide_flattening: bool,
    /// A GPU hangs on a DEV node, which has its links.
    pub dev_nodes: bool,
    pub skips_unused_nets: bool,
    /// A path may pass through a neighbouring GPU.
    pub nvb: bool,
    /// The search prefers a better type to more bandwidth.
    pub type_first: bool,
    /// What a node's own search never reaches is marked LOC, not DIS.
    pub unreached_is_local: bool,
    /// P2P beyond a switch is the exception, not the rule.
    pub narrow_p2p: bool,
    pub pxn: bool,
    /// The relay is sought among the NET's best GPUs only.
    pub relay_among_best: bool,
    /// A path that crosses a CPU already is not sent there again.
    pub gdr_spares_far_paths: bool,
    /// The P2C type, and the choices of CPU and relay that are verified with it.
    pub p2c: bool,
    pub channels: usize,
}

impl Rules {
    pub fn of(version: Version) -> Self {
        let from = |minor, patch| version >= Version(minor, patch);
        Self {
            version,
            hosts: from(21, 0),
            merges_nic_functions: !from(24, 0),
            c2c: from(19, 0),
            c2c_kind: from(26, 0),
            pcilink: from(22, 0),
            wide_flattening: from(20, 0),
            dev_nodes: from(30, 0),
            skips_unused_nets: from(30, 0),
            nvb: from(8, 0),
            type_first: from(30, 0),
            unreached_is_local: !from(23, 0),
            narrow_p2p: from(23, 0),
            pxn: from(12, 0),
            relay_among_best: from(19, 0),
            gdr_spares_far_paths: from(21, 0),
            p2c: from(27, 3),
            channels: if from(30, 0) { 64 } else { 32 },
        }
    }

    /// The last value whose version has been reached.
    fn latest(&self, steps: &[(u32, u32, f32)]) -> f32 {
        let reached = steps.iter().rfind(|step| self.version >= Version(step.0, step.1));
        reached.unwrap_or(&steps[0]).2
    }

    /// All the lanes of an `nvlink` or `xgmi` element.
    pub fn gpu_link_gbs(&self, gpu: &Element, link: &Element) -> Option<f32> {
        let gcn = gpu.get("gcn").unwrap_or_default().trim_start_matches("gfx");
        let each = match gpu.int("sm") {
            _ if link.name == "xgmi" && (gcn.starts_with("90a") || gcn == "910") => 36.0,
            _ if link.name == "xgmi" && (gcn.starts_with("94") || gcn.starts_with("95")) => 48.0,
            _ if link.name == "xgmi" => 24.0,
            Some(60..=69) => 18.0,
            Some(86) => 12.0,
            Some(90..=99) => self.latest(&[(0, 0, 20.0), (20, 0, 20.6)]),
            Some(100..) => {
                self.latest(&[(0, 0, 20.0), (20, 0, 20.6), (25, 0, 40.0), (27, 5, 40.1)])
            }
            Some(_) => self.latest(&[(0, 0, 21.0), (10, 0, 22.0), (18, 0, 20.0)]),
            None => return None,
        };
        Some(link.int("count")? as f32 * each)
    }

    pub fn cpu_link_gbs(&self, cpu: &Element) -> f32 {
        let model = cpu.int("modelid").filter(|_| cpu.int("familyid") == Some(6)).unwrap_or(0);
        match Maker::of(cpu) {
            Maker::Intel if model >= 207 => {
                self.latest(&[(0, 0, 9.0), (18, 0, 10.0), (26, 0, 40.0)])
            }
            Maker::Intel if model >= 143 => {
                self.latest(&[(0, 0, 9.0), (18, 0, 10.0), (26, 0, 22.0)])
            }
            Maker::Intel if model >= 85 => self.latest(&[(0, 0, 9.0), (18, 0, 10.0)]),
            Maker::Amd => {
                self.latest(&[(0, 0, LOCAL_GBS), (16, 2, 16.0), (16, 3, LOCAL_GBS), (19, 0, 16.0)])
            }
            Maker::Zhaoxin if (cpu.int("familyid"), cpu.int("modelid")) == (Some(7), Some(91)) => {
                9.0
            }
            Maker::Intel | Maker::Zhaoxin | Maker::Arm => 6.0,
            Maker::Power => 32.0,
            Maker::Other => LOCAL_GBS,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Maker {
    Intel,
    Amd,
    Zhaoxin,
    Arm,
    Power,
    Other,
}

impl Maker {
    pub fn of(cpu: &Element) -> Self {
        let is =
            |attribute, start| cpu.get(attribute).is_some_and(|value| value.starts_with(start));
        let x86 = |vendor| is("arch", "x86_64") && is("vendor", vendor);
        [
            (x86("GenuineIntel"), Self::Intel),
            (x86("AuthenticAMD"), Self::Amd),
            (x86("CentaurHauls") || x86("  Shanghai  "), Self::Zhaoxin),
            (is("arch", "arm64"), Self::Arm),
            (is("arch", "ppc64"), Self::Power),
        ]
        .into_iter()
        .find_map(|(fits, maker)| fits.then_some(maker))
        .unwrap_or(Self::Other)
    }
}

/// The spellings that NCCL knows, with a lane's rate in 100 Mbit/s. It takes any other for Gen3.
pub(super) const PCI_SPEEDS: [(&str, i64); 10] = [
    ("2.5 GT/s PCIe", 15),
    ("5.0 GT/s PCIe", 30),
    ("8.0 GT/s PCIe", 60),
    ("16.0 GT/s PCIe", 120),
    ("32.0 GT/s PCIe", 240),
    ("64.0 GT/s PCIe", 480),
    ("2.5 GT/s", 15),
    ("5 GT/s", 30),
    ("16 GT/s", 120),
    ("32 GT/s", 240),
];

pub(super) const GEN3_LANE: i64 = 60;

/// A lane's rate in 100 Mbit/s, as NCCL reads this `link_speed`.
pub(super) fn lane_rate(speed: &str) -> i64 {
    PCI_SPEEDS.iter().find(|(name, _)| speed.starts_with(name)).map_or(GEN3_LANE, |s| s.1)
}

pub(super) fn pci_gbs(pci: &Element) -> f32 {
    let lane = lane_rate(pci.get("link_speed").unwrap_or_default());
    let width = pci.int("link_width").filter(|&width| width != 0).unwrap_or(16);
    (width as f64 * lane as f64 / 80.0) as f32
}

pub(super) fn net_gbs(net: &Element) -> f32 {
    (net.int("speed").filter(|&speed| speed > 0).unwrap_or(10_000) as f64 / 8000.0) as f32
}

pub(super) fn c2c_gbs(c2c: &Element) -> Option<f32> {
    Some((c2c.int("bw")? as f64 * c2c.int("count")? as f64 / 1000.0) as f32)
}

/// NCCL's 32-bit bandwidth as the shortest decimal that gives it back: 40.1, not 40.099998.
pub fn widen(gbs: f32) -> f64 {
    if gbs.fract() == 0.0 { gbs.into() } else { gbs.to_string().parse().unwrap_or(gbs.into()) }
}
