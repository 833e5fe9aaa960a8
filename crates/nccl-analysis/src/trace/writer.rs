//! The second pass over the spans, which places each one and writes its events.

use std::collections::BTreeMap;
use std::io::{self, Write};

use arrow::array::RecordBatch;

use super::events::{self, Slot};
use super::json::Json;
use super::lanes::{self, Interval, Lane};
use super::plan::{Dialect, Plan, Process};
use super::span::{self, Span};
use super::track::{Threads, Track};
use crate::error::Error;

/// How much JSON is gathered for one write to the sink.
const FLUSH_BYTES: usize = 1 << 18;

/// How many of the chosen spans there were.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Counts {
    /// Those in the trace.
    pub drawn: u64,
    /// Those left out because they have no duration.
    pub timeless: u64,
}

/// Writes one trace. Each buffer's spans must come in the order of their entries.
pub struct TraceWriter<W> {
    plan: Plan,
    sink: W,
    /// Events that the sink has not got yet.
    pending: Vec<u8>,
    has_written_head: bool,
    tracks: BTreeMap<Track, Vec<Lane>>,
    threads: Threads,
    counts: Counts,
}

impl<W: Write> TraceWriter<W> {
    /// Nothing is written before the first batch.
    pub fn new(plan: Plan, sink: W) -> Self {
        Self {
            threads: Threads::new(plan.dialect),
            plan,
            sink,
            pending: Vec::new(),
            has_written_head: false,
            tracks: BTreeMap::new(),
            counts: Counts::default(),
        }
    }

    /// Adds spans. Text columns may be string views in place of dictionaries.
    ///
    /// # Errors
    ///
    /// [`Error::Column`] if the batch lacks a column that is drawn, and [`Error::Io`] if the sink
    /// fails.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        for span in span::read(batch)? {
            self.draw(&span);
            if self.pending.len() >= FLUSH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Ends the trace, and returns the sink and what it holds.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the sink fails.
    pub fn finish(mut self) -> Result<(W, Counts), Error> {
        for lane in self.tracks.values_mut().flatten() {
            lane.advance(i64::MAX, &mut self.pending);
        }
        let json = &mut Json(&mut self.pending);
        json.raw("\n],\"displayTimeUnit\":\"ns\"");
        if self.plan.dialect == Dialect::Native {
            json.raw(",\"otherData\":{\"origin_unix_ns\":\"").int(self.plan.origin_ns).raw("\"}");
        }
        json.raw("}\n");
        self.flush()?;
        Ok((self.sink, self.counts))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut bytes = self.pending.as_slice();
        if !self.has_written_head {
            self.has_written_head = true;
            self.sink.write_all(b"{\"traceEvents\":[")?;
            // The first event follows no other.
            bytes = bytes.strip_prefix(b",").unwrap_or(bytes);
        }
        self.sink.write_all(bytes)?;
        self.pending.clear();
        Ok(())
    }

    /// Writes a span's events, unless the plan leaves it out.
    fn draw(&mut self, span: &Span) {
        let plan = &self.plan;
        let Some(process) = plan.processes.get(&span.owner) else { return };
        if !plan.keeps_event(span.event) {
            return;
        }
        let Some(duration_ns) = span.duration_ns else {
            self.counts.timeless += 1;
            return;
        };
        let Some(interval) = interval_of(span, duration_ns, process, plan) else { return };

        let track = Track::of(span, process, plan.dialect);
        let lanes = self.tracks.entry(track).or_default();
        let lane_number = lanes::choose(lanes, interval, span.side);
        let lane = &mut lanes[lane_number];
        let out = &mut self.pending;
        let open_thread = || self.threads.open(process, track, lane_number, interval, out);
        let tid = *lane.tid.get_or_insert_with(open_thread);
        let slot = Slot { pid: process.pid, tid, interval };

        lane.advance(interval.start, out);
        if plan.dialect == Dialect::Native {
            events::complete(out, span, &slot);
            lane.hold(interval.end, Vec::new());
        } else {
            events::stock_begin(out, span, &slot, plan.dialect);
            lane.hold(interval.end, events::stock_end(span, &slot));
        }
        self.counts.drawn += 1;
    }
}

/// When a span is drawn. `None` if it has no time at all, or is not known to touch the window.
#[inline]
fn interval_of(span: &Span, duration_ns: i64, process: &Process, plan: &Plan) -> Option<Interval> {
    let start = match span.start_ns {
        Some(unix_ns) => unix_ns.saturating_sub(process.offset_ns).saturating_sub(plan.origin_ns),
        None if plan.window.is_some() => return None,
        None => span.unanchored_ns?,
    };
    let end = start.saturating_add(duration_ns);
    if let Some(window) = &plan.window
        && (end < *window.start() || start > *window.end())
    {
        return None;
    }
    let origin = if plan.dialect == Dialect::Native { 0 } else { plan.origin_ns };
    Some(Interval { start: start.saturating_add(origin), end: end.saturating_add(origin) })
}
