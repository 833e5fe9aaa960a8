//! The hosts and processes that write to one file.

use std::collections::HashMap;
use std::rc::Rc;

use crate::perf::TextReader;
use crate::text::prefix::Stream;

struct Process {
    host: Rc<str>,
    host_index: usize,
    pid: Option<i64>,
    /// Its launch, and the state of the file's launches when that was looked up.
    test: Option<(u64, Option<i64>)>,
}

#[derive(Default)]
pub(super) struct Processes {
    all: Vec<Process>,
    hosts: HashMap<Rc<str>, usize>,
    by_key: HashMap<(usize, Option<i64>), usize>,
    by_pid: HashMap<Option<i64>, usize>,
    /// Records come in runs from one process.
    latest: usize,
}

impl Processes {
    fn is_latest(&self, host: &str, pid: Option<i64>) -> bool {
        self.all
            .get(self.latest)
            .is_some_and(|process| process.pid == pid && *process.host == *host)
    }

    /// Takes off the start of `word` whatever other output has been glued to a known host's name.
    pub fn trim_host<'a>(&self, word: &'a str, pid: Option<i64>) -> &'a str {
        if self.is_latest(word, pid) || self.hosts.contains_key(word) {
            return word;
        }
        let known = self.by_pid.get(&pid).map(|&index| &*self.all[index].host);
        known
            .filter(|host| word.ends_with(host))
            .map_or(word, |host| &word[word.len() - host.len()..])
    }

    pub fn find(&mut self, host: &str, pid: Option<i64>) -> usize {
        if !self.is_latest(host, pid) {
            let host_index = self.hosts.get(host).copied().unwrap_or(self.hosts.len());
            self.latest = *self.by_key.entry((host_index, pid)).or_insert_with(|| {
                let host: Rc<str> = host.into();
                self.hosts.insert(Rc::clone(&host), host_index);
                self.by_pid.insert(pid, self.all.len());
                self.all.push(Process { host, host_index, pid, test: None });
                self.all.len() - 1
            });
        }
        self.latest
    }

    pub fn host_index(&self, process: usize) -> usize {
        self.all[process].host_index
    }

    /// The nccl-tests launch that a process belongs to.
    pub fn test(&mut self, process: usize, stream: Stream, tests: &TextReader) -> Option<i64> {
        let Process { host, pid, test, .. } = &mut self.all[process];
        match *test {
            Some((revision, known)) if revision == tests.revision() => known,
            _ => test.insert((tests.revision(), tests.test_of(stream, host, *pid))).1,
        }
    }
}
