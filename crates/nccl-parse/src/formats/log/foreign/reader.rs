//! What the reader of a foreign line gets, and what it must provide.

use crate::format::{Claim, Output};
use crate::formats::log::source::Source;
use crate::text::piece::Piece;

/// Text that is neither NCCL's nor nccl-tests'.
pub(crate) struct ForeignLine<'a> {
    pub piece: Piece<'a>,
    /// The line as it stands in the file, for a writer whose first words look like prefixes.
    pub with_prefixes: &'a str,
    /// The line's number and launch. Its host and process are for the reader to find.
    pub source: Source<'a>,
}

/// Reads one program's lines. It lives as long as the file, so it can remember earlier ones.
///
/// It is offered every line of a training job's own output, so it should decline quickly.
pub(super) trait Reader {
    /// Reads a line if it is this writer's.
    fn read_text(&mut self, _line: &ForeignLine, _output: &mut Output) -> Claim {
        Claim::Declined
    }

    /// Is offered each line that starts with `{`, before anything is searched for within it. This is
    /// for a JSON object whose strings could be mistaken for records or rows.
    fn read_object(&mut self, _text: &str, _line: i64, _output: &mut Output) -> Claim {
        Claim::Declined
    }
}
