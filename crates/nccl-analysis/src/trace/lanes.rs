//! Spreads a track's spans over lanes, so that on each lane they only nest or follow one another.
//!
//! Viewers draw any span that starts within another as its child, and mangle one that ends later.

use super::span::Side;

/// Bounds the search where spans come in no order at all.
const MOST_SEARCHED: usize = 256;

/// When a span is drawn, in the trace's nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub start: i64,
    pub end: i64,
}

struct OpenSpan {
    end: i64,
    /// What is to be written when it ends.
    closing: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Lane {
    /// No span may start before this.
    earliest_start: i64,
    /// Outermost first.
    open: Vec<OpenSpan>,
    /// Its thread's number in the trace, once it has a span.
    pub tid: Option<i64>,
}

impl Lane {
    fn fits(&self, interval: Interval, side: Side) -> bool {
        if interval.start < self.earliest_start {
            return false;
        }
        match self.open.iter().rfind(|span| span.end > interval.start) {
            // A CPU's spans merely overlap, and must not look like parent and child.
            Some(outer) => side == Side::Gpu && interval.end <= outer.end,
            None => true,
        }
    }

    /// Closes the spans that end by `time`, innermost first.
    pub fn advance(&mut self, time: i64, out: &mut Vec<u8>) {
        self.earliest_start = time;
        while let Some(span) = self.open.pop_if(|span| span.end <= time) {
            out.extend_from_slice(&span.closing);
        }
    }

    /// Keeps a span open until `end`, when `closing` is written.
    pub fn hold(&mut self, end: i64, closing: Vec<u8>) {
        self.open.push(OpenSpan { end, closing });
    }
}

/// The number of the first lane that has room, which may be a new one.
pub(super) fn choose(lanes: &mut Vec<Lane>, interval: Interval, side: Side) -> usize {
    let mut recent = lanes.len().saturating_sub(MOST_SEARCHED)..lanes.len();
    if let Some(number) = recent.find(|&number| lanes[number].fits(interval, side)) {
        return number;
    }
    lanes.push(Lane::default());
    lanes.len() - 1
}
