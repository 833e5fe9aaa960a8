//! The names of nodes, like `GPU/0-1a000`.

use std::fmt;

/// What a node is.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeKind {
    Gpu,
    Nvs,
    Cpu,
    Net,
    Pci,
    Nic,
    /// From NCCL 2.30, the card that carries a GPU's links.
    Dev,
    Gin,
    Rma,
}

use NodeKind::*;

impl NodeKind {
    pub(super) const ALL: [Self; 9] = [Gpu, Nvs, Cpu, Net, Pci, Nic, Dev, Gin, Rma];

    pub(super) fn name(self) -> &'static str {
        ["GPU", "NVS", "CPU", "NET", "PCI", "NIC", "DEV", "GIN", "RMA"][self as usize]
    }
}

/// A node's name: its kind, the number of its host in the file, and its id there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What it is.
    pub kind: NodeKind,
    /// From 0, in the order of the file.
    pub host: u64,
    /// A bus id, a NUMA node's number or a network device's, in 56 bits.
    pub id: u64,
}

const ID_BITS: u32 = 56;

impl Node {
    pub(super) fn new(kind: NodeKind, host: u64, id: i64) -> Self {
        Self { kind, host, id: id as u64 & ((1 << ID_BITS) - 1) }
    }

    /// Reads any version's spelling.
    ///
    /// ```
    /// use nccl_analysis::topology::Node;
    ///
    /// assert_eq!(Node::parse("GPU/1A000").unwrap().to_string(), "GPU/0-1a000");
    /// assert_eq!(Node::parse("CPU/FFFFFFFFFFFFFFFF").unwrap().to_string(), "CPU/0-ffffffffffffff");
    /// ```
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, id) = text.split_once('/')?;
        let kind = NodeKind::ALL.into_iter().find(|known| known.name() == kind)?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (host, id) = match id.split_once('-') {
            Some((host, id)) => (hex(host)?, hex(id)?),
            None => hex(id).map(|id| (id >> ID_BITS, id))?,
        };
        // NUMA node -1 spills its ones into the host's number.
        Some(Self::new(kind, if host as u8 == u8::MAX { 0 } else { host }, id as i64))
    }

    /// The name, appended without the cost of `fmt`.
    pub fn write(&self, out: &mut String) {
        out.push_str(self.kind.name());
        for (mark, number) in [('/', self.host), ('-', self.id)] {
            out.push(mark);
            let places = (0..=(number | 1).ilog2() / 4).rev();
            out.extend(
                places
                    .filter_map(|place| char::from_digit((number >> (4 * place)) as u32 & 15, 16)),
            );
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut name = String::new();
        self.write(&mut name);
        f.write_str(&name)
    }
}
