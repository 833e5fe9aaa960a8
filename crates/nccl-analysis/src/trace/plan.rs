//! What the caller decides about a trace before its first span: whose spans, when, and in what words.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use strum::EnumString;

/// The names and keys that a trace uses. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase")]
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

/// One rank of one dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankId {
    /// The dump's `file_id`.
    pub file_id: i64,
    /// The rank in that dump.
    pub rank: i64,
}

/// How a rank appears in the trace.
#[derive(Clone, Debug)]
pub struct Process {
    /// Its number.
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
    /// The spans of other ranks are left out.
    pub processes: BTreeMap<RankId, Process>,
    /// The earliest start, in Unix nanoseconds. Spans without a clock are drawn from here.
    pub origin_ns: i64,
    /// If given, only spans with a clock that touch these nanoseconds after the origin are kept.
    pub window: Option<RangeInclusive<i64>>,
    /// If given, only these events are kept.
    pub events: Option<Vec<String>>,
}

impl Plan {
    #[inline]
    pub(super) fn keeps_event(&self, event: Option<&str>) -> bool {
        match &self.events {
            Some(names) => names.iter().any(|name| event == Some(name)),
            None => true,
        }
    }
}
