//! The JSON and CSV files of rccl-tests, which hold one record for each placement.

use std::io::{self, BufRead};

use memchr::memmem::find;
use nccl_analysis::Collective;
use serde_json::{Map, Value};

use super::devices::Extent;
use super::json_repair::{self, Repaired, integer, number};
use super::launch::{End, Launch, SavedAs};
use super::row::{self, Check, Half, Row, Time};
use crate::format::{Format, Kind, Output};
use crate::problem::{Code, quote};

pub(crate) const JSON: Format = Format { recognises: is_json, read: read_json };
pub(crate) const CSV: Format = Format { recognises: is_csv, read: read_csv };

fn is_json(head: &[u8]) -> bool {
    let first = head.iter().find(|&&byte| byte != b'[' && !byte.is_ascii_whitespace());
    first == Some(&b'{')
        && [&b"\"inPlace\""[..], b"\"busBw\""].iter().all(|key| find(head, key).is_some())
}

fn is_csv(head: &[u8]) -> bool {
    let first = after_hint(head)
        .trim_ascii_start()
        .split(|&byte| byte == b'\n' || byte == b'\r')
        .next()
        .unwrap_or_default();
    delimiter(first).is_some() && {
        let first = first.to_ascii_lowercase();
        [&b"collective"[..], b"inplace", b"busbw", b"#wrong"]
            .iter()
            .all(|name| find(&first, name).is_some())
    }
}

/// Excel can be told the separator by a first line like `sep=;`.
fn after_hint(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"sep=").and_then(|rest| rest.get(1..)).unwrap_or(text)
}

/// The first separator of the header. A spreadsheet may have saved the file with its own.
fn delimiter(header: &[u8]) -> Option<u8> {
    header.trim_ascii_start().iter().copied().find(|byte| b",;\t".contains(byte))
}

/// A record with its keys in lower case, which is how the CSV header spells them.
type Record = Map<String, Value>;

fn read_json(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    output.kind = Some(Kind::RcclTestsJson);
    let (text, result) = json_repair::read_text(input);
    let mut records = Records::new(SavedAs::Json);
    let mut take = |value: &Value, line, output: &mut Output| {
        let keys = value.as_object().into_iter().flatten();
        records.push(
            &keys.map(|(key, value)| (key.to_lowercase(), value.clone())).collect(),
            line,
            output,
        );
    };
    let mut end = End::Unmarked;
    if text.trim_start().starts_with('[') {
        let Repaired { value, damage } = json_repair::parse(&text, 1);
        value.as_array().into_iter().flatten().for_each(|value| take(value, None, output));
        end = if damage.is_some() { End::Missing } else { End::Reached };
        if let Some((line, reason)) = damage {
            output.problems.add_fault(Code::MalformedJson, line, &reason);
        }
    } else {
        let line_end = if text.contains('\n') { '\n' } else { '\r' };
        for (text, line) in
            text.split(line_end).zip(1..).filter(|(text, _)| !text.trim().is_empty())
        {
            match json_repair::parse(text.trim_end().trim_end_matches(','), 0) {
                Repaired { value, damage: None } => take(&value, Some(line), output),
                _ => output.problems.add(Code::MalformedJson, Some(line), || {
                    format!("expected one whole record, found {}", quote(text))
                }),
            }
        }
    }
    records.finish(end, output);
    result
}

fn read_csv(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    output.kind = Some(Kind::RcclTestsCsv);
    let (text, result) = json_repair::read_text(input);
    let delimiter = delimiter(text.as_bytes()).unwrap_or(b',');
    // Where semicolons separate, commas mark decimals.
    let value = |name: &str, cell: &str| match (name, delimiter) {
        ("time" | "algbw" | "busbw", b';') if !cell.contains('.') => cell.replace(',', "."),
        _ => cell.to_owned(),
    };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut records = Records::new(SavedAs::Csv);
    let mut header: Vec<String> = Vec::new();
    let mut lines = reader.records().flatten().peekable();
    while let Some(cells) = lines.next() {
        // The reader counts from the end of the last record, before any CRLF's line feed.
        let line = cells.position().map(|at| {
            let skipped =
                text.bytes().skip(at.byte() as usize).take_while(|b| matches!(b, b'\r' | b'\n'));
            at.line() as i64 + skipped.filter(|&b| b == b'\n').count() as i64
        });
        // Early files put a blank after each comma, which hides the quotes from the reader.
        let cells: Vec<&str> = cells.iter().map(|cell| cell.trim().trim_matches('"')).collect();
        if cells.iter().any(|cell| cell.eq_ignore_ascii_case("busbw")) {
            records.end_launch(End::Unmarked, output);
            header = cells
                .iter()
                .map(|cell| cell.to_lowercase().replace("collective", "name").replace('#', ""))
                .collect();
            continue;
        }
        let mut names: Vec<&str> = header.iter().map(String::as_str).collect();
        // Until May 2026 the header of MPI builds lacked `nodes`.
        let shifted =
            names.iter().position(|&name| name == "ranks").filter(|_| !names.contains(&"nodes"));
        let whole = lines.peek().is_some()
            || ["\n", "\r", "N/A", ",0"].iter().any(|end| text.ends_with(end))
            || (text.ends_with('"') && cells.last().is_some_and(|cell| !cell.is_empty()));
        if let Some(at) = shifted.filter(|_| cells.len() == names.len() + 1) {
            names.insert(at, "nodes");
        }
        if cells.len() == names.len() && whole {
            records.push(
                &names
                    .iter()
                    .zip(&cells)
                    .map(|(&name, &cell)| (name.to_owned(), value(name, cell).into()))
                    .collect(),
                line,
                output,
            );
        } else if cells.iter().any(|cell| !cell.is_empty() && *cell != "sep=") {
            output.problems.add(Code::UnreadableRow, line, || {
                format!("expected {} whole cells, found {}", names.len(), quote(&cells.join(",")))
            });
        }
    }
    records.finish(End::Unmarked, output);
    result
}

