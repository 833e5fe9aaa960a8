//! Puts a text table's rows together from pieces that other output has torn apart.
//!
//! nccl-tests flushes after a row's labels and after each half, so any process can write in between.
//! A row stays open until its missing parts come, or until something shows that they will not.

use super::launch::{Launch, Sequel};
use super::layout::{HalfGaps, Layout};
use super::row::{Half, Row, element_bytes};
use super::{cells, codes, untyped};
use crate::problem::{Problems, quote};
use crate::text::number::float;
use crate::text::piece::{Ending, Piece};
use crate::text::words::Words;

struct OpenRow {
    row: Row,
    /// Whether nothing but a line end followed its last piece.
    is_tidy: bool,
}

pub(super) struct TableText {
    layout: Layout,
    /// Whether the layout is the usual one, which is asked for every row.
    is_usual: bool,
    /// A row that lacks pieces. Even a line end does not close it: `NCCL WARN` starts with one.
    open: Option<OpenRow>,
}

impl TableText {
    pub fn new(layout: Layout) -> Self {
        Self { layout, is_usual: layout.is_usual(), open: None }
    }

    /// The row, if the text is one whole row and nothing else, as nearly every row is.
    #[inline]
    pub fn whole_row(&self, piece: Piece) -> Option<Row> {
        let layout = &self.layout;
        if self.open.is_some() || !self.is_usual {
            return None;
        }
        let mut words = Words::new(piece.text);
        let mut row = cells::labels(&mut words, layout)?;
        row.line = Some(piece.line);
        let no_gaps = &HalfGaps::default();
        row.out_of_place = Some(cells::half(&mut words, layout, no_gaps)?);
        row.in_place = Some(cells::half(&mut words, layout, no_gaps)?);
        words.is_empty().then_some(row)
    }

    /// Takes the text if it starts or continues a row, and says whether it did.
    pub fn feed(&mut self, piece: Piece, launch: &mut Launch, problems: &mut Problems) -> bool {
        if self.layout.is_untyped {
            return self.feed_untyped(piece, launch, problems);
        }
        let mut words = Words::new(piece.text);
        if let Some(row) = cells::labels(&mut words, &self.layout) {
            self.close(Sequel::MovedOn, launch, problems);
            self.extend(Row { line: Some(piece.line), ..row }, words, piece, launch, problems);
        } else if cells::begins_row(piece.text) && cells::find_row(piece.text).is_some() {
            self.close(Sequel::MovedOn, launch, problems);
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

    fn feed_untyped(&self, piece: Piece, launch: &mut Launch, problems: &mut Problems) -> bool {
        if let Some(found) = untyped::read(piece, &self.layout) {
            if found.is_placement_assumed {
                problems.add(codes::UNKNOWN_LAYOUT, Some(piece.line), || {
                    "the blanks that say which placement a row holds are lost; read as the first"
                        .to_owned()
                });
            }
            launch.push(found.row);
        } else if piece.ending == Ending::Cut || has_measurements(piece.text) {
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
        if !has_measurements(piece.text) {
            return false;
        }
        let is_half =
            next_half(&Row::default(), &mut Words::new(piece.text), &self.layout).is_some();
        let has_type = words.take(4).any(|word| element_bytes(word).is_some());
        is_half || (has_type && cells::find_row(piece.text).is_none())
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
        while let Some(half) = next_half(&row, &mut words, layout) {
            let is_first = row.halves().next().is_none();
            if is_first == layout.in_place_first {
                row.in_place = Some(half);
            } else {
                row.out_of_place = Some(half);
            }
        }
        // An unknown column may be blank or hold several words, which shifts the cells after it.
        if layout.has_gaps() && !row.halves().all(|half| half.fits(row.size)) {
            return reject(piece, problems);
        }
        let has_all_halves = row.halves().count() == layout.halves;
        if has_all_halves && layout.has_trailer() {
            row.trailer = cells::trailer(&mut words, &layout.trailer).map(Box::new);
        }
        let is_complete = has_all_halves && row.trailer.is_some() == layout.has_trailer();
        if piece.ending == Ending::Cut {
            if is_complete && words.is_empty() && cells::ends_surely(piece.text, layout) {
                launch.push(row);
            } else {
                row.report_lost(problems);
            }
        } else if !is_complete {
            self.open =
                Some(OpenRow { row, is_tidy: words.is_empty() && piece.ending == Ending::Newline });
        } else if words.float().is_none() {
            launch.push(row);
        } else if layout.trailer.has_unknown && row.halves().all(|half| half.fits(row.size)) {
            report_trailer(&row, problems);
            launch.push(Row { trailer: None, ..row });
        } else {
            reject(piece, problems);
        }
    }

    /// Keeps the open row as it is, or gives it up.
    pub fn close(&mut self, sequel: Sequel, launch: &mut Launch, problems: &mut Problems) {
        let Some(OpenRow { row, is_tidy }) = self.open.take() else { return };
        let halves = row.halves().count();
        if halves == 0 || !row.halves().all(|half| half.fits(row.size)) {
            row.report_lost(problems);
        } else if halves < self.layout.halves {
            if !is_tidy && sequel == Sequel::MovedOn {
                launch.doubt_half_rows();
            }
            launch.push_half(row, sequel, problems);
        } else if self.layout.trailer.has_unknown {
            report_trailer(&row, problems);
            launch.push(row);
        } else if sequel == Sequel::MovedOn {
            launch.push(row);
        } else {
            row.report_lost(problems);
        }
    }
}

/// Whether the text holds at least two numbers with a fraction, as each half of a row does.
pub(super) fn has_measurements(text: &str) -> bool {
    Words::new(text).filter(|word| word.contains('.') && float(word).is_some()).count() >= 2
}

/// Whether the words are the row's next piece. Size ÷ time confirms that a half belongs to it.
fn continues(row: &Row, mut words: Words, layout: &Layout) -> bool {
    if row.halves().count() < layout.halves {
        next_half(row, &mut words, layout).is_some_and(|half| half.fits(row.size))
    } else {
        cells::trailer(&mut words, &layout.trailer).is_some()
    }
}

/// Reads the half that the row lacks next, if it lacks one.
fn next_half(row: &Row, words: &mut Words, layout: &Layout) -> Option<Half> {
    let gaps = layout.gaps.halves[..layout.halves].get(row.halves().count())?;
    cells::half(words, layout, gaps)
}

fn report_trailer(row: &Row, problems: &mut Problems) {
    problems.add(codes::INCOMPLETE_ROW, row.line, || {
        "the cells after this row's measurements do not fit their headings, and are null".to_owned()
    });
}

fn reject(piece: Piece, problems: &mut Problems) {
    let (code, expected) = match piece.ending {
        Ending::Cut => (codes::INCOMPLETE_ROW, "a whole row before the end of the file"),
        _ => (codes::UNREADABLE_ROW, "a row with the cells that the headings name"),
    };
    problems.add(code, Some(piece.line), || {
        format!("expected {expected}, found {}", quote(piece.text))
    });
}
