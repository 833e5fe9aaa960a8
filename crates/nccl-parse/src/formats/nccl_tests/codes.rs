//! The problems that only nccl-tests' results can have. `docs/tables.md` explains each.

use crate::problem::Code;

pub(super) const UNKNOWN_LAYOUT: Code = Code::warning("unknown_layout");
pub(super) const ROW_WITHOUT_HEADER: Code = Code::warning("row_without_header");
pub(super) const UNREADABLE_ROW: Code = Code::warning("unreadable_row");
pub(super) const INCOMPLETE_ROW: Code = Code::warning("incomplete_row");
pub(super) const UNREADABLE_DEVICE: Code = Code::warning("unreadable_device");
pub(super) const DEVICE_LIST_MISMATCH: Code = Code::warning("device_list_mismatch");
pub(super) const AVERAGE_MISMATCH: Code = Code::warning("average_mismatch");
pub(super) const INDEPENDENT_COPIES: Code = Code::warning("independent_copies");