/// Pairs adjacent records into rows, and starts a launch when the program or its size changes.
struct Records {
    saved_as: SavedAs,
    launch: Option<Launch>,
    /// An out-of-place record that awaits its in-place one.
    waiting: Option<Row>,
    written: i64,
}

impl Records {
    fn new(saved_as: SavedAs) -> Self {
        Self { saved_as, launch: None, waiting: None, written: 0 }
    }

    fn push(&mut self, record: &Record, line: Option<i64>, output: &mut Output) {
        let (Some(row), Some(name)) =
            (measured(record, line), record.get("name").and_then(Value::as_str))
        else {
            return output.problems.add(Code::UnreadableRow, line, || {
                let cells = ["size", "time", "algbw", "busbw"]
                    .map(|key| record.get(key).map(|cell| format!("{key}={cell}")));
                format!(
                    "expected a name, type, placement, check and plain numbers, found {}",
                    quote(&cells.into_iter().flatten().collect::<Vec<_>>().join(" "))
                )
            });
        };
        let named = Collective::from_name(name)
            .map_or_else(|| name.to_lowercase(), |c| c.name().to_owned());
        let extent = extent(record);
        let same = |launch: &Launch| {
            launch.named.as_ref() == Some(&named) && launch.extent == Some(extent)
        };
        if !self.launch.as_ref().is_some_and(same) {
            self.end_launch(End::Unmarked, output);
        }
        let launch = self.launch.get_or_insert_with(|| {
            let mut launch = Launch::new(self.saved_as, line);
            (launch.named, launch.extent, launch.rccl) = (Some(named), Some(extent), true);
            launch
        });
        let pairs = |first: &Row| {
            row.in_place.is_some()
                && (first.size, &first.dtype, &first.redop) == (row.size, &row.dtype, &row.redop)
        };
        match self.waiting.take() {
            Some(first) if pairs(&first) => {
                return launch.push(Row { in_place: row.in_place, ..first });
            }
            Some(first) => launch.push_half(first, true, &mut output.problems),
            None => {}
        }
        match row.in_place {
            Some(_) => launch.push_half(row, true, &mut output.problems),
            None => self.waiting = Some(row),
        }
    }

    fn end_launch(&mut self, end: End, output: &mut Output) {
        let Some(mut launch) = self.launch.take() else { return };
        if let Some(row) = self.waiting.take() {
            launch.push_half(row, end == End::Reached, &mut output.problems);
        }
        launch.end = end;
        launch.finish(self.written, output);
        self.written += 1;
    }

    fn finish(mut self, end: End, output: &mut Output) {
        self.end_launch(end, output);
    }
}

fn measured(record: &Record, line: Option<i64>) -> Option<Row> {
    let wrong = record.get("wrong")?;
    let half = Half {
        time: Time::Operation(number(record.get("time")?)?),
        algbw: number(record.get("algbw")?)?,
        busbw: number(record.get("busbw")?)?,
        check: if wrong == "N/A" { Check::Unchecked } else { Check::Wrong(integer(wrong)?) },
        per_iteration: None,
    };
    let (out_of_place, in_place) = match integer(record.get("inplace")?)? {
        0 => (Some(half), None),
        1 => (None, Some(half)),
        _ => return None,
    };
    Some(Row {
        line,
        cycle: record.get("numcycle").and_then(integer),
        size: integer(record.get("size")?)?,
        dtype: row::name(
            record
                .get("type")?
                .as_str()
                .filter(|name| name.starts_with(|c: char| c.is_ascii_lowercase()))?,
        ),
        redop: record
            .get("redop")
            .and_then(Value::as_str)
            .filter(|op| !op.is_empty())
            .map(row::name),
        out_of_place,
        in_place,
        ..Row::default()
    })
}

/// `ranks` counts processes and `ranksPerNode` those of a group. `nodes` counts groups, not hosts.
fn extent(record: &Record) -> Extent {
    let count = |key: &str| record.get(key).and_then(integer).filter(|&n| n > 0);
    if let Some(gpus) = count("gpus") {
        return Extent {
            nranks: Some(gpus),
            world_size: Some(gpus),
            nnodes: Some(1),
            suggested: None,
        };
    }
    let gpus = |processes: &str| count(processes)?.checked_mul(count("gpusperrank")?);
    Extent {
        nranks: gpus("rankspernode"),
        world_size: gpus("ranks"),
        nnodes: count("ranks").filter(|&n| n == 1),
        suggested: None,
    }
}
