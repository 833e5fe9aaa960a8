//! Puts a text table's rows together from pieces that other output has torn apart.

use super::cells;
use super::launch::Launch;
use super::layout::Layout;
use super::row::Row;
use crate::problem::{Code, Problems, quote};
use crate::text::number::float;
use crate::text::words::Words;
use crate::text::{Ending, Piece};

struct OpenRow {
    row: Row,
    /// Whether nothing but a line end followed its last piece.
    tidy: bool,
}

pub(super) struct TableText {
    layout: Layout,
    /// A row that lacks pieces. Even a line end does not close it: `NCCL WARN` starts with one.
    open: Option<OpenRow>,
}

impl TableText {
    pub fn new(layout: Layout) -> Self {
        Self { layout, open: None }
    }

    /// Takes the text if it is one whole row and nothing else, as nearly every row is.
    pub fn feed_whole(&mut self, piece: Piece, launch: &mut Launch) -> Option<()> {
        let layout = &self.layout;
        (self.open.is_none() && layout.halves == 2 && !layout.has_trailer()).then_some(())?;
        let mut words = Words::new(piece.text);
        let mut row = cells::labels(&mut words, layout)?;
        row.line = Some(piece.line);
        row.out_of_place = Some(cells::half(&mut words, layout)?);
        row.in_place = Some(cells::half(&mut words, layout)?);
        words.is_empty().then(|| launch.push(row))
    }

    /// Takes the text if it starts or continues a row, and says whether it did.
    pub fn feed(&mut self, piece: Piece, launch: &mut Launch, problems: &mut Problems) -> bool {
        let mut words = Words::new(piece.text);
        if let Some(row) = cells::labels(&mut words, &self.layout) {
            self.close(true, launch, problems);
            self.extend(Row { line: Some(piece.line), ..row }, words, piece, launch, problems);
        } else if cells::begins_row(piece.text) && cells::find_row(piece.text).is_some() {
            self.close(true, launch, problems);
            reject(piece, problems);
        } else if let Some(open) =
            self.open.take_if(|open| continues(&open.row, words, &self.layout))
        {
            self.extend(open.row, words, piece, launch, problems);
        } else if self.is_stray(piece) {
            reject(piece, problems);
        } else {
            return false;
        }
        true
    }

    /// Whether the text is part of a row that it cannot be joined to.
    fn is_stray(&self, piece: Piece) -> bool {
        let mut words = Words::new(piece.text);
        if piece.ending == Ending::Cut {
            return self.open.is_none() && words.all(|word| float(word).is_some());
        }
        let numbers = words.filter(|word| word.contains('.') && float(word).is_some()).count();
        let typed =
            Words::new(piece.text).take(4).any(|word| super::row::element_bytes(word).is_some());
        (numbers >= 2 && cells::half(&mut Words::new(piece.text), &self.layout).is_some())
            || (numbers >= 2 && typed && cells::find_row(piece.text).is_none())
    }

    fn extend(
        &mut self,
        mut row: Row,
        mut words: Words,
        piece: Piece,
        launch: &mut Launch,
        problems: &mut Problems,
    ) {
        let layout = &self.layout;
        while row.halves().count() < layout.halves
            && let Some(half) = cells::half(&mut words, layout)
        {
            let first = row.out_of_place.is_none() && !layout.in_place_first;
            *(if first { &mut row.out_of_place } else { &mut row.in_place }) = Some(half);
        }
        let measured = row.halves().count() == layout.halves;
        if measured && layout.has_trailer() {
            row.trailer = cells::trailer(&mut words, layout).map(Box::new);
        }
        let complete = measured && row.trailer.is_some() == layout.has_trailer();
        if piece.ending == Ending::Cut {
            match complete && words.is_empty() && cells::ends_surely(piece.text, layout) {
                true => launch.push(row),
                false => lost(&row, problems),
            }
        } else if !complete {
            self.open =
                Some(OpenRow { row, tidy: words.is_empty() && piece.ending == Ending::Newline });
        } else if words.float().is_some() {
            reject(piece, problems);
        } else {
            launch.push(row);
        }
    }

    /// Settles the open row. `moved_on` says that the program went on to its next row or its
    /// footer, so that no more of this one was to come.
    pub fn close(&mut self, moved_on: bool, launch: &mut Launch, problems: &mut Problems) {
        let Some(OpenRow { row, tidy }) = self.open.take() else { return };
        let halves = row.halves().count();
        if halves == 0 || !row.halves().all(|half| half.fits(row.size)) {
            lost(&row, problems);
        } else if halves < self.layout.halves {
            if !tidy && moved_on {
                launch.doubt_half_rows();
            }
            launch.push_half(row, moved_on, problems);
        } else if moved_on {
            launch.push(row);
        } else {
            lost(&row, problems);
        }
    }
}

/// Whether the words are the row's next piece. Size ÷ time confirms that a half belongs to it.
fn continues(row: &Row, mut words: Words, layout: &Layout) -> bool {
    match row.halves().count() < layout.halves {
        true => cells::half(&mut words, layout).is_some_and(|half| half.fits(row.size)),
        false => cells::trailer(&mut words, layout).is_some(),
    }
}

pub(super) fn lost(row: &Row, problems: &mut Problems) {
    problems.add(Code::IncompleteRow, row.line, || {
        format!(
            "left out the row for {} bytes: its measurements are missing, cut short or garbled",
            row.size
        )
    });
}

fn reject(piece: Piece, problems: &mut Problems) {
    let (code, expected) = match piece.ending {
        Ending::Cut => (Code::IncompleteRow, "a whole row before the end of the file"),
        _ => (Code::UnreadableRow, "a row with the cells that the headings name"),
    };
    problems.add(code, Some(piece.line), || {
        format!("expected {expected}, found {}", quote(piece.text))
    });
}
