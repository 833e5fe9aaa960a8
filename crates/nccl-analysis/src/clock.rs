//! Turns a device's ticks into a host's nanoseconds, through syncs that hold both.
//!
//! A GPU's clock changes speed, so each interval between syncs has its own rate. It slows down while
//! idle, which makes the rate to the next sync too low for the busy part; the median rate is
//! therefore the least that is used. A host stamp can be stale, and so too early, which makes that
//! rate too high; it is therefore believed only as far as other intervals bear it out.
//!
//! ```
//! use nccl_analysis::clock::{Clock, Sync};
//!
//! let ticks = [0, 1_000_000, 2_000_000];
//! let syncs = [Sync { row: 0, ticks: 0, ns: 500 }, Sync { row: 2, ticks: 2_000_000, ns: 1_000_500 }];
//! let clock = Clock::fit(&syncs, |row| Some(ticks[row]), None).unwrap();
//! assert_eq!(clock.line_at(1).time(ticks[1]), 500_500);
//! ```

use std::ops::Range;

use crate::stats::quantile;

/// How old a stamp may be in the normal run of things.
const JITTER_NS: f64 = 20_000.0;
/// No clock runs this many times faster than both its usual and its stated rate.
const MOST_BOOST: f64 = 1.15;
/// How much two measurements of one speed differ. A GPU's speed steps are four times as large.
const SAME_SPEED: f64 = 1.002;
/// A disagreement beyond this is not put down to a stale stamp. Recorded ones are under 4 ms.
const MOST_STALE_NS: f64 = 50e6;
/// A counter this slow, such as AMD's, is no processor's clock and never changes speed.
const CONSTANT_GHZ: f64 = 0.1;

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
    /// Ticks a nanosecond, if both clocks moved forward.
    fn rate_to(&self, later: &Sync) -> Option<f64> {
        let (ticks, ns) = (gap(self.ticks, later.ticks), gap(self.ns, later.ns));
        (ticks > 0.0 && ns > 0.0).then(|| ticks / ns)
    }

    /// The rate that holds even if the later stamp is as old as is normal.
    fn least_rate_to(&self, later: &Sync) -> f64 {
        gap(self.ticks, later.ticks) / (gap(self.ns, later.ns).max(0.0) + JITTER_NS)
    }

    /// By how many nanoseconds the later stamp is earlier than a clock of this rate would have it.
    fn lead(&self, later: &Sync, ghz: f64) -> f64 {
        gap(self.ticks, later.ticks) / ghz - gap(self.ns, later.ns)
    }
}

#[inline(always)]
fn gap(from: i64, to: i64) -> f64 {
    to.saturating_sub(from) as f64
}

/// The conversion that holds from one sync to the next.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    anchor: Sync,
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
        self.anchor.ns.saturating_add((ns + 0.5_f64.copysign(ns)) as i64)
    }
}

/// The lines of one writer's records.
#[derive(Clone, Debug)]
pub struct Clock(Vec<Line>);

impl Clock {
    /// Fits syncs that are in row order. `ticks_at` gives a row's ticks, and `stated_ghz` is the rate
    /// that the device claims. `None` without a sync, or without any way to know the rate.
    pub fn fit(
        syncs: &[Sync],
        ticks_at: impl Fn(usize) -> Option<i64>,
        stated_ghz: Option<f64>,
    ) -> Option<Self> {
        let last_between = |from: &Sync, to: &Sync| {
            let last = (from.row..to.row).rev().take(8).filter_map(&ticks_at);
            last.filter(|&ticks| ticks <= to.ticks).fold(from.ticks, i64::max)
        };
        let usual = usual_rate(syncs, stated_ghz, last_between)?;
        let top = top_rate(syncs, usual, stated_ghz);
        let mut anchor = *syncs.first()?;
        let mut lines = Vec::with_capacity(syncs.len());
        // The first later sync with another stamp.
        let mut fresh = 0;
        for (index, next) in syncs.iter().enumerate().skip(1) {
            let steady = Line::new(anchor, usual);
            let last = last_between(&anchor, next);
            let (ticks, ns) = (gap(anchor.ticks, next.ticks), gap(anchor.ns, next.ns));
            // What a stale stamp takes from one interval, it gives to the next.
            let repaid = anchor.lead(next, usual) > 10.0 * JITTER_NS
                && syncs.get(index + 1).is_some_and(|to| anchor.lead(to, usual).abs() < JITTER_NS);
            let possible = anchor.rate_to(next).is_some_and(|rate| rate <= MOST_BOOST * top);
            if possible && !repaid && anchor.least_rate_to(next) <= top {
                // Just fast enough, if need be, for the last record to precede the next sync.
                let rate = usual.max(anchor.least_rate_to(next)).max(gap(anchor.ticks, last) / ns);
                lines.push(Line::new(anchor, rate));
                anchor = *next;
                continue;
            }
            // Either the stamp is stale, or the writer moved to a processor with other ticks. It is
            // stale if it precedes what came before it, and carrying on fits what comes after.
            fresh = fresh.max(index);
            fresh += syncs[fresh..].iter().take_while(|later| later.ns == next.ns).count();
            let early = next.ns <= syncs[index - 1].ns || next.ns < steady.time(last) || repaid;
            let fits = syncs.get(fresh).is_none_or(|later| steady.time(next.ticks) <= later.ns);
            if !(ticks > 0.0 && early && fits) {
                lines.push(steady);
                anchor = *next;
            }
        }
        lines.push(Line::new(anchor, usual));
        Some(Self(lines))
    }

