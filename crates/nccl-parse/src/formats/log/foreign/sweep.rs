//! The JSON line with which `polars-nccl sweep` ends the output of each command that it ran. It goes
//! to `commands`.

use chrono::DateTime;
use serde::Deserialize;

use super::reader::Reader;
use crate::format::{Claim, Output};
use crate::formats::log::source::NCCL_LOG;
use crate::problem::MALFORMED_JSON;
use crate::secrets;
use crate::table::{CommandRow, Sink, texts};

const OPENING: &str = "{\"polars_nccl_sweep\"";

#[derive(Deserialize)]
struct Record {
    command: Vec<String>,
    environment: Vec<String>,
    exit_code: Option<i64>,
    timed_out: bool,
    started_at_us: i64,
    duration_s: f64,
}

pub(super) struct Sweep;

impl Reader for Sweep {
    fn read_object(&mut self, text: &str, line: i64, output: &mut Output) -> Claim {
        if !text.starts_with(OPENING) {
            return Claim::Declined;
        }
        output.kind.get_or_insert(NCCL_LOG);
        match serde_json::from_str(text) {
            Ok(record) => write(&record, line, output.sink),
            Err(error) => output.problems.add(MALFORMED_JSON, Some(line), || {
                format!("expected the whole record of a sweep's command: {error}")
            }),
        }
        Claim::Taken
    }
}

fn write(record: &Record, line: i64, sink: &mut Sink) {
    // A record may have been written under laxer rules.
    let command = secrets::mask_command(&record.command);
    let environment: Vec<String> =
        record.environment.iter().map(|variable| secrets::mask_variable(variable)).collect();
    sink.push(CommandRow {
        line: Some(line),
        command: Some(&texts(&command)),
        environment: Some(&texts(&environment)),
        exit_code: record.exit_code,
        timed_out: Some(record.timed_out),
        started_at: DateTime::from_timestamp_micros(record.started_at_us),
        duration_s: Some(record.duration_s),
    });
}
