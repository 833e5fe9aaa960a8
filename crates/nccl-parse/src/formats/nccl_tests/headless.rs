//! Rows without headings, as `tail`, `grep` or a paste leaves them.
//!
//! A row is read only if its own numbers prove its layout: it has a known type and two halves, and
//! in each half size ÷ time gives the printed algbw. That rules out other units, the launch times of
//! `-C 1` and unknown columns.

use super::layout::{Layout, TrailerColumns};
use super::open_launches::{NCCL_TESTS, OpenLaunches, Part};
use super::row::{Row, element_bytes};
use super::table_text::has_measurements;
use super::{cells, codes};
use crate::format::Output;
use crate::problem::quote;
use crate::text::piece::{Ending, Piece};
use crate::text::prefix::{self, Stream};
use crate::text::words::Words;

/// More than the smallest sizes of any sweep.
const MOST_WAITING_ROWS: usize = 4096;

#[derive(Default)]
pub(super) struct HeadlessRows {
    /// Rows whose algbw is 0.00. That proves nothing, so they wait for a larger row of their sweep.
    waiting: Vec<Row>,
    previous: Option<Place>,
}

/// A row's place in a sweep.
#[derive(Clone, Copy)]
struct Place {
    stream: Stream,
    layout: Layout,
    size: i64,
    /// These two differ between collectives.
    reduces: bool,
    shares: Option<i64>,
}

impl Place {
    /// Nothing else marks where another launch begins, perhaps of another collective.
    fn follows(&self, previous: &Place) -> bool {
        self.stream == previous.stream
            && self.layout == previous.layout
            && self.reduces == previous.reduces
            && (previous.size == 0 || (self.size > previous.size && self.shares == previous.shares))
    }
}

impl HeadlessRows {
    /// Takes a piece that opens like a row, and that no table wanted.
    pub fn read(&mut self, piece: Piece, launches: &mut OpenLaunches, output: &mut Output) {
        let running = launches.on(piece.stream).filter(|open| !open.is_over());
        let is_inferred = running.as_ref().is_some_and(|open| open.is_headless());
        let has_headings =
            !is_inferred && running.is_some_and(|open| open.count(Part::Headings) > 0);
        let text = prefix::without_repeats(piece.text, piece.stream);
        let found = infer(Piece { text: &text, ..piece }).filter(|_| !has_headings);
        let Some((layout, row)) = found else {
            if is_inferred || has_measurements(piece.text) {
                self.give_up_waiting(output);
                report(Some(piece.line), output, || quote(piece.text));
            }
            return;
        };
        let reduces = row.redop.as_deref().is_some_and(|redop| redop != "none");
        let place =
            Place { stream: piece.stream, layout, size: row.size, reduces, shares: row.shares() };
        let follows = self.previous.replace(place).is_some_and(|previous| place.follows(&previous));
        if !follows || self.waiting.len() >= MOST_WAITING_ROWS {
            self.give_up_waiting(output);
        }
        let is_proven = follows && is_inferred && self.waiting.is_empty();
        let is_proof = row.halves().all(|half| half.algbw > 0.0);
        self.waiting.push(row);
        if !is_proven && !is_proof {
            return;
        }
        let first_line = self.waiting[0].line.unwrap_or(piece.line);
        let open = if is_proven {
            launches.on_or_new(piece.stream, first_line, output)
        } else {
            launches.enter(Part::Headings, piece.stream, first_line, output)
        };
        open.launch.layout = Some(layout);
        for row in self.waiting.drain(..) {
            open.launch.push(row);
        }
        launches.spill(output);
    }

    pub fn give_up_waiting(&mut self, output: &mut Output) {
        for row in self.waiting.drain(..) {
            report(row.line, output, || format!("the row for {} bytes", row.size));
        }
    }
}

/// The layout under which the text is a whole row whose numbers agree, and that row.
fn infer(piece: Piece) -> Option<(Layout, Row)> {
    for root in [true, false] {
        // Tables have had a root in every row since they count wrong elements.
        for counts_wrong in [root, false] {
            for per_iteration in [false, true] {
                let layout = Layout {
                    is_inferred: true,
                    redop: true,
                    root,
                    halves: 2,
                    counts_wrong,
                    per_iteration,
                    ..Layout::default()
                };
                if let Some(row) = whole_row(piece, &layout) {
                    return Some((Layout { redop: row.redop.is_some(), ..layout }, row));
                }
            }
        }
    }
    None
}

fn whole_row(piece: Piece, layout: &Layout) -> Option<Row> {
    let mut words = Words::new(piece.text);
    let mut row = cells::labels(&mut words, layout)?;
    element_bytes(&row.dtype)?;
    row.line = Some(piece.line);
    row.out_of_place = Some(cells::half(&mut words, layout, &layout.gaps.halves[0])?);
    row.in_place = Some(cells::half(&mut words, layout, &layout.gaps.halves[1])?);
    let timestamp = TrailerColumns { timestamp: true, ..TrailerColumns::default() };
    row.trailer = cells::trailer(&mut words, &timestamp).map(Box::new);
    // Tuning columns open with a name in capitals. Without headings they cannot be told apart.
    let ends_well = words.rest().chars().next().is_none_or(|next| next.is_ascii_uppercase());
    let is_whole = piece.ending != Ending::Cut
        || row.trailer.is_some()
        || cells::ends_surely(piece.text, layout);
    let numbers_agree = row.halves().all(|half| half.algbw_is(1.0, row.size));
    (ends_well && is_whole && numbers_agree).then_some(row)
}

fn report(line: Option<i64>, output: &mut Output, describe: impl FnOnce() -> String) {
    output.kind = Some(NCCL_TESTS);
    output.problems.add(codes::ROW_WITHOUT_HEADER, line, || {
        format!(
            "expected the headings \"# size count type …\" above this row, or two whole halves in \
             which size ÷ time gives algbw, and left it out: {}",
            describe()
        )
    });
}
