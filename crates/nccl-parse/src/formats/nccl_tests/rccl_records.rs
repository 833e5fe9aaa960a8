//! Makes launches of the records in rccl-tests' JSON and CSV files.
//!
//! Those files hold one record for each placement, and nothing marks where a launch ends.

use nccl_analysis::Collective;
use serde_json::{Map, Value};

use super::devices::Extent;
use super::launch::{End, Launch, SavedAs, Sequel};
use super::row::{self, Check, Half, Row, Time};
use super::{codes, write};
use crate::format::Output;
use crate::problem::quote;
use crate::text::json::{integer, number};

/// A record with its keys in lower case, which is how the CSV header spells them.
pub(super) type Record = Map<String, Value>;

/// Pairs adjacent records into rows, and starts a launch when the program or its size changes.
pub(super) struct Records {
    saved_as: SavedAs,
    launch: Option<Launch>,
    /// An out-of-place record that awaits its in-place one.
    waiting: Option<Row>,
    written: i64,
}

impl Records {
    pub fn new(saved_as: SavedAs) -> Self {
        Self { saved_as, launch: None, waiting: None, written: 0 }
    }

    pub fn push(&mut self, record: &Record, line: Option<i64>, output: &mut Output) {
        let (Some(row), Some(name)) =
            (measured(record, line), record.get("name").and_then(Value::as_str))
        else {
            return output.problems.add(codes::UNREADABLE_ROW, line, || {
                let cells = ["size", "time", "algbw", "busbw"]
                    .map(|key| record.get(key).map(|cell| format!("{key}={cell}")));
                format!(
                    "expected a name, type, placement, check and plain numbers, found {}",
                    quote(&cells.into_iter().flatten().collect::<Vec<_>>().join(" "))
                )
            });
        };
        let named = Collective::from_name(name)
            .map_or_else(|| name.to_lowercase(), |collective| collective.name().to_owned());
        let extent = extent(record);
        let is_same = |launch: &Launch| {
            launch.named.as_ref() == Some(&named) && launch.extent == Some(extent)
        };
        if !self.launch.as_ref().is_some_and(is_same) {
            self.end_launch(End::Unmarked, output);
        }
        let launch = self.launch.get_or_insert_with(|| {
            let mut launch = Launch::new(self.saved_as, line);
            launch.named = Some(named);
            launch.extent = Some(extent);
            launch.rccl = true;
            launch
        });
        let is_first_half = |first: &Row| {
            row.in_place.is_some()
                && first.size == row.size
                && first.dtype == row.dtype
                && first.redop == row.redop
        };
        match self.waiting.take() {
            Some(first) if is_first_half(&first) => {
                return launch.push(Row { in_place: row.in_place, ..first });
            }
            Some(first) => launch.push_half(first, Sequel::MovedOn, &mut output.problems),
            None => {}
        }
        match row.in_place {
            Some(_) => launch.push_half(row, Sequel::MovedOn, &mut output.problems),
            None => self.waiting = Some(row),
        }
    }

    /// Writes the present launch, if there is one.
    pub fn end_launch(&mut self, end: End, output: &mut Output) {
        let Some(mut launch) = self.launch.take() else { return };
        if let Some(row) = self.waiting.take() {
            let sequel = if end == End::Reached { Sequel::MovedOn } else { Sequel::Unknown };
            launch.push_half(row, sequel, &mut output.problems);
        }
        launch.end = end;
        write::finish(launch, self.written, output);
        self.written += 1;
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
    let count = |key: &str| record.get(key).and_then(integer).filter(|&count| count > 0);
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
        nnodes: count("ranks").filter(|&processes| processes == 1),
        suggested: None,
    }
}