    /// A clock that never changes its line.
    pub fn steady(line: Line) -> Self {
        Self(vec![line])
    }

    /// The first anchored row. Rows before it can only be extrapolated backwards.
    pub fn first_row(&self) -> usize {
        self.0[0].anchor.row
    }

    fn index_at(&self, row: usize) -> usize {
        self.0.partition_point(|line| line.anchor.row <= row).saturating_sub(1)
    }

    /// The line that holds at a row.
    pub fn line_at(&self, row: usize) -> Line {
        self.0[self.index_at(row)]
    }

    /// Splits `rows` into the stretches that share a line.
    pub fn stretches(&self, rows: Range<usize>) -> impl Iterator<Item = (Range<usize>, Line)> {
        let mut start = rows.start;
        (self.index_at(start)..self.0.len()).map_while(move |index| {
            let end = self.0.get(index + 1).map_or(rows.end, |next| next.anchor.row.min(rows.end));
            let stretch = std::mem::replace(&mut start, end)..end;
            (stretch.start < rows.end).then(|| (stretch, self.0[index]))
        })
    }
}

/// The rate while the device works: the median between neighbouring syncs, or else the stated one.
/// `last_between` gives the ticks of an interval's last record.
fn usual_rate(
    syncs: &[Sync],
    stated: Option<f64>,
    last_between: impl Fn(&Sync, &Sync) -> i64,
) -> Option<f64> {
    let mut fresh = syncs.to_vec();
    fresh.dedup_by_key(|sync| sync.ns);
    // A pause at the idle speed says nothing about the speed at work.
    let asleep = |from: &Sync, to: &Sync, rate: f64| {
        stated.is_some_and(|stated| stated > CONSTANT_GHZ && rate < stated / 2.0)
            && 2.0 * gap(from.ticks, last_between(from, to)) < gap(from.ticks, to.ticks)
    };
    let intervals = || {
        let all = fresh.windows(2).filter_map(|two| Some((two, two[0].rate_to(&two[1])?)));
        all.filter(|(two, rate)| !asleep(&two[0], &two[1], *rate))
    };
    let mut rates: Vec<f64> = intervals().map(|(_, rate)| rate).collect();
    if rates.len() >= 3 {
        return quantile(&mut rates, 0.5);
    }
    // One stale stamp would decide a median of so few. In a sum, the one in the middle cancels out.
    let (ticks, ns) = intervals().fold((0.0, 0.0), |(ticks, ns), (two, _)| {
        (ticks + gap(two[0].ticks, two[1].ticks), ns + gap(two[0].ns, two[1].ns))
    });
    let measured = (ns > 0.0).then(|| ticks / ns);
    let (Some(measured), Some(stated)) = (measured, stated) else { return measured.or(stated) };
    let leads = |ghz| intervals().map(move |(two, _)| two[0].lead(&two[1], ghz));
    let agreed = rates.len() == 2
        && ns > 50.0 * JITTER_NS
        && leads(measured).all(|lead| lead.abs() < JITTER_NS);
    let refuted = leads(stated).all(|lead| lead > MOST_STALE_NS)
        || leads(stated).all(|lead| lead < -MOST_STALE_NS);
    Some(if agreed || refuted { measured } else { stated })
}

