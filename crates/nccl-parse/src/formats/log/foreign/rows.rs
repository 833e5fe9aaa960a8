//! Writes foreign lines to `warnings` and `exits`, with their secrets masked.

use super::stamp::Stamp;
use super::writer::Writer;
use crate::format::Output;
use crate::formats::log::source::{NCCL_LOG, Source, row};
use crate::secrets::mask;
use crate::table::{ExitRow, WarningRow};

/// Who wrote a line, where and when. It outlives the line, for messages that span several.
#[derive(Clone, Default)]
pub(super) struct Byline {
    pub test: Option<i64>,
    pub line: i64,
    pub writer: Writer,
    pub stamp: Stamp,
    pub repeats: Option<i64>,
}

impl Byline {
    pub fn source(&self) -> Source<'_> {
        let host = self.writer.host.as_deref();
        Source { test: self.test, line: self.line, host, pid: self.writer.pid }
    }
}

#[derive(Default)]
pub(super) struct Warning<'a> {
    pub origin: &'a str,
    pub place: Option<&'a str>,
    pub process_group: Option<&'a str>,
    pub message: &'a str,
}

impl Warning<'_> {
    pub fn write(&self, byline: &Byline, output: &mut Output) {
        output.kind.get_or_insert(NCCL_LOG);
        let writer = &byline.writer;
        // Behind torchrun's prefix, mpirun's number is that of a host.
        let mpi_rank = writer.mpi_rank.filter(|_| writer.local_rank.is_none());
        let place = self.place.map(mask);
        let message = mask(self.message);
        output.sink.push(row!(WarningRow from byline.source();
            origin: Some(self.origin),
            rank: writer.rank.or(mpi_rank),
            local_rank: writer.local_rank,
            address: writer.address.as_deref(),
            process_group: self.process_group,
            local_time: byline.stamp.local_time,
            yearless_time: byline.stamp.yearless_time.as_deref(),
            repeats: byline.repeats,
            place: place.as_deref(),
            message: Some(&message),
        ));
    }
}

/// The end of a process. Its byline's writer is that process, not the launcher that tells of it.
#[derive(Default)]
pub(super) struct Exit<'a> {
    pub origin: &'a str,
    pub event: &'a str,
    /// Minus the number of a signal.
    pub exit_code: Option<i64>,
    /// A signal that was sent, and has not ended the process yet.
    pub signal: Option<&'static str>,
    pub root_cause: Option<bool>,
    pub message: Option<&'a str>,
}

impl Exit<'_> {
    pub fn write(&self, byline: &Byline, output: &mut Output) {
        output.kind.get_or_insert(NCCL_LOG);
        let fatal_signal = self.exit_code.and_then(i64::checked_neg).and_then(signal_name);
        let message = self.message.map(mask);
        output.sink.push(row!(ExitRow from byline.source();
            origin: Some(self.origin),
            event: Some(self.event),
            rank: byline.writer.rank,
            local_rank: byline.writer.local_rank,
            exit_code: self.exit_code,
            signal: self.signal.or(fatal_signal),
            root_cause: self.root_cause,
            local_time: byline.stamp.local_time,
            yearless_time: byline.stamp.yearless_time.as_deref(),
            message: message.as_deref(),
        ));
    }
}

/// Linux's signals from 1 on: each one's name, and the words with which a shell reports it.
const SIGNALS: [(&str, &str); 15] = [
    ("SIGHUP", "Hangup"),
    ("SIGINT", "Interrupt"),
    ("SIGQUIT", "Quit"),
    ("SIGILL", "Illegal instruction"),
    ("SIGTRAP", "Trace/breakpoint trap"),
    ("SIGABRT", "Aborted"),
    ("SIGBUS", "Bus error"),
    ("SIGFPE", "Floating point exception"),
    ("SIGKILL", "Killed"),
    ("SIGUSR1", "User defined signal 1"),
    ("SIGSEGV", "Segmentation fault"),
    ("SIGUSR2", "User defined signal 2"),
    ("SIGPIPE", "Broken pipe"),
    ("SIGALRM", "Alarm clock"),
    ("SIGTERM", "Terminated"),
];

pub(super) fn signal_name(number: i64) -> Option<&'static str> {
    let index = usize::try_from(number).ok()?.checked_sub(1)?;
    SIGNALS.get(index).map(|&(name, _)| name)
}

/// Reads `9`, `SIGKILL` or `Killed`.
pub(super) fn signal_number(text: &str) -> Option<i64> {
    let index = SIGNALS.iter().position(|&(name, words)| text == name || text == words);
    index.map(|index| index as i64 + 1).or(text.parse().ok())
}
