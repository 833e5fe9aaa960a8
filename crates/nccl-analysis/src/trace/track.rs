//! Which spans are drawn together, and the number and title of each thread that shows them.

use std::collections::BTreeSet;

use super::events::{self, Slot};
use super::lanes::Interval;
use super::plan::{Dialect, Process};
use super::span::{Side, Span};

/// NPKit's generator gives each CPU channel this many thread numbers, and the GPU the first block.
const STOCK_TID_BLOCK: i64 = 1000;

/// The spans of one buffer whose times are equally trustworthy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Track {
    pid: i64,
    side: Side,
    buffer: i64,
    /// What the track's title says about its clock.
    caveat: Option<&'static str>,
}

impl Track {
    #[inline]
    pub fn of(span: &Span, process: &Process, dialect: Dialect) -> Self {
        let caveat = if span.start_ns.is_none() {
            Some("unanchored: no clock sync, so only durations hold")
        } else if span.backfilled && dialect == Dialect::Native {
            Some("unanchored: backfilled from a later sync")
        } else {
            None
        };
        Self { pid: process.pid, side: span.side, buffer: span.buffer, caveat }
    }

    /// The thread number that NPKit's generator gives, where it has one that collides with no other.
    fn stock_tid(&self, lane: usize) -> Option<i64> {
        if self.caveat.is_some() || self.buffer >= STOCK_TID_BLOCK - 1 {
            return None;
        }
        let lane = lane as i64;
        match self.side {
            Side::Gpu => (lane == 0).then(|| self.buffer + 1),
            Side::Cpu => {
                (lane < STOCK_TID_BLOCK).then(|| STOCK_TID_BLOCK * (self.buffer + 1) + lane)
            }
        }
    }

    fn title(&self, lane: usize) -> String {
        let buffer = self.buffer;
        let title = match self.side {
            Side::Gpu if lane == 0 => format!("GPU buffer {buffer}"),
            Side::Gpu => format!("GPU buffer {buffer}, lane {lane}"),
            Side::Cpu => format!("CPU channel {buffer}, lane {lane}"),
        };
        match self.caveat {
            Some(caveat) => format!("{title} ({caveat})"),
            None => title,
        }
    }
}

/// Gives each new lane its thread.
pub(super) struct Threads {
    dialect: Dialect,
    /// The last number of our own, which lie above all that NPKit's generator gives.
    last_tid: i64,
    named_pids: BTreeSet<i64>,
}

impl Threads {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, last_tid: STOCK_TID_BLOCK * STOCK_TID_BLOCK, named_pids: BTreeSet::new() }
    }

    /// The number for a lane whose first span is drawn at `interval`. A number of our own says
    /// nothing to a reader, so the events that name it are written to `out`.
    pub fn open(
        &mut self,
        process: &Process,
        track: Track,
        lane: usize,
        interval: Interval,
        out: &mut Vec<u8>,
    ) -> i64 {
        let is_native = self.dialect == Dialect::Native;
        if !is_native && let Some(tid) = track.stock_tid(lane) {
            return tid;
        }
        self.last_tid += 1;
        let slot = Slot { pid: process.pid, tid: self.last_tid, interval };
        if is_native && self.named_pids.insert(process.pid) {
            events::name(out, "process_name", &slot, &process.name);
        }
        events::name(out, "thread_name", &slot, &track.title(lane));
        slot.tid
    }
}
