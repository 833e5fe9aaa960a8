//! A table's columns, as its headings give them.
//!
//! Each version, option and fork of nccl-tests prints other columns. A [`Layout`] says where the
//! known ones are. A run of unknown columns is a *gap*, whose cells are passed over.

use crate::text::memo::Memo;
use crate::text::words::Words;

/// Which placements the line above the headings names, and in which order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placements {
    Both,
    BothInPlaceFirst,
    OutOfPlace,
    InPlace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Layout {
    /// The tables of nccl-tests v1, which give times in milliseconds.
    pub v1: bool,
    /// There is no `type` column, as in the tables of mscclpp-test.
    pub is_untyped: bool,
    /// There were no headings, and a row's own numbers showed the layout.
    pub is_inferred: bool,
    pub redop: bool,
    pub root: bool,
    pub halves: usize,
    pub in_place_first: bool,
    pub cpu_time: bool,
    /// The check is a count of wrong elements, not the largest deviation.
    pub counts_wrong: bool,
    pub per_iteration: bool,
    pub gaps: Gaps,
    pub trailer: TrailerColumns,
}

/// How many unknown columns stand before each known one, up to the end of the last half.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Gaps {
    pub labels: LabelGaps,
    pub halves: [HalfGaps; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct LabelGaps {
    pub redop: usize,
    pub root: usize,
    /// These are printed with the labels, before the first half is measured.
    pub end: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct HalfGaps {
    pub algbw: usize,
    pub busbw: usize,
    pub check: usize,
    /// Before `i_min`, `i_max`, `i_p99` and `i_cv%`.
    pub spread: [usize; 4],
    /// Before the next half. What follows the last half is the trailer.
    pub end: usize,
}

/// The columns after the last half.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TrailerColumns {
    /// It has no position, because rccl-tests' rows and headings disagree on that.
    pub timestamp: bool,
    /// How many other columns there are. The positions below count these.
    pub count: usize,
    pub algorithm: Option<usize>,
    pub protocol: Option<usize>,
    pub channels: Option<usize>,
    pub has_unknown: bool,
}

const TIMES: [&str; 2] = ["time", "cputime"];
const CHECKS: [&str; 4] = ["wrong", "error", "res", "delta"];
const SPREAD: [&str; 4] = ["i_min", "i_max", "i_p99", "i_cv%"];

impl Layout {
    /// Whether the text opens like a table's headings, known or not.
    pub fn begins(text: &str) -> bool {
        let mut words = Words::new(text);
        let has_labels = if words.eat("size") {
            words.eat("count") && (words.eat("type") || words.eat("time"))
        } else {
            words.eat_phrase("bytes N type")
        };
        has_labels && words.any(|word| word == "busbw")
    }

    /// `None` unless there are one or two halves, each with a time, both bandwidths and a check.
    pub fn of(headings: &str) -> Option<Self> {
        thread_local!(static LAST: Memo<Option<Layout>> = const { Memo::new() });
        LAST.with(|last| last.get(headings, Self::parse))
    }

    fn parse(text: &str) -> Option<Self> {
        let names: Vec<&str> =
            Words::new(text).map(|word| word.trim_start_matches(['\\', '#'])).collect();
        let mut parts = names.split(|name| TIMES.contains(name));
        let mut layout = Self::of_labels(parts.next()?)?;
        layout.cpu_time = names.contains(&"cputime");
        layout.per_iteration = SPREAD.iter().all(|name| names.contains(name));
        let mut rest: &[&str] = &[];
        for half in parts {
            if layout.halves == 2 {
                return None;
            }
            if layout.halves == 1 {
                layout.gaps.halves[0].end = rest.len();
            }
            rest = half;
            layout.add_half(&mut rest)?;
        }
        layout.trailer = TrailerColumns::parse(rest);
        (layout.halves > 0).then_some(layout)
    }

    fn of_labels(names: &[&str]) -> Option<Self> {
        let mut layout = Layout { v1: *names.first()? == "bytes", ..Layout::default() };
        let Some(mut rest) = names.get(3..) else {
            return Some(Layout { is_untyped: true, ..layout });
        };
        if let Some(gap) = pass(&mut rest, &["redop", "op"]) {
            layout.redop = true;
            layout.gaps.labels.redop = gap;
        }
        if let Some(gap) = pass(&mut rest, &["root"]) {
            layout.root = true;
            layout.gaps.labels.root = gap;
        }
        layout.gaps.labels.end = rest.len();
        Some(layout)
    }

    /// Takes a half's headings, from after its time, off the front of `names`.
    fn add_half(&mut self, names: &mut &[&str]) -> Option<()> {
        self.counts_wrong = *names.iter().find(|name| CHECKS.contains(name))? == "wrong";
        let gaps = &mut self.gaps.halves[self.halves];
        gaps.algbw = pass(names, &["algbw"])?;
        gaps.busbw = pass(names, &["busbw"])?;
        gaps.check = pass(names, &CHECKS)?;
        if self.per_iteration {
            for (gap, name) in gaps.spread.iter_mut().zip(SPREAD) {
                *gap = pass(names, &[name])?;
            }
        }
        self.halves += 1;
        Some(())
    }

    pub fn has_trailer(&self) -> bool {
        self.trailer.timestamp || self.trailer.count > 0
    }

    pub fn has_gaps(&self) -> bool {
        self.gaps != Gaps::default()
    }

    /// Labels, out-of-place, in-place and nothing else, as in nearly every table.
    pub fn is_usual(&self) -> bool {
        let is_plain = !self.has_trailer() && !self.has_gaps() && !self.is_untyped;
        is_plain && self.halves == 2 && !self.in_place_first
    }
}

impl TrailerColumns {
    pub fn ends_with_known(&self) -> bool {
        [self.algorithm, self.protocol, self.channels].contains(&self.count.checked_sub(1))
    }

    fn parse(names: &[&str]) -> Self {
        let mut columns = Self::default();
        for &name in names {
            let position = Some(columns.count);
            match name {
                "timestamp" => {
                    columns.timestamp = true;
                    continue;
                }
                "algo" => columns.algorithm = position,
                "proto" => columns.protocol = position,
                "nchannels" | "channels" => columns.channels = position,
                _ => columns.has_unknown = true,
            }
            columns.count += 1;
        }
        columns
    }
}

/// Moves past the first heading that is one of `wanted`, and gives the gap before it.
fn pass(names: &mut &[&str], wanted: &[&str]) -> Option<usize> {
    let gap = names.iter().position(|name| wanted.contains(name))?;
    *names = &names[gap + 1..];
    Some(gap)
}
