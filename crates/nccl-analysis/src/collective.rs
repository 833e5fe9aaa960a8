//! Collective operations: one spelling each, and the traffic that each one causes.

/// An operation that nccl-tests or rccl-tests measures.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Collective {
    AllGather,
    AllReduce,
    AllReduceBias,
    Alltoall,
    Alltoallv,
    Broadcast,
    Gather,
    Hypercube,
    Reduce,
    ReduceScatter,
    Scatter,
    Sendrecv,
}

use Collective::*;

impl Collective {
    /// Every operation.
    pub const ALL: [Self; 12] = [
        AllGather,
        AllReduce,
        AllReduceBias,
        Alltoall,
        Alltoallv,
        Broadcast,
        Gather,
        Hypercube,
        Reduce,
        ReduceScatter,
        Scatter,
        Sendrecv,
    ];

    /// The spelling used in every table.
    pub fn name(self) -> &'static str {
        match self {
            AllGather => "all_gather",
            AllReduce => "all_reduce",
            AllReduceBias => "all_reduce_bias",
            Alltoall => "alltoall",
            Alltoallv => "alltoallv",
            Broadcast => "broadcast",
            Gather => "gather",
            Hypercube => "hypercube",
            Reduce => "reduce",
            ReduceScatter => "reduce_scatter",
            Scatter => "scatter",
            Sendrecv => "sendrecv",
        }
    }

    /// Reads a name in any letter case, with or without underscores: `AllReduce`, `all_reduce`.
    pub fn from_name(name: &str) -> Option<Self> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(|&b| b != b'_').map(|b| b.to_ascii_lowercase())
        }
        let exact = Self::ALL.into_iter().find(|c| c.name() == name);
        exact.or_else(|| Self::ALL.into_iter().find(|c| letters(c.name()).eq(letters(name))))
    }

    /// Whether the element count is one peer's share, so that the size is `nranks` times as large.
    pub fn counts_per_peer(self) -> bool {
        !matches!(self, AllReduce | AllReduceBias | Broadcast | Reduce | Sendrecv)
    }

    /// Bytes that cross a rank's link for each byte of the message.
    pub fn bus_factor(self, nranks: i64) -> f64 {
        let others = (nranks as f64 - 1.0) / nranks as f64;
        match self {
            AllReduce | AllReduceBias => 2.0 * others,
            Broadcast | Reduce | Sendrecv => 1.0,
            _ => others,
        }
    }

    /// Bus bandwidth in 10⁹ bytes a second; `None` without a positive time and rank count.
    ///
    /// ```
    /// use nccl_analysis::Collective;
    /// assert_eq!(Collective::AllReduce.busbw_gbs(1e9, 1e4, 4), Some(150.0));
    /// ```
    pub fn busbw_gbs(self, size_bytes: f64, time_us: f64, nranks: i64) -> Option<f64> {
        if time_us <= 0.0 || nranks < 1 {
            return None;
        }
        Some(size_bytes / time_us / 1e3 * self.bus_factor(nranks))
    }
}
