//! Finds an NCCL debug record, which may begin anywhere in a line.

use std::sync::LazyLock;

use chrono::NaiveDateTime;
use memchr::memmem::Finder;

use super::number::{local_time, unsigned};
use super::words::digits;

/// `{TIME}HOST:PID:TID [DEV] … NCCL LEVEL MESSAGE`
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// The line up to the end of the host's name. Nothing marks where that name begins.
    pub lead: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// What lies between the host and the message.
    pub head: &'a str,
    pub level: Level,
    pub message: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Info,
    Warn,
    Other,
}

impl Record<'_> {
    /// The thread's current device, which is no rank.
    pub fn device(&self) -> Option<i64> {
        unsigned(self.head.split_once('[')?.1.split_once(']')?.0)
    }
}

#[inline]
pub(crate) fn find(text: &str) -> Option<Record<'_>> {
    static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new(" NCCL "));
    let (mark, level, end) = MARK.find_iter(text.as_bytes()).find_map(|mark| {
        Some(match text.as_bytes()[mark + 6..] {
            [b'I', b'N', b'F', b'O', ..] => (mark, Level::Info, mark + 10),
            [b'W', b'A', b'R', b'N', ..] => (mark, Level::Warn, mark + 10),
            [b'C', b'A', b'L', b'L', ..] => (mark, Level::Other, mark + 10),
            [b'T', b'R', b'A', b'C', b'E', ..] => (mark, Level::Other, mark + 11),
            _ => return None,
        })
    })?;
    let end = end + usize::from(text.as_bytes().get(end) == Some(&b' '));
    let colons = memchr::memchr_iter(b':', &text.as_bytes()[..mark]);
    let mut processes =
        colons.filter_map(|at| Some((at, process(&text.as_bytes()[at + 1..=mark])?)));
    let (lead, (pid, tid)) = processes.next()?;
    let (head, message) = (&text[lead..end], &text[end..]);
    Some(Record {
        lead: &text[..lead],
        pid: pid.try_into().ok(),
        tid: tid.try_into().ok(),
        head,
        level,
        message,
    })
}

/// A record whose host and ids were removed before the log was shared.
pub(crate) fn find_nameless(text: &str) -> Option<Record<'_>> {
    static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new("NCCL "));
    let (head, rest) = text.split_at(MARK.find(text.as_bytes())?);
    let (level, message) = match rest.split_at_checked(10)? {
        ("NCCL INFO ", message) => (Level::Info, message),
        ("NCCL WARN ", message) => (Level::Warn, message),
        _ => return None,
    };
    // Prose may quote these words too, but not after a device's number or a source line's.
    let follows_number = head.trim_end_matches([' ', ']']).ends_with(|c: char| c.is_ascii_digit());
    (head.is_empty() || follows_number && head.contains([':', ']'])).then_some(Record {
        lead: "",
        pid: None,
        tid: None,
        head,
        level,
        message,
    })
}

/// The time in `[2025-10-16 10:30:08] `, which may have a fraction.
#[inline]
pub(crate) fn time_before(text: &str) -> Option<NaiveDateTime> {
    if text.is_empty() {
        return None;
    }
    let inside = text.trim_end_matches([' ', '_']).strip_suffix(']')?.rsplit_once('[')?.1;
    let (date, time) = inside.split_once([' ', '_', 'T'])?;
    local_time(date, time)
}

/// `text` without the time in brackets with which the record after it opens.
#[inline]
pub(crate) fn before_time(text: &str) -> &str {
    let time = text.trim_end_matches([' ', '_']).strip_suffix(']').and_then(|open| open.rfind('['));
    time.filter(|&at| text[at..].contains(':')).map_or(text, |at| &text[..at])
}

/// The ids, if `text` starts `PID:TID` and is followed as in a record, not as in a time of day.
#[inline(never)]
fn process(text: &[u8]) -> Option<(u64, u64)> {
    let (pid, colon) = digits(text, 0, 0);
    (colon > 0 && text.get(colon) == Some(&b':')).then_some(())?;
    let (tid, end) = digits(text, colon + 1, 0);
    let followed = match &text[end..] {
        b" " | [b' ', b'[', b'-', b'1', b']', b' ', ..] => true,
        rest @ [b' ', b'[', b'0'..=b'9', ..] => rest[digits(rest, 2, 0).1..].starts_with(b"] "),
        _ => false,
    };
    (end > colon + 1 && followed).then_some((pid, tid))
}

/// The length of the longest tail of `text` that could be a host's name.
pub(crate) fn host_length(text: &str) -> usize {
    text.bytes().rev().take_while(|&byte| is_in_host(byte)).count()
}

#[inline]
pub(super) fn is_in_host(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// The version in `NCCL version 2.18.3+cuda12.2` or `RCCL version : 2.26.6-HEAD:64f48b6`.
pub(crate) fn banner_version(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("NCCL version ").or_else(|| text.strip_prefix("RCCL version "))?;
    let rest = rest.trim_start_matches([' ', ':']);
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len());
    let version = rest[..end].trim_end_matches('.');
    let is_whole = version.split('.').all(|number| unsigned(number).is_some());
    (is_whole && version.split('.').count() == 3).then_some(version)
}
