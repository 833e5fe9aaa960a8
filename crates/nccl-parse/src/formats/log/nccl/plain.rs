//! *Plain* lines: those that are one whole `INFO` or `CALL` record and nothing else, as nearly all
//! of a huge log are.
//!
//! Telling so takes no knowledge of earlier lines, so it can be done on all cores. A line that is
//! not plain takes the general way, which must give the same for those that are.

use chrono::NaiveDateTime;

use super::call_line::CallLine;
use super::message::CUT_AT_BYTES;
use super::notes;
use super::processes::ProcessKey;
use super::topic::Topic;
use super::tuning_line::TuningLine;
use crate::formats::log::{openings, ray};
use crate::record::{self, Level, Record};
use crate::text::number::digits;
use crate::text::prefix::{self, Stream};
use crate::text::words::{is_padded, split_first_word};

/// There is one for each line in memory, so it holds no text.
pub(crate) struct Plain {
    pub(super) stream: Stream,
    pub(super) process: ProcessKey,
    pub(super) tid: u32,
    pub(super) content: Content,
}

/// The common kinds of message are read here in full.
pub(super) enum Content {
    Call {
        logged: CallLine,
        local_time: Option<NaiveDateTime>,
    },
    Tuning(TuningLine),
    /// No table takes it.
    Unread,
    Other(RecordParts),
}

/// A record as its ids, and offsets into its line.
pub(super) struct RecordParts {
    pid: u32,
    tid: u32,
    record_start: u16,
    host_start: u16,
    head_start: u16,
    message_start: u16,
}

impl Plain {
    pub fn parse(line: &str) -> Option<Self> {
        if line.len() >= CUT_AT_BYTES {
            return None;
        }
        let (stream, text) = prefix::strip(line, openings::is_message);
        let bytes = text.as_bytes();
        let host_start = time_length(bytes)?;
        let host_length = bytes[host_start..].iter().position(|&byte| !record::is_in_host(byte))?;
        if host_length == 0 {
            return None;
        }
        let head_start = host_start + host_length;
        let (pid, pid_end) = number_after(bytes, head_start, b":")?;
        let (tid, tid_end) = number_after(bytes, pid_end, b":")?;
        let process = ProcessKey::new(&text[host_start..head_start], Some(pid.into()));
        if let Some(message) = text[tid_end..].strip_prefix(" NCCL CALL ") {
            let content = Content::Unread;
            return is_alone(message).then_some(Self { stream, process, tid, content });
        }
        let (_device, device_end) = number_after(bytes, tid_end, b" [")?;
        let message = text[device_end..].strip_prefix("] NCCL INFO ")?;
        if !is_alone(message) {
            return None;
        }
        let prefix_length = line.len() - text.len();
        let content = Content::of(message, &text[..host_start]).unwrap_or_else(|| {
            Content::Other(RecordParts {
                pid,
                tid,
                record_start: prefix_length as u16,
                host_start: (prefix_length + host_start) as u16,
                head_start: (prefix_length + head_start) as u16,
                message_start: (line.len() - message.len()) as u16,
            })
        });
        Some(Self { stream, process, tid, content })
    }
}

impl Content {
    /// `None` for a message whose reading needs earlier lines.
    #[inline]
    fn of(message: &str, before_host: &str) -> Option<Self> {
        let (word, rest) = split_first_word(message);
        if notes::is_note(word, rest) {
            return None;
        }
        match Topic::of(message, word) {
            Some(Topic::Call) => {
                let logged = CallLine::parse(message).filter(|call| call.collective.is_some())?;
                Some(Content::Call { logged, local_time: record::closing_time(before_host) })
            }
            Some(Topic::Tuning) => TuningLine::parse(message).map(Content::Tuning),
            Some(_) => None,
            None => Some(Content::Unread),
        }
    }
}

impl RecordParts {
    /// The record and its host's name, given the line that was parsed.
    pub fn record<'a>(&self, line: &'a str) -> (Record<'a>, &'a str) {
        let head_start = usize::from(self.head_start);
        let message_start = usize::from(self.message_start);
        let record = Record {
            lead: &line[usize::from(self.record_start)..head_start],
            pid: Some(self.pid.into()),
            tid: Some(self.tid.into()),
            head: &line[head_start..message_start],
            level: Level::Info,
            message: &line[message_start..],
        };
        (record, &line[usize::from(self.host_start)..head_start])
    }
}

/// The number of up to nine digits that follows `mark` at `position`, and where it ends.
#[inline(always)]
fn number_after(bytes: &[u8], position: usize, mark: &[u8]) -> Option<(u32, usize)> {
    if !bytes.get(position..)?.starts_with(mark) {
        return None;
    }
    let start = position + mark.len();
    let (value, end) = digits(bytes, start, 0);
    (1..10).contains(&(end - start)).then_some((value as u32, end))
}

/// The length of a leading `[2025-10-16 10:30:08] `: 0 without one, and `None` for other brackets.
fn time_length(text: &[u8]) -> Option<usize> {
    let Some(rest) = text.strip_prefix(b"[") else { return Some(0) };
    let is_in_time = |byte: &u8| matches!(byte, b'0'..=b':' | b'-' | b'.' | b' ' | b'_' | b'T');
    let end = rest.iter().position(|byte| !is_in_time(byte))?;
    let is_time = memchr::memchr(b':', &rest[..end]).is_some() && rest[end..].starts_with(b"] ");
    is_time.then_some(end + "[] ".len())
}

/// Whether the message holds nothing for nccl-tests' reader, and no other writer broke into it.
fn is_alone(message: &str) -> bool {
    let bytes = message.as_bytes();
    // `#` may open a line of nccl-tests, `<` a tag of mpirun, and `NCCL ` another record.
    let is_suspicious =
        |position: usize| bytes[position] != b'N' || bytes[position..].starts_with(b"NCCL ");
    !message.starts_with("Using network ")
        && !message.starts_with("RCCL version")
        && !memchr::memchr3_iter(b'#', b'<', b'N', bytes).any(is_suspicious)
        && !is_padded(message)
        && ray::split_repeats(message).1.is_none()
}
