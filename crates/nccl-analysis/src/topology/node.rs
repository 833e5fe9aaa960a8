//! The names that NCCL gives the devices of a topology, like `GPU/0-1a000`.
//!
//! Their spelling differs between releases. All are read, and the latest is written, so that a log's
//! nodes can be joined with those of a topology file.

use std::fmt;

use strum::{EnumCount, EnumString, IntoStaticStr};

/// What a node is.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount, EnumString, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
#[non_exhaustive]
pub enum NodeKind {
    Gpu,
    /// All the NVSwitches together.
    Nvs,
    Cpu,
    /// A network device: one port of a NIC.
    Net,
    /// A PCI switch.
    Pci,
    /// A network card.
    Nic,
    /// From NCCL 2.30, the card that carries a GPU's links.
    Dev,
    Gin,
    Rma,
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

    /// The host's number and the id in one, as NCCL keeps them.
    pub(super) fn packed(self) -> u64 {
        (self.host << ID_BITS) | self.id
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
        let (kind, numbers) = text.split_once('/')?;
        let kind = kind.parse().ok()?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (host, id) = match numbers.split_once('-') {
            Some((host, id)) => (hex(host)?, hex(id)?),
            None => {
                let packed = hex(numbers)?;
                (packed >> ID_BITS, packed)
            }
        };
        // NUMA node -1 spills its ones into the host's number.
        let host = if host as u8 == u8::MAX { 0 } else { host };
        Some(Self::new(kind, host, id as i64))
    }

    /// Appends the name, without the cost of `fmt`.
    pub fn write(&self, out: &mut String) {
        out.push_str(self.kind.into());
        out.push('/');
        push_hex(self.host, out);
        out.push('-');
        push_hex(self.id, out);
    }
}

fn push_hex(number: u64, out: &mut String) {
    let highest_place = number.max(1).ilog2() / 4;
    for place in (0..=highest_place).rev() {
        let digit = (number >> (4 * place)) as usize & 0xf;
        out.push(char::from(b"0123456789abcdef"[digit]));
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut name = String::new();
        self.write(&mut name);
        f.write_str(&name)
    }
}
