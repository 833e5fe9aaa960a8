//! The one list of NCCL's operations: how each is spelt, what it takes, and the traffic it causes.
//!
//! nccl-tests and NCCL's logs know overlapping parts of the list, under different spellings, so each
//! has its own way in: [`Collective::from_name`] and [`Collective::from_logged`].

use strum::{EnumString, IntoStaticStr, VariantArray};

/// An operation that nccl-tests or rccl-tests measures, or that NCCL or RCCL logs.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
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
    /// Only in logs: nccl-tests measures it together with `Recv`, as `Sendrecv`.
    Send,
    /// Only in logs.
    Recv,
    /// Only in logs, like the two after it. They are *one-sided*: the peer makes no matching call.
    PutSignal,
    Signal,
    WaitSignal,
}

/// The spellings in logs. The search is linear, so the commonest come first.
const LOGGED: [(&str, Collective); 15] = [
    ("AllReduce", Collective::AllReduce),
    ("AllGather", Collective::AllGather),
    ("ReduceScatter", Collective::ReduceScatter),
    ("Send", Collective::Send),
    ("Recv", Collective::Recv),
    ("Broadcast", Collective::Broadcast),
    ("Reduce", Collective::Reduce),
    ("AllToAll", Collective::Alltoall),
    ("AllToAllPivot", Collective::Alltoall),
    ("AllToAllv", Collective::Alltoallv),
    ("Gather", Collective::Gather),
    ("Scatter", Collective::Scatter),
    ("PutSignal", Collective::PutSignal),
    ("Signal", Collective::Signal),
    ("WaitSignal", Collective::WaitSignal),
];

impl Collective {
    /// The operations that nccl-tests or rccl-tests has a program for, in alphabetical order.
    pub fn measured() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied().filter(|collective| collective.is_measured())
    }

    fn is_measured(self) -> bool {
        !self.is_point_to_point()
    }

    /// Whether a call concerns one peer, so that a communicator's ranks need not all make it.
    #[inline]
    pub fn is_point_to_point(self) -> bool {
        matches!(self, Self::Send | Self::Recv | Self::PutSignal | Self::Signal | Self::WaitSignal)
    }

    /// The spelling used in every table.
    #[inline]
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Reads the name of a [measured](Self::measured) operation, in any letter case, with or without
    /// underscores: `AllReduce`, `all_reduce`.
    pub fn from_name(name: &str) -> Option<Self> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
        }
        match name.parse::<Self>() {
            Ok(exact) => exact.is_measured().then_some(exact),
            Err(_) => Self::measured().find(|known| letters(known.name()).eq(letters(name))),
        }
    }

    /// Reads the name in a log's line, in any letter case. `None` for one that NCCL has added since.
    #[inline]
    pub fn from_logged(name: &str) -> Option<Self> {
        let exact = LOGGED.iter().find(|(spelling, _)| *spelling == name);
        let in_any_case =
            || LOGGED.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(name));
        exact.or_else(in_any_case).map(|&(_, collective)| collective)
    }

    /// Whether it combines the ranks' values, so that a call's reduction operator means something.
    #[inline]
    pub fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::AllReduceBias | Self::Reduce | Self::ReduceScatter)
    }

    /// Whether a call's `root` means something. For a point-to-point call it is the peer.
    #[inline]
    pub fn has_root(self) -> bool {
        self.is_point_to_point()
            || matches!(self, Self::Broadcast | Self::Gather | Self::Reduce | Self::Scatter)
    }

    /// Whether the element count in nccl-tests' table is one peer's share, so that the size is
    /// `nranks` times as large.
    #[inline]
    pub fn counts_per_peer(self) -> bool {
        matches!(
            self,
            Self::AllGather
                | Self::Alltoall
                | Self::Alltoallv
                | Self::Gather
                | Self::Hypercube
                | Self::ReduceScatter
                | Self::Scatter
        )
    }

    /// The size as nccl-tests counts it, from the bytes that a logged call names. `None` if that
    /// needs the rank count and there is none, or if it overflows.
    #[inline]
    pub fn size_of_call(self, bytes: i64, nranks: Option<i64>) -> Option<i64> {
        // The peers of an alltoallv get unequal shares, so a call has no one share to multiply.
        if self.counts_per_peer() && self != Self::Alltoallv {
            bytes.checked_mul(nranks?)
        } else {
            Some(bytes)
        }
    }

    /// Bytes that cross a rank's link for each byte of the message.
    pub fn bus_factor(self, nranks: i64) -> f64 {
        let share_of_others = (nranks as f64 - 1.0) / nranks as f64;
        match self {
            Self::AllReduce | Self::AllReduceBias => 2.0 * share_of_others,
            Self::Broadcast | Self::Reduce | Self::Sendrecv => 1.0,
            _ if self.is_point_to_point() => 1.0,
            _ => share_of_others,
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

#[cfg(test)]
mod tests {
    use super::Collective;

    #[test]
    fn each_source_has_its_own_names() {
        assert_eq!(Collective::from_name("ALLREDUCE_bias"), Some(Collective::AllReduceBias));
        assert_eq!(Collective::from_name("send"), None);
        assert_eq!(Collective::from_logged("Send").map(Collective::name), Some("send"));
        assert_eq!(Collective::from_logged("AlltoAll").map(Collective::name), Some("alltoall"));
        assert_eq!(Collective::from_logged("Hypercube"), None);
    }

    #[test]
    fn a_share_is_multiplied_by_the_ranks() {
        assert_eq!(Collective::AllGather.size_of_call(16, Some(4)), Some(64));
        assert_eq!(Collective::AllGather.size_of_call(16, None), None);
        assert_eq!(Collective::AllReduce.size_of_call(16, None), Some(16));
        assert_eq!(Collective::Alltoallv.size_of_call(16, Some(4)), Some(16));
    }
}
