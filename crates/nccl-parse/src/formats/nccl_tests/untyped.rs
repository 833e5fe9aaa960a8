//! The rows of mscclpp-test, which have no type and fill one half of two.
//!
//! A row is printed in one piece. Blanks stand in for a first half that was not measured.

use super::cells;
use super::layout::Layout;
use super::row::{Check, Half, Row, Time};
use crate::text::piece::{Ending, Piece};
use crate::text::words::Words;

/// A first half starts within 9 blanks of the count, and a second after at least 35.
const LEAST_BLANKS_BEFORE_SECOND_HALF: usize = 20;

pub(super) struct UntypedRow {
    pub row: Row,
    /// The padding that tells the halves apart was lost, so the first was assumed.
    pub is_placement_assumed: bool,
}

pub(super) fn read(piece: Piece, layout: &Layout) -> Option<UntypedRow> {
    let mut words = Words::new(piece.text);
    let size = words.unsigned()?;
    let count = words.unsigned()?;
    let labels = &piece.text[..piece.text.len() - words.rest().len()];
    let blanks = labels.len() - labels.trim_end().len();
    let mut first = Some(half(&mut words, layout)?);
    let mut second = half(&mut words, layout);
    let is_placement_assumed = second.is_none() && layout.halves == 2 && blanks < 2;
    if second.is_none() && blanks >= LEAST_BLANKS_BEFORE_SECOND_HALF {
        second = first.take();
    }
    let (out_of_place, in_place) =
        if layout.in_place_first { (second, first) } else { (first, second) };
    let line = Some(piece.line);
    let row = Row { line, size, count: Some(count), out_of_place, in_place, ..Row::default() };
    let is_whole = piece.ending != Ending::Cut || cells::ends_surely(piece.text, layout);
    let is_sound = is_whole && words.is_empty() && row.halves().all(|half| half.fits(size));
    is_sound.then_some(UntypedRow { row, is_placement_assumed })
}

/// Without validation the check's cell is left out.
fn half(cursor: &mut Words, layout: &Layout) -> Option<Half> {
    cells::half(cursor, layout, &layout.gaps.halves[0]).or_else(|| {
        let mut words = *cursor;
        let time = Time::Operation(words.float()?);
        let algbw = words.float()?;
        let busbw = words.float()?;
        *cursor = words;
        Some(Half { time, algbw, busbw, check: Check::Unchecked, per_iteration: None })
    })
}
