//! Pairs entries with their exits, and notices where records cannot be trusted.

use std::collections::{HashMap, VecDeque};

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

const OPEN: u32 = u32::MAX;
/// Far more than blocks that race can keep open. It bounds the search for an exit's entry.
const MOST_OPEN: usize = 256;

#[derive(Clone, Copy)]
struct Open {
    key: u32,
    at: i64,
    span: usize,
    faults_before: usize,
}

impl Paired {
    fn open(&mut self, row: usize, parent: Option<usize>) -> usize {
        let parent = parent.map(|index| self.spans[index]);
        self.spans.push(Span {
            entry: row as u32,
            exit: OPEN,
            parent: parent.map(|span| span.entry),
            depth: parent.map_or(0, |span| span.depth + 1),
            damaged: false,
        });
        self.spans.len() - 1
    }

    /// Whether the exit found its entry, and is not before it.
    fn close(&mut self, open: Option<Open>, row: usize, at: i64, faults: usize) -> bool {
        let Some(open) = open.filter(|open| open.at <= at) else {
            self.unpaired.add(row);
            return false;
        };
        self.spans[open.span].exit = row as u32;
        self.spans[open.span].damaged = faults != open.faults_before;
        true
    }

    fn finish(mut self) -> Self {
        self.spans.retain(|span| {
            if span.exit == OPEN {
                self.unpaired.add(span.entry as usize);
            }
            span.exit != OPEN
        });
        self
    }
}

/// Pairs spans that nest, as a GPU block's do.
pub fn nested(marks: impl ExactSizeIterator<Item = Mark>) -> Paired {
    let mut paired = Paired { spans: Vec::with_capacity(marks.len() / 2), ..Paired::default() };
    // What the last launch left open has most likely lost its exit, and is no one's parent.
    let (mut stack, mut left_over) = (Vec::<Open>::new(), Vec::<Open>::new());
    let (mut faults, mut latest) = (0, i64::MIN);
    for (row, mark) in marks.enumerate() {
        let faults_before = faults;
        let stepped_back = match mark {
            Mark::Entry { at, .. } | Mark::Exit { at, .. } => {
                std::mem::replace(&mut latest, at) > at
            }
            _ => false,
        };
        let twice = matches!(mark, Mark::Entry { key, .. } if stack.iter().any(|o| o.key == key));
        if stepped_back || twice {
            paired.raced.add(row);
            faults += 1;
        }
        match mark {
            Mark::Entry { key, at } => {
                let parent = stack.iter().rfind(|open| open.key != key).map(|open| open.span);
                if stack.len() == MOST_OPEN {
                    stack.remove(0);
                }
                stack.push(Open { key, at, span: paired.open(row, parent), faults_before });
            }
            Mark::Exit { key, at } => {
                let innermost = stack.last().is_some_and(|open| open.key == key);
                let open = if innermost { stack.pop() } else { take(&mut stack, key) };
                faults += usize::from(!innermost);
                if !paired.close(open.or_else(|| take(&mut left_over, key)), row, at, faults) {
                    faults += 1;
                }
            }
            Mark::Boundary => {
                latest = i64::MIN;
                if !stack.is_empty() {
                    left_over = std::mem::take(&mut stack);
                }
            }
            Mark::Gap => faults += 1,
            Mark::Other => {}
        }
    }
    paired.finish()
}

fn take(stack: &mut Vec<Open>, key: u32) -> Option<Open> {
    Some(stack.remove(stack.iter().rposition(|open| open.key == key)?))
}

/// Pairs spans that overlap freely, as a proxy thread's requests do. Where `queues` says so, a key
/// may be open several times and ends in order. Otherwise a second entry means a lost exit.
pub fn overlapping(marks: impl Iterator<Item = Mark>, queues: impl Fn(u32) -> bool) -> Paired {
    let mut paired = Paired::default();
    let mut waiting = HashMap::<u32, VecDeque<Open>>::new();
    let mut faults = 0;
    for (row, mark) in marks.enumerate() {
        match mark {
            Mark::Entry { key, at } => {
                let queue = waiting.entry(key).or_default();
                if !queues(key) {
                    queue.clear();
                }
                queue.push_back(Open {
                    key,
                    at,
                    span: paired.open(row, None),
                    faults_before: faults,
                });
            }
            Mark::Exit { key, at } => {
                paired.close(waiting.get_mut(&key).and_then(VecDeque::pop_front), row, at, faults);
            }
            Mark::Gap => faults += 1,
            Mark::Boundary | Mark::Other => {}
        }
    }
    paired.finish()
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
            assert_eq!(show(&nested(marks(text))), expected, "{text}");
        }
    }

    #[test]
    fn overlapping_spans() {
        let paired = overlapping(marks("A B a A A b a Q Q q q"), |key| key == u32::from(b'q'));
        assert_eq!(show(&paired), "0-2@0 1-5@0 4-6@0 7-9@0 8-10@0 unpaired 1 raced 0");
    }
}
