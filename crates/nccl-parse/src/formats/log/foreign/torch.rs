//! PyTorch's lines: its watchdog's time-outs, and the NCCL errors that its exceptions quote. They go
//! to `warnings`.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::reader::{ForeignLine, Reader};
use crate::format::{Claim, Output};
use crate::formats::log::openings::opens_with_error_name;
use crate::formats::log::source::{NCCL_LOG, Source, row};
use crate::secrets::mask;
use crate::table::WarningRow;
use crate::text::number::unsigned;
use crate::text::pattern::{first_group, pattern};
use crate::text::prefix::Stream;

/// The thread that ends a process whose collective took too long.
pub(super) struct Watchdog;

impl Reader for Watchdog {
    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
            pattern("Watchdog caught collective operation timeout|[Ll]ast enqueued NCCL work")
        });
        if !MESSAGE.is_match(line.with_prefixes) {
            return Claim::Declined;
        }
        write(line.piece.text, global_rank(line.with_prefixes), line.source, output);
        Claim::Taken
    }
}

fn global_rank(line: &str) -> Option<i64> {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[rank([0-9]+)\]:"));
    static GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[PG (?:ID )?([0-9]+)"));
    static RANK_IN_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\[ ]Rank ([0-9]+)\]"));
    if let Some(rank) = first_group(&PREFIX, line) {
        return unsigned(rank);
    }
    // `Rank R` counts within its process group, which is the world only for the first one.
    match first_group(&GROUP, line) {
        None | Some("0") => unsigned(first_group(&RANK_IN_GROUP, line)?),
        Some(_) => None,
    }
}

/// An exception quotes NCCL's last warning, which without `NCCL_DEBUG` is its only trace:
///
/// ```text
/// ncclInvalidUsage: This usually reflects invalid usage of NCCL library.
/// Last error:
/// Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000
/// ```
#[derive(Default)]
pub(super) struct QuotedErrors {
    exceptions: HashMap<Stream, Progress>,
}

/// The last of those lines that a stream has printed.
enum Progress {
    ErrorName,
    LastError { line: i64 },
}

impl Reader for QuotedErrors {
    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let piece = line.piece;
        let text = piece.text.trim_end();
        if opens_with_error_name(text) && text.contains(": ") {
            self.exceptions.insert(piece.stream, Progress::ErrorName);
            return Claim::Declined;
        }
        // This spares nearly every line a hash.
        if self.exceptions.is_empty() {
            return Claim::Declined;
        }
        let Some(progress) = self.exceptions.remove(&piece.stream) else { return Claim::Declined };
        if text == "Last error:" {
            self.exceptions.insert(piece.stream, Progress::LastError { line: piece.line });
            return Claim::Declined;
        }
        let is_announced =
            matches!(progress, Progress::LastError { line } if line + 1 == piece.line);
        // Where NCCL had no last error, the exception goes on at once.
        if !is_announced || text.is_empty() || text.starts_with("Exception raised") {
            return Claim::Declined;
        }
        let rank = piece.stream.rank.filter(|_| piece.stream.is_global);
        write(text, rank, line.source, output);
        Claim::Taken
    }
}

fn write(text: &str, rank: Option<i64>, source: Source, output: &mut Output) {
    output.kind.get_or_insert(NCCL_LOG);
    let message = mask(text);
    output.sink.push(row!(WarningRow from source;
        origin: Some("torch"),
        rank,
        message: Some(&message),
    ));
}
