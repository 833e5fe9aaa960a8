//! Messages that open with `WORD: `, and so would pass for having a launcher's prefix.

/// Whether `name`, a colon and `rest` are one message.
pub(super) fn is_message(name: &str, rest: &str) -> bool {
    // A failure line of nccl-tests starts with its host, and keeps it.
    rest.starts_with(" Test ") || rest.starts_with(" Version ") || opens_with_error_name(name)
}

/// Such as `ncclInvalidUsage`, with which PyTorch starts a line.
pub(super) fn opens_with_error_name(text: &str) -> bool {
    text.strip_prefix("nccl").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}
