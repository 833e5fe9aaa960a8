//! Says, in the debug log, why an ingest skipped a file or let it take the place of another.

use std::collections::HashMap;

use log::{Level, debug, log_enabled};

use super::verdict::{Kinship, Likeness, Verdict};
use crate::archive::ledger::Ledger;
use crate::source::SourceFile;

pub(super) struct Explainer<'l> {
    /// By `file_id`.
    locations: HashMap<i64, &'l str>,
}

impl<'l> Explainer<'l> {
    /// Takes the ledger that the verdicts rest on. `None` if nobody listens.
    pub fn new(ledger: &'l Ledger) -> Option<Self> {
        log_enabled!(Level::Debug).then(|| Self { locations: ledger.locations() })
    }

    pub fn explain(&self, file: &SourceFile, verdict: &Verdict) {
        let path = &file.reached;
        match verdict {
            Verdict::Add => {}
            Verdict::Known(holder) if *holder == file.id() => {
                debug!("skipped {path}: it is archived already");
            }
            Verdict::Known(holder) => {
                debug!("skipped {path}: it is archived already, as {}", self.location(*holder));
            }
            Verdict::Repeats { holder, likeness } => {
                let relation = match likeness {
                    Likeness::Copy => "a copy",
                    Likeness::EarlierState => "an earlier state",
                };
                debug!(
                    "skipped {path}: it is {relation} of the archived {}",
                    self.location(*holder)
                );
            }
            Verdict::Replace(replacement) => {
                let reason = match replacement.kinship {
                    Kinship::SameContent => "it has the same content, and was parsed again",
                    Kinship::GrownInPlace => "it has grown since, or more of it can be read",
                    Kinship::GrownElsewhere => "it begins with that file, which is no longer there",
                };
                let predecessor = self.location(replacement.predecessor);
                debug!("{path} replaced the archived {predecessor}: {reason}");
            }
        }
    }

    /// A note that one file repeats another outlives that file's own record.
    fn location(&self, file_id: i64) -> &str {
        self.locations.get(&file_id).copied().unwrap_or("a file that was replaced since")
    }
}
