//! Finds an NCCL debug record, which may begin anywhere in a line.
//!
//! A *record* is one message of `NCCL_DEBUG`, with the words that NCCL puts before it. Two formats
//! need this: the log reads the message, and nccl-tests' reader mends the rows that records tear.

use std::sync::LazyLock;

use chrono::NaiveDateTime;
use memchr::memmem::Finder;

use crate::text::number::{digits, local_time, unsigned};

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
    /// Also `ATTN`, which has the form of a warning.
    Warn,
    Other,
}

impl<'a> Record<'a> {
    /// The thread's current device, which is no rank.
    pub fn device(&self) -> Option<i64> {
        let (_, after_bracket) = self.head.split_once('[')?;
        let (device, _) = after_bracket.split_once(']')?;
        unsigned(device)
    }

    /// The lead without `host`, with which it ends.
    #[inline]
    pub fn before_host(&self, host: &str) -> &'a str {
        &self.lead[..self.lead.len() - host.len()]
    }
}

/// Where ` NCCL LEVEL` stands in a line.
struct Mark {
    start: usize,
    end: usize,
    level: Level,
}

#[inline]
fn find_mark(bytes: &[u8]) -> Option<Mark> {
    const LIBRARY: &str = " NCCL ";
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(LIBRARY));
    FINDER.find_iter(bytes).find_map(|start| {
        let word_start = start + LIBRARY.len();
        let (level, word_length) = match bytes[word_start..] {
            [b'I', b'N', b'F', b'O', ..] => (Level::Info, 4),
            [b'W', b'A', b'R', b'N', ..] | [b'A', b'T', b'T', b'N', ..] => (Level::Warn, 4),
            [b'C', b'A', b'L', b'L', ..] => (Level::Other, 4),
            [b'T', b'R', b'A', b'C', b'E', ..] => (Level::Other, 5),
            _ => return None,
        };
        Some(Mark { start, end: word_start + word_length, level })
    })
}

/// The first record in `text`. Its message runs to the end, and may hold further records.
#[inline]
pub(crate) fn find(text: &str) -> Option<Record<'_>> {
    let bytes = text.as_bytes();
    let mark = find_mark(bytes)?;
    let message_start = if bytes.get(mark.end) == Some(&b' ') { mark.end + 1 } else { mark.end };
    let mut colons = memchr::memchr_iter(b':', &bytes[..mark.start]);
    let (host_end, ids) =
        colons.find_map(|colon| Some((colon, process_ids(&bytes[colon + 1..=mark.start])?)))?;
    Some(Record {
        lead: &text[..host_end],
        pid: ids.pid.try_into().ok(),
        tid: ids.tid.try_into().ok(),
        head: &text[host_end..message_start],
        level: mark.level,
        message: &text[message_start..],
    })
}

/// A record whose host and ids were removed before the log was shared.
pub(crate) fn find_nameless(text: &str) -> Option<Record<'_>> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new("NCCL "));
    let (head, rest) = text.split_at(FINDER.find(text.as_bytes())?);
    let (level, message) = match rest.split_at_checked("NCCL INFO ".len())? {
        ("NCCL INFO ", message) => (Level::Info, message),
        ("NCCL WARN " | "NCCL ATTN ", message) => (Level::Warn, message),
        _ => return None,
    };
    // Prose may quote these words too, but not after a device's number or a source line's.
    let follows_number = head.trim_end_matches([' ', ']']).ends_with(|c: char| c.is_ascii_digit());
    let is_torn_head = head.contains(']') && head.chars().all(|c| "0123456789:[] ".contains(c));
    let is_torn_event = head.len() < 2 && message.contains(" - Init ");
    let is_record = head.is_empty()
        || is_torn_head
        || is_torn_event
        || (follows_number && head.contains([':', ']']));
    is_record.then_some(Record { lead: "", pid: None, tid: None, head, level, message })
}

/// A record within another's message, of whose head only `[DEV]` and perhaps some digits are left.
#[inline]
pub(crate) fn find_torn(text: &str) -> Option<Record<'_>> {
    let mark = find_mark(text.as_bytes())?;
    let (lead, device) = text[..mark.start].strip_suffix(']')?.rsplit_once('[')?;
    unsigned(device)?;
    Some(Record {
        lead,
        pid: None,
        tid: None,
        head: &text[lead.len()..mark.end],
        level: mark.level,
        message: text[mark.end..].trim_start_matches(' '),
    })
}

/// The time in the `[2025-10-16 10:30:08] ` with which `text` ends. It may have a fraction.
#[inline]
pub(crate) fn closing_time(text: &str) -> Option<NaiveDateTime> {
    if text.is_empty() {
        return None;
    }
    let unclosed = text.trim_end_matches([' ', '_']).strip_suffix(']')?;
    let inside = &unclosed[memchr::memrchr(b'[', unclosed.as_bytes())? + 1..];
    let date_end = memchr::memchr3(b' ', b'_', b'T', inside.as_bytes())?;
    local_time(&inside[..date_end], &inside[date_end + 1..])
}

/// `text` without the time in brackets with which the record after it opens.
#[inline]
pub(crate) fn without_closing_time(text: &str) -> &str {
    let unclosed = text.trim_end_matches([' ', '_']).strip_suffix(']');
    match unclosed.and_then(|unclosed| unclosed.rfind('[')) {
        Some(bracket) if text[bracket..].contains(':') => &text[..bracket],
        _ => text,
    }
}

struct ProcessIds {
    pid: u64,
    tid: u64,
}

/// The ids, if `text` starts `PID:TID` and is followed as in a record, not as in a time of day.
#[inline(never)]
fn process_ids(text: &[u8]) -> Option<ProcessIds> {
    let (pid, colon) = digits(text, 0, 0);
    if colon == 0 || text.get(colon) != Some(&b':') {
        return None;
    }
    let (tid, end) = digits(text, colon + 1, 0);
    let is_followed_as_record = match &text[end..] {
        b" " | [b' ', b'[', b'-', b'1', b']', b' ', ..] => true,
        rest @ [b' ', b'[', b'0'..=b'9', ..] => {
            let (_, device_end) = digits(rest, 2, 0);
            rest[device_end..].starts_with(b"] ")
        }
        _ => false,
    };
    (end > colon + 1 && is_followed_as_record).then_some(ProcessIds { pid, tid })
}

/// The longest tail of `text` that could be a host's name.
pub(crate) fn possible_host(text: &str) -> &str {
    let length = text.bytes().rev().take_while(|&byte| is_in_host(byte)).count();
    &text[text.len() - length..]
}

#[inline]
pub(crate) fn is_in_host(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// What follows the opening of a *banner*, the line in which the library states its version.
pub(crate) fn after_banner_opening(text: &str) -> Option<&str> {
    text.strip_prefix("NCCL version ").or_else(|| text.strip_prefix("RCCL version "))
}

/// The version in `NCCL version 2.18.3+cuda12.2` or `RCCL version : 2.26.6-HEAD:64f48b6`.
pub(crate) fn banner_version(text: &str) -> Option<&str> {
    let rest = after_banner_opening(text)?.trim_start_matches([' ', ':']);
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len());
    let version = rest[..end].trim_end_matches('.');
    let is_whole = version.split('.').all(|number| unsigned(number).is_some());
    (is_whole && version.split('.').count() == 3).then_some(version)
}
