//! What NCCL's RAS subsystem says of a live job: reports as text or JSON, and its monitor's events.
//!
//! People paste these below a prompt, append several to one file, or let a batch script print them
//! into the job's own output. So they are no file format, but lines that the log's driver offers.

mod event;
mod json;
mod json_lines;
mod rows;
mod text;
mod text_grammar;

use json_lines::JsonLines;
use rows::Reports;
use text::TextReader;

use crate::format::{Claim, Output};
use crate::text::piece::Piece;

/// The reader of one file.
#[derive(Default)]
pub(super) struct RasReader {
    reports: Reports,
    text: TextReader,
    json: JsonLines,
}

impl RasReader {
    /// Reads a piece if it is RAS's.
    #[inline]
    pub fn read(&mut self, piece: Piece, output: &mut Output) -> Claim {
        // nccl-tests' comments are most lines of most files, and open no report.
        if (piece.text == "#" || piece.text.starts_with("# ")) && !self.text.is_open() {
            return Claim::Declined;
        }
        self.read_text(piece, output)
    }

    #[inline(never)]
    fn read_text(&mut self, piece: Piece, output: &mut Output) -> Claim {
        let text = piece.text.trim();
        if self.json.read(text, piece.line, &mut self.reports, output) == Claim::Taken {
            return Claim::Taken;
        }
        if event::read_line(text, piece.line, output) == Claim::Taken {
            return Claim::Taken;
        }
        self.text.read(text, piece.line, &mut self.reports, output)
    }

    pub fn finish(mut self, output: &mut Output) {
        self.json.end(&mut self.reports, output);
        self.text.end(output);
    }
}
