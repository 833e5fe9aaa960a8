//! Pairs entries with their exits, and notices where records cannot be trusted.
//!
//! A profiler writes one record, the *entry*, when something begins, and another, the *exit*, when it
//! ends. Together they are a *span*. Records get lost, and writers that share a buffer overwrite each
//! other's. Each sign of that is a *fault*, and a span with a fault between its halves is damaged.
//!
//! [`Nested`] pairs a GPU's records and [`Overlapping`] a CPU's. Both run once for each of millions of
//! records, so the path of a sound record is inlined and the others are cold.

use std::collections::VecDeque;

use foldhash::HashMap;

/// What a record means for pairing. An entry and its exit have the same `key`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// Something begins.
    Entry {
        /// What begins.
        key: u32,
        /// When, on the writer's clock.
        at: i64,
    },
    /// Something ends.
    Exit {
        /// What ends.
        key: u32,
        /// When, on the writer's clock.
        at: i64,
    },
    /// A launch starts, so nothing should be open.
    Boundary,
    /// A record was lost here.
    Gap,
    /// The record plays no part.
    Other,
}

/// An entry with its exit, as row numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The entry's row.
    pub entry: u32,
    /// The exit's row. Its time is never before the entry's.
    pub exit: u32,
    /// The row of the entry that it lies within.
    pub parent: Option<u32>,
    /// How many entries it lies within.
    pub depth: u32,
    /// Damage lies between its halves, so they may not belong together.
    pub damaged: bool,
}

/// How often something happened, and where first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The number of cases.
    pub count: usize,
    /// The lowest row.
    pub first: usize,
}

impl Tally {
    /// Counts a case.
    pub fn add(&mut self, row: usize) {
        self.first = if self.count == 0 { row } else { self.first.min(row) };
        self.count += 1;
    }
}

/// The outcome of pairing.
#[derive(Debug, Default)]
pub struct Paired {
    /// In the order of their entries.
    pub spans: Vec<Span>,
    /// Entries and exits that are in no span.
    pub unpaired: Tally,
    /// Records that one writer cannot have made: time steps back, or something begins twice.
    pub raced: Tally,
}

/// In place of an exit that has not come yet, and of the place of a span that is not kept.
const NONE: u32 = u32::MAX;
/// Far more than blocks that race can keep open. It bounds the search for an exit's entry.
const MOST_OPEN: usize = 256;

/// An entry that waits for its exit.
#[derive(Clone, Copy)]
struct Open {
    key: u32,
    row: u32,
    at: i64,
    /// Its place among the spans, if those are kept.
    span: u32,
    /// How many faults there had been when it began.
    faults_before: u32,
}

impl Paired {
    /// Adds a span that has no exit yet, and returns its place.
    #[inline(always)]
    fn open(&mut self, row: usize, parent: Option<&Open>) -> u32 {
        let depth = parent.map_or(0, |open| self.spans[open.span as usize].depth + 1);
        let parent = parent.map(|open| open.row);
        self.spans.push(Span { entry: row as u32, exit: NONE, parent, depth, damaged: false });
        self.spans.len() as u32 - 1
    }

    /// Whether the exit found its entry, and is not before it.
    #[inline(always)]
    fn close(&mut self, open: Option<Open>, row: usize, at: i64, faults: u32) -> bool {
        let Some(open) = open.filter(|open| open.at <= at) else {
            self.unpaired.add(row);
            self.abandon(open);
            return false;
        };
        if let Some(span) = self.spans.get_mut(open.span as usize) {
            span.exit = row as u32;
            span.damaged = faults != open.faults_before;
        }
        true
    }

    /// Counts entries whose exits will not come.
    fn abandon(&mut self, entries: impl IntoIterator<Item = Open>) {
        for open in entries {
            self.unpaired.add(open.row as usize);
        }
    }

    fn finish(mut self, still_open: impl IntoIterator<Item = Open>) -> Self {
        self.abandon(still_open);
        if self.unpaired.count > 0 {
            self.spans.retain(|span| span.exit != NONE);
        }
        self
    }
}

