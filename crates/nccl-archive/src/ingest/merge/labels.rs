//! The labels of merged rows: those given now, those in the source, and those of replaced rows.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use nccl_parse::Table;
use nccl_parse::arrow::array::{RecordBatch, StringArray};
use nccl_parse::arrow::error::ArrowError;

use super::source::SourceArchive;
use crate::archive::data::{int_at, ints, text_at, texts};
use crate::archive::parts::Edit;
use crate::error::Result;
use crate::ingest::coordinator::IngestOptions;
use crate::ingest::history::{Histories, goes_by_launch, read_latest_labels};
use crate::ingest::holdings::Holdings;
use crate::ingest::labelling::LabelSet;
use crate::ingest::report::IgnoredLabel;

pub(super) struct MergedLabels<'s> {
    source: &'s SourceArchive,
    /// By `file_id`, the target's file that it replaces.
    predecessors: HashMap<i64, i64>,
    histories: Histories,
    /// Whether the new labels win over those that a line first came with.
    retags: bool,
    /// The label columns that may change.
    names: Vec<String>,
}

/// The labels that one row may take, apart from its own.
#[derive(Default)]
struct Choices<'l> {
    /// Those that its line first came to the target with. They win.
    kept: Option<&'l LabelSet>,
    given: Option<&'l LabelSet>,
    /// Those of the replaced file, for names that have no value otherwise.
    inherited: Option<&'l LabelSet>,
}

impl<'s> MergedLabels<'s> {
    pub fn new(
        source: &'s SourceArchive,
        predecessors: HashMap<i64, i64>,
        histories: Histories,
        options: &IngestOptions,
    ) -> Self {
        let sets = histories.values().flat_map(|history| history.labelling.sets());
        let carried: BTreeSet<&String> = sets.flat_map(LabelSet::keys).collect();
        let names = united(&source.given_names, carried);
        Self { source, predecessors, histories, retags: options.reparse, names }
    }

    /// Every label column that the rows may have.
    pub fn all_names(&self) -> Vec<String> {
        united(&self.source.holdings.log.state.labels, &self.names)
    }

    fn choices(&self, file_id: i64, line: Option<i64>) -> Choices<'_> {
        let mut choices = Choices { given: self.source.given.get(&file_id), ..Choices::default() };
        let predecessor = self.predecessors.get(&file_id);
        if let Some(history) = predecessor.and_then(|id| self.histories.get(id)) {
            choices.inherited = Some(history.labelling.at(line));
            let is_old = history.is_one_run || line.is_some_and(|line| line <= history.last_line);
            if is_old && !self.retags {
                choices.kept = choices.inherited;
            }
        }
        choices
    }
}

impl Edit for MergedLabels<'_> {
    fn text_columns(&self) -> &[String] {
        &self.names
    }

    fn apply(&self, table: &str, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
        if self.names.is_empty() {
            return Ok(batch);
        }
        let by_launch = Table::from_name(table).is_some_and(goes_by_launch);
        let ids = ints(&batch, "file_id");
        let tests = ints(&batch, "test").filter(|_| by_launch);
        let lines = ints(&batch, "line");
        let choices_of = |row| {
            let Some(id) = int_at(ids, row) else { return Choices::default() };
            let start = int_at(tests, row).and_then(|test| self.source.launches.start_of(id, test));
            self.choices(id, start.or(int_at(lines, row)))
        };
        let rows: Vec<Choices> = (0..batch.num_rows()).map(choices_of).collect();
        let mut columns = batch.columns().to_vec();
        for name in &self.names {
            let stored = texts(&batch, name);
            let values = rows.iter().enumerate().map(|(row, choices)| {
                value_in(choices.kept, name)
                    .or_else(|| value_in(choices.given, name))
                    .or_else(|| text_at(stored, row))
                    .or_else(|| value_in(choices.inherited, name))
            });
            columns[batch.schema_ref().index_of(name)?] = Arc::new(values.collect::<StringArray>());
        }
        RecordBatch::try_new(batch.schema(), columns)
    }
}

fn value_in<'l>(labels: Option<&'l LabelSet>, name: &str) -> Option<&'l str> {
    labels?.get(name).map(String::as_str)
}

fn united<'n>(first: &[String], more: impl IntoIterator<Item = &'n String>) -> Vec<String> {
    let mut names = first.to_vec();
    names.extend(more.into_iter().filter(|name| !first.contains(name)).cloned());
    names
}

/// For each skipped file, the first of its labels that the target lacks. `holders` leads from the
/// files to those in the target that stand for them.
pub(super) fn ignored(
    target: &Holdings,
    source: &SourceArchive,
    holders: &HashMap<i64, i64>,
) -> Result<Vec<IgnoredLabel>> {
    let has_labels = !source.given_names.is_empty() || !source.holdings.log.state.labels.is_empty();
    if holders.is_empty() || !has_labels {
        return Ok(Vec::new());
    }
    let in_source = read_latest_labels(&source.holdings, &holders.keys().copied().collect())?;
    let in_target = read_latest_labels(target, &holders.values().copied().collect())?;
    let source_locations = source.holdings.ledger.locations();
    let target_locations = target.ledger.locations();
    let first_ignored = |(id, holder): (&i64, &i64)| {
        let mut labels = in_source.get(id)?.labelling.latest.clone();
        labels.extend(source.given.get(id).cloned().unwrap_or_default());
        let archived = &in_target.get(holder)?.labelling.latest;
        let (name, given) =
            labels.into_iter().find(|(name, value)| archived.get(name) != Some(value))?;
        Some(IgnoredLabel {
            file: (*source_locations.get(id)?).to_owned(),
            archived_file: (*target_locations.get(holder)?).to_owned(),
            archived: archived.get(&name).cloned(),
            name,
            given,
        })
    };
    Ok(holders.iter().filter_map(first_ignored).collect())
}
