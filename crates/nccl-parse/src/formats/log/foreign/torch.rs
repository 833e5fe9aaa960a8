//! The errors that PyTorch's distributed C++ code logs, such as its watchdog's and its heartbeat
//! monitor's. They go to `warnings`.

use std::sync::LazyLock;

use regex::Regex;

use super::line::ForeignLine;
use super::reader::Reader;
use super::rows::{Byline, Warning};
use crate::format::{Claim, Output};
use crate::text::number::unsigned;
use crate::text::pattern::{first_group, pattern};

/// `[E1229 22:16:22.662907813 ProcessGroupNCCL.cpp:612]`, or older, or as glog writes it.
static HEAD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:\[[EF] |\[?[EF][0-9]{3,8} [0-9:.]+ +(?:[0-9]+ )?)",
        r"(?<place>(?:ProcessGroup|TCPStore|NCCL|FlightRecorder|socket)[A-Za-z]*\.[ch]pp:[0-9]+)\]",
    ))
});
/// These count without a head too, since exceptions repeat them.
static WATCHDOG: LazyLock<Regex> = LazyLock::new(|| {
    pattern("Watchdog caught collective operation timeout|[Ll]ast enqueued NCCL work")
});

pub(super) struct Errors;

impl Reader for Errors {
    fn hints(&self) -> &'static [&'static str] {
        &[".cpp:", ".hpp:", "Watchdog caught", "enqueued NCCL work"]
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let head = line.find(&HEAD);
        if head.is_none() && !is_watchdogs(line) {
            return Claim::Declined;
        }
        let warning = Warning {
            origin: "torch",
            place: head.as_ref().and_then(|head| head.group("place")),
            process_group: process_group(line.text),
            message: head.as_ref().map_or(line.text, |head| head.text),
        };
        warning.write(&byline(line), output);
        Claim::Taken
    }
}

pub(super) fn is_watchdogs(line: &ForeignLine) -> bool {
    line.find(&WATCHDOG).is_some()
}

/// The line's byline, with the rank that its text gives where no prefix does.
pub(super) fn byline(line: &ForeignLine) -> Byline {
    let mut byline = line.byline();
    byline.writer.rank = byline.writer.rank.or_else(|| global_rank(line.text));
    byline
}

fn global_rank(text: &str) -> Option<i64> {
    static GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[PG (?:ID )?([0-9]+)"));
    static RANK_IN_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\[ ]Rank ([0-9]+)\]"));
    // `Rank R` counts within its process group, which is the world only for the first one.
    match first_group(&GROUP, text) {
        None | Some("0") => unsigned(first_group(&RANK_IN_GROUP, text)?),
        Some(_) => None,
    }
}

/// The group's name, which all its ranks share. Its `ID` only counts the groups of one process.
pub(super) fn process_group(text: &str) -> Option<&str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r" PG GUID ([0-9A-Za-z_]+)[( ]"));
    first_group(&NAME, text)
}
