//! Warnings of NCCL, time-outs of PyTorch's watchdog, and Slurm's kill lines.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::comms::Comms;
use super::{Message, Source, pattern, row};
use crate::format::{Kind, Output};
use crate::secrets::mask;
use crate::table::{Table, WarningRow};
use crate::text::Piece;
use crate::text::number::{local_time, unsigned};
use crate::text::prefix::{Stream, is_error_name};

pub(super) fn nccl(message: Message, comms: &Comms, output: &mut Output) {
    if !output.sink.wants(Table::Warnings) {
        return;
    }
    let place =
        message.record.head.split(' ').rfind(|word| word.contains(':') && word.contains('.'));
    let text = mask(message.text);
    output.sink.push(row!(WarningRow from message.source;
        origin: Some("nccl"),
        rank: comms.rank_of(message.process, message.record.device()),
        local_time: message.local_time(),
        place,
        message: Some(&text),
    ));
}

/// PyTorch's exceptions quote NCCL's last warning, which without `NCCL_DEBUG` is its only trace.
#[derive(Default)]
pub(super) struct LastErrors {
    /// Where an exception has begun, and the line that announced its quotation.
    open: HashMap<Stream, Option<i64>>,
}

impl LastErrors {
    /// Says whether the piece was the quotation.
    pub fn read(&mut self, piece: Piece, source: Source, output: &mut Output) -> bool {
        let text = piece.text.trim_end();
        // `ncclInvalidUsage: …`, `Last error:`, and then the quotation.
        if is_error_name(text) && text.contains(": ") {
            self.open.insert(piece.stream, None);
        } else if !self.open.is_empty()
            && let Some(announced) = self.open.remove(&piece.stream)
        {
            if text == "Last error:" {
                self.open.insert(piece.stream, Some(piece.line));
            } else if announced == Some(piece.line - 1)
                && !text.is_empty()
                && !text.starts_with("Exception raised")
            {
                output.kind.get_or_insert(Kind::NcclLog);
                let rank = piece.stream.rank.filter(|_| piece.stream.is_global);
                let text = mask(text);
                output.sink.push(
                    row!(WarningRow from source; origin: Some("torch"), rank, message: Some(&text)),
                );
                return true;
            }
        }
        false
    }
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
    let is_slurms = found.as_str().contains("error:");
    let text = if is_slurms { &line[found.start()..] } else { piece.text };
    let message = mask(text);
    output.sink.push(if is_slurms {
        row!(WarningRow from Source { host: first(&HOST, text), ..source };
            origin: Some("slurm"),
            local_time: TIME.captures(text).and_then(|time| local_time(&time[1], &time[2])),
            message: Some(&message),
        )
    } else {
        // `Rank R` counts within its process group, which is the world only for the first one.
        let own =
            first(&RANK, line).filter(|_| first(&GROUP, line).is_none_or(|group| group == "0"));
        let rank = first(&GLOBAL, line).or(own).and_then(unsigned);
        row!(WarningRow from source; origin: Some("torch"), rank, message: Some(&message))
    });
    true
}
