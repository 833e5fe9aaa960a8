//! Streams batches of the `npkit_spans` table into Chrome's trace JSON, which Perfetto opens.

mod columns;
mod events;
mod json;
mod lanes;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::RangeInclusive;

use arrow::array::RecordBatch;
use columns::Span;
use events::Slot;
use json::Json;
use lanes::Lane;
pub use survey::Survey;

/// The names and keys that a trace uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// One event a span, on named tracks. Times count from the plan's origin, because a reader's
    /// floats cannot hold nanoseconds since 1970.
    Native,
    /// Like NPKit's generator: a begin and an end event, in microseconds since 1970.
    Npkit,
    /// Like MSCCL's generator, which shortens the names of GPU events.
    Msccl,
}

/// How one rank of one dump appears.
#[derive(Clone, Debug)]
pub struct Process {
    /// Its number in the trace.
    pub pid: i64,
    /// Its title.
    pub name: String,
    /// How far its clock is ahead. This is taken off its times.
    pub offset_ns: i64,
}

/// What must be known before the first span.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The names and keys to use.
    pub dialect: Dialect,
    /// By `file_id` and rank. Other spans are left out.
    pub processes: BTreeMap<(i64, i64), Process>,
    /// The earliest start, in Unix nanoseconds. Spans without a clock are drawn from here.
    pub origin_ns: i64,
    /// If given, only anchored spans that touch these nanoseconds after the origin are kept.
    pub window: Option<RangeInclusive<i64>>,
    /// If given, only these events are kept.
    pub events: Option<Vec<String>>,
}

/// How many of the chosen spans there were.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Counts {
    /// Those in the trace.
    pub drawn: u64,
    /// Those left out because they have no duration.
    pub timeless: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Track {
    pid: i64,
    gpu: bool,
    buffer: i64,
    /// What the track's title says about its clock.
    caveat: Option<&'static str>,
}

/// Writes one trace. Each buffer's spans must come in the order of their entries.
pub struct TraceWriter<W> {
    plan: Plan,
    sink: W,
    pending: Vec<u8>,
    tracks: BTreeMap<Track, Vec<Lane>>,
    named: BTreeSet<i64>,
    /// Above every thread number that the stock dialects give out.
    spare_tid: i64,
    counts: Counts,
    started: bool,
}

impl<W: Write> TraceWriter<W> {
    /// Nothing is written before the first batch.
    pub fn new(plan: Plan, sink: W) -> Self {
        let (tracks, named) = Default::default();
        let (pending, spare_tid) = (Vec::new(), 1_000_000);
        Self {
            plan,
            sink,
            pending,
            tracks,
            named,
            spare_tid,
            counts: Counts::default(),
            started: false,
        }
    }

    /// Adds spans. Text columns may be string views in place of dictionaries.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        for span in columns::spans(batch).map_err(io::Error::other)? {
            self.draw(&span);
            if self.pending.len() >= 1 << 18 {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Ends the trace, and returns the sink and what it holds.
    pub fn finish(mut self) -> io::Result<(W, Counts)> {
        for lane in self.tracks.values_mut().flatten() {
            lane.advance(i64::MAX, &mut self.pending);
        }
        self.flush()?;
        let json = &mut Json(&mut self.pending);
        json.raw("\n],\"displayTimeUnit\":\"ns\"");
        if self.plan.dialect == Dialect::Native {
            json.raw(",\"otherData\":{\"origin_unix_ns\":\"").int(self.plan.origin_ns).raw("\"}");
        }
        json.raw("}\n");
        self.flush().map(|()| (self.sink, self.counts))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut bytes = self.pending.as_slice();
        if !std::mem::replace(&mut self.started, true) {
            self.sink.write_all(b"{\"traceEvents\":[")?;
            bytes = bytes.strip_prefix(b",").unwrap_or(bytes);
        }
        self.sink.write_all(bytes)?;
        self.pending.clear();
        Ok(())
    }

    /// `None` for a span that is left out.
    fn draw(&mut self, span: &Span) -> Option<()> {
        let Plan { dialect, origin_ns, processes, window, events } = &self.plan;
        let process = processes.get(&(span.file_id, span.rank))?;
        if events.as_ref().is_some_and(|names| !names.iter().any(|name| span.event == Some(name))) {
            return None;
        }
        self.counts.timeless += u64::from(span.duration_ns.is_none());
        let since_origin = match span.start_ns {
            Some(ns) => ns.saturating_sub(process.offset_ns).saturating_sub(*origin_ns),
            None => span.unanchored_ns.filter(|_| window.is_none())?,
        };
        let until = since_origin.saturating_add(span.duration_ns?);
        if window.as_ref().is_some_and(|w| until < *w.start() || since_origin > *w.end()) {
            return None;
        }
        let native = *dialect == Dialect::Native;
        let zero = if native { 0 } else { *origin_ns };
        let (start, end) = (since_origin.saturating_add(zero), until.saturating_add(zero));
        let caveat = match span.start_ns {
            None => Some("unanchored: no clock sync, so only durations hold"),
            Some(_) => {
                (native && span.backfilled).then_some("unanchored: backfilled from a later sync")
            }
        };
        let track = Track { pid: process.pid, gpu: span.gpu, buffer: span.buffer, caveat };
        let lanes = self.tracks.entry(track).or_default();
        // Spans that merely overlap must not look like parent and child.
        let number = lanes::choose(lanes, start, end, span.gpu);
        let (lane, out) = (&mut lanes[number], &mut self.pending);
        let stock_tid = || track.stock_tid(number).filter(|_| !native);
        let mut slot = Slot { pid: process.pid, tid: 0, start, end };
        slot.tid = *lane.tid.get_or_insert_with(|| {
            stock_tid().unwrap_or_else(|| {
                self.spare_tid += 1;
                let slot = Slot { tid: self.spare_tid, ..slot };
                if native && self.named.insert(process.pid) {
                    events::name(out, "process_name", &slot, &process.name);
                }
                events::name(out, "thread_name", &slot, &track.title(number));
                slot.tid
            })
        });
        lane.advance(start, out);
        if native {
            events::complete(out, span, &slot);
            lane.hold(end, Vec::new());
        } else {
            events::stock_begin(out, span, &slot, *dialect);
            lane.hold(end, events::stock_end(span, &slot));
        }
        self.counts.drawn += 1;
        Some(())
    }
}

impl Track {
    /// The thread number that NPKit's generator gives, where it has one that collides with no other.
    fn stock_tid(&self, lane: usize) -> Option<i64> {
        let usual = self.caveat.is_none() && self.buffer < 999;
        match self.gpu {
            true => (usual && lane == 0).then(|| self.buffer + 1),
            false => (usual && lane < 1000).then(|| 1000 * (self.buffer + 1) + lane as i64),
        }
    }

    fn title(&self, lane: usize) -> String {
        let mut title =
            format!("{} {}", if self.gpu { "GPU buffer" } else { "CPU channel" }, self.buffer);
        if lane > 0 || !self.gpu {
            title += &format!(", lane {lane}");
        }
        if let Some(caveat) = self.caveat {
            title += &format!(" ({caveat})");
        }
        title
    }
}
