//! Lines that are one whole debug record and nothing else, as nearly all of a huge log are.
//!
//! Telling so takes no knowledge of earlier lines, so it can be done on all cores. A line that is
//! not plain takes the general way, which must give the same for those that are.

use super::debug::{self, Level, Record};
use super::prefix::{self, Stream};
use super::words::{digits, is_padded};
use crate::logs::Logged;

pub(crate) struct Plain {
    pub stream: Stream,
    pub call: Option<Logged>,
    pid: u32,
    tid: u32,
    /// Where the record, its host, its head and its message start in the line.
    starts: [u16; 4],
}

impl Plain {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let (stream, text) = prefix::strip(line);
        let bytes = text.as_bytes();
        let host = after_time(bytes)?;
        let head = host + bytes[host..].iter().position(|&byte| !debug::is_in_host(byte))?;
        let number = |at: usize, before: &[u8]| {
            let start = at + bytes.get(at..)?.starts_with(before).then_some(before.len())?;
            let (value, end) = digits(bytes, start, 0);
            (end > start && end - start < 10).then_some((value as u32, end))
        };
        let (pid, at) = number(head, b":").filter(|_| head > host)?;
        let (tid, at) = number(at, b":")?;
        let message = text[number(at, b" [")?.1..].strip_prefix("] NCCL INFO ")?;
        if !is_alone(message) {
            return None;
        }
        let skipped = usize::from(u16::try_from(line.len()).ok()?) - text.len();
        let starts = [0, host, head, text.len() - message.len()].map(|at| (skipped + at) as u16);
        Some(Self { stream, call: Logged::parse(message), pid, tid, starts })
    }

    /// The record and its host's name, given the line that was parsed.
    #[inline]
    pub fn record<'a>(&self, line: &'a str) -> (Record<'a>, &'a str) {
        let [start, host, head, message] = self.starts.map(usize::from);
        let record = Record {
            lead: &line[start..head],
            pid: Some(self.pid.into()),
            tid: Some(self.tid.into()),
            head: &line[head..message],
            level: Level::Info,
            message: &line[message..],
        };
        (record, &line[host..head])
    }
}

/// The end of `[2025-10-16 10:30:08] `, or 0 without it.
fn after_time(text: &[u8]) -> Option<usize> {
    let Some(rest) = text.strip_prefix(b"[") else { return Some(0) };
    let end = rest.iter().position(|byte| !b"0123456789-:. _T".contains(byte))?;
    (rest[..end].contains(&b':') && rest[end..].starts_with(b"] ")).then_some(end + 3)
}

/// Whether the message holds nothing for nccl-tests' reader, and no other writer broke into it.
fn is_alone(message: &str) -> bool {
    let bytes = message.as_bytes();
    let suspicious = |at: usize| bytes[at] != b'N' || bytes[at..].starts_with(b"NCCL ");
    !message.starts_with("Using network ")
        && !message.starts_with("RCCL version")
        && !memchr::memchr3_iter(b'#', b'<', b'N', bytes).any(suspicious)
        && !is_padded(message)
}
