//! What the rows of all forms of report have in common.

use chrono::NaiveDateTime;
use nccl_analysis::Collective;

use crate::format::{Kind, Output};
use crate::problem::Code;
use crate::table::RasRow;
use crate::text::number::local_time;

pub(super) const MALFORMED_RAS: Code = Code::warning("malformed_ras");

/// Numbers a file's reports.
#[derive(Default)]
pub(super) struct Reports {
    count: i64,
}

impl Reports {
    /// The number of a report that begins here.
    pub fn begin(&mut self, output: &mut Output) -> i64 {
        mark_as_ras(output);
        self.count += 1;
        self.count - 1
    }
}

pub(super) fn mark_as_ras(output: &mut Output) {
    output.kind.get_or_insert(Kind::new("ras"));
}

/// A row of the kind `state`, about the ranks of `subject`.
pub(super) fn in_state<'a>(state: &'a str, subject: RasRow<'a>) -> RasRow<'a> {
    RasRow { kind: Some("state"), state: Some(state), ..subject }
}

/// A communicator's hash as NCCL's debug log spells it. Text reports pad it with zeros.
pub(super) fn comm_id(hash: &str) -> Option<String> {
    let hash = u64::from_str_radix(hash.trim_start_matches("0x"), 16).ok()?;
    Some(format!("{hash:#x}"))
}

/// `all_reduce` for `AllReduce`. A kind that is new to us keeps its name.
pub(super) fn collective_name(printed: &str) -> &str {
    Collective::from_logged(printed).map_or(printed, |collective| collective.name())
}

/// `2026-01-28 01:07:02`
pub(super) fn timestamp(text: &str) -> Option<NaiveDateTime> {
    let (date, time) = text.split_once([' ', 'T'])?;
    local_time(date, time)
}
