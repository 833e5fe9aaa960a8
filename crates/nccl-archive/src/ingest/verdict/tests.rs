//! Verdicts on synthetic texts, with no storage behind them.

use std::io;

use super::*;
use crate::archive::ledger::Launches;
use crate::digest::{Digest, Digesting};

const HEADER: &str = "# start\n# sizes\n# rank 0\n# rank 1\n";
const HEADER_LINES: i64 = 4;
const DAY: i64 = 86_400;
const THIS_RUN: i64 = -1;

/// Gives the same answers about every file. `start` is `None` where the file cannot be read.
#[derive(Clone, Copy)]
struct Answers {
    start: Option<Start>,
    presence: Presence,
}

const CONFIRMING: Answers =
    Answers { start: Some(Start::Same { lines: HEADER_LINES }), presence: Presence::Gone };

impl Probe for Answers {
    fn compare_start(&self, _: &Digest) -> io::Result<Start> {
        self.start.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn presence_of(&self, _: &Record) -> Presence {
        self.presence
    }
}

/// A launch that printed the header and then `rows`.
fn log(file_id: i64, location: &str, modified_s: i64, rows: &str) -> Record {
    let text = format!("{HEADER}{rows}");
    let mut content = Digesting::new(text.as_bytes());
    io::copy(&mut content, &mut io::sink()).expect("memory can be read");
    let measured = !rows.is_empty();
    Record {
        file_id,
        run: file_id,
        holder: Some(file_id),
        location: location.to_owned(),
        size: text.len() as i64,
        modified_us: Some(modified_s * 1_000_000),
        measured,
        digest: Some(content.finish()),
        launches: Launches { any: true, first_measured: measured.then_some(1) },
        ..Record::default()
    }
}

fn verdict(archived: &[&Record], new: &Record, answers: Answers) -> Verdict {
    judge(archived, &[Candidate { record: new, probe: &answers }], THIS_RUN, None).remove(0)
}

fn replaces(old: &Record, kinship: Kinship) -> Verdict {
    Verdict::Replace(Replacement::of(old, kinship))
}

#[test]
fn rows_give_way_only_to_a_comparison_that_confirms() {
    let old = log(1, "/a", 0, "1\n");
    for (location, kinship) in [("/a", Kinship::GrownInPlace), ("/b", Kinship::GrownElsewhere)] {
        let new = log(2, location, DAY, "1\n2\n");
        assert_eq!(verdict(&[&old], &new, CONFIRMING), replaces(&old, kinship));
        for start in [None, Some(Start::Different)] {
            assert_eq!(verdict(&[&old], &new, Answers { start, ..CONFIRMING }), Verdict::Add);
        }
    }
}

#[test]
fn a_file_that_stays_keeps_its_rows_beside_a_longer_one() {
    let (part, all) = (log(1, "/a", 0, "1\n"), log(2, "/all", 1, "1\n2\n"));
    let answers = Answers { presence: Presence::There, ..CONFIRMING };
    assert_eq!(verdict(&[&part], &all, answers), Verdict::Add);
}

#[test]
fn a_log_succeeds_itself_ahead_of_its_copy() {
    let old = log(1, "/b", 0, "1\n");
    let (copy, grown) = (log(2, "/a", 1, "1\n2\n"), log(3, "/b", 1, "1\n2\n"));
    let candidates = [&copy, &grown].map(|record| Candidate { record, probe: &CONFIRMING });
    let expected = [Verdict::Add, replaces(&old, Kinship::GrownInPlace)];
    assert_eq!(judge(&[&old], &candidates, THIS_RUN, None), expected);
}

#[test]
fn a_shorter_file_is_an_earlier_state_only_if_it_is_older() {
    let old = log(1, "/a", DAY, "1\n2\n");
    for (location, rows) in [("/a", ""), ("/a", "1\n"), ("/b", "1\n")] {
        let (newer, older) = (log(2, location, DAY + 1, rows), log(2, location, DAY - 1, rows));
        assert_eq!(verdict(&[&old], &newer, CONFIRMING), Verdict::Add);
        assert_eq!(
            verdict(&[&old], &older, CONFIRMING),
            Verdict::Repeats { holder: 1, likeness: Likeness::EarlierState }
        );
    }
}

#[test]
fn a_hang_from_another_place_or_night_is_no_earlier_state() {
    let passed = log(1, "/a", DAY, "1\n");
    for hang in [log(2, "/b", DAY - 1, ""), log(2, "/a", 0, ""), log(2, "/a", DAY, "")] {
        assert_eq!(verdict(&[&passed], &hang, CONFIRMING), Verdict::Add);
    }
}

#[test]
fn a_header_goes_on_soon_or_has_hung() {
    let header = log(1, "/a", 0, "");
    let soon = log(2, "/a", 60, "1\n");
    assert_eq!(verdict(&[&header], &soon, CONFIRMING), replaces(&header, Kinship::GrownInPlace));
    assert_eq!(verdict(&[&header], &log(2, "/a", DAY, "1\n"), CONFIRMING), Verdict::Add);
}

#[test]
fn a_launch_may_be_appended_to_a_hang_at_any_time() {
    let hang = log(1, "/a", 0, "");
    let mut both = log(2, "/a", DAY, &format!("{HEADER}1\n"));
    both.launches.first_measured = Some(HEADER_LINES + 1);
    assert_eq!(verdict(&[&hang], &both, CONFIRMING), replaces(&hang, Kinship::GrownInPlace));
}

#[test]
fn only_the_latest_of_equal_headers_goes_on() {
    let (hang, header) = (log(1, "/a", 0, ""), log(2, "/a", 100, ""));
    let found = verdict(&[&hang, &header], &log(3, "/a", 160, "1\n"), CONFIRMING);
    assert_eq!(found, replaces(&header, Kinship::GrownInPlace));
}

#[test]
fn a_time_told_more_finely_makes_no_new_file() {
    let old = log(1, "/a", 1, "");
    let new = Record { modified_us: Some(1_250_000), ..log(2, "/a", 1, "") };
    let answers = Answers { presence: Presence::There, ..CONFIRMING };
    assert_eq!(
        verdict(&[&old], &new, answers),
        Verdict::Repeats { holder: 1, likeness: Likeness::Copy }
    );
}

#[test]
fn a_reparse_that_cannot_read_a_file_leaves_its_rows() {
    let old = log(1, "/a", 0, "1\n");
    let unreadable = Record { failed: true, digest: None, ..old.clone() };
    let candidates = [&unreadable, &old].map(|record| Candidate { record, probe: &CONFIRMING });
    let found = judge(&[&old], &candidates, THIS_RUN, Some(&HashSet::from([1])));
    assert_eq!(found, [Verdict::Known(1), replaces(&old, Kinship::SameContent)]);
}
