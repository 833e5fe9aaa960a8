//! A synthetic machine, and short ways to edit it and ask for its paths.
//!
//! ```text
//! CPU 0 ───────────────────── CPU 1      Skylake: 10 GB/s between the two
//!   └ switch                    └ GPU 2  every PCI link is Gen3 x16: 12 GB/s
//!       ├ GPU 0 ┐ 2 NVLinks              V100: 20 GB/s each
//!       ├ GPU 1 ┘
//!       └ NIC ─ NET 0                    100 Gbit/s: 12.5 GB/s
//! ```

use nccl_analysis::Error;
use nccl_analysis::topology::{Edit, Element, Paths, apply, paths};

pub const GPU_0: &str = "GPU/0-11000";
pub const GPU_1: &str = "GPU/0-12000";
pub const GPU_2: &str = "GPU/0-81000";
pub const NET: &str = "NET/0-0";

pub type Tree = Element<'static>;

/// An element from its name and attributes, written like `net dev=0 speed=100000`.
pub fn element(tag: &str, children: Vec<Tree>) -> Tree {
    let mut words = tag.split(' ');
    let name = words.next().unwrap().to_owned().into();
    let attributes = words.map(|word| word.split_once('=').unwrap());
    let attributes =
        attributes.map(|(name, value)| (name.to_owned().into(), value.to_owned().into()));
    Element { name, attributes: attributes.collect(), children, line: 1 }
}

pub fn cpu(number: u32, children: Vec<Tree>) -> Tree {
    let model = "arch=x86_64 vendor=GenuineIntel familyid=6 modelid=85";
    element(&format!("cpu numaid={number} {model}"), children)
}

pub fn slot(bus: &str, class: &str, children: Vec<Tree>) -> Tree {
    let mut pci =
        element(&format!("pci busid=0000:{bus}:00.0 class={class} link_width=16"), children);
    pci.attributes.push(("link_speed".into(), "8.0 GT/s PCIe".into()));
    pci
}

pub fn gpu(number: u32, bus: &str, linked_buses: &[&str]) -> Tree {
    let link =
        |bus| element(&format!("nvlink target=0000:{bus}:00.0 count=2 tclass=0x030200"), vec![]);
    let links = linked_buses.iter().map(link).collect();
    let gpu = element(&format!("gpu dev={number} rank={number} sm=70 gdr=1"), links);
    slot(bus, "0x030200", vec![gpu])
}

pub fn machine() -> Tree {
    let net = element("net name=mlx5_0 dev=0 speed=100000 gdr=1", vec![]);
    let nic = slot("13", "0x020700", vec![element("nic", vec![net])]);
    let switch = slot("10", "0x060400", vec![gpu(0, "11", &["12"]), gpu(1, "12", &["11"]), nic]);
    element("system version=1", vec![cpu(0, vec![switch]), cpu(1, vec![gpu(2, "81", &[])])])
}

pub fn names(devices: &[&str]) -> Vec<String> {
    devices.iter().map(|&device| device.to_owned()).collect()
}

pub fn pair(first: &str, second: &str) -> Vec<[String; 2]> {
    vec![[first.to_owned(), second.to_owned()]]
}

pub fn paths_with(system: &Element, version: &str, env: &[(&str, &str)]) -> Result<Paths, Error> {
    let value_of = |name: &str| {
        let (_, value) = env.iter().find(|(key, _)| *key == name)?;
        Some((*value).to_owned())
    };
    paths(system, version.parse()?, &value_of)
}

/// The paths of NCCL 2.22.3 through the machine, after an edit.
pub fn paths_after(edit: &Edit) -> Paths {
    let system = machine();
    paths_with(&apply(&system, edit).unwrap(), "2.22.3", &[]).unwrap()
}

/// One path as NCCL prints it: hops, bandwidth and type.
pub fn path(table: &Paths, source: &str, target: &str) -> String {
    let mut entries = table.entries.iter();
    match entries
        .find(|path| path.source.to_string() == source && path.target.to_string() == target)
    {
        Some(path) => format!("{}/{}/{}", path.hops, path.gbs, path.kind.name()),
        None => "absent".to_owned(),
    }
}
