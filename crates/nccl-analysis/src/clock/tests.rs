//! Synthetic clocks with known times, and the faults that real dumps show.

use super::fit::Clock;
use super::sync::Sync;

const EPOCH: i64 = 1_800_000_000_000_000_001;

/// Launches of a sync and two events, at 0.1 and 0.9 of a millisecond, on a 2 GHz clock. `fault`
/// may change each launch's ticks and stamp. Returns the errors of all events' times.
fn errors(stated: Option<f64>, fault: impl Fn(i64, &mut i64, &mut i64)) -> Vec<i64> {
    let mut syncs = Vec::new();
    let mut ticks = Vec::new();
    let mut truth = Vec::new();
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

fn sixth_stamp_stale_by(age_ns: i64) -> impl Fn(i64, &mut i64, &mut i64) {
    move |launch, _, ns| {
        if launch == 5 {
            *ns -= age_ns;
        }
    }
}

#[test]
fn a_wrong_stated_rate_does_not_matter() {
    for stated in [None, Some(1.8), Some(0.025), Some(8.0)] {
        assert_eq!(errors(stated, |_, _, _| {}), [0; 36]);
    }
}

#[test]
fn stale_and_repeated_stamps_are_bridged() {
    let stale = errors(Some(2.0), sixth_stamp_stale_by(400_000));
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
    let errors_ns = errors(Some(2.0), sixth_stamp_stale_by(15_000));
    assert_eq!(errors_ns[12..21], [0, 0, 0, -15_000, -15_000, -15_000, 0, 0, 0]);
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
    for ghz in [2.0, 0.1] {
        for launches in [2, 3, 4, 10] {
            for busy_ns in [5 * MS, 14 * MS] {
                assert_durations_survive_each_stale_stamp(ghz, launches, busy_ns);
            }
        }
    }
}

fn assert_durations_survive_each_stale_stamp(ghz: f64, launches: usize, busy_ns: i64) {
    let ticks = |ns: i64| (ns as f64 * ghz).round() as i64;
    for stale in 0..launches {
        for age_ns in [3 * MS / 2, 9 * MS] {
            let times = (0..launches).map(|launch| launch as i64 * 15 * MS);
            let mut starts: Vec<_> = times.map(|ns| (ticks(ns), ns)).collect();
            starts[stale].1 -= age_ns;
            let case = format!("{ghz} GHz, stamp {stale} by {age_ns}");
            assert_eq!(durations(&starts, ticks(busy_ns), ghz), vec![busy_ns; launches], "{case}");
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
            let starts: Vec<_> = (0..count).map(|n| (n * apart / ns_per_tick, n * apart)).collect();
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
