//! Finds the skipped files whose labels the archive does not have, so that the user can be told.

use std::collections::{HashMap, HashSet};

use super::Ingest;
use super::labelling::label_set;
use crate::Result;
use crate::source::Entry;

/// A label that a skipped file came with, and that its archived rows lack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IgnoredLabel {
    /// The skipped file's path below the source.
    pub file: String,
    /// The path or URL of the file whose rows stand for it, which may be itself.
    pub archived_file: String,
    /// The label's name.
    pub name: String,
    /// The value that the file came with.
    pub given: String,
    /// The value in the archive.
    pub archived: Option<String>,
}

pub(super) struct Skipped<'e> {
    pub entry: &'e Entry,
    /// The file whose rows stand for it.
    pub holder: i64,
}

impl Ingest {
    /// The first such label of each file that has any.
    pub(super) fn ignored_labels(&self, skipped: &[Skipped]) -> Result<Vec<IgnoredLabel>> {
        let is_labelled = |file: &&Skipped| file.entry.labels.iter().any(Option::is_some);
        let labelled: Vec<&Skipped> = skipped.iter().filter(is_labelled).collect();
        let ids: HashSet<i64> = labelled.iter().map(|file| file.holder).collect();
        let histories = self.latest_labels(&ids)?;
        let holders = self.ledger.records().filter(|old| old.holds_rows());
        let holders = holders.filter(|old| ids.contains(&old.file_id));
        let locations: HashMap<i64, &String> =
            holders.map(|old| (old.file_id, &old.location)).collect();

        let ignored = |file: &Skipped| {
            let archived = &histories.get(&file.holder)?.labelling.latest;
            let given = label_set(&self.tasks.job.reading.labels, &file.entry.labels);
            let (name, given) =
                given.into_iter().find(|(name, value)| archived.get(name) != Some(value))?;
            Some(IgnoredLabel {
                file: file.entry.file.clone(),
                archived_file: (*locations.get(&file.holder)?).clone(),
                archived: archived.get(&name).cloned(),
                name,
                given,
            })
        };
        Ok(labelled.into_iter().filter_map(ignored).collect())
    }

    /// Reports on the files that the ledger knows, and that no task reads.
    pub(super) fn note_settled(&mut self, settled: &[Skipped]) -> Result<()> {
        self.report.skipped = settled.len() as u64;
        self.report.ignored_labels = loop {
            match self.ignored_labels(settled) {
                Ok(ignored) => break ignored,
                // Another writer may have rewritten a part meanwhile.
                Err(_) if self.log.catch_up()? => self.ledger.sync(&mut self.log, &self.pool)?,
                Err(error) => return Err(error),
            }
        };
        Ok(())
    }
}
