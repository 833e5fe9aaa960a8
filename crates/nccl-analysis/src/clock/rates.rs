//! The two rates that a writer's syncs are judged by: its usual one, and the highest it is known to
//! reach. The *stated* rate is what the device claims, which is often wrong.

use super::sync::{JITTER_NS, Sync, gap};
use crate::stats::quantile;

/// No clock runs this many times faster than both its usual and its stated rate.
pub(super) const MOST_BOOST: f64 = 1.15;
/// How much two measurements of one speed differ. A GPU's speed steps are four times as large.
const SAME_SPEED: f64 = 1.002;
/// A disagreement beyond this is not put down to a stale stamp. Recorded ones are under 4 ms.
const MOST_STALE_NS: f64 = 50e6;
/// A counter this slow, such as AMD's, is no processor's clock and never changes speed.
const CONSTANT_GHZ: f64 = 0.1;

/// Neighbouring syncs between which both clocks moved forward.
struct Interval {
    from: Sync,
    to: Sync,
    rate: f64,
}

/// The rate while the device works: the median between neighbouring syncs, or else the stated one.
/// `last_ticks_between` gives the ticks of an interval's last record.
pub(super) fn usual_rate(
    syncs: &[Sync],
    stated: Option<f64>,
    last_ticks_between: impl Fn(&Sync, &Sync) -> i64,
) -> Option<f64> {
    // A pause at the idle speed says nothing about the speed at work.
    let is_pause = |interval: &Interval| {
        let Interval { from, to, rate } = interval;
        let is_slow = stated.is_some_and(|stated| stated > CONSTANT_GHZ && *rate < stated / 2.0);
        is_slow && 2.0 * gap(from.ticks, last_ticks_between(from, to)) < from.ticks_to(to)
    };
    let mut fresh_syncs = syncs.to_vec();
    fresh_syncs.dedup_by_key(|sync| sync.ns);
    let intervals = || {
        let all = fresh_syncs
            .array_windows()
            .filter_map(|&[from, to]| Some(Interval { from, to, rate: from.rate_to(&to)? }));
        all.filter(|interval| !is_pause(interval))
    };
    let mut rates: Vec<f64> = intervals().map(|interval| interval.rate).collect();
    if rates.len() >= 3 {
        return quantile(&mut rates, 0.5);
    }
    rate_from_few(&intervals().collect::<Vec<_>>(), stated)
}

/// One stale stamp would decide a median of so few. In a sum, the one in the middle cancels out.
fn rate_from_few(intervals: &[Interval], stated: Option<f64>) -> Option<f64> {
    if intervals.is_empty() {
        return stated;
    }
    let ticks: f64 = intervals.iter().map(|interval| interval.from.ticks_to(&interval.to)).sum();
    let ns: f64 = intervals.iter().map(|interval| interval.from.ns_to(&interval.to)).sum();
    let measured = ticks / ns;
    let Some(stated) = stated else { return Some(measured) };
    let leads = |ghz| intervals.iter().map(move |Interval { from, to, .. }| from.lead_ns(to, ghz));
    let intervals_agree = intervals.len() == 2
        && ns > 50.0 * JITTER_NS
        && leads(measured).all(|lead| lead.abs() < JITTER_NS);
    let stated_is_refuted = leads(stated).all(|lead| lead > MOST_STALE_NS)
        || leads(stated).all(|lead| lead < -MOST_STALE_NS);
    Some(if intervals_agree || stated_is_refuted { measured } else { stated })
}

/// The fastest that the clock is known to run. A stale stamp makes only one interval look fast, so
/// a boost counts where two in a row show it.
pub(super) fn top_rate(syncs: &[Sync], usual: f64, stated: Option<f64>) -> f64 {
    let granted = match stated {
        Some(stated) if stated <= CONSTANT_GHZ => return usual,
        Some(stated) if stated < 2.0 * usual => stated.max(usual),
        _ => usual,
    };
    let mut top = granted;
    for [first, second, third] in syncs.array_windows() {
        let sustained = first.least_rate_to(second).min(second.least_rate_to(third));
        if sustained > usual && sustained <= MOST_BOOST * granted {
            // A clock that is seen to speed up may peak somewhat higher for a single interval.
            let peak = sustained * SAME_SPEED + (sustained - usual) / 2.0;
            top = top.max(peak);
        }
    }
    top
}
