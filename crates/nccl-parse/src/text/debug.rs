//! Finds an NCCL debug record, which may begin anywhere in a line.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::number::{split_digits, unsigned};

/// `{TIME}HOST:PID:TID [DEV] … NCCL LEVEL MESSAGE`
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// The line up to the end of the host's name. Nothing marks where that name begins.
    pub lead: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// The length of what lies between the host and the message.
    pub head_bytes: usize,
    pub message: &'a str,
}

pub(crate) fn find(text: &str) -> Option<Record<'_>> {
    static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new(" NCCL "));
    let (mark, message) = MARK.find_iter(text.as_bytes()).find_map(|mark| {
        let rest = &text[mark + 6..];
        let message =
            ["INFO", "WARN", "TRACE", "CALL"].iter().find_map(|l| rest.strip_prefix(l))?;
        Some((mark, message.strip_prefix(' ').unwrap_or(message)))
    })?;
    let head = &text[..=mark];
    let lead =
        memchr::memchr_iter(b':', head.as_bytes()).find(|&at| is_process(&head[at + 1..]))?;
    let (pid, rest) = split_digits(&head[lead + 1..]);
    let (pid, tid) = (unsigned(pid), unsigned(split_digits(&rest[1..]).0));
    Some(Record {
        lead: &head[..lead],
        pid,
        tid,
        head_bytes: text.len() - lead - message.len(),
        message,
    })
}

/// `text` without the time in brackets with which the record after it opens.
pub(crate) fn before_time(text: &str) -> &str {
    let time = text.trim_end_matches([' ', '_']).strip_suffix(']').and_then(|open| open.rfind('['));
    time.filter(|&at| text[at..].contains(':')).map_or(text, |at| &text[..at])
}

/// Whether `text` starts `PID:TID` and is followed as in a record, not as in a time of day.
fn is_process(text: &str) -> bool {
    let (pid, rest) = split_digits(text);
    let (tid, rest) = split_digits(rest.strip_prefix(':').unwrap_or(""));
    let device = |inside: &str| {
        inside.split_once("] ").is_some_and(|(n, _)| n == "-1" || unsigned(n).is_some())
    };
    !pid.is_empty()
        && !tid.is_empty()
        && (rest == " " || rest.strip_prefix(" [").is_some_and(device))
}

/// The length of the longest tail of `text` that could be a host's name.
pub(crate) fn host_length(text: &str) -> usize {
    text.bytes().rev().take_while(|&b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_').count()
}

/// The version in `NCCL version 2.18.3+cuda12.2` or `RCCL version : 2.26.6-HEAD:64f48b6`.
pub(crate) fn banner_version(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("NCCL version ").or_else(|| text.strip_prefix("RCCL version "))?;
    let rest = rest.trim_start_matches([' ', ':']);
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len());
    let version = rest[..end].trim_end_matches('.');
    (version.split('.').count() == 3).then_some(version)
}
