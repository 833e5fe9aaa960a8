//! Streams batches of the `npkit_spans` table into Chrome's trace JSON, which Perfetto opens.
//!
//! It takes two passes, so that the spans never have to be in memory together. A [`Survey`] finds
//! the ranks, events and earliest times. The caller makes a [`Plan`] of those, and a [`TraceWriter`]
//! then draws the spans.
//!
//! A rank is a *process* in the trace. Each of its buffers is a *track*, which is spread over as
//! many *lanes* as its overlapping spans need. A lane is a thread in the trace.

mod columns;
mod events;
mod json;
mod lanes;
mod plan;
mod span;
mod survey;
mod track;
mod writer;

pub use plan::{Dialect, Plan, Process, RankId};
pub use survey::{Survey, SurveyedRank};
pub use writer::{Counts, TraceWriter};
