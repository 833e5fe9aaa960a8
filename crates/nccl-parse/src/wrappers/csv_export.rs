//! A log service's export as a table, with an entry in each row.

use csv::{ByteRecord, ReaderBuilder};
use serde_json::Value;

use super::codes::MALFORMED_WRAPPER;
use super::export::{self, MOST_ENTRIES};
use crate::input::Input;
use crate::problem::Problems;
use crate::text::decode::to_text;
use crate::text::log_entry::{Fields, are_entry_columns, plain_name};

/// A title, a prompt or empty rows may stand above the header.
const MOST_LINES_TO_HEADER: usize = 6;
const MOST_COLUMNS: usize = 1024;
const MOST_NAME_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Header {
    /// In bytes.
    start: usize,
    separator: u8,
}

pub(super) fn header(sample: &[u8]) -> Option<Header> {
    let line_ends = memchr::memchr2_iter(b'\n', b'\r', sample);
    let line_ends = line_ends.filter(|&end| !sample[end..].starts_with(b"\r\n"));
    let mut start = 0;
    for end in line_ends.take(MOST_LINES_TO_HEADER) {
        let line = &sample[start..end];
        if let Some(position) = memchr::memchr3(b',', b';', b'\t', line) {
            let header = Header { start, separator: line[position] };
            if names_entry_columns(line, header.separator) && has_full_row(sample, header) {
                return Some(header);
            }
        }
        start = end + 1;
    }
    None
}

fn names_entry_columns(line: &[u8], separator: u8) -> bool {
    let line = to_text(line);
    let cells = line.trim_end().split(char::from(separator));
    let names: Vec<String> = cells.take(MOST_COLUMNS + 1).map(plain_name).collect();
    let are_short = names.iter().all(|name| name.len() <= MOST_NAME_BYTES);
    names.len() <= MOST_COLUMNS && are_short && are_entry_columns(&names)
}

/// A sentence may hold the right words between commas, but the next line has not as many.
fn has_full_row(sample: &[u8], header: Header) -> bool {
    let mut rows = rows(sample, header);
    rows.next().zip(rows.next()).is_some_and(|(names, row)| names.len() == row.len())
}

/// The header, and then the rows that are not blank.
fn rows(bytes: &[u8], header: Header) -> impl Iterator<Item = ByteRecord> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(header.separator).has_headers(false).flexible(true);
    let rows = builder.from_reader(&bytes[header.start..]).into_byte_records();
    rows.map_while(Result::ok).filter(|row| !row.as_slice().trim_ascii().is_empty())
}

pub(super) fn read(input: &mut Input, header: Header, problems: &mut Problems) -> Vec<u8> {
    let bytes = export::bytes(input, problems);
    let mut rows = rows(bytes, header);
    let names = rows.next().unwrap_or_default();
    let names: Vec<String> = names.iter().map(|name| plain_name(&to_text(name))).collect();
    // An entry needs a time beside a common name, but here the header has settled what rows are.
    let no_time = Value::Null;
    let mut entries = Vec::new();
    for row in rows.take(MOST_ENTRIES) {
        if row.len() != names.len() {
            problems.add(MALFORMED_WRAPPER, None, || {
                format!("skipped a row of {} cells under {} headings", row.len(), names.len())
            });
            continue;
        }
        let cells: Vec<Value> = row.iter().map(|cell| to_text(cell).into()).collect();
        let mut fields = Fields::default();
        fields.add("time", &no_time);
        for (name, cell) in names.iter().zip(&cells) {
            fields.add(name, cell);
        }
        entries.extend(fields.entry());
    }
    let mut text = bytes[..header.start].to_vec();
    text.extend(export::printed(entries, problems));
    text
}
