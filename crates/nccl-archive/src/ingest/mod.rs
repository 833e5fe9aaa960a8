//! Adds the tables of some source files to an archive.
//!
//! 1. A *plan* shares the files that the ledger does not know among tasks.
//! 2. Each *task* parses its files, and writes their rows as a part that no commit names yet. Such a
//!    part is *staged*. Tasks may run on any machine, and may run twice.
//! 3. The *coordinator* gets a *verdict* on each staged file: it is new, repeats an archived one, or
//!    takes its place. A *draft* is the change that follows from the verdicts.
//! 4. It commits the draft. If another writer was faster, it goes back to step 3.

mod catalog;
mod coordinator;
mod draft;
mod explain;
mod history;
mod holdings;
mod labelling;
mod launches;
mod merge;
mod plan;
mod probe;
mod relabel;
mod report;
mod skipped;
mod staged;
mod task;
mod verdict;
mod workers;

pub use coordinator::{Ingest, IngestOptions};
pub use merge::merge;
pub use report::{IgnoredLabel, Ingested};
pub use staged::Staged;
pub use task::Task;
pub use workers::ingest;
