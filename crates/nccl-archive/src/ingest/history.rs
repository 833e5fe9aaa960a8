//! Reads the labels of archived files back from their rows, which are the only record of them.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use nccl_parse::arrow::array::{RecordBatch, StringArray};
use nccl_parse::{Request, Table};
use rayon::prelude::*;

use super::holdings::Holdings;
use super::labelling::{History, LabelSet, Stretch};
use crate::archive::data::{DataFile, int_at, ints, read_columns, text_at, texts};
use crate::error::Result;

/// By `file_id`.
pub(super) type Histories = HashMap<i64, History>;

/// The labels of all rows of these files.
pub(super) fn read(holdings: &Holdings, ids: &HashSet<i64>) -> Result<Histories> {
    for_parts_holding(holdings, ids, |part| {
        let mut histories = read_files_table(holdings, part, ids)?;
        add_stretches(holdings, part, &mut histories)?;
        Ok(histories)
    })
}

/// Like [`read`], without the stretches, for which every table must be read.
pub(super) fn read_latest_labels(holdings: &Holdings, ids: &HashSet<i64>) -> Result<Histories> {
    for_parts_holding(holdings, ids, |part| read_files_table(holdings, part, ids))
}

/// Whether a table's rows have the labels of their launch's first line, wherever they stand.
pub(super) fn goes_by_launch(table: Table) -> bool {
    matches!(table, Table::Perf | Table::Devices)
}

fn for_parts_holding(
    holdings: &Holdings,
    ids: &HashSet<i64>,
    read_part: impl Fn(&[DataFile]) -> Result<Histories> + Sync,
) -> Result<Histories> {
    let parts = holdings.parts_holding(ids);
    let by_part: Result<Vec<Histories>> =
        holdings.pool.install(|| parts.par_iter().map(|part| read_part(part)).collect());
    Ok(by_part?.into_iter().flatten().collect())
}

fn with_labels<'n>(labels: &'n [String], columns: &[&'n str]) -> Vec<&'n str> {
    labels.iter().map(String::as_str).chain(columns.iter().copied()).collect()
}

fn read_files_table(
    holdings: &Holdings,
    part: &[DataFile],
    ids: &HashSet<i64>,
) -> Result<Histories> {
    let label_names = &holdings.log.state.labels;
    let columns = with_labels(label_names, &["file_id", "kind"]);
    let mut histories = Histories::new();
    for file in part.iter().filter(|file| file.table() == Table::Files.name()) {
        read_columns(holdings.store(), file, &columns, |batch| {
            let labels = LabelColumns::of(batch, label_names);
            let file_ids = ints(batch, "file_id");
            let kinds = texts(batch, "kind");
            for row in 0..batch.num_rows() {
                if let Some(id) = int_at(file_ids, row).filter(|id| ids.contains(id)) {
                    let history = histories.entry(id).or_default();
                    history.labelling.latest = labels.at(row);
                    history.is_one_run = text_at(kinds, row).is_some_and(is_one_run);
                }
            }
        })?;
    }
    Ok(histories)
}

fn is_one_run(kind: &str) -> bool {
    matches!(kind, "npkit_dump" | "flight_recorder") || kind.ends_with("_xml")
}

/// A row's line and labels. Neighbouring rows share their labels, which seldom change.
struct LabelledLine {
    line: i64,
    labels: Rc<LabelSet>,
}

fn add_stretches(holdings: &Holdings, part: &[DataFile], histories: &mut Histories) -> Result<()> {
    let label_names = &holdings.log.state.labels;
    let columns = with_labels(label_names, &["file_id", "line"]);
    let mut lines_by_file = HashMap::<i64, Vec<LabelledLine>>::new();
    let mut current_labels = Rc::new(LabelSet::new());
    for file in part {
        let Some(table) = Table::from_name(file.table()).filter(has_lines) else { continue };
        read_columns(holdings.store(), file, &columns, |batch| {
            let labels = LabelColumns::of(batch, label_names);
            let file_ids = ints(batch, "file_id");
            let lines = ints(batch, "line");
            for row in 0..batch.num_rows() {
                let Some(id) = int_at(file_ids, row) else { continue };
                let Some(line) = int_at(lines, row) else { continue };
                let Some(history) = histories.get_mut(&id) else { continue };
                history.last_line = history.last_line.max(line);
                if goes_by_launch(table) {
                    continue;
                }
                if !labels.are_at(row, &current_labels) {
                    current_labels = Rc::new(labels.at(row));
                }
                let labelled = LabelledLine { line, labels: Rc::clone(&current_labels) };
                lines_by_file.entry(id).or_default().push(labelled);
            }
        })?;
    }
    for (id, history) in histories {
        history.labelling.stretches = stretches(lines_by_file.remove(id).unwrap_or_default());
    }
    Ok(())
}

fn has_lines(table: &Table) -> bool {
    Request::everything().schema(*table).column_with_name("line").is_some()
}

fn stretches(mut lines: Vec<LabelledLine>) -> Vec<Stretch> {
    lines.sort_by_key(|labelled| labelled.line);
    lines.dedup_by(|later, earlier| later.labels == earlier.labels);
    let stretch = |first: LabelledLine| Stretch {
        first_line: first.line,
        labels: Rc::unwrap_or_clone(first.labels),
    };
    lines.into_iter().map(stretch).collect()
}

/// The label columns of one batch.
struct LabelColumns<'b> {
    names: &'b [String],
    /// `None` where the batch lacks the column.
    columns: Vec<Option<&'b StringArray>>,
}

impl<'b> LabelColumns<'b> {
    fn of(batch: &'b RecordBatch, names: &'b [String]) -> Self {
        Self { names, columns: names.iter().map(|name| texts(batch, name)).collect() }
    }

    fn at(&self, row: usize) -> LabelSet {
        let mut labels = LabelSet::new();
        for (name, &column) in self.names.iter().zip(&self.columns) {
            if let Some(value) = text_at(column, row) {
                labels.insert(name.clone(), value.to_owned());
            }
        }
        labels
    }

    fn are_at(&self, row: usize, labels: &LabelSet) -> bool {
        let mut columns = self.names.iter().zip(&self.columns);
        columns.all(|(name, &column)| text_at(column, row) == labels.get(name).map(String::as_str))
    }
}
