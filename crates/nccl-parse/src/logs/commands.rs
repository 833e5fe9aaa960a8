//! The JSON line with which `polars-nccl sweep` ends the output of each command that it ran.

use chrono::DateTime;
use serde::Deserialize;

use crate::format::{Kind, Output};
use crate::problem::Code;
use crate::secrets;
use crate::table::CommandRow;

pub(crate) const OPENING: &str = "{\"polars_nccl_sweep\"";

#[derive(Deserialize)]
struct Record {
    command: Vec<String>,
    environment: Vec<String>,
    exit_code: Option<i64>,
    timed_out: bool,
    started_at_us: i64,
    duration_s: f64,
}

pub(crate) fn read(text: &str, line: i64, output: &mut Output) {
    output.kind.get_or_insert(Kind::NcclLog);
    let record: Record = match serde_json::from_str(text) {
        Ok(record) => record,
        Err(error) => {
            let message = || format!("expected the whole record of a sweep's command: {error}");
            return output.problems.add(Code::MalformedJson, Some(line), message);
        }
    };
    // A record may have been written under laxer rules.
    let command = secrets::mask_command(&record.command);
    let environment: Vec<_> =
        record.environment.iter().map(|variable| secrets::mask_variable(variable)).collect();
    let [command, environment] =
        [&command, &environment].map(|texts| texts.iter().map(String::as_str).collect::<Vec<_>>());
    output.sink.push(CommandRow {
        line: Some(line),
        command: Some(&command),
        environment: Some(&environment),
        exit_code: record.exit_code,
        timed_out: Some(record.timed_out),
        started_at: DateTime::from_timestamp_micros(record.started_at_us),
        duration_s: Some(record.duration_s),
    });
}
