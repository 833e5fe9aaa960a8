//! A moment on both clocks, the arithmetic between two such moments, and a line through one.

/// How old a stamp may be in the normal run of things.
pub(super) const JITTER_NS: f64 = 20_000.0;

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Sync {
    /// The first row that it anchors.
    pub row: usize,
    /// The device's reading.
    pub ticks: i64,
    /// The host's reading.
    pub ns: i64,
}

impl Sync {
    pub(super) fn ticks_to(&self, later: &Sync) -> f64 {
        gap(self.ticks, later.ticks)
    }

    pub(super) fn ns_to(&self, later: &Sync) -> f64 {
        gap(self.ns, later.ns)
    }

    /// The rate, if both clocks moved forward.
    pub(super) fn rate_to(&self, later: &Sync) -> Option<f64> {
        let ticks = self.ticks_to(later);
        let ns = self.ns_to(later);
        (ticks > 0.0 && ns > 0.0).then(|| ticks / ns)
    }

    /// The rate that holds even if the later stamp is as old as is normal.
    pub(super) fn least_rate_to(&self, later: &Sync) -> f64 {
        self.ticks_to(later) / (self.ns_to(later).max(0.0) + JITTER_NS)
    }

    /// By how many nanoseconds the later stamp is earlier than a clock of this rate would have it.
    pub(super) fn lead_ns(&self, later: &Sync, ghz: f64) -> f64 {
        self.ticks_to(later) / ghz - self.ns_to(later)
    }
}

/// The difference of two readings. It is taken before the conversion, which would lose digits.
#[inline(always)]
pub(super) fn gap(from: i64, to: i64) -> f64 {
    to.saturating_sub(from) as f64
}

/// The conversion that holds from one sync to the next.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub(super) anchor: Sync,
    ns_per_tick: f64,
}

impl Line {
    /// A line through `anchor`, at so many ticks a nanosecond.
    pub fn new(anchor: Sync, ghz: f64) -> Self {
        Self { anchor, ns_per_tick: 1.0 / ghz }
    }

    /// The host's time. Only the distance from the anchor is a float, so no nanosecond is lost.
    #[inline(always)]
    pub fn time(&self, ticks: i64) -> i64 {
        let ns = gap(self.anchor.ticks, ticks) * self.ns_per_tick;
        let rounded = (ns + 0.5_f64.copysign(ns)) as i64;
        self.anchor.ns.saturating_add(rounded)
    }
}
