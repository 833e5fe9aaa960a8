//! Finds the skipped files whose labels the archive does not have, so that the user can be told.

use std::collections::HashSet;

use super::history;
use super::holdings::Holdings;
use super::labelling::label_set;
use super::report::IgnoredLabel;
use crate::error::Result;
use crate::source::SourceFile;

pub(super) struct Skipped<'f> {
    pub file: &'f SourceFile,
    /// The file whose rows stand for it.
    pub holder: i64,
}

/// The first such label of each file that has any. `names` are those of the files' labels.
pub(super) fn ignored_labels(
    holdings: &Holdings,
    names: &[String],
    skipped: &[Skipped],
) -> Result<Vec<IgnoredLabel>> {
    let is_labelled = |skipped: &&Skipped| skipped.file.labels.iter().any(Option::is_some);
    let labelled: Vec<&Skipped> = skipped.iter().filter(is_labelled).collect();
    if labelled.is_empty() {
        return Ok(Vec::new());
    }
    let holders: HashSet<i64> = labelled.iter().map(|skipped| skipped.holder).collect();
    let histories = history::read_latest_labels(holdings, &holders)?;
    let locations = holdings.ledger.locations();

    let first_ignored = |skipped: &Skipped| {
        let archived = &histories.get(&skipped.holder)?.labelling.latest;
        let mut given_labels = label_set(names, &skipped.file.labels).into_iter();
        let (name, given) = given_labels.find(|(name, value)| archived.get(name) != Some(value))?;
        Some(IgnoredLabel {
            file: skipped.file.relative.clone(),
            archived_file: (*locations.get(&skipped.holder)?).to_owned(),
            archived: archived.get(&name).cloned(),
            name,
            given,
        })
    };
    Ok(labelled.into_iter().filter_map(first_ignored).collect())
}
