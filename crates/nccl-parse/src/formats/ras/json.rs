//! A JSON report, which tells of every rank of every communicator, or a JSON event.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::event;
use super::rows::{
    MALFORMED_RAS, Reports, collective_name, comm_id, in_state, mark_as_ras, timestamp,
};
use super::text_grammar::Process;
use crate::format::Output;
use crate::problem::{MALFORMED_JSON, quote};
use crate::table::RasRow;
use crate::text::json::{self, Repaired};

/// A document that breaks off is cut between two ranks, which lie this deep.
const RANK_DEPTH: usize = 4;
const SUCCESS: i64 = 0;
const IN_PROGRESS: i64 = 7;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    nccl_version: Option<String>,
    timestamp: String,
    communicators: Option<Vec<Communicator>>,
    event: Option<String>,
    /// The process of an event.
    peer: Rank,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Communicator {
    hash: String,
    size: Option<i64>,
    ranks: Vec<Rank>,
    missing_ranks: Vec<Rank>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rank {
    rank: Option<i64>,
    host: Option<String>,
    pid: Option<i64>,
    cuda_dev: Option<i64>,
    status: Status,
    collective_counts: BTreeMap<String, i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    init_state: i64,
    async_error: i64,
    finalize_called: bool,
    destroy_flag: bool,
    abort_flag: bool,
    unresponsive: Option<bool>,
    considered_dead: bool,
}

/// Reads one document, which begins on `line`.
pub(super) fn read(text: &str, line: i64, reports: &mut Reports, output: &mut Output) {
    mark_as_ras(output);
    let Some(document) = parse(text, line, output) else { return };
    if let Some(name) = &document.event {
        event::write(name, &document.timestamp, document.peer.process(), line, output);
    }
    let Some(communicators) = &document.communicators else { return };
    let report = RasRow {
        report: Some(reports.begin(output)),
        line: Some(line),
        local_time: timestamp(&document.timestamp),
        ..RasRow::default()
    };
    if report.local_time.is_none() && !document.timestamp.is_empty() {
        output.problems.add(MALFORMED_RAS, Some(line), || {
            format!(
                "expected a time like 2026-01-28 01:07:02, found {}",
                quote(&document.timestamp)
            )
        });
    }
    let version = document.nccl_version.as_deref();
    output.sink.push(RasRow { kind: Some("report"), message: version, ..report });
    for communicator in communicators {
        communicator.write(report, output);
    }
}

fn parse(text: &str, line: i64, output: &mut Output) -> Option<Document> {
    // Repairing takes several times the memory, so it is left for the documents that need it.
    if let Ok(document) = serde_json::from_str(text) {
        return Some(document);
    }
    let Repaired { value, fault } = json::parse(text, RANK_DEPTH);
    if let Some(fault) = fault {
        output.problems.add(MALFORMED_JSON, Some(line), || {
            format!("kept the ranks of a RAS report that come before this fault: {}", fault.reason)
        });
    }
    let document = Document::deserialize(value).inspect_err(|error| {
        let message = || format!("expected a RAS report, found {error}");
        output.problems.add(MALFORMED_RAS, Some(line), message);
    });
    document.ok()
}

impl Communicator {
    fn write(&self, report: RasRow, output: &mut Output) {
        let id = comm_id(&self.hash);
        let shared = RasRow { comm_id: id.as_deref(), nranks: self.size, ranks: Some(1), ..report };
        let counts = self.ranks.iter().flat_map(|rank| &rank.collective_counts);
        let called: BTreeSet<&String> =
            counts.filter(|(_, count)| **count > 0).map(|(name, _)| name).collect();
        for rank in &self.ranks {
            let subject = rank.process().onto(RasRow { rank: rank.rank, ..shared });
            output.sink.push(in_state(rank.status.state(), subject));
            let codes = [rank.status.init_state, rank.status.async_error];
            for error in codes.into_iter().filter_map(error_name) {
                output.sink.push(RasRow { kind: Some("error"), message: Some(error), ..subject });
            }
            for (name, count) in &rank.collective_counts {
                if called.contains(name) {
                    output.sink.push(RasRow {
                        kind: Some("count"),
                        collective: Some(collective_name(name)),
                        count: Some(*count),
                        ..subject
                    });
                }
            }
        }
        for rank in &self.missing_ranks {
            let subject = rank.process().onto(RasRow { rank: rank.rank, ..shared });
            output.sink.push(in_state(rank.status.absence(), subject));
        }
    }
}

impl Rank {
    /// RAS writes `unknown` and -1 for a process that it has no record of.
    fn process(&self) -> Process<'_> {
        Process {
            address: self.host.as_deref().filter(|host| !matches!(*host, "" | "unknown")),
            pid: self.pid.filter(|pid| *pid >= 0),
            device: self.cuda_dev,
        }
    }
}

impl Status {
    /// What a text report would call it.
    fn state(&self) -> &'static str {
        if self.abort_flag {
            "abort"
        } else if self.finalize_called || self.destroy_flag {
            "finalize"
        } else if self.init_state == SUCCESS {
            "running"
        } else {
            "init"
        }
    }

    /// Why a rank is missing.
    fn absence(&self) -> &'static str {
        match self.unresponsive {
            _ if self.considered_dead => "dead",
            Some(true) => "unresponsive",
            Some(false) => "nocomm",
            None => "missing",
        }
    }
}

/// What a text report calls this `ncclResult_t`, if it is an error.
fn error_name(code: i64) -> Option<&'static str> {
    match code {
        SUCCESS | IN_PROGRESS => None,
        1 => Some("Unhandled CUDA error"),
        2 => Some("System error"),
        3 => Some("Internal error"),
        4 => Some("Invalid argument"),
        5 => Some("Invalid usage"),
        6 => Some("Remote process error"),
        _ => Some("Unexpected error"),
    }
}
