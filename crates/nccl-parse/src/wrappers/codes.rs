//! The problems that wrappers and pastes can have.

use crate::problem::Code;

pub(super) const MALFORMED_WRAPPER: Code = Code::warning("malformed_wrapper");
pub(super) const UNREAD_DOCUMENT: Code = Code::warning("unread_document");
