//! Cuts a trace into its events and its other members, as it streams past.
//!
//! A trace can have gigabytes, of which few events matter. So only brackets and quotes are followed
//! here, and the caller parses the parts that it needs. Thus a fault within one event, such as
//! a key without a value, costs that event and not the rest of the file.

use memchr::memchr_iter;

const MOST_PART_BYTES: usize = 1 << 24;

/// How many brackets are open between the trace's members, and between its events.
const MEMBER_DEPTH: usize = 1;
const EVENT_DEPTH: usize = 2;

pub(super) enum Part<'a> {
    /// A member of the outermost object, as `"key": value`.
    Member(&'a [u8]),
    /// An item of `traceEvents`, and the line at which it starts.
    Event { text: &'a [u8], line: i64 },
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Quoting {
    #[default]
    Outside,
    Inside,
    AfterBackslash,
}

/// What a byte outside a string means for the part that is being gathered.
enum Boundary {
    /// Nothing up to here is wanted.
    Start,
    EndOfMember,
    EndOfEvent,
}

#[derive(Default)]
pub(super) struct Splitter {
    depth: usize,
    quoting: Quoting,
    is_in_events: bool,
    has_ended: bool,
    /// The text since the last boundary.
    part: Vec<u8>,
    lines_before_part: i64,
}

impl Splitter {
    /// Gives `take` each part that ends within `chunk`.
    pub fn feed(&mut self, chunk: &[u8], mut take: impl FnMut(Part)) {
        let mut copied = 0;
        for (position, &byte) in chunk.iter().enumerate() {
            if !self.is_punctuation(byte) || self.is_within_part(byte) {
                continue;
            }
            self.part.extend_from_slice(&chunk[copied..=position]);
            copied = position + 1;
            match self.boundary(byte) {
                None => continue,
                Some(Boundary::Start) => {}
                Some(Boundary::EndOfMember) => {
                    take(Part::Member(&self.part[..self.part.len() - 1]))
                }
                Some(Boundary::EndOfEvent) => {
                    let text = self.part.trim_ascii_start();
                    let blanks = &self.part[..self.part.len() - text.len()];
                    take(Part::Event { text, line: self.lines_before_part + lines(blanks) + 1 });
                }
            }
            self.lines_before_part += lines(&self.part);
            self.part.clear();
            if self.has_ended {
                break;
            }
        }
        self.part.extend_from_slice(&chunk[copied..]);
    }

    /// Whether the outermost object has been closed.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the last chunk had text after that.
    pub fn has_rest(&self) -> bool {
        !self.part.trim_ascii().is_empty()
    }

    pub fn is_over_limit(&self) -> bool {
        self.part.len() > MOST_PART_BYTES
    }

    /// The line that has been reached.
    pub fn line(&self) -> i64 {
        self.lines_before_part + lines(&self.part) + 1
    }

    /// Follows the strings, and says whether this is a bracket or comma outside them.
    fn is_punctuation(&mut self, byte: u8) -> bool {
        match (self.quoting, byte) {
            (Quoting::Outside, b'{' | b'}' | b'[' | b']' | b',') => return true,
            (Quoting::Outside, b'"') | (Quoting::AfterBackslash, _) => {
                self.quoting = Quoting::Inside
            }
            (Quoting::Inside, b'"') => self.quoting = Quoting::Outside,
            (Quoting::Inside, b'\\') => self.quoting = Quoting::AfterBackslash,
            _ => {}
        }
        false
    }

    /// Most punctuation is a comma deep in an event, which is not worth a closer look.
    fn is_within_part(&self, byte: u8) -> bool {
        byte == b',' && self.depth > EVENT_DEPTH
    }

    fn boundary(&mut self, byte: u8) -> Option<Boundary> {
        match byte {
            b'{' | b'[' => self.open(byte),
            b'}' | b']' => self.close(),
            _ if self.depth == MEMBER_DEPTH => Some(Boundary::EndOfMember),
            _ => self.is_in_events.then_some(Boundary::Start),
        }
    }

    fn open(&mut self, bracket: u8) -> Option<Boundary> {
        self.depth += 1;
        let opens_events = self.depth == EVENT_DEPTH
            && bracket == b'['
            && self.part.trim_ascii_start().starts_with(b"\"traceEvents\"");
        self.is_in_events |= opens_events;
        (opens_events || self.depth == MEMBER_DEPTH).then_some(Boundary::Start)
    }

    fn close(&mut self) -> Option<Boundary> {
        self.depth = self.depth.saturating_sub(1);
        match self.depth {
            0 => {
                self.has_ended = true;
                Some(Boundary::EndOfMember)
            }
            MEMBER_DEPTH if self.is_in_events => {
                self.is_in_events = false;
                Some(Boundary::Start)
            }
            EVENT_DEPTH if self.is_in_events => Some(Boundary::EndOfEvent),
            _ => None,
        }
    }
}

fn lines(text: &[u8]) -> i64 {
    memchr_iter(b'\n', text).count() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_the_same_wherever_the_chunks_end() {
        let trace = br#"{"a":[1,{"traceEvents":[{}]}],"traceEvents":[
            {"b":"}\"\\"},
            {"c":[1,2]}],"d":3}{"#;
        for size in 1..trace.len() {
            let mut splitter = Splitter::default();
            let mut parts = Vec::new();
            for chunk in trace.chunks(size) {
                if splitter.has_ended() {
                    break;
                }
                splitter.feed(chunk, |part| match part {
                    Part::Member(b"") => {}
                    Part::Member(text) => parts.push((0, text.to_vec())),
                    Part::Event { text, line } => parts.push((line, text.to_vec())),
                });
            }
            let expected = [
                (0, r#""a":[1,{"traceEvents":[{}]}]"#),
                (2, r#"{"b":"}\"\\"}"#),
                (3, r#"{"c":[1,2]}"#),
                (0, r#""d":3"#),
            ];
            assert_eq!(parts, expected.map(|(line, text)| (line, text.as_bytes().to_vec())));
        }
    }
}
