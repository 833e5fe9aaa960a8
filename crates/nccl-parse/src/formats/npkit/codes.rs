//! The problems that only an NPKit dump can have. `docs/tables.md` explains each.

use crate::problem::Code;

pub(super) const ZERO_RECORDS: Code = Code::warning("npkit_zero_records");
pub(super) const UNPAIRED: Code = Code::warning("npkit_unpaired");
pub(super) const SHARED_BUFFER: Code = Code::warning("npkit_shared_buffer");
pub(super) const BUFFER_FULL: Code = Code::warning("npkit_buffer_full");
pub(super) const PARTIAL_RECORD: Code = Code::warning("npkit_partial_record");
pub(super) const MISSING_CLOCK: Code = Code::warning("npkit_missing_clock");
pub(super) const EMPTY_DUMP: Code = Code::warning("npkit_empty_dump");
pub(super) const UNKNOWN_EVENTS: Code = Code::warning("npkit_unknown_events");
pub(super) const WRONG_EVENTS: Code = Code::warning("npkit_wrong_events");
