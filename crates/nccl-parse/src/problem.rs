//! What could not be read in a file, gathered for the `problems` table.
//!
//! Readers never fail: they note a problem and go on. Each declares the [`Code`]s that are its own,
//! and those that any format may need stand here.

use std::fmt::Display;

use crate::secrets;
use crate::table::{ProblemRow, Sink};
use crate::text::fault::Fault;

/// A kind of problem. Its name is stable, because users filter on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code {
    name: &'static str,
    severity: &'static str,
}

impl Code {
    /// A problem that means that part of a file was lost or is in doubt.
    pub const fn warning(name: &'static str) -> Self {
        Self { name, severity: "warning" }
    }
}

/// The only error: a file was not read to its end.
pub(crate) const UNREADABLE_FILE: Code = Code { name: "unreadable_file", severity: "error" };
pub(crate) const MALFORMED_JSON: Code = Code::warning("malformed_json");

struct Problem {
    code: Code,
    line: Option<i64>,
    count: i64,
    message: String,
}

/// One file's problems. Repeats of a code are counted on its first occurrence, so that a ruined
/// file costs a few rows, not millions.
#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    /// Notes one case. Only the first case of a code has its message made.
    pub fn add(&mut self, code: Code, line: Option<i64>, message: impl FnOnce() -> String) {
        self.add_many(code, line, 1, message);
    }

    /// Notes `count` cases, which may be none.
    pub fn add_many(
        &mut self,
        code: Code,
        line: Option<i64>,
        count: i64,
        message: impl FnOnce() -> String,
    ) {
        match self.0.iter_mut().find(|problem| problem.code == code) {
            Some(problem) => problem.count += count,
            None if count > 0 => self.0.push(Problem { code, line, count, message: message() }),
            None => {}
        }
    }

    /// Notes where a document broke off.
    pub fn add_fault(&mut self, code: Code, fault: &Fault) {
        let Fault { line, reason } = fault;
        self.add(code, Some(*line), || format!("kept what comes before this fault: {reason}"));
    }

    /// Notes why the rest of the file was not read.
    pub fn add_unreadable(&mut self, reason: impl Display) {
        self.add(UNREADABLE_FILE, None, || format!("could not read the file: {reason}"));
    }

    pub fn has(&self, code: Code) -> bool {
        self.0.iter().any(|problem| problem.code == code)
    }

    /// Takes in the problems of a later part of the same file.
    pub fn merge(&mut self, later: Problems) {
        for Problem { code, line, count, message } in later.0 {
            self.add_many(code, line, count, || message);
        }
    }

    pub fn write(self, sink: &mut Sink) {
        for problem in self.0 {
            sink.push(ProblemRow {
                severity: Some(problem.code.severity),
                code: Some(problem.code.name),
                line: problem.line,
                count: Some(problem.count),
                message: Some(&secrets::mask(&problem.message)),
            });
        }
    }
}

/// A short quotation of a file's text for a message, with runs of blanks closed up.
pub(crate) fn quote(text: &str) -> String {
    const MOST_CHARS: usize = 120;
    // Before the cut, which could part a secret from what gives it away.
    let text = secrets::mask(text);
    let mut chars =
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let shown: String = chars.by_ref().take(MOST_CHARS).collect();
    let ellipsis = if chars.next().is_some() { "…" } else { "" };
    format!("\"{shown}{ellipsis}\"")
}
