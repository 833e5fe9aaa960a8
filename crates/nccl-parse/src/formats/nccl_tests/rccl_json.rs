//! The file that rccl-tests writes for `-Z json`: a list of records, or one record on each line.

use memchr::memmem::find;
use serde_json::Value;

use super::launch::{End, SavedAs};
use super::rccl_records::{Record, Records};
use crate::format::{Claim, Kind, Output};
use crate::formats::document::Document;
use crate::input::Input;
use crate::problem::{MALFORMED_JSON, quote};
use crate::text::json::{self, Repaired};

pub(crate) fn read(input: &mut Input, output: &mut Output) -> Claim {
    if !opens_with_record(input.head()) {
        return Claim::Declined;
    }
    output.kind = Some(Kind::new("rccl_tests_json"));
    let document = Document::peek(input);
    if document.text.trim_start().starts_with('[') {
        read_list(&document.text, output);
    } else {
        read_lines(&document.text, output);
    }
    document.report_limit(&mut output.problems);
    Claim::Taken
}

fn opens_with_record(head: &[u8]) -> bool {
    let first = head.iter().find(|&&byte| byte != b'[' && !byte.is_ascii_whitespace());
    let has = |key: &str| find(head, key.as_bytes()).is_some();
    first == Some(&b'{') && has("\"inPlace\"") && has("\"busBw\"")
}

fn read_list(text: &str, output: &mut Output) {
    let mut records = Records::new(SavedAs::Json);
    let Repaired { value, fault } = json::parse(text, 1);
    for item in json::items(&value) {
        records.push(&to_record(item), None, output);
    }
    if let Some(fault) = &fault {
        output.problems.add_fault(MALFORMED_JSON, fault);
    }
    records.end_launch(if fault.is_some() { End::Missing } else { End::Reached }, output);
}

fn read_lines(text: &str, output: &mut Output) {
    let mut records = Records::new(SavedAs::Json);
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (text, line) in text.split(line_end).zip(1..) {
        if text.trim().is_empty() {
            continue;
        }
        match json::parse(text.trim_end().trim_end_matches(','), 0) {
            Repaired { value, fault: None } => records.push(&to_record(&value), Some(line), output),
            _ => output.problems.add(MALFORMED_JSON, Some(line), || {
                format!("expected one whole record, found {}", quote(text))
            }),
        }
    }
    records.end_launch(End::Unmarked, output);
}

fn to_record(object: &Value) -> Record {
    let members = object.as_object().into_iter().flatten();
    members.map(|(key, value)| (key.to_lowercase(), value.clone())).collect()
}