/// What pairing gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The spans, and the tallies of damage.
    Spans,
    /// Only the tallies, which is quicker.
    DamageOnly,
}

/// Pairs spans that nest, as a GPU block's do.
pub struct Nested {
    paired: Paired,
    keep: Keep,
    /// Outermost first.
    stack: Vec<Open>,
    /// What the last launch left open has most likely lost its exit, and is no one's parent.
    left_over: Vec<Open>,
    faults: u32,
    /// The time of the last record in this launch.
    latest: i64,
}

impl Nested {
    /// Starts before a buffer's first record.
    pub fn new(keep: Keep) -> Self {
        Self {
            paired: Paired::default(),
            keep,
            stack: Vec::new(),
            left_over: Vec::new(),
            faults: 0,
            latest: i64::MIN,
        }
    }

    /// Takes the next record.
    #[inline(always)]
    pub fn push(&mut self, row: usize, mark: Mark) {
        match mark {
            Mark::Entry { key, at } => self.enter(row, key, at),
            Mark::Exit { key, at } => self.exit(row, key, at),
            Mark::Boundary => self.start_launch(),
            Mark::Gap => self.faults += 1,
            Mark::Other => {}
        }
    }

    /// Ends the records.
    pub fn finish(self) -> Paired {
        self.paired.finish(self.stack.into_iter().chain(self.left_over))
    }

    #[inline(always)]
    fn enter(&mut self, row: usize, key: u32, at: i64) {
        let faults_before = self.faults;
        if at < self.latest || self.stack.iter().any(|open| open.key == key) {
            self.race(row);
        }
        self.latest = at;
        if self.stack.len() == MOST_OPEN {
            self.paired.abandon([self.stack.remove(0)]);
        }
        let span = match self.keep {
            Keep::Spans => {
                let parent = self.stack.iter().rfind(|open| open.key != key);
                self.paired.open(row, parent)
            }
            Keep::DamageOnly => NONE,
        };
        self.stack.push(Open { key, row: row as u32, at, span, faults_before });
    }

    #[inline(always)]
    fn exit(&mut self, row: usize, key: u32, at: i64) {
        if at < self.latest {
            self.race(row);
        }
        self.latest = at;
        let innermost = self.stack.pop_if(|open| open.key == key);
        let entry = innermost.or_else(|| self.take_buried(key));
        if !self.paired.close(entry, row, at, self.faults) {
            self.faults += 1;
        }
    }

    #[cold]
    fn race(&mut self, row: usize) {
        self.paired.raced.add(row);
        self.faults += 1;
    }

    /// Finds an entry that is not the innermost, which is damage in itself.
    #[cold]
    fn take_buried(&mut self, key: u32) -> Option<Open> {
        self.faults += 1;
        take_last(&mut self.stack, key).or_else(|| take_last(&mut self.left_over, key))
    }

    fn start_launch(&mut self) {
        self.latest = i64::MIN;
        if !self.stack.is_empty() {
            self.paired.abandon(self.left_over.drain(..));
            std::mem::swap(&mut self.left_over, &mut self.stack);
        }
    }
}

fn take_last(stack: &mut Vec<Open>, key: u32) -> Option<Open> {
    let place = stack.iter().rposition(|open| open.key == key)?;
    Some(stack.remove(place))
}

/// Pairs spans that overlap freely, as a proxy thread's requests do.
pub struct Overlapping {
    paired: Paired,
    keep: Keep,
    /// By key, for the keys that may be open several times.
    queues: Vec<VecDeque<Open>>,
    /// For the other keys. One that has ended stays, because it soon comes again.
    slots: HashMap<u32, Option<Open>>,
    faults: u32,
}

impl Overlapping {
    /// A key below `queued_keys` may be open several times, and ends in order. For any other key, a
    /// second entry means a lost exit.
    pub fn new(keep: Keep, queued_keys: u32) -> Self {
        Self {
            paired: Paired::default(),
            keep,
            queues: vec![VecDeque::new(); queued_keys as usize],
            slots: HashMap::default(),
            faults: 0,
        }
    }

