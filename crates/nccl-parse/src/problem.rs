//! The catalogue of problems, and their collection per file.

use crate::secrets;
use crate::table::{ProblemRow, Sink};

macro_rules! codes {
    ($($variant:ident $name:literal $severity:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Code { $($variant,)+ }

        impl Code {
            fn name_and_severity(self) -> (&'static str, &'static str) {
                match self { $(Code::$variant => ($name, $severity),)+ }
            }
        }
    };
}

// An error means that a file was not read to its end, a warning that part of it was lost or is in
// doubt. The names are stable: users filter on them.
codes! {
    UnreadableFile "unreadable_file" "error",
    LineTooLong "line_too_long" "warning",
    MalformedJson "malformed_json" "warning",
    UnknownLayout "unknown_layout" "warning",
    RowWithoutHeader "row_without_header" "warning",
    UnreadableRow "unreadable_row" "warning",
    IncompleteRow "incomplete_row" "warning",
    UnreadableDevice "unreadable_device" "warning",
    DeviceListMismatch "device_list_mismatch" "warning",
    AverageMismatch "average_mismatch" "warning",
    IndependentCopies "independent_copies" "warning",
    MalformedXml "malformed_xml" "warning",
    CutLogLine "cut_log_line" "warning",
    NpkitZeroRecords "npkit_zero_records" "warning",
    NpkitUnpaired "npkit_unpaired" "warning",
    NpkitSharedBuffer "npkit_shared_buffer" "warning",
    NpkitBufferFull "npkit_buffer_full" "warning",
    NpkitPartialRecord "npkit_partial_record" "warning",
    NpkitMissingClock "npkit_missing_clock" "warning",
    NpkitEmptyDump "npkit_empty_dump" "warning",
    NpkitUnknownEvents "npkit_unknown_events" "warning",
    NpkitWrongEvents "npkit_wrong_events" "warning",
}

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
    pub fn add(&mut self, code: Code, line: Option<i64>, message: impl FnOnce() -> String) {
        self.add_many(code, line, 1, message);
    }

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
    pub fn add_fault(&mut self, code: Code, line: i64, reason: &str) {
        self.add(code, Some(line), || format!("kept what comes before this fault: {reason}"));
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
            let (code, severity) = problem.code.name_and_severity();
            sink.push(ProblemRow {
                severity: Some(severity),
                code: Some(code),
                line: problem.line,
                count: Some(problem.count),
                message: Some(&secrets::mask(&problem.message)),
            });
        }
    }
}

/// A short quotation of a file's text for a message, with runs of blanks closed up.
pub(crate) fn quote(text: &str) -> String {
    const MOST: usize = 120;
    // Before the cut, which could part a secret from what gives it away.
    let text = secrets::mask(text);
    let mut chars =
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let shown: String = chars.by_ref().take(MOST).collect();
    format!("\"{shown}{}\"", if chars.next().is_some() { "…" } else { "" })
}
