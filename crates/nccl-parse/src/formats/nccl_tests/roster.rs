//! Finds hosts and processes in a launch's device list.
//!
//! Each process's debug records ask for theirs, so a search would take quadratic time in the ranks.

use std::cell::{Ref, RefCell};

use compact_str::CompactString;
use foldhash::HashMap;

use super::devices::{Device, HostProcess};

/// The system allows no longer name.
const MOST_HOST_BYTES: usize = 255;

/// An index of a list that only grows. It is made when it is first asked, as for most lists it never is.
#[derive(Default)]
pub(super) struct Roster(RefCell<Positions>);

/// Where each first stands in the list.
#[derive(Default)]
pub(super) struct Positions {
    of_host: HashMap<CompactString, usize>,
    of_process: HashMap<(CompactString, Option<i64>), usize>,
    devices_seen: usize,
}

impl Roster {
    pub fn of(&self, devices: &[Device]) -> Ref<'_, Positions> {
        self.0.borrow_mut().catch_up(devices);
        self.0.borrow()
    }
}

impl Positions {
    fn catch_up(&mut self, devices: &[Device]) {
        for (position, device) in devices.iter().enumerate().skip(self.devices_seen) {
            if let Some(host) = &device.host {
                self.of_host.entry(host.clone()).or_insert(position);
                self.of_process.entry((host.clone(), device.pid)).or_insert(position);
            }
        }
        self.devices_seen = devices.len();
    }

    pub fn of_host(&self, host: &str) -> Option<usize> {
        self.of_host.get(host).copied()
    }

    pub fn of_process(&self, process: HostProcess) -> Option<usize> {
        self.of_process.get(&(process.host.into(), process.pid)).copied()
    }

    /// The listed host with whose name `word` ends.
    ///
    /// One host's name may end with another's. The process id decides, or else the order of the list:
    /// process 0 prints the rows, so its host is the likeliest.
    pub fn host_ending<'w>(&self, word: &'w str, pid: Option<i64>) -> Option<&'w str> {
        let earliest = |position: &dyn Fn(&str) -> Option<usize>| {
            let listed = possible_hosts(word).filter_map(|host| Some((position(host)?, host)));
            listed.min().map(|(_, host)| host)
        };
        let with_pid =
            pid.and_then(|_| earliest(&|host| self.of_process(HostProcess { host, pid })));
        with_pid.or_else(|| earliest(&|host| self.of_host(host)))
    }
}

/// The ends of a word that has only a host name's characters.
pub(super) fn possible_hosts(word: &str) -> impl Iterator<Item = &str> {
    (word.len().saturating_sub(MOST_HOST_BYTES)..word.len()).map(|start| &word[start..])
}
