//! Python's tracebacks. Each gives one row of `warnings`: its exception and its innermost frame.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::line::ForeignLine;
use super::reader::Reader;
use super::rows::{Byline, Warning};
use crate::format::{Claim, Output};
use crate::formats::log::openings::opens_with_error_name;
use crate::text::pattern::pattern;

const HEADING: &str = "Traceback (most recent call last):";
/// After so many other lines of the same writer, a traceback is taken to have been cut.
const MOST_STRAY_LINES: usize = 64;
/// Likewise for all tracebacks. It is large, since each rank of a job may come between two lines.
const MOST_QUIET_LINES: i64 = 100_000;

/// Follows the lines of one writer.
#[derive(Default)]
pub(super) struct Traceback {
    /// Headings that no exception has answered. Without prefixes, processes mix their lines.
    headings: usize,
    is_mixed: bool,
    /// Python has said that it goes on after this exception.
    is_ignored: bool,
    frame: Option<Frame>,
    stray_lines: usize,
}

struct Frame {
    place: String,
    indent: usize,
}

/// What a line was to a traceback.
pub(super) enum Part {
    /// A heading, a frame or its code.
    Stack,
    /// The exception, with the innermost frame if that is certain.
    Exception {
        place: Option<String>,
    },
    Stray,
}

impl Traceback {
    pub fn read(&mut self, line: &ForeignLine) -> Part {
        static FRAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"^File "([^"]+)", line ([0-9]+)(?:, in (.+))?$"#));
        let text = line.text;
        if announces_ignored(text) {
            *self = Self { is_ignored: true, ..Self::default() };
        } else if text.ends_with(HEADING) {
            self.open(line);
        } else if let Some(frame) = FRAME.captures(text) {
            let mut place = format!("{}:{}", &frame[1], &frame[2]);
            if let Some(function) = frame.get(3) {
                place = format!("{place} in {}", function.as_str());
            }
            self.frame = Some(Frame { place, indent: line.indent });
        } else if self.ends_at(line) {
            return self.close();
        } else if self.frame.as_ref().is_none_or(|frame| line.indent <= frame.indent) {
            self.stray_lines += 1;
            return Part::Stray;
        }
        self.stray_lines = 0;
        Part::Stack
    }

    fn is_open(&self) -> bool {
        let has_begun = self.headings > 0 || self.frame.is_some() || self.is_ignored;
        has_begun && self.stray_lines <= MOST_STRAY_LINES
    }

    fn open(&mut self, line: &ForeignLine) {
        // One process cannot be in two tracebacks, so its earlier one was cut.
        if line.writer.is_one_process() {
            self.headings = 0;
        }
        self.is_ignored &= self.stray_lines == 0;
        self.is_mixed = self.headings > 0;
        self.headings += 1;
        if !self.is_mixed {
            self.frame = None;
        }
    }

    fn ends_at(&self, line: &ForeignLine) -> bool {
        let Some(name) = exception_name(line.text) else { return false };
        // People who share a log often shorten its tracebacks.
        let Some(frame) = &self.frame else { return self.headings > 0 && has_usual_ending(name) };
        if has_usual_ending(name) {
            return line.indent <= frame.indent;
        }
        // Any word can name an exception, but other output opens with `Epoch: ` or `INFO: ` too.
        let is_in_place = self.headings > 0 && self.stray_lines == 0 && line.indent < frame.indent;
        let capitals = name.matches(|c: char| c.is_ascii_uppercase()).count();
        let is_compound = name.contains('.') || capitals > 1;
        let has_lower_case = name.contains(|c: char| c.is_ascii_lowercase());
        is_in_place && has_lower_case && (is_compound || line.writer.is_one_process())
    }

    fn close(&mut self) -> Part {
        let place = self.frame.as_ref().filter(|_| !self.is_mixed).map(|frame| frame.place.clone());
        let part = if self.is_ignored { Part::Stack } else { Part::Exception { place } };
        if self.headings > 1 {
            self.headings -= 1;
        } else {
            *self = Self::default();
        }
        part
    }
}

/// Finalisers, exit handlers and the logging module print a traceback and carry on.
fn announces_ignored(text: &str) -> bool {
    text.starts_with("Exception ignored ") || text == "--- Logging error ---"
}

/// The `NAME` of a line `NAME{: MESSAGE}`. Ray puts the original's name in parentheses after it.
fn exception_name(text: &str) -> Option<&str> {
    let (head, message) = text.split_once(':').unwrap_or((text, ""));
    let name = match head.split_once('(') {
        Some((name, _)) if name.ends_with("RayTaskError") => name,
        _ => head,
    };
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.<>".contains(c));
    let is_alone = message.is_empty() || message.starts_with(' ');
    (is_name && is_alone && !opens_with_error_name(name)).then_some(name)
}

fn has_usual_ending(name: &str) -> bool {
    name != "Error" && ["Error", "Exception", "Interrupt"].iter().any(|end| name.ends_with(end))
}

/// Whether it is a job's failure even without its traceback, as `grep` leaves it.
fn stands_alone(line: &ForeignLine) -> bool {
    static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^torch\.[A-Za-z_.]+: |: (?:NCCL|CUDA|HIP) (?:error|out of memory|communicator)")
    });
    line.indent == 0
        && exception_name(line.text).is_some_and(has_usual_ending)
        && SUBJECT.is_match(line.text)
}

pub(super) fn write(message: &str, place: Option<&str>, byline: &Byline, output: &mut Output) {
    Warning { origin: "python", place, message, ..Warning::default() }.write(byline, output);
}

#[derive(Default)]
pub(super) struct Tracebacks {
    /// By the writer's id.
    open: HashMap<u64, Traceback>,
    wanted_until: i64,
}

impl Reader for Tracebacks {
    fn hints(&self) -> &'static [&'static str] {
        &[HEADING, "File \"", "Error: ", "Exception ignored ", "--- Logging error"]
    }

    fn wanted_until(&self) -> Option<i64> {
        (!self.open.is_empty()).then_some(self.wanted_until)
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        if line.number > self.wanted_until && !self.open.is_empty() {
            self.open = HashMap::new();
        }
        let mut traceback = self.open.remove(&line.writer.id).unwrap_or_default();
        match traceback.read(line) {
            Part::Stack => self.wanted_until = line.number + MOST_QUIET_LINES,
            Part::Exception { place } => write(line.text, place.as_deref(), &line.byline(), output),
            Part::Stray if stands_alone(line) => write(line.text, None, &line.byline(), output),
            Part::Stray => {}
        }
        if traceback.is_open() {
            self.open.insert(line.writer.id, traceback);
        }
        Claim::Declined
    }
}
