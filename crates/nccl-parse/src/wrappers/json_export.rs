//! A log service's export as JSON: entries in a list, on lines, or within the answer to a query.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Deserializer, Map, Value};

use super::codes::MALFORMED_WRAPPER;
use super::export::{self, MOST_ENTRIES};
use crate::input::Input;
use crate::problem::Problems;
use crate::text::decode::to_text;
use crate::text::json::{items, offset_of};
use crate::text::log_entry::{self, Entry, Fields};
use crate::text::pattern::pattern;

/// Values take many times the memory of their text, so a longer one is read by its parts.
const MOST_VALUE_BYTES: usize = 1 << 24;
/// Going into a value that failed reads its text again. This bounds how often, on average.
const MOST_PASSES: usize = 8;
const LOKI_TIME_DIGITS: usize = 19;
/// Of brackets and blanks before the first key.
const MOST_OPENING_BYTES: usize = 256;

/// Where the first line starts that opens an object or a list of them.
pub(super) fn first_opening(head: &[u8]) -> Option<usize> {
    memchr::memchr2_iter(b'{', b'[', head).find(|&start| {
        let mut before = head[..start].iter().rev().filter(|&&byte| byte != b' ');
        let mut after = head[start..]
            .iter()
            .take(MOST_OPENING_BYTES)
            .filter(|&&b| b != b'[' && !b.is_ascii_whitespace());
        matches!(before.next(), None | Some(b'\n'))
            && after.next() == Some(&b'{')
            && after.next() == Some(&b'"')
    })
}

/// Whether entries make up most of a file's start.
pub(super) fn is_export(sample: &str) -> bool {
    static AZURE_TABLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^\{\s*"tables"(?s:.*)"name"\s*:\s*"(?:LogMessage|LogEntry|Message)""#)
    });
    if !log_entry::may_hold_entry(sample) {
        return false;
    }
    let scan = Scan::of(sample);
    scan.entry_bytes * 2 > sample.len() || AZURE_TABLE.is_match(sample)
}

pub(super) fn read(input: &mut Input, problems: &mut Problems) -> Vec<u8> {
    let bytes = export::bytes(input, problems);
    let (opening_text, json) = bytes.split_at(first_opening(bytes).unwrap_or(0));
    let scan = Scan::of(&to_text(json));
    if scan.is_damaged || scan.entries.is_empty() {
        problems.add(MALFORMED_WRAPPER, None, || {
            "the export is cut or damaged; kept its whole entries".to_owned()
        });
    }
    let mut text = opening_text.to_vec();
    text.extend(export::printed(scan.entries, problems));
    if !scan.is_in_parts {
        text.extend(scan.other_text.bytes());
    }
    text
}

/// Finds the entries among the whole values of a text.
#[derive(Default)]
struct Scan {
    entries: Vec<Entry>,
    /// The length of the values that held entries.
    entry_bytes: usize,
    /// What lies between the values: more of a paste, or debris if a value was read by its parts.
    other_text: String,
    is_in_parts: bool,
    is_damaged: bool,
}

impl Scan {
    fn of(text: &str) -> Self {
        static OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{\s*"|\[\s*["\[{]"#));
        let mut scan = Self::default();
        let mut rest = text;
        let mut wasted_bytes = 0;
        while let Some(opening) = OPENING.find(rest)
            && scan.entries.len() < MOST_ENTRIES
        {
            scan.keep_text(&rest[..opening.start()]);
            rest = &rest[opening.start()..];
            let window = &rest[..rest.floor_char_boundary(MOST_VALUE_BYTES)];
            let mut values = Deserializer::from_str(window).into_iter::<Value>();
            match values.next() {
                Some(Ok(value)) => {
                    let earlier_entries = scan.entries.len();
                    scan.add(&value, "");
                    if scan.entries.len() > earlier_entries {
                        scan.entry_bytes += values.byte_offset();
                    }
                    rest = &rest[values.byte_offset()..];
                }
                Some(Err(error)) => {
                    let is_only_long = error.is_eof() && window.len() < rest.len();
                    scan.is_in_parts = true;
                    scan.is_damaged |= !is_only_long;
                    wasted_bytes += offset_of(&error, window);
                    if wasted_bytes / MOST_PASSES > text.len() {
                        scan.is_damaged = true;
                        break;
                    }
                    rest = &rest[1..];
                }
                None => break,
            }
        }
        scan.keep_text(rest);
        scan
    }

    fn keep_text(&mut self, text: &str) {
        if !self.is_in_parts && !text.trim().is_empty() {
            self.other_text.push_str(text);
        }
    }

    /// `writer` is the one that Loki names once for a list of entries.
    fn add(&mut self, value: &Value, writer: &str) {
        match value {
            Value::Object(object) => self.add_object(object),
            Value::Array(list) => match loki_entry(list, writer).or_else(|| insights_entry(list)) {
                Some(entry) => self.entries.push(entry),
                None => list.iter().for_each(|item| self.add(item, writer)),
            },
            _ => {}
        }
    }

    fn add_object(&mut self, object: &Map<String, Value>) {
        // torchrun's report of an exception quotes NCCL, and has a reader of its own.
        if object.get("message").is_some_and(|report| report.get("extraInfo").is_some()) {
            return;
        }
        if let Some(entry) = Fields::of(object).entry() {
            return self.entries.push(entry);
        }
        if let (Some(columns), Some(rows)) = (object.get("columns"), object.get("rows")) {
            return self.entries.extend(items(rows).filter_map(|row| azure_entry(columns, row)));
        }
        let labels = object.get("stream").and_then(Value::as_object).map(Fields::of);
        let writer = labels.map(|labels| labels.writer()).unwrap_or_default();
        for value in object.values() {
            self.add(value, writer);
        }
    }
}

/// Loki's `["NANOSECONDS", "TEXT"]`.
fn loki_entry(list: &[Value], writer: &str) -> Option<Entry> {
    let [time, Value::String(text), ..] = list else { return None };
    time.as_str().filter(|time| time.len() == LOKI_TIME_DIGITS && time.parse::<i64>().is_ok())?;
    let time = log_entry::time(time);
    Some(Entry { text: text.clone(), time, writer: writer.to_owned(), ..Entry::default() })
}

/// CloudWatch Logs Insights' `[{"field": NAME, "value": VALUE}, …]`.
fn insights_entry(list: &[Value]) -> Option<Entry> {
    let mut fields = Fields::default();
    for cell in list {
        fields.add(cell.get("field")?.as_str()?, cell.get("value")?);
    }
    fields.entry()
}

/// A row of one of Azure Monitor's tables.
fn azure_entry(columns: &Value, row: &Value) -> Option<Entry> {
    let mut fields = Fields::default();
    for (column, cell) in items(columns).zip(items(row)) {
        fields.add(column.get("name")?.as_str()?, cell);
    }
    fields.entry()
}