    /// Takes the next record.
    #[inline(always)]
    pub fn push(&mut self, row: usize, mark: Mark) {
        match mark {
            Mark::Entry { key, at } => {
                let span = match self.keep {
                    Keep::Spans => self.paired.open(row, None),
                    Keep::DamageOnly => NONE,
                };
                let open = Open { key, row: row as u32, at, span, faults_before: self.faults };
                match self.queues.get_mut(key as usize) {
                    Some(queue) => queue.push_back(open),
                    None => self.paired.abandon(self.slots.entry(key).or_default().replace(open)),
                }
            }
            Mark::Exit { key, at } => {
                let entry = match self.queues.get_mut(key as usize) {
                    Some(queue) => queue.pop_front(),
                    None => self.slots.get_mut(&key).and_then(Option::take),
                };
                self.paired.close(entry, row, at, self.faults);
            }
            Mark::Gap => self.faults += 1,
            Mark::Boundary | Mark::Other => {}
        }
    }

    /// Ends the records.
    pub fn finish(self) -> Paired {
        let queued = self.queues.into_iter().flatten();
        self.paired.finish(queued.chain(self.slots.into_values().flatten()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A capital enters and its small letter exits, at the row's number or, after `<`, at time -1.
    /// `|` is a boundary and `0` a gap.
    fn marks(text: &str) -> std::vec::IntoIter<Mark> {
        let rows = text.split(' ').zip(0..).map(|(word, row)| {
            let (letter, at) = word.strip_prefix('<').map_or((word, row), |rest| (rest, -1));
            let key = letter.as_bytes()[0].to_ascii_lowercase().into();
            match letter.as_bytes()[0] {
                b'|' => Mark::Boundary,
                b'0' => Mark::Gap,
                b'A'..=b'Z' => Mark::Entry { key, at },
                _ => Mark::Exit { key, at },
            }
        });
        rows.collect::<Vec<_>>().into_iter()
    }

    fn show(paired: &Paired) -> String {
        let spans = paired.spans.iter().map(|span| {
            let mark = if span.damaged { "!" } else { "" };
            format!("{}-{}@{}{mark} ", span.entry, span.exit, span.depth)
        });
        let (unpaired, raced) = (paired.unpaired.count, paired.raced.count);
        format!("{}unpaired {unpaired} raced {raced}", spans.collect::<String>())
    }

    #[test]
    fn nested_spans() {
        for (text, expected) in [
            ("A B b C c a", "0-5@0 1-2@1 3-4@1 unpaired 0 raced 0"),
            ("A B b 0 C c a", "0-6@0! 1-2@1 4-5@1 unpaired 0 raced 0"),
            ("A B a | A B b a", "0-2@0! 4-7@0 5-6@1 unpaired 1 raced 0"),
            ("A b a", "0-2@0! unpaired 1 raced 0"),
            ("A A a a A a", "0-3@0! 1-2@0! 4-5@0 unpaired 0 raced 1"),
            ("A <a A a", "2-3@0 unpaired 2 raced 1"),
            ("A | a", "0-2@0! unpaired 0 raced 0"),
        ] {
            let pair = |keep| {
                let mut nested = Nested::new(keep);
                marks(text).enumerate().for_each(|(row, mark)| nested.push(row, mark));
                show(&nested.finish())
            };
            assert_eq!(pair(Keep::Spans), expected, "{text}");
            assert!(expected.ends_with(&pair(Keep::DamageOnly)), "{text}");
        }
    }

    #[test]
    fn overlapping_spans() {
        let pair = |keep| {
            let mut overlapping = Overlapping::new(keep, b'b'.into());
            for (row, mark) in marks("Q B q Q Q b q A A a a").enumerate() {
                overlapping.push(row, mark);
            }
            show(&overlapping.finish())
        };
        assert_eq!(pair(Keep::Spans), "0-2@0 1-5@0 4-6@0 7-9@0 8-10@0 unpaired 1 raced 0");
        assert_eq!(pair(Keep::DamageOnly), "unpaired 1 raced 0");
    }
}
