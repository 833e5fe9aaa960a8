//! Tells a launch's collective and rank count from its rows.
//!
//! Each collective leaves a signature in the labels, in size ÷ count and in busbw ÷ algbw. Those
//! that the rows contradict are struck out, and an answer is given only if one is left.

use nccl_analysis::Collective::{
    self, AllGather, AllReduce, AllReduceBias, Alltoall, Alltoallv, Broadcast, Gather, Hypercube,
    Reduce, ReduceScatter, Scatter, Sendrecv,
};

use super::devices::Extent;
use super::launch::Launch;
use super::layout::Layout;
use super::row::{Check, Half, Row, bandwidth_rounding};

/// The collective in a program's name, such as `./build/all_reduce_perf_mpi`.
pub(super) fn from_program(path: &str) -> Option<&str> {
    let program = path.rsplit('/').next()?;
    let suffix = memchr::memmem::find(program.as_bytes(), b"_perf");
    let stem = &program[..suffix.unwrap_or(program.len())];
    if let Some(known) = Collective::from_name(stem) {
        return Some(known.name());
    }
    let ending_alike = Collective::measured().map(Collective::name).filter(|name| {
        stem.strip_suffix(name).is_some_and(|lead| lead.is_empty() || lead.ends_with(['_', '-']))
    });
    ending_alike
        .max_by_key(|name| name.len())
        .or((suffix.is_some() && !stem.is_empty()).then_some(stem))
}

/// Whether nccl-tests cannot check this collective's in-place results.
pub(super) fn in_place_unchecked(collective: Collective) -> bool {
    matches!(collective, Alltoall | Alltoallv | Sendrecv)
}

pub(super) struct Evidence<'a> {
    /// The row with the highest bandwidth, whose ratios have the most digits.
    row: &'a Row,
    half: &'a Half,
    layout: Option<Layout>,
    rccl: bool,
}

/// The collective, and the rank count where the rows overrule the device list.
#[derive(Default)]
pub(super) struct Verdict {
    pub collective: Option<Collective>,
    pub nranks: Option<i64>,
    pub contradicts_list: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(launch: &'a Launch) -> Option<Self> {
        let measured = launch.rows.iter().filter_map(|row| Some((row, row.halves().next()?)));
        let usable = measured.filter(|(_, half)| half.algbw.is_finite() && half.busbw.is_finite());
        let (row, half) = usable.max_by(|(row, half), (other_row, other_half)| {
            half.algbw.total_cmp(&other_half.algbw).then(row.size.cmp(&other_row.size))
        })?;
        Some(Self { row, half, layout: launch.layout, rccl: launch.rccl })
    }

    /// Tries each rank count that has some support, and then none, until a collective fits.
    pub fn judge(&self, named: Option<Collective>, extent: Extent) -> Verdict {
        let fitting = |nranks: Option<i64>| -> Vec<Collective> {
            let is_plausible = |&collective: &Collective| {
                named.map_or_else(|| self.labels_fit(collective), |named| named == collective)
            };
            Collective::measured()
                .filter(is_plausible)
                .filter(|&collective| self.numbers_fit(collective, nranks))
                .collect()
        };
        let counted = self.row.shares().filter(|&shares| shares > 1);
        // A suggested count is believed only if the rows would have refuted its neighbours.
        let confirmed =
            extent.suggested.filter(|&nranks| fitting(Some(nranks.saturating_add(1))).is_empty());
        let attempts =
            [extent.nranks, counted, confirmed].into_iter().flatten().map(Some).chain([None]);
        for nranks in attempts {
            let candidates = fitting(nranks);
            if !candidates.is_empty() {
                let collective = (candidates.len() == 1).then(|| candidates[0]);
                let contradicts_list = extent.nranks.is_some() && nranks != extent.nranks;
                return Verdict { collective, nranks, contradicts_list };
            }
        }
        Verdict { collective: named, nranks: extent.nranks, contradicts_list: false }
    }

    fn labels_fit(&self, collective: Collective) -> bool {
        let Some(layout) = self.layout else {
            return collective != AllReduceBias && collective != Alltoallv;
        };
        if layout.is_untyped {
            // These are all that mscclpp-test has.
            return matches!(collective, AllReduce | AllGather | Alltoall | Sendrecv);
        }
        let reduces = matches!(collective, AllReduce | Reduce | ReduceScatter);
        let redop_fits = match self.row.redop.as_deref() {
            Some("none") => !reduces && !matches!(collective, Hypercube | Alltoallv),
            Some(_) => reduces || (collective == Sendrecv && layout.counts_wrong),
            // NVIDIA's alltoallv is new enough to name itself.
            None if layout.counts_wrong => !reduces && (collective != Alltoallv || self.rccl),
            // Only its heading tells a blank cell from no column.
            None if layout.is_inferred => !reduces && collective != Alltoallv,
            None if layout.redop => collective == Alltoall,
            None if layout.v1 => matches!(collective, AllGather | Broadcast),
            None => !reduces && !matches!(collective, Alltoall | Alltoallv | AllReduceBias),
        };
        let rooted = matches!(collective, Reduce | Broadcast | Gather | Scatter);
        let check_fits = match (&self.row.out_of_place, &self.row.in_place) {
            (Some(out_of_place), Some(in_place)) if out_of_place.check != Check::Unchecked => {
                match in_place.check {
                    Check::Unchecked => in_place_unchecked(collective),
                    // Before `none` was printed, those in-place checks gave a meaningless number.
                    Check::Wrong(_) if self.row.redop.is_some() => !in_place_unchecked(collective),
                    _ => true,
                }
            }
            _ => true,
        };
        // `all_reduce_bias` is known only by its name.
        collective != AllReduceBias
            && redop_fits
            && check_fits
            && rooted == self.row.root.is_some_and(|root| root >= 0)
    }

    /// With `None`, whether some rank count fits.
    fn numbers_fit(&self, collective: Collective, nranks: Option<i64>) -> bool {
        let shares = self.row.shares().filter(|_| collective != Alltoallv);
        let Some(nranks) = nranks.or(shares.filter(|_| collective.counts_per_peer())) else {
            // The rank counts on either side of the one that the ratio points to, and a vast one.
            let others_share = self.half.busbw / self.half.algbw / collective.bus_factor(i64::MAX);
            let nearest = (1.0 / (1.0 - others_share)).clamp(1.0, 1e9) as i64;
            let counts = [nearest.max(1), nearest + 1, 1 << 30];
            return counts.into_iter().any(|nranks| self.numbers_fit(collective, Some(nranks)));
        };
        let expected_shares = if collective.counts_per_peer() { nranks } else { 1 };
        if shares.is_some_and(|shares| shares != expected_shares) {
            return false;
        }
        let others_share = AllGather.bus_factor(nranks);
        let is_old_table = self.layout.is_some_and(|layout| !layout.counts_wrong);
        // These leave a rank's own share out of algbw already.
        let is_net_of_own_share =
            || self.ratio_is(1.0) && self.half.algbw_is(others_share, self.row.size);
        match collective {
            Hypercube => nranks.count_ones() == 1 && is_net_of_own_share(),
            AllGather | ReduceScatter if is_old_table => {
                self.ratio_is(others_share) || is_net_of_own_share()
            }
            _ => self.ratio_is(collective.bus_factor(nranks)),
        }
    }

    fn ratio_is(&self, factor: f64) -> bool {
        let Half { algbw, busbw, .. } = *self.half;
        (busbw - factor * algbw).abs()
            <= bandwidth_rounding(busbw) + factor * bandwidth_rounding(algbw)
    }
}
