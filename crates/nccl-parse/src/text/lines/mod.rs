//! Splits a file into clean lines, whatever its line ends and colours.
//!
//! Lines are visited in order, on one thread. The file comes in *blocks* of whole lines. Once it has
//! proved large, one thread reads blocks ahead, and idle ones split them and do the work that needs
//! no earlier line: the caller's *prepare* step.

mod block;
mod cutting;

use std::ops::ControlFlow;

pub(crate) use block::MOST_LINE_BYTES;
use block::{Block, LineEnds, Place};
use cutting::Cutter;

use crate::input::Input;
use crate::jobs::Jobs;
use crate::threads;

/// After the first block, so many more are read before a thread is worth starting.
const BLOCKS_BEFORE_THREAD: usize = 3;

pub(crate) struct Line<'a, P> {
    /// Counted from 1, as an editor does.
    pub number: i64,
    /// What the prepare step made of the line, if it ran.
    pub prepared: Option<&'a P>,
    block_text: &'a str,
    place: &'a Place,
}

impl<'a, P> Line<'a, P> {
    /// It lies in another core's cache, so a line that is fully prepared is best left unread.
    #[inline]
    pub fn text(&self) -> &'a str {
        self.place.text(self.block_text)
    }

    /// False for a last line without a line end, which may have been cut anywhere.
    pub fn is_whole(&self) -> bool {
        self.place.is_whole
    }
}

/// The lines that were skipped for their length.
pub(crate) struct Overlong {
    pub first_line: i64,
    pub count: i64,
}

/// Visits every line that is not empty, until `visit` breaks.
pub(crate) fn split<P: Send + 'static>(
    input: &mut Input,
    prepare: fn(&str) -> Option<P>,
    visit: impl FnMut(&Line<P>) -> ControlFlow<()>,
) -> Option<Overlong> {
    let mut visitor = Visitor { prepare, visit, earlier_ends: LineEnds::default(), overlong: None };
    // Only `visit` breaks, and it knows.
    let _ = visitor.read_all(Cutter::new(input));
    visitor.overlong
}

struct Visitor<P, V> {
    prepare: fn(&str) -> Option<P>,
    visit: V,
    /// Those of the blocks that have been visited.
    earlier_ends: LineEnds,
    overlong: Option<Overlong>,
}

impl<P: Send + 'static, V: FnMut(&Line<P>) -> ControlFlow<()>> Visitor<P, V> {
    fn read_all(&mut self, mut cutter: Cutter) -> ControlFlow<()> {
        // Most files are one block of results, for which preparing would be wasted.
        if let Some(bytes) = cutter.next() {
            self.visit_block(&Block::new(bytes))?;
        }
        self.read_prepared(&mut cutter.by_ref().take(BLOCKS_BEFORE_THREAD))?;
        if cutter.has_ended() {
            return ControlFlow::Continue(());
        }
        threads::read_ahead(cutter, |blocks| self.read_prepared(blocks))
    }

    fn read_prepared(&mut self, blocks: &mut dyn Iterator<Item = Vec<u8>>) -> ControlFlow<()> {
        let prepare = self.prepare;
        let mut jobs = Jobs::default();
        for bytes in blocks {
            jobs.add(move || Block::new(bytes).prepared_by(prepare));
            jobs.take_due().try_for_each(|block| self.visit_block(&block))?;
        }
        jobs.take_all().try_for_each(|block| self.visit_block(&block))
    }

    fn visit_block(&mut self, block: &Block<P>) -> ControlFlow<()> {
        for &ends_before in &block.overlong {
            let first_line = self.earlier_ends.and(ends_before).line_number();
            self.overlong.get_or_insert(Overlong { first_line, count: 0 }).count += 1;
        }
        for (index, place) in block.places.iter().enumerate() {
            (self.visit)(&Line {
                number: self.earlier_ends.and(place.ends_before).line_number(),
                prepared: block.prepared.get(index).and_then(Option::as_ref),
                block_text: &block.text,
                place,
            })?;
        }
        self.earlier_ends = self.earlier_ends.and(block.ends);
        ControlFlow::Continue(())
    }
}
