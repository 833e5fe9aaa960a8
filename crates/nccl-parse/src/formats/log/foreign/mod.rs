//! *Foreign* lines: those that programs other than NCCL and nccl-tests put into a log.
//!
//! Each writer has a module, which keeps its lines and says who wrote them. What a line means for a
//! job is decided later, from the tables. A new kind of line is a [`Reader`] and an entry below.

mod crashes;
mod error_file;
mod exits;
mod inspector;
mod kernel;
mod line;
mod python;
mod quotation;
mod reader;
mod repeats;
mod rows;
mod slurm;
mod stamp;
mod summary;
mod sweep;
mod torch;
mod writer;

use std::sync::LazyLock;

use line::ForeignLine;
use reader::Reader;
use regex::Regex;
use repeats::Repeats;

use super::source::Source;
use crate::format::{Claim, Output};
use crate::text::pattern::pattern;
use crate::text::piece::Piece;
use crate::text::prefix::next_tag;
use crate::text::source_code;

/// A line is offered to these in turn, until one takes it.
fn all_readers() -> Vec<Box<dyn Reader>> {
    vec![
        Box::new(sweep::Sweep),
        Box::new(error_file::ErrorFile),
        // A summary repeats tracebacks, and knows whose they are.
        Box::new(summary::Summaries::default()),
        // These two leave their lines to the others too: an exception may report an exit or a
        // time-out, and one of Slurm's lines is both an exit and a warning.
        Box::new(python::Tracebacks::default()),
        Box::new(exits::Exits::default()),
        // NCCL's words may be anything, so they are taken before others could claim them.
        Box::new(quotation::Quotations::default()),
        Box::new(crashes::Uncaught::default()),
        Box::new(torch::Errors),
        Box::new(slurm::Slurm),
        Box::new(kernel::Kernel),
        Box::new(crashes::Faults::default()),
    ]
}

/// One search for all readers' hints, which is all that an ordinary line costs.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    let readers = all_readers();
    let hints = readers.iter().flat_map(|reader| reader.hints());
    pattern(&hints.map(|hint| regex::escape(hint)).collect::<Vec<_>>().join("|"))
});

/// The readers of one file.
pub(super) struct ForeignReaders {
    /// Empty until a line is offered, which in most files none is.
    readers: Vec<Box<dyn Reader>>,
    repeats: Repeats,
    only_quotes: bool,
    /// The last line that some reader wants even without a hint.
    wanted_until: i64,
}

impl ForeignReaders {
    pub fn for_file(path: &str) -> Self {
        Self {
            readers: Vec::new(),
            repeats: Repeats::default(),
            // Programs, their tests and their manuals spell out failures that have not happened.
            only_quotes: source_code::only_quotes(path),
            wanted_until: 0,
        }
    }

    pub fn read_object(&mut self, text: &str, line: i64, output: &mut Output) -> Claim {
        self.offer(|reader| reader.read_object(text, line, output))
    }

    /// Looks at any line, whoever reads it, for Ray's remark that it stands for several.
    #[inline]
    pub fn note_repeats(&mut self, text: &str, line: i64, output: &mut Output) {
        if !self.only_quotes {
            self.repeats.read(text, line, output);
        }
    }

    /// Reads text that is neither NCCL's nor nccl-tests'.
    pub fn read_text(
        &mut self,
        piece: Piece,
        whole_line: &str,
        source: Source,
        output: &mut Output,
    ) -> Claim {
        // Its records come by the million, so they are spared the search for hints.
        if inspector::read(piece, output) == Claim::Taken {
            return Claim::Taken;
        }
        if self.only_quotes || (source.line > self.wanted_until && !HINTS.is_match(whole_line)) {
            return Claim::Declined;
        }
        let line = ForeignLine::new(with_own_prefixes(piece, whole_line), source);
        let claim = self.offer(|reader| reader.read_text(&line, output));
        let wishes = self.readers.iter().filter_map(|reader| reader.wanted_until());
        self.wanted_until = wishes.max().unwrap_or(0);
        claim
    }

    pub fn finish(mut self, output: &mut Output) {
        for reader in &mut self.readers {
            reader.finish(output);
        }
    }

    fn offer(&mut self, mut read: impl FnMut(&mut dyn Reader) -> Claim) -> Claim {
        if self.readers.is_empty() {
            self.readers = all_readers();
        }
        for reader in &mut self.readers {
            if read(reader.as_mut()) == Claim::Taken {
                return Claim::Taken;
            }
        }
        Claim::Declined
    }
}

/// The whole line, unless mpirun has joined several pieces on it.
fn with_own_prefixes<'a>(piece: Piece<'a>, whole_line: &'a str) -> &'a str {
    let is_joined = piece.stream.rank.is_some()
        && next_tag(whole_line).is_some_and(|tag| next_tag(&whole_line[tag.end..]).is_some());
    if is_joined { piece.text } else { whole_line }
}
