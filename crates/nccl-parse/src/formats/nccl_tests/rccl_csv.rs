//! The file that rccl-tests writes for `-Z csv`, also as a spreadsheet saves it again.

use memchr::memmem::find;
use serde_json::Value;

use super::codes;
use super::launch::{End, SavedAs};
use super::rccl_records::{Record, Records};
use crate::format::{Claim, Kind, Output};
use crate::formats::document::Document;
use crate::input::Input;
use crate::problem::quote;

pub(crate) fn read(input: &mut Input, output: &mut Output) -> Claim {
    if !opens_with_header(input.head()) {
        return Claim::Declined;
    }
    output.kind = Some(Kind::new("rccl_tests_csv"));
    let document = Document::peek(input);
    read_rows(&document.text, output);
    document.report_limit(&mut output.problems);
    Claim::Taken
}

fn opens_with_header(head: &[u8]) -> bool {
    // Excel can be told the separator by a first line like `sep=;`.
    let text = head.strip_prefix(b"sep=").and_then(|rest| rest.get(1..)).unwrap_or(head);
    let mut lines = text.trim_ascii_start().split(|&byte| byte == b'\n' || byte == b'\r');
    let header = lines.next().unwrap_or_default();
    if delimiter(header).is_none() {
        return false;
    }
    let header = header.to_ascii_lowercase();
    let names = ["collective", "inplace", "busbw", "#wrong"];
    names.iter().all(|name| find(&header, name.as_bytes()).is_some())
}

/// The first separator of the header. A spreadsheet may have saved the file with its own.
fn delimiter(header: &[u8]) -> Option<u8> {
    header.trim_ascii_start().iter().copied().find(|byte| b",;\t".contains(byte))
}

fn read_rows(text: &str, output: &mut Output) {
    let delimiter = delimiter(text.as_bytes()).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut records = Records::new(SavedAs::Csv);
    let mut header: Vec<String> = Vec::new();
    let mut rows = reader.records().flatten().peekable();
    while let Some(row) = rows.next() {
        let line = row.position().map(|position| line_at(position, text));
        // Early files put a blank after each comma, which hides the quotes from the reader.
        let cells: Vec<&str> = row.iter().map(|cell| cell.trim().trim_matches('"')).collect();
        if cells.iter().any(|cell| cell.eq_ignore_ascii_case("busbw")) {
            records.end_launch(End::Unmarked, output);
            header = cells.iter().map(|heading| key_of(heading)).collect();
            continue;
        }
        let keys = keys_for(&header, cells.len());
        let is_whole = rows.peek().is_some() || ends_surely(text, &cells);
        if cells.len() == keys.len() && is_whole {
            let pairs = keys.iter().zip(&cells);
            let record: Record = pairs
                .map(|(&key, cell)| (key.to_owned(), value_of(key, cell, delimiter)))
                .collect();
            records.push(&record, line, output);
        } else if cells.iter().any(|cell| !cell.is_empty() && *cell != "sep=") {
            output.problems.add(codes::UNREADABLE_ROW, line, || {
                format!("expected {} whole cells, found {}", keys.len(), quote(&cells.join(",")))
            });
        }
    }
    records.end_launch(End::Unmarked, output);
}

/// A row's line. The reader counts from the end of the row before, ahead of any CRLF's line feed.
fn line_at(position: &csv::Position, text: &str) -> i64 {
    let rest = text.bytes().skip(position.byte() as usize);
    let line_ends = rest.take_while(|byte| matches!(byte, b'\r' | b'\n'));
    position.line() as i64 + line_ends.filter(|&byte| byte == b'\n').count() as i64
}

/// A heading as the JSON file's key for the same value.
fn key_of(heading: &str) -> String {
    heading.to_lowercase().replace("collective", "name").replace('#', "")
}

/// The keys of a row's cells. Some MPI builds print a `nodes` cell that their header lacks.
fn keys_for(header: &[String], cell_count: usize) -> Vec<&str> {
    let mut keys: Vec<&str> = header.iter().map(String::as_str).collect();
    if cell_count == keys.len() + 1
        && !keys.contains(&"nodes")
        && let Some(position) = keys.iter().position(|&key| key == "ranks")
    {
        keys.insert(position, "nodes");
    }
    keys
}

/// Whether the last cell of the file's last row cannot have been cut.
fn ends_surely(text: &str, cells: &[&str]) -> bool {
    let is_quoted = text.ends_with('"') && cells.last().is_some_and(|cell| !cell.is_empty());
    is_quoted || ["\n", "\r", "N/A", ",0"].iter().any(|end| text.ends_with(end))
}

/// Where semicolons separate, commas mark decimals.
fn value_of(key: &str, cell: &str, delimiter: u8) -> Value {
    let is_decimal = matches!(key, "time" | "algbw" | "busbw");
    if is_decimal && delimiter == b';' && !cell.contains('.') {
        return cell.replace(',', ".").into();
    }
    cell.into()
}
