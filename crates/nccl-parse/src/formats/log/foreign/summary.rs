//! The summary with which torchrun ends a failed job. Each block gives a row of `exits`:
//!
//! ```text
//! Root Cause (first observed failure):
//! [0]:
//!   time      : 2026-12-29_22:16:31
//!   host      : node0
//!   rank      : 0 (local_rank: 0)
//!   exitcode  : -6 (pid: 2612)
//!   error_file: <N/A>
//!   traceback : Signal 6 (SIGABRT) received by PID 2612
//! ```

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::line::ForeignLine;
use super::python::{self, Part, Traceback};
use super::reader::Reader;
use super::rows::{Byline, Exit};
use super::stamp::Stamp;
use super::writer::Writer;
use crate::format::{Claim, Output};
use crate::text::pattern::pattern;

const ROOT_CAUSE: &str = "Root Cause (first observed failure):";
const OTHER_FAILURES: &str = "Failures:";
/// After so many lines that are not its own, a summary is taken to have been cut.
const MOST_QUIET_LINES: i64 = 10_000;

#[derive(Default)]
pub(super) struct Summaries {
    /// By the writer's id.
    open: HashMap<u64, Section>,
    wanted_until: i64,
}

/// The blocks under one heading.
struct Section {
    is_root_cause: bool,
    block: Option<Block>,
}

#[derive(Default)]
struct Block {
    byline: Byline,
    exit_code: Option<i64>,
    message: Option<String>,
    /// With `@record`, the block repeats the worker's.
    traceback: Option<Traceback>,
}

impl Reader for Summaries {
    fn hints(&self) -> &'static [&'static str] {
        &[ROOT_CAUSE, OTHER_FAILURES]
    }

    fn wanted_until(&self) -> Option<i64> {
        (!self.open.is_empty()).then_some(self.wanted_until)
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        if line.number > self.wanted_until && !self.open.is_empty() {
            self.finish(output);
        }
        let claim = self.read_line(line, output);
        if claim == Claim::Taken {
            self.wanted_until = line.number + MOST_QUIET_LINES;
        }
        claim
    }

    fn finish(&mut self, output: &mut Output) {
        let mut sections: Vec<_> = std::mem::take(&mut self.open).into_iter().collect();
        sections.sort_by_key(|(writer, _)| *writer);
        for (_, mut section) in sections {
            section.end_block(output);
        }
    }
}

impl Summaries {
    fn read_line(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let writer = line.writer.id;
        let is_heading = line.text == ROOT_CAUSE || line.text == OTHER_FAILURES;
        if is_heading || line.text.starts_with("=====") {
            if let Some(mut section) = self.open.remove(&writer) {
                section.end_block(output);
            }
            if !is_heading {
                return Claim::Declined;
            }
            let is_root_cause = line.text == ROOT_CAUSE;
            self.open.insert(writer, Section { is_root_cause, block: None });
            return Claim::Taken;
        }
        match self.open.get_mut(&writer) {
            Some(section) => section.read(line, output),
            None => Claim::Declined,
        }
    }
}

impl Section {
    fn read(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\[[0-9]+\]:$"));
        if NUMBER.is_match(line.text) {
            self.end_block(output);
            let byline = Byline { writer: Writer::default(), ..line.byline() };
            self.block = Some(Block { byline, ..Block::default() });
            return Claim::Taken;
        }
        match &mut self.block {
            Some(block) => block.read(line, output),
            None => Claim::Declined,
        }
    }

    fn end_block(&mut self, output: &mut Output) {
        let Some(block) = self.block.take() else { return };
        // Other programs number their failures too.
        if block.byline.writer.rank.is_none() && block.exit_code.is_none() {
            return;
        }
        let exit = Exit {
            origin: "torchrun",
            event: "summary",
            exit_code: block.exit_code,
            signal: None,
            root_cause: Some(self.is_root_cause),
            message: block.message.as_deref(),
        };
        exit.write(&block.byline, output);
    }
}

impl Block {
    fn read(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let Some(traceback) = &mut self.traceback else { return self.read_field(line) };
        if line.indent == 0 {
            return Claim::Declined;
        }
        match traceback.read(line) {
            Part::Stack => {}
            Part::Exception { place } => {
                let byline = Byline { line: line.number, ..self.byline.clone() };
                python::write(line.text, place.as_deref(), &byline, output);
                self.message = Some(line.text.to_owned());
            }
            Part::Stray => return Claim::Declined,
        }
        Claim::Taken
    }

    fn read_field(&mut self, line: &ForeignLine) -> Claim {
        let Some((name, value)) = line.text.split_once(':') else { return Claim::Declined };
        let value = value.trim_start();
        let process = &mut self.byline.writer;
        match name.trim_end() {
            "time" => self.byline.stamp = Stamp::opening(value),
            "host" => process.host = Some(value.to_owned()),
            "rank" => (process.rank, process.local_rank) = two_numbers(value),
            "exitcode" => (self.exit_code, process.pid) = two_numbers(value),
            "traceback" => {
                let mut traceback = Traceback::default();
                match traceback.read(line) {
                    Part::Stack => self.traceback = Some(traceback),
                    _ => self.message = Some(value.to_owned()),
                }
            }
            _ => return Claim::Declined,
        }
        Claim::Taken
    }
}

/// The numbers in `-6 (pid: 2612)`. Only what follows a number shows that it is whole.
fn two_numbers(value: &str) -> (Option<i64>, Option<i64>) {
    let Some((first, rest)) = value.split_once(" (") else { return (None, None) };
    let second = rest.split_once(": ").and_then(|(_, rest)| rest.split_once(')'));
    (first.parse().ok(), second.and_then(|(number, _)| number.parse().ok()))
}
