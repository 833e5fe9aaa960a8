//! The hosts and processes that write to one file.
//!
//! A process is told by its host and pid, and known elsewhere by its index here. A *host run* is the
//! processes that started together on one host: a file may hold several jobs, one after another.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::formats::nccl_tests::{HostProcess, TextReader};
use crate::text::prefix::Stream;

/// The 2 and 28 of NCCL 2.28.9.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Version {
    pub major: i64,
    pub minor: i64,
}

pub(super) struct Process {
    pub host: Arc<str>,
    pub pid: Option<i64>,
    /// The index of the first process of its host run.
    pub host_run: usize,
    /// Known if it printed a banner.
    pub version: Option<Version>,
    launch: Option<KnownLaunch>,
}

/// A process's launch, which holds until the file's launches change.
#[derive(Clone, Copy)]
struct KnownLaunch {
    test: Option<i64>,
    revision: u64,
}

struct Host {
    run: usize,
    /// A communicator is up, so a process that appears now belongs to a later run.
    is_running: bool,
}

/// A hash of a process's host and pid, which any thread can work out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ProcessKey(u64);

impl ProcessKey {
    #[inline]
    pub fn new(host: &str, pid: Option<i64>) -> Self {
        let pid = pid.unwrap_or(-1).to_le_bytes();
        Self(xxh3_64_with_seed(&pid, xxh3_64_with_seed(host.as_bytes(), 0)))
    }
}

#[derive(Default)]
pub(super) struct Processes {
    all: Vec<Process>,
    hosts: HashMap<Arc<str>, Host>,
    by_key: HashMap<ProcessKey, usize>,
    /// The newest process with each pid.
    by_pid: HashMap<Option<i64>, usize>,
    /// Who wrote the latest record, on which stream, and likewise for the other streams.
    latest: Option<(Stream, usize)>,
    on_stream: HashMap<Stream, usize>,
    banner_expected_from: Option<usize>,
}

impl Index<usize> for Processes {
    type Output = Process;

    fn index(&self, index: usize) -> &Process {
        &self.all[index]
    }
}

impl IndexMut<usize> for Processes {
    fn index_mut(&mut self, index: usize) -> &mut Process {
        &mut self.all[index]
    }
}

impl Processes {
    /// Takes off the start of `word` whatever other output has been glued to a known host's name.
    pub fn trim_host<'a>(&self, word: &'a str, pid: Option<i64>) -> &'a str {
        if self.hosts.contains_key(word) {
            return word;
        }
        match self.by_pid.get(&pid).map(|&index| &*self.all[index].host) {
            Some(host) if word.ends_with(host) => &word[word.len() - host.len()..],
            _ => word,
        }
    }

    /// The process that has written a record on this stream. It may be new.
    pub fn find(&mut self, host: &str, pid: Option<i64>, stream: Stream) -> usize {
        let known = self.by_key.get(&ProcessKey::new(host, pid)).copied();
        let index = known.unwrap_or_else(|| self.add(host, pid));
        self.note_writer(index, stream);
        index
    }

    /// Like [`Self::find`], but only for a process that has written before.
    #[inline]
    pub fn find_known(&mut self, key: ProcessKey, stream: Stream) -> Option<usize> {
        let index = *self.by_key.get(&key)?;
        self.note_writer(index, stream);
        Some(index)
    }

    #[inline]
    fn note_writer(&mut self, index: usize, stream: Stream) {
        if let Some((previous_stream, previous_writer)) = self.latest.replace((stream, index))
            && previous_stream != stream
        {
            self.on_stream.insert(previous_stream, previous_writer);
        }
    }

    fn add(&mut self, host: &str, pid: Option<i64>) -> usize {
        let host: Arc<str> = match self.hosts.get_key_value(host) {
            Some((shared_name, _)) => Arc::clone(shared_name),
            None => host.into(),
        };
        let index = self.all.len();
        let new_run = || Host { run: index, is_running: false };
        let state = self.hosts.entry(Arc::clone(&host)).or_insert_with(new_run);
        if state.is_running {
            *state = new_run();
        }
        self.by_key.insert(ProcessKey::new(&host, pid), index);
        self.by_pid.insert(pid, index);
        self.all.push(Process { host, pid, host_run: state.run, version: None, launch: None });
        index
    }

    /// Notes that one of the process's communicators is up.
    pub fn note_running(&mut self, process: usize) {
        if let Some(host) = self.hosts.get_mut(&self.all[process].host) {
            host.is_running = true;
        }
    }

    /// The likeliest writer of a line that names none: whoever last wrote on its stream.
    pub fn last_writer(&self, stream: Stream) -> Option<usize> {
        match self.latest {
            Some((latest_stream, index)) if latest_stream == stream => Some(index),
            _ => self.on_stream.get(&stream).copied(),
        }
    }

    /// Notes that the process has printed the line that comes before the banner.
    pub fn expect_banner_from(&mut self, process: usize) {
        self.banner_expected_from = Some(process);
    }

    /// The writer of a banner that stands in no record.
    pub fn banner_writer(&mut self, stream: Stream) -> Option<usize> {
        let last_writer = self.last_writer(stream);
        if stream.rank.is_some() {
            return last_writer;
        }
        // Among several processes, the line before a banner is no evidence by itself.
        let only_process = last_writer.filter(|_| self.all.len() == 1);
        self.banner_expected_from.take().or(only_process)
    }

    /// The number of the nccl-tests launch that a process belongs to.
    #[inline]
    pub fn test(&mut self, index: usize, stream: Stream, tests: &TextReader) -> Option<i64> {
        let process = &mut self.all[index];
        let revision = tests.revision();
        if let Some(launch) = process.launch
            && launch.revision == revision
        {
            return launch.test;
        }
        let test =
            tests.test_of(stream, Some(HostProcess { host: &process.host, pid: process.pid }));
        process.launch = Some(KnownLaunch { test, revision });
        test
    }
}
