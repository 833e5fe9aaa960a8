//! Warnings of NCCL, time-outs of PyTorch's watchdog, and Slurm's kill lines.

use std::sync::LazyLock;

use regex::Regex;

use super::comms::Comms;
use super::{Message, Source, row};
use crate::format::{Kind, Output};
use crate::table::WarningRow;
use crate::text::Piece;
use crate::text::number::{local_time, unsigned};

pub(super) fn nccl(message: Message, comms: &Comms, output: &mut Output) {
    let place =
        message.record.head.split(' ').rfind(|word| word.contains(':') && word.contains('.'));
    output.sink.push(row!(WarningRow from message.source;
        origin: Some("nccl"),
        rank: comms.rank_of(message.process, message.record.device()),
        local_time: message.local_time(),
        place,
        message: Some(message.text),
    ));
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

/// Says whether the line was PyTorch's or Slurm's. Slurm's words look like prefixes, so it takes the
/// whole `line`.
pub(super) fn launcher(piece: Piece, line: &str, source: Source, output: &mut Output) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"Watchdog caught collective operation timeout|[Ll]ast enqueued NCCL work",
            r"|(?:slurmstepd\S* )?error: (?:\*\*\* (?:JOB|STEP) |Detected [0-9]+ oom)|srun: error: \S+: tasks? [0-9]",
        ))
    });
    static RANK: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\[ ]Rank ([0-9]+)\]"));
    static GLOBAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[rank([0-9]+)\]:"));
    static GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[PG (?:ID )?([0-9]+)"));
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r" ON (\S+) CANCELLED|^srun: error: (\S+): "));
    static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r" AT ([0-9-]{10})T([0-9:]{8})"));
    let Some(found) = ANY.find(line) else { return false };
    output.kind.get_or_insert(Kind::NcclLog);
    fn first<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
        Some(pattern.captures(text)?.iter().skip(1).flatten().next()?.as_str())
    }
    output.sink.push(if found.as_str().contains("error:") {
        let text = &line[found.start()..];
        row!(WarningRow from Source { host: first(&HOST, text), ..source };
            origin: Some("slurm"),
            local_time: TIME.captures(text).and_then(|time| local_time(&time[1], &time[2])),
            message: Some(text),
        )
    } else {
        // `Rank R` counts within its process group, which is the world only for the first one.
        let own =
            first(&RANK, line).filter(|_| first(&GROUP, line).is_none_or(|group| group == "0"));
        let rank = first(&GLOBAL, line).or(own).and_then(unsigned);
        row!(WarningRow from source; origin: Some("torch"), rank, message: Some(piece.text))
    });
    true
}
