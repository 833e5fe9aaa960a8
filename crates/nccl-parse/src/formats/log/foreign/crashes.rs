//! A process's last words that are no Python exception: from the C++ runtime, a signal's handler or
//! the GPU. They go to `warnings`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::line::ForeignLine;
use super::reader::Reader;
use super::rows::{Byline, Warning};
use super::torch;
use crate::format::{Claim, Output};
use crate::text::pattern::pattern;

/// A C++ exception that nothing caught. Its two lines give one row, `TYPE: TEXT`:
///
/// ```text
/// terminate called after throwing an instance of 'TYPE'
///   what():  TEXT
/// ```
#[derive(Default)]
pub(super) struct Uncaught {
    /// First lines, by the writer's id.
    open: HashMap<u64, Thrown>,
}

struct Thrown {
    type_name: String,
    byline: Byline,
}

impl Thrown {
    /// For an exception without a text.
    fn write(&self, output: &mut Output) {
        let warning = Warning { origin: "cpp", message: &self.type_name, ..Warning::default() };
        warning.write(&self.byline, output);
    }
}

impl Reader for Uncaught {
    fn hints(&self) -> &'static [&'static str] {
        &["terminate called", "what():"]
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        static THROWN: LazyLock<Regex> = LazyLock::new(|| {
            pattern("terminate called after throwing an instance of '(?<type>[^']+)'$")
        });
        if let Some(type_name) = line.find(&THROWN).and_then(|found| found.group("type")) {
            let thrown = Thrown { type_name: type_name.to_owned(), byline: line.byline() };
            // Processes that fail together mix their lines, and then one first line serves all.
            if let Some(earlier) = self.open.insert(line.writer.id, thrown)
                && earlier.type_name != type_name
            {
                earlier.write(output);
            }
            return Claim::Taken;
        }
        let Some(text) = line.text.strip_prefix("what(): ") else { return Claim::Declined };
        let thrown = self.open.remove(&line.writer.id);
        if torch::is_watchdogs(line) {
            return Claim::Declined;
        }
        let message = match thrown {
            Some(thrown) => &format!("{}: {}", thrown.type_name, text.trim_start()),
            None => line.text,
        };
        let process_group = torch::process_group(text);
        Warning { origin: "cpp", place: None, process_group, message }
            .write(&torch::byline(line), output);
        Claim::Taken
    }

    fn finish(&mut self, output: &mut Output) {
        let mut unanswered: Vec<_> = self.open.values().collect();
        unanswered.sort_by_key(|thrown| (thrown.byline.line, thrown.byline.writer.id));
        for thrown in unanswered {
            thrown.write(output);
        }
    }
}

/// Messages of one line.
#[derive(Default)]
pub(super) struct Faults {
    /// Each writer's id with the place of an assertion, which every thread of a kernel reports.
    assertions: HashSet<(u64, String)>,
}

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?<place>[^ ]+:[0-9]+): .*",
        r"(?:block: \[[0-9,]+\], thread: \[[0-9,]+\] Assertion|Device-side assertion) `",
    ))
});
static GPU_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?:CUDA|HIP) error: [a-zA-Z]|(?:Failed: )?Cuda (?:failure|error) [^ ]*[0-9']",
        r"|Memory access fault by GPU node-[0-9])",
    ))
});
/// Python's fault handler and the C++ runtime.
static FATAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern("^(?:Fatal Python error: [A-Za-z_]|terminate called without an active exception$)")
});
/// The handlers of UCX and Open MPI.
static HANDLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\[(?<host>[A-Za-z0-9_.-]+): *(?<pid>[0-9]+) *(?::[0-9]+: *[0-9]+)?\] ",
        r"(?<message>(?:Caught signal [0-9]+ \(|Signal: [A-Z][a-z ]+ \([0-9]+\)).*)",
    ))
});

impl Reader for Faults {
    fn hints(&self) -> &'static [&'static str] {
        &[
            "ssertion `",
            "error: ",
            "Cuda failure",
            "Cuda error",
            "Memory access fault",
            "terminate called",
            "] Caught signal",
            "] Signal: ",
        ]
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let mut warning = Warning { origin: "cuda", message: line.text, ..Warning::default() };
        if let Some(assertion) = ASSERTION.captures(line.text) {
            let place = &assertion["place"];
            if self.assertions.insert((line.writer.id, place.to_owned())) {
                Warning { place: Some(place), ..warning }.write(&line.byline(), output);
            }
        } else if GPU_ERROR.is_match(line.text) {
            warning.write(&line.byline(), output);
        } else if FATAL.is_match(line.text) {
            Warning { origin: "cpp", ..warning }.write(&line.byline(), output);
        } else if let Some(found) = line.find(&HANDLED) {
            let mut byline = line.byline();
            byline.writer.host = found.group("host").map(str::to_owned);
            byline.writer.pid = found.number("pid");
            warning.message = found.group("message").unwrap_or(found.text);
            Warning { origin: "cpp", ..warning }.write(&byline, output);
        } else {
            return Claim::Declined;
        }
        Claim::Taken
    }
}
