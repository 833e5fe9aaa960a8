//! One record's message with all that is known of its writer, as the readers of messages get it.

use chrono::NaiveDateTime;

use crate::formats::log::source::Source;
use crate::problem::{Code, Problems, quote};
use crate::record::{self, Record};

pub(super) const CUT_LOG_LINE: Code = Code::warning("cut_log_line");
/// NCCL cuts a record at 1,024 bytes, with its line end and terminator.
pub(super) const CUT_AT_BYTES: usize = 1021;

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub text: &'a str,
    /// Its end may be missing.
    pub is_cut: bool,
    /// For how many lines of other workers Ray lets it stand.
    pub repeats: Option<i64>,
    pub source: Source<'a>,
    /// The writer's index in `Processes`.
    pub process: usize,
    /// Shared by the processes that started together on the writer's host.
    pub host_run: usize,
    pub record: &'a Record<'a>,
    /// What stands before the host, which may end with the time.
    pub before_host: &'a str,
}

/// A thread of one of the file's processes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ThreadId {
    pub process: usize,
    pub tid: Option<i64>,
}

/// One host in one launch. Its ranks all print the same paths and graphs, which are kept once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct HostLaunch {
    host_run: usize,
    pub test: Option<i64>,
}

impl Message<'_> {
    pub fn local_time(&self) -> Option<NaiveDateTime> {
        record::closing_time(self.before_host)
    }

    pub fn thread(&self) -> ThreadId {
        ThreadId { process: self.process, tid: self.record.tid }
    }

    pub fn host_launch(&self) -> HostLaunch {
        HostLaunch { host_run: self.host_run, test: self.source.test }
    }

    /// Notes that the message gives no row, because it is cut.
    pub fn report_left_out(&self, problems: &mut Problems) {
        problems.add(CUT_LOG_LINE, Some(self.source.line), || {
            format!("left out a line whose end may be missing: {}", quote(self.text))
        });
    }
}
