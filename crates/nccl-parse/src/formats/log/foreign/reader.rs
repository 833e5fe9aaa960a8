//! What the reader of a foreign line must provide.

use super::line::ForeignLine;
use crate::format::{Claim, Output};

/// Reads one program's lines. It lives as long as the file, so it can remember earlier ones.
pub(super) trait Reader {
    /// Texts of which each of its lines holds one. A line without any reader's hint is offered to
    /// none. The search is quickest with at most 64 in all, none of them short.
    fn hints(&self) -> &'static [&'static str] {
        &[]
    }

    /// Inside a message of several lines: the number of the last line that could belong to it. Up
    /// to there, lines need no hint.
    fn wanted_until(&self) -> Option<i64> {
        None
    }

    /// Reads a line if it is this writer's.
    fn read_text(&mut self, _line: &ForeignLine, _output: &mut Output) -> Claim {
        Claim::Declined
    }

    /// Is offered each line that starts with `{`, before anything is searched for within it. This is
    /// for a JSON object whose strings could be mistaken for records or rows.
    fn read_object(&mut self, _text: &str, _line: i64, _output: &mut Output) -> Claim {
        Claim::Declined
    }

    /// Writes what it still holds when the file ends.
    fn finish(&mut self, _output: &mut Output) {}
}
