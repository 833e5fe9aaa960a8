//! NCCL's last warning as PyTorch's exceptions quote it, which without `NCCL_DEBUG` is its only
//! trace. It goes to `warnings`.
//!
//! ```text
//! ncclInvalidUsage: This usually reflects invalid usage of NCCL library.
//! Last error:
//! Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000
//! ```

use std::collections::HashMap;

use super::line::ForeignLine;
use super::reader::Reader;
use super::rows::{Byline, Warning};
use crate::format::{Claim, Output};
use crate::formats::log::openings::opens_with_error_name;

/// How far apart other ranks' lines can push two of one exception.
const MOST_GAP_LINES: i64 = 100_000;
const MOST_QUOTED_LINES: usize = 4;

#[derive(Default)]
pub(super) struct Quotations {
    /// By the writer's id.
    open: HashMap<u64, Quotation>,
    previous: Option<RankedLine>,
    /// Whose quoted text the previous line was. That text ends at any other writer's line.
    quoting_writer: Option<u64>,
    wanted_until: i64,
}

/// A line with a rank's prefix. C++ gives that to the first line of a message only.
#[derive(Clone, Copy)]
struct RankedLine {
    number: i64,
    rank: i64,
}

struct Quotation {
    rank: Option<i64>,
    last_line: i64,
    progress: Progress,
}

/// The last part that has been printed.
enum Progress {
    ErrorName,
    LastError,
    Text { lines: Vec<String>, byline: Box<Byline> },
}

impl Reader for Quotations {
    fn hints(&self) -> &'static [&'static str] {
        &["Error: ", "ncclInvalid", "ncclTimeout"]
    }

    fn wanted_until(&self) -> Option<i64> {
        (!self.open.is_empty()).then_some(self.wanted_until)
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let ranked_line = line.writer.rank.map(|rank| RankedLine { number: line.number, rank });
        let previous = std::mem::replace(&mut self.previous, ranked_line);
        if let Some(writer) = self.quoting_writer.take().filter(|&id| id != line.writer.id)
            && let Some(quotation) = self.open.remove(&writer)
        {
            quotation.write(output);
        }
        if let Some(mut quotation) = self.open.remove(&line.writer.id) {
            if quotation.continue_with(line) == Claim::Taken {
                self.keep(quotation, line);
                return Claim::Taken;
            }
            quotation.write(output);
        }
        if opens_with_error_name(line.text) && line.text.contains(": ") {
            let line_above = previous.filter(|previous| previous.number + 1 == line.number);
            let rank = ranked_line.or(line_above).map(|ranked| ranked.rank);
            self.keep(
                Quotation { rank, last_line: line.number, progress: Progress::ErrorName },
                line,
            );
        }
        Claim::Declined
    }

    fn finish(&mut self, output: &mut Output) {
        if let Some(quotation) = self.quoting_writer.and_then(|writer| self.open.remove(&writer)) {
            quotation.write(output);
        }
    }
}

impl Quotations {
    fn keep(&mut self, quotation: Quotation, line: &ForeignLine) {
        self.wanted_until = line.number + MOST_GAP_LINES;
        if matches!(quotation.progress, Progress::Text { .. }) {
            self.quoting_writer = Some(line.writer.id);
        }
        self.open.insert(line.writer.id, quotation);
    }
}

impl Quotation {
    fn continue_with(&mut self, line: &ForeignLine) -> Claim {
        let gap = line.number - std::mem::replace(&mut self.last_line, line.number);
        // Only a prefix shows that a line further down is the same process's.
        let follows = gap <= 1 || (line.writer.is_one_process() && gap <= MOST_GAP_LINES);
        let is_quoted = follows && !is_after_quotation(line.text);
        match &mut self.progress {
            Progress::ErrorName if line.text == "Last error:" => {
                self.progress = Progress::LastError;
            }
            Progress::LastError if is_quoted => {
                let mut byline = Box::new(line.byline());
                byline.writer.rank = self.rank;
                self.progress = Progress::Text { lines: vec![line.text.to_owned()], byline };
            }
            // PyTorch prefixes the lines of an exception, and not the job's own output.
            Progress::Text { lines, .. }
                if is_quoted && line.writer.rank.is_some() && lines.len() < MOST_QUOTED_LINES =>
            {
                lines.push(line.text.to_owned());
            }
            _ => return Claim::Declined,
        }
        Claim::Taken
    }

    fn write(self, output: &mut Output) {
        if let Progress::Text { lines, byline } = self.progress {
            let message = &lines.join("\n");
            Warning { origin: "torch", message, ..Warning::default() }.write(&byline, output);
        }
    }
}

/// Whether the exception has gone on to something else, as it does at once without a last error.
fn is_after_quotation(text: &str) -> bool {
    const OPENINGS: [&str; 9] = [
        "Exception raised",
        "frame #",
        "Traceback",
        "During handling",
        "The above exception",
        "[E",
        "[F",
        "[I",
        "[W",
    ];
    text.is_empty() || OPENINGS.iter().any(|opening| text.starts_with(opening))
}