/// The fastest that the clock is known to run. A stale stamp makes only one interval look fast, so
/// a boost counts where two in a row show it.
fn top_rate(syncs: &[Sync], usual: f64, stated: Option<f64>) -> f64 {
    if stated.is_some_and(|stated| stated <= CONSTANT_GHZ) {
        return usual;
    }
    let granted = stated.filter(|&stated| stated < 2.0 * usual).map_or(usual, |s| s.max(usual));
    let held = syncs.windows(3).map(|s| s[0].least_rate_to(&s[1]).min(s[1].least_rate_to(&s[2])));
    let held = held.filter(|&rate| rate > usual && rate <= MOST_BOOST * granted);
    // A clock that is seen to speed up may peak somewhat higher for a single interval.
    held.map(|rate| rate * SAME_SPEED + (rate - usual) / 2.0).fold(granted, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: i64 = 1_800_000_000_000_000_001;

    /// Launches of a sync and two events, at 0.1 and 0.9 of a millisecond, on a 2 GHz clock. `fault`
    /// may change each launch's ticks and stamp. Returns the errors of all events' times.
    fn errors(stated: Option<f64>, fault: impl Fn(i64, &mut i64, &mut i64)) -> Vec<i64> {
        let (mut syncs, mut ticks, mut truth) = (Vec::new(), Vec::new(), Vec::new());
        for launch in 0..12 {
            let (mut start, mut ns) = (launch * 2_000_000, EPOCH + launch * 1_000_000);
            truth.extend([ns, ns + 100_000, ns + 900_000]);
            fault(launch, &mut start, &mut ns);
            syncs.push(Sync { row: ticks.len(), ticks: start, ns });
            ticks.extend([start, start + 200_000, start + 1_800_000]);
        }
        let clock = Clock::fit(&syncs, |row| Some(ticks[row]), stated).unwrap();
        let rows = clock.stretches(0..ticks.len());
        let rows = rows.flat_map(|(rows, line)| rows.map(move |row| (row, line)));
        rows.map(|(row, line)| line.time(ticks[row]) - truth[row]).collect()
    }

    #[test]
    fn a_wrong_stated_rate_does_not_matter() {
        for stated in [None, Some(1.8), Some(0.025), Some(8.0)] {
            assert_eq!(errors(stated, |_, _, _| {}), [0; 36]);
        }
    }

    #[test]
    fn stale_and_repeated_stamps_are_bridged() {
        let stale = errors(Some(2.0), |launch, _, ns| *ns -= i64::from(launch == 5) * 400_000);
        assert_eq!(stale, [0; 36]);
        let stalled = |launch, _: &mut i64, ns: &mut i64| match launch {
            4..=6 => *ns = EPOCH + 3_000_000,
            10.. => *ns = EPOCH + 9_000_000,
            _ => {}
        };
        assert_eq!(errors(Some(2.0), stalled), [0; 36]);
    }

    #[test]
    fn slight_staleness_moves_a_launch_but_keeps_durations() {
        let found = errors(Some(2.0), |launch, _, ns| *ns -= i64::from(launch == 5) * 15_000);
        assert_eq!(found[12..21], [0, 0, 0, -15_000, -15_000, -15_000, 0, 0, 0]);
    }

    #[test]
    fn ticks_may_jump_between_launches() {
        let jump = |launch, ticks: &mut i64, _: &mut i64| *ticks += launch % 4 / 3 * 150_000_000;
        assert_eq!(errors(Some(2.0), jump), [0; 36]);
    }

    /// The durations of launches that start at these ticks and stamps, and last `busy` ticks each.
    fn durations(starts: &[(i64, i64)], busy: i64, stated: f64) -> Vec<i64> {
        let ticks: Vec<i64> = starts.iter().flat_map(|&(at, _)| [at, at + busy]).collect();
        let sync = |(n, &(ticks, ns)): (usize, _)| Sync { row: 2 * n, ticks, ns: EPOCH + ns };
        let syncs: Vec<Sync> = starts.iter().enumerate().map(sync).collect();
        let clock = Clock::fit(&syncs, |row| Some(ticks[row]), Some(stated)).unwrap();
        let time = |sync: &Sync, after| clock.line_at(sync.row).time(sync.ticks + after);
        syncs.iter().map(|sync| time(sync, busy) - time(sync, 0)).collect()
    }

    const MS: i64 = 1_000_000;

    #[test]
    fn a_stale_stamp_changes_no_duration_wherever_it_is() {
        for (ghz, count, busy) in [2.0, 0.1].into_iter().flat_map(|ghz| {
            [2_i64, 3, 4, 10]
                .into_iter()
                .flat_map(move |count| [(ghz, count, 5 * MS), (ghz, count, 14 * MS)])
        }) {
            let ticks = |ns: i64| (ns as f64 * ghz).round() as i64;
            for (stale, by) in (0..count).flat_map(|n| [(n, 3 * MS / 2), (n, 9 * MS)]) {
                let start = |n| (ticks(n * 15 * MS), n * 15 * MS - i64::from(n == stale) * by);
                let found = durations(&(0..count).map(start).collect::<Vec<_>>(), ticks(busy), ghz);
                assert_eq!(found, vec![busy; count as usize], "{ghz} GHz, stamp {stale} by {by}");
            }
        }
    }

    #[test]
    fn pauses_at_idle_speed_do_not_stretch_the_work() {
        let starts: Vec<_> = (0..10).map(|n| (n * 347 * MS, n * 1001 * MS)).collect();
        assert_eq!(durations(&starts, 2 * MS, 2.0), [MS; 10]);
    }

    #[test]
    fn syncs_overrule_the_rate_file_of_a_constant_clock() {
        for (count, apart) in [(10, 10 * MS), (3, 10 * MS), (2, 1000 * MS)] {
            for (ns_per_tick, stated) in [(10, 0.025), (40, 0.1)] {
                let starts: Vec<_> =
                    (0..count).map(|n| (n * apart / ns_per_tick, n * apart)).collect();
                assert_eq!(durations(&starts, MS / ns_per_tick, stated), vec![MS; count as usize]);
            }
        }
    }

    #[test]
    fn one_sync_needs_a_stated_rate() {
        let syncs = [Sync { row: 1, ticks: 100, ns: EPOCH }];
        assert!(Clock::fit(&syncs, |_| None, None).is_none());
        assert_eq!(Clock::fit(&syncs, |_| None, Some(2.0)).unwrap().line_at(0).time(0), EPOCH - 50);
    }
}
