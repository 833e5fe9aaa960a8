//! The `error.json` in which torchrun's `@record` saves a worker's exception. It names no rank.

use serde::Deserialize;

use super::line::ForeignLine;
use super::python::{self, Tracebacks};
use super::quotation::Quotations;
use super::reader::Reader;
use crate::format::{Claim, Output};
use crate::formats::log::source::{NCCL_LOG, Source};
use crate::problem::MALFORMED_JSON;

#[derive(Deserialize)]
struct File {
    message: Report,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    message: String,
    extra_info: Details,
}

#[derive(Deserialize)]
struct Details {
    py_callstack: String,
}

pub(super) struct ErrorFile;

impl Reader for ErrorFile {
    fn read_object(&mut self, text: &str, line: i64, output: &mut Output) -> Claim {
        if !text.starts_with("{\"message\":") || !text.contains("\"py_callstack\"") {
            return Claim::Declined;
        }
        output.kind.get_or_insert(NCCL_LOG);
        match serde_json::from_str::<File>(text) {
            Ok(file) => read_report(&file.message, line, output),
            Err(error) => output.problems.add(MALFORMED_JSON, Some(line), || {
                format!("expected the whole of torchrun's report of an exception: {error}")
            }),
        }
        Claim::Taken
    }
}

fn read_report(report: &Report, line: i64, output: &mut Output) {
    let source = Source { test: None, line, host: None, pid: None };
    let callstack = &report.extra_info.py_callstack;
    if !callstack.contains("File \"") {
        let exception = ForeignLine::new(report.message.lines().next().unwrap_or(""), source);
        return python::write(exception.with_prefixes, None, &exception.byline(), output);
    }
    let mut tracebacks = Tracebacks::default();
    let mut quotations = Quotations::default();
    for text in callstack.lines() {
        let line = ForeignLine::new(text, source);
        if tracebacks.read_text(&line, output) == Claim::Declined {
            let _ = quotations.read_text(&line, output);
        }
    }
    quotations.finish(output);
}
