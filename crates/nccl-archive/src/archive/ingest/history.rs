//! Reads the labels of archived files back from their rows, which are the only record of them.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use nccl_parse::{Request, Table};
use rayon::prelude::*;

use super::Ingest;
use super::labelling::{History, LabelSet, Stretch};
use super::rows::{LabelColumns, ints, read_columns, text, texts, value};
use crate::Result;
use crate::archive::log::DataFile;

/// By `file_id`.
pub(super) type Histories = HashMap<i64, History>;

/// A row's line and labels.
type LabelledLine = (i64, Rc<LabelSet>);

impl Ingest {
    /// The labels of all rows of these files.
    pub(super) fn histories(&self, ids: &HashSet<i64>) -> Result<Histories> {
        self.for_parts_of(ids, |part| {
            let mut histories = self.read_files_rows(part, ids)?;
            self.read_stretches(part, &mut histories)?;
            Ok(histories)
        })
    }

    /// Like [`Ingest::histories`], without the stretches, for which every table must be read.
    pub(super) fn latest_labels(&self, ids: &HashSet<i64>) -> Result<Histories> {
        self.for_parts_of(ids, |part| self.read_files_rows(part, ids))
    }

    fn for_parts_of(
        &self,
        ids: &HashSet<i64>,
        read: impl Fn(&[DataFile]) -> Result<Histories> + Sync,
    ) -> Result<Histories> {
        let parts = self.parts_holding(ids);
        let found: Result<Vec<Histories>> =
            self.pool.install(|| parts.par_iter().map(|part| read(part)).collect());
        Ok(found?.into_iter().flatten().collect())
    }

    fn with_labels<'s>(&'s self, columns: &[&'s str]) -> Vec<&'s str> {
        let labels = self.log.state.labels.iter().map(String::as_str);
        labels.chain(columns.iter().copied()).collect()
    }

    fn read_files_rows(&self, part: &[DataFile], ids: &HashSet<i64>) -> Result<Histories> {
        let mut histories = Histories::new();
        let columns = self.with_labels(&["file_id", "kind"]);
        for file in part.iter().filter(|file| file.table() == Table::Files.name()) {
            read_columns(&*self.log.store, file, &columns, |batch| {
                let labels = LabelColumns::of(batch, &self.log.state.labels);
                let (file_ids, kinds) = (ints(batch, "file_id"), texts(batch, "kind"));
                for row in 0..batch.num_rows() {
                    if let Some(id) = value(file_ids, row).filter(|id| ids.contains(id)) {
                        let history = histories.entry(id).or_default();
                        history.labelling.latest = labels.at(row);
                        history.is_one_run = text(kinds, row)
                            .is_some_and(|kind| kind == "npkit_dump" || kind.ends_with("_xml"));
                    }
                }
            })?;
        }
        Ok(histories)
    }

    fn read_stretches(&self, part: &[DataFile], histories: &mut Histories) -> Result<()> {
        let mut lines_by_file = HashMap::<i64, Vec<LabelledLine>>::new();
        let mut current = Rc::new(LabelSet::new());
        let columns = self.with_labels(&["file_id", "line"]);
        for file in part {
            let Some(table) = Table::from_name(file.table()).filter(has_lines) else { continue };
            read_columns(&*self.log.store, file, &columns, |batch| {
                let labels = LabelColumns::of(batch, &self.log.state.labels);
                let (ids, lines) = (ints(batch, "file_id"), ints(batch, "line"));
                for row in 0..batch.num_rows() {
                    let Some((id, line)) = value(ids, row).zip(value(lines, row)) else { continue };
                    let Some(history) = histories.get_mut(&id) else { continue };
                    history.last_line = history.last_line.max(line);
                    if goes_by_launch(table) {
                        continue;
                    }
                    if !labels.are_at(row, &current) {
                        current = Rc::new(labels.at(row));
                    }
                    lines_by_file.entry(id).or_default().push((line, Rc::clone(&current)));
                }
            })?;
        }
        for (id, history) in histories {
            history.labelling.stretches = stretches(lines_by_file.remove(id).unwrap_or_default());
        }
        Ok(())
    }
}

/// Whether a table's rows have the labels of their launch's first line, wherever they stand.
pub(super) fn goes_by_launch(table: Table) -> bool {
    matches!(table, Table::Perf | Table::Devices)
}

fn has_lines(table: &Table) -> bool {
    Request::everything().schema(*table).column_with_name("line").is_some()
}

fn stretches(mut lines: Vec<LabelledLine>) -> Vec<Stretch> {
    lines.sort_by_key(|(line, _)| *line);
    lines.dedup_by(|(_, later), (_, earlier)| later == earlier);
    let stretch =
        |(first_line, labels)| Stretch { first_line, labels: Rc::unwrap_or_clone(labels) };
    lines.into_iter().map(stretch).collect()
}
