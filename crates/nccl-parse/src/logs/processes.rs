//! The hosts and processes that write to one file.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use crate::perf::TextReader;
use crate::text::prefix::Stream;

pub(super) struct Process {
    pub host: Arc<str>,
    pub pid: Option<i64>,
    /// Shared by the processes that started together on its host.
    pub host_run: usize,
    /// The 2 and 28 of NCCL 2.28.9, if it printed a banner.
    pub version: Option<(i64, i64)>,
    /// Its launch, and the state of the file's launches when that was looked up.
    test: Option<(u64, Option<i64>)>,
}

struct Host {
    run: usize,
    /// A communicator is up, so a process that appears now belongs to a later run.
    running: bool,
}

/// Lookups by pid come first, and for a usual file they need no hash.
const RECENT: usize = 256;

#[derive(Default)]
pub(super) struct Processes {
    all: Vec<Process>,
    hosts: HashMap<Arc<str>, Host>,
    by_key: HashMap<(Arc<str>, Option<i64>), usize>,
    by_pid: HashMap<Option<i64>, usize>,
    recent: Vec<usize>,
    /// Who wrote the latest record, on which stream, and likewise for the other streams.
    latest: Option<(Stream, usize)>,
    on_stream: HashMap<Stream, usize>,
    /// Until 2.21 the banner has no prefix, but this process has just printed the line before it.
    pub expects_banner: Option<usize>,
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

fn slot(pid: Option<i64>) -> usize {
    pid.unwrap_or(0) as usize % RECENT
}

impl Processes {
    #[inline]
    fn recent(&self, host: &str, pid: Option<i64>) -> Option<usize> {
        let index = *self.recent.get(slot(pid))?;
        (self.all[index].pid == pid && *self.all[index].host == *host).then_some(index)
    }

    /// Takes off the start of `word` whatever other output has been glued to a known host's name.
    pub fn trim_host<'a>(&self, word: &'a str, pid: Option<i64>) -> &'a str {
        if self.recent(word, pid).is_some() || self.hosts.contains_key(word) {
            return word;
        }
        let known = self.by_pid.get(&pid).map(|&index| &*self.all[index].host);
        known
            .filter(|host| word.ends_with(host))
            .map_or(word, |host| &word[word.len() - host.len()..])
    }

    pub fn find(&mut self, host: &str, pid: Option<i64>, stream: Stream) -> usize {
        let index = self.recent(host, pid).unwrap_or_else(|| self.find_or_add(host, pid));
        self.note_writer(index, stream)
    }

    #[inline]
    pub fn find_recent(&mut self, host: &str, pid: Option<i64>, stream: Stream) -> Option<usize> {
        Some(self.note_writer(self.recent(host, pid)?, stream))
    }

    #[inline]
    fn note_writer(&mut self, index: usize, stream: Stream) -> usize {
        if let Some((other, writer)) = self.latest.replace((stream, index))
            && other != stream
        {
            self.on_stream.insert(other, writer);
        }
        index
    }

    fn find_or_add(&mut self, host: &str, pid: Option<i64>) -> usize {
        let host = self
            .hosts
            .get_key_value(host)
            .map_or_else(|| host.into(), |(known, _)| Arc::clone(known));
        let index = *self.by_key.entry((Arc::clone(&host), pid)).or_insert_with(|| {
            let index = self.all.len();
            let state =
                self.hosts.entry(Arc::clone(&host)).or_insert(Host { run: index, running: false });
            if std::mem::take(&mut state.running) {
                state.run = index;
            }
            self.by_pid.insert(pid, index);
            self.all.push(Process { host, pid, host_run: state.run, version: None, test: None });
            index
        });
        self.recent.resize(RECENT, 0);
        self.recent[slot(pid)] = index;
        index
    }

    pub fn note_running(&mut self, process: usize) {
        self.hosts
            .get_mut(&self.all[process].host)
            .into_iter()
            .for_each(|host| host.running = true);
    }

    /// The likeliest writer of a line that names none: whoever last wrote on its stream.
    pub fn writer(&mut self, stream: Stream, of_banner: bool) -> Option<usize> {
        let own = self.latest.filter(|(last, _)| *last == stream).map(|(_, index)| index);
        let own = own.or_else(|| self.on_stream.get(&stream).copied());
        if !of_banner || stream.rank.is_some() {
            return own;
        }
        // Among several processes, the line before a banner is no evidence by itself.
        self.expects_banner.take().or(own.filter(|_| self.all.len() == 1))
    }

    /// The nccl-tests launch that a process belongs to.
    pub fn test(&mut self, process: usize, stream: Stream, tests: &TextReader) -> Option<i64> {
        let Process { host, pid, test, .. } = &mut self.all[process];
        match *test {
            Some((revision, known)) if revision == tests.revision() => known,
            _ => test.insert((tests.revision(), tests.test_of(stream, Some((host, *pid))))).1,
        }
    }
}
