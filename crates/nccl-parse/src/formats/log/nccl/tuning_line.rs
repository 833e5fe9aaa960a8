//! The line in which rank 0 tells its *tuning*: the algorithm and protocol that it chose for a call.
//!
//! ```text
//! AllReduce: 4 Bytes -> Algo TREE proto LL channel{Lo..Hi}={0..0}
//! ```
//!
//! It names no call but follows its own, and older versions leave out the first word.

use nccl_analysis::Collective;

use super::call_line::CallLine;
use crate::text::number::unsigned;

const ALGORITHMS: [&str; 7] =
    ["TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"];
const PROTOCOLS: [&str; 3] = ["LL", "LL128", "SIMPLE"];

/// Indices into [`ALGORITHMS`] and [`PROTOCOLS`].
#[derive(Clone, Copy, Default)]
pub(super) struct Tuning {
    algorithm: Option<u8>,
    protocol: Option<u8>,
}

impl Tuning {
    #[inline]
    pub fn algorithm(self) -> Option<&'static str> {
        ALGORITHMS.get(usize::from(self.algorithm?)).copied()
    }

    #[inline]
    pub fn protocol(self) -> Option<&'static str> {
        PROTOCOLS.get(usize::from(self.protocol?)).copied()
    }
}

#[derive(Clone, Copy)]
pub(super) struct TuningLine {
    pub tuning: Tuning,
    names_collective: bool,
    collective: Option<Collective>,
    bytes: Option<i64>,
}

/// Tells it by its first word and the rest. The first two tests spare most others the search.
#[inline]
pub(super) fn is_tuning(word: &str, rest: &str) -> bool {
    matches!(word.as_bytes(), [.., b':' | b'0'..=b'9'])
        && matches!(rest.as_bytes(), [_, b'B' | b'0'..=b'9', ..])
        && rest.contains(" Bytes -> Algo ")
}

impl TuningLine {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ').peekable();
        let name =
            words.next_if(|word| word.ends_with(':')).and_then(|word| word.strip_suffix(':'));
        let bytes = words.next().and_then(unsigned);
        let algorithm = words.nth(3).and_then(|word| index_in(&ALGORITHMS, word));
        let protocol = words.nth(1).and_then(|word| index_in(&PROTOCOLS, word));
        // Only a further word shows that the protocol is whole.
        words.next()?;
        Some(Self {
            tuning: Tuning { algorithm, protocol },
            names_collective: name.is_some(),
            collective: name.and_then(Collective::from_logged),
            bytes,
        })
    }

    #[inline]
    pub fn fits(&self, call: &CallLine) -> bool {
        (!self.names_collective || self.collective == call.collective)
            && (call.bytes() == self.bytes || call.size() == self.bytes)
    }
}

/// Older versions print the index itself, and newer ones the name.
fn index_in(names: &[&str], word: &str) -> Option<u8> {
    match unsigned(word) {
        Some(index) => index.try_into().ok(),
        None => names.iter().position(|&name| name == word)?.try_into().ok(),
    }
}
