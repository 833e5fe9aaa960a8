//! A Jupyter notebook, of which only the cells' outputs count: their sources show what may happen.

use serde_json::Value;

use super::codes::MALFORMED_WRAPPER;
use super::json_export::first_opening;
use crate::input::Input;
use crate::problem::Problems;
use crate::text::decode::to_text;
use crate::text::json::{self, Repaired, items};

const MOST_BYTES: usize = 1 << 26;
const MOST_VALUES: usize = 1 << 21;
/// Notebook, cells, cell, outputs, output and text: a cut notebook keeps its whole lines.
const LINE_DEPTH: usize = 6;

pub(super) fn is_notebook(sample: &str) -> bool {
    let first_key = sample.trim_start_matches('{').trim_start();
    let keys = ["\"cells\"", "\"metadata\"", "\"nbformat"];
    keys.iter().any(|key| first_key.starts_with(key))
        && (sample.contains("\"cell_type\"") || sample.contains("\"nbformat\""))
}

pub(super) fn read(input: &mut Input, problems: &mut Problems) -> Vec<u8> {
    let bytes = input.peek(MOST_BYTES + 1);
    let first_excess_value = memchr::memchr3_iter(b'{', b'[', b',', bytes).nth(MOST_VALUES);
    let end = first_excess_value.unwrap_or(MOST_BYTES).min(bytes.len());
    if end < bytes.len() {
        problems.add_unreadable(format_args!(
            "the notebook has over 64 MiB or {MOST_VALUES} values, and the rest is left out"
        ));
    }
    let start = first_opening(&bytes[..end]).unwrap_or(0);
    let Repaired { value, fault } = json::parse(&to_text(&bytes[start..end]), LINE_DEPTH);
    if let Some(fault) = &fault {
        problems.add_fault(MALFORMED_WRAPPER, fault);
    }
    let mut text = String::new();
    for cell in items(&value["cells"]) {
        add_cell(cell, &mut text);
    }
    text.into_bytes()
}

fn add_cell(cell: &Value, text: &mut String) {
    // A line of one channel may be continued after some output of the other.
    let mut open_stdout = String::new();
    let mut open_stderr = String::new();
    for output in items(&cell["outputs"]) {
        let open = if output["name"] == "stderr" { &mut open_stderr } else { &mut open_stdout };
        let printed = joined(&output["text"]);
        let (whole_lines, rest) = printed.split_at(printed.rfind('\n').map_or(0, |end| end + 1));
        if !whole_lines.is_empty() {
            text.push_str(&std::mem::take(open));
            text.push_str(whole_lines);
        }
        open.push_str(rest);
        add_line(&joined(&output["data"]["text/plain"]), text);
        for frame in items(&output["traceback"]) {
            add_line(&joined(frame), text);
        }
    }
    add_line(&open_stdout, text);
    add_line(&open_stderr, text);
}

fn add_line(line: &str, text: &mut String) {
    if !line.is_empty() {
        text.push_str(line);
        text.push('\n');
    }
}

/// A notebook's text is a string or a list of them.
fn joined(text: &Value) -> String {
    match text {
        Value::String(text) => text.clone(),
        _ => items(text).filter_map(Value::as_str).collect(),
    }
}
