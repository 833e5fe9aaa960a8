//! Gives staged rows the labels of the archived rows that they replace.
//!
//! Tasks label rows as they are told, since only a commit settles what a file replaces.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use nccl_parse::Table;
use nccl_parse::arrow::array::{RecordBatch, StringArray};
use nccl_parse::arrow::error::ArrowError;

use super::history::{Histories, goes_by_launch};
use super::labelling::{LabelSet, Labelling, label_set};
use super::launches::LaunchNotes;
use super::plan::Plan;
use super::staged::Staged;
use super::verdict::Verdict;
use crate::archive::data::{int_at, ints, read_columns, text_at, texts};
use crate::archive::parts::Edit;
use crate::error::Result;
use crate::storage::Store;

/// The changes to one staged part.
pub(super) struct Relabelling {
    /// By `file_id`, for the files whose rows do not all have the labels given.
    labellings: HashMap<i64, Labelling>,
    /// The label columns that it fills.
    names: Vec<String>,
    launches: LaunchNotes,
}

impl Relabelling {
    /// `None` if the rows are right as they were staged.
    pub fn of(
        store: &dyn Store,
        plan: &Plan,
        staged: &Staged,
        verdicts: &[Verdict],
        histories: &Histories,
    ) -> Result<Option<Self>> {
        let given_names = plan.sources.labels();
        let mut labellings = HashMap::new();
        let files = staged.records.iter().zip(plan.files_of(staged.number));
        for ((record, file), verdict) in files.zip(verdicts) {
            let Verdict::Replace(replacement) = verdict else { continue };
            let Some(history) = histories.get(&replacement.predecessor) else { continue };
            let given = label_set(given_names, &file.labels);
            let mut labelling = history.carried_over(replacement.kinship, &given);
            if plan.reparsed.is_some() {
                labelling.retag(&given);
            }
            if labelling.sets().any(|labels| *labels != given) {
                labellings.insert(record.file_id, labelling);
            }
        }
        if labellings.is_empty() {
            return Ok(None);
        }

        let carried_names = labellings.values().flat_map(Labelling::sets).flat_map(LabelSet::keys);
        let names: BTreeSet<&String> = carried_names.chain(given_names).collect();
        let names = names.into_iter().cloned().collect();
        let mut launches = LaunchNotes::default();
        for file in staged.files.iter().filter(|file| file.table() == Table::Tests.name()) {
            let note = |batch: &RecordBatch| launches.note(Table::Tests, batch);
            read_columns(store, file, &["file_id", "test", "line"], note)?;
        }
        Ok(Some(Self { labellings, names, launches }))
    }

    /// For each row its new labels, or `None` if it stays as it is.
    fn labels_of_rows(&self, table: &str, batch: &RecordBatch) -> Vec<Option<&LabelSet>> {
        let by_launch = Table::from_name(table).is_some_and(goes_by_launch);
        let ids = ints(batch, "file_id");
        let tests = ints(batch, "test").filter(|_| by_launch);
        let lines = ints(batch, "line");
        let labels_of = |row| {
            let id = int_at(ids, row)?;
            let labelling = self.labellings.get(&id)?;
            let launch_line = int_at(tests, row).and_then(|test| self.launches.start_of(id, test));
            Some(labelling.at(launch_line.or(int_at(lines, row))))
        };
        (0..batch.num_rows()).map(labels_of).collect()
    }
}

impl Edit for Relabelling {
    fn text_columns(&self) -> &[String] {
        &self.names
    }

    fn apply(&self, table: &str, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
        let labels_of_rows = self.labels_of_rows(table, &batch);
        let mut columns = batch.columns().to_vec();
        for name in &self.names {
            let staged = texts(&batch, name);
            let values = labels_of_rows.iter().enumerate().map(|(row, labels)| match labels {
                Some(labels) => labels.get(name).map(String::as_str),
                None => text_at(staged, row),
            });
            columns[batch.schema_ref().index_of(name)?] = Arc::new(values.collect::<StringArray>());
        }
        RecordBatch::try_new(batch.schema(), columns)
    }
}
