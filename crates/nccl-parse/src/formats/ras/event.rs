//! The events that `ncclras -m` prints as they happen. They belong to no report.

use std::sync::LazyLock;

use regex::Regex;

use super::rows::{mark_as_ras, timestamp};
use super::text_grammar::Process;
use crate::format::{Claim, Output};
use crate::table::RasRow;
use crate::text::pattern::pattern;

static EVENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[([0-9-]{10} [0-9:]{8})\] +(PEER_[A-Z_]+): *(.*)"));

/// Reads `[TIME] PEER_DEAD: Process …`.
pub(super) fn read_line(text: &str, line: i64, output: &mut Output) -> Claim {
    let after_time = text.get("[2026-01-28 01:07:02]".len()..);
    if !after_time.is_some_and(|rest| rest.starts_with(" PEER_")) {
        return Claim::Declined;
    }
    let Some(groups) = EVENT.captures(text) else { return Claim::Declined };
    let (_, [time, name, subject]) = groups.extract();
    let Some(process) = Process::parse(subject) else { return Claim::Declined };
    write(name, time, process, line, output);
    Claim::Taken
}

pub(super) fn write(name: &str, time: &str, process: Process, line: i64, output: &mut Output) {
    mark_as_ras(output);
    output.sink.push(process.onto(RasRow {
        line: Some(line),
        local_time: timestamp(time),
        kind: Some("event"),
        ranks: Some(1),
        state: (name == "PEER_DEAD").then_some("dead"),
        message: Some(name),
        ..RasRow::default()
    }));
}
