//! Notes, as a task's rows go by, what a verdict needs to know about each file's launches.

use std::collections::HashMap;

use nccl_parse::Table;
use nccl_parse::arrow::array::RecordBatch;

use crate::archive::data::{int_at, ints};
use crate::archive::ledger::Launches;

#[derive(Default)]
pub(super) struct LaunchNotes {
    /// By `file_id` and then by `test`, the line at which a launch starts.
    starts: HashMap<i64, HashMap<i64, i64>>,
    /// By `file_id`, the `test` of the first measurement.
    first_measured: HashMap<i64, Option<i64>>,
}

impl LaunchNotes {
    pub fn note(&mut self, table: Table, batch: &RecordBatch) {
        let Some(ids) = ints(batch, "file_id") else { return };
        let tests = ints(batch, "test");
        let lines = ints(batch, "line");
        let ids = ids.values();
        match table {
            Table::Tests => {
                for (row, &id) in ids.iter().enumerate() {
                    let start = int_at(tests, row).zip(int_at(lines, row));
                    self.starts.entry(id).or_default().extend(start);
                }
            }
            Table::Perf => {
                let begins_file = |&row: &usize| row == 0 || ids[row] != ids[row - 1];
                for row in (0..ids.len()).filter(begins_file) {
                    self.first_measured.entry(ids[row]).or_insert(int_at(tests, row));
                }
            }
            _ => {}
        }
    }

    pub fn start_of(&self, file_id: i64, test: i64) -> Option<i64> {
        self.starts.get(&file_id)?.get(&test).copied()
    }

    pub fn of(&self, file_id: i64) -> Launches {
        let test = self.first_measured.get(&file_id).copied().flatten();
        Launches {
            any: self.starts.contains_key(&file_id),
            first_measured: test.and_then(|test| self.start_of(file_id, test)),
        }
    }
}
