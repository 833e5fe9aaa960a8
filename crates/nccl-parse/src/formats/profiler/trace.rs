//! What is kept of a trace: its NCCL kernels, the calls that enqueued them, and who wrote it.

use std::collections::HashMap;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use nccl_analysis::Collective;
use serde_json::Value;

use super::arguments::Arguments;
use super::split::Part;
use crate::problem::{Code, MALFORMED_JSON, Problems, quote};
use crate::text::decode::to_text;
use crate::text::json::{integer, items, number};

pub(super) const MOST_CALLS: usize = 1 << 21;

const BAD_EVENT: Code = Code::warning("profiler_bad_event");
/// The event in which the CPU enqueues a call.
const ENQUEUING: &str = "record_param_comms";
/// An event without any of these is not parsed.
static SIGNS: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["nccl", "rccl", ENQUEUING].map(Finder::new));

pub(super) struct Kernel {
    pub line: i64,
    pub start_us: f64,
    pub time_us: f64,
    /// What the kernel's own name says that it does.
    pub named_for: Option<Collective>,
    /// Shared with the event that enqueued it.
    pub external_id: Option<i64>,
    pub arguments: Option<Arguments>,
}

#[derive(Default)]
pub(super) struct Trace {
    pub kernels: Vec<Kernel>,
    /// The arguments of the calls that the CPU enqueued, by external id.
    pub enqueued: HashMap<i64, Arguments>,
    pub pid: Option<i64>,
    pub base_time_ns: Option<i64>,
    pub global_rank: Option<i64>,
    pub world_size: Option<i64>,
    /// The process groups of the writer, by name.
    pub groups: HashMap<String, Group>,
}

pub(super) struct Group {
    pub size: i64,
    /// The writer's rank in it.
    pub rank: Option<i64>,
    /// The global rank of its rank 0.
    pub leader: Option<i64>,
}

impl Trace {
    pub fn add(&mut self, part: Part, problems: &mut Problems) {
        match part {
            Part::Member(text) => self.add_member(text.trim_ascii_start(), problems),
            Part::Event { text, line } => self.add_event(text, line, problems),
        }
    }

    pub fn is_over_limit(&self) -> bool {
        self.kernels.len().max(self.enqueued.len()) > MOST_CALLS
    }

    fn add_member(&mut self, text: &[u8], problems: &mut Problems) {
        if let Some(rest) = text.strip_prefix(b"\"baseTimeNanoseconds\"") {
            self.base_time_ns = integer(&value_of_member(rest, problems));
        } else if let Some(rest) = text.strip_prefix(b"\"distributedInfo\"") {
            self.add_job(&value_of_member(rest, problems));
        }
    }

    fn add_job(&mut self, job: &Value) {
        self.global_rank = integer(&job["rank"]);
        self.world_size = integer(&job["world_size"]);
        for group in items(&job["pg_config"]) {
            let ranks: Vec<i64> = items(&group["ranks"]).filter_map(integer).collect();
            let Some(name) = group["pg_name"].as_str().filter(|_| !ranks.is_empty()) else {
                continue;
            };
            let position = ranks.iter().position(|&rank| Some(rank) == self.global_rank);
            let group = Group {
                size: ranks.len() as i64,
                rank: position.map(|position| position as i64),
                leader: ranks.first().copied(),
            };
            self.groups.insert(name.to_owned(), group);
        }
    }

    fn add_event(&mut self, text: &[u8], line: i64, problems: &mut Problems) {
        if SIGNS.iter().all(|sign| sign.find(text).is_none()) {
            return;
        }
        let event = parse(text, Some(line), problems);
        let name = event["name"].as_str().unwrap_or_default();
        let arguments = &event["args"];
        let external_id = integer(&arguments["External id"]);
        if name == ENQUEUING {
            self.pid = self.pid.or(integer(&event["pid"]));
            self.enqueued.extend(external_id.zip(Arguments::read(arguments)));
        } else if let Some(function) = nccl_function(name) {
            let start_us = number(&event["ts"]).filter(|start| start.is_finite());
            let time_us = number(&event["dur"]).filter(|time| time.is_finite() && *time >= 0.0);
            let Some((start_us, time_us)) = start_us.zip(time_us) else {
                problems.add(BAD_EVENT, Some(line), || {
                    format!("expected numbers as ts and dur of the kernel {}", quote(name))
                });
                return;
            };
            self.kernels.push(Kernel {
                line,
                start_us,
                time_us,
                named_for: Collective::from_name(function),
                external_id,
                arguments: Arguments::read(arguments),
            });
        }
    }
}

/// The `AllReduce` of `ncclDevKernel_AllReduce_Sum_f32_RING_LL(…)`; `None` for others' kernels.
fn nccl_function(kernel: &str) -> Option<&str> {
    let kernel = kernel.strip_prefix("void ").unwrap_or(kernel);
    if kernel.starts_with("rccl_main_kernel") {
        return Some("");
    }
    let mut words = kernel.split(['_', '(', '<']);
    let family = words.next()?;
    let is_nccls = ["nccl", "rccl"].iter().any(|library| family.starts_with(library));
    (is_nccls && family.ends_with("Kernel")).then(|| words.next().unwrap_or_default())
}

/// `rest` is what follows the member's key.
fn value_of_member(rest: &[u8], problems: &mut Problems) -> Value {
    let rest = rest.trim_ascii_start();
    parse(rest.strip_prefix(b":").unwrap_or(rest), None, problems)
}

/// Null if the text is no JSON.
fn parse(text: &[u8], line: Option<i64>, problems: &mut Problems) -> Value {
    let text = to_text(text);
    serde_json::from_str(&text).unwrap_or_else(|_| {
        problems.add(MALFORMED_JSON, line, || format!("expected JSON, found {}", quote(&text)));
        Value::Null
    })
}
