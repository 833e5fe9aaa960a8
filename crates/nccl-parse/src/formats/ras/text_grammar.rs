//! The lines of a text report, each understood by itself.

use std::sync::LazyLock;

use regex::Regex;

use crate::table::RasRow;
use crate::text::number::unsigned;
use crate::text::pattern::pattern;

/// A report's parts, in their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Section {
    Version,
    Summary,
    Communicators,
    Errors,
    Warnings,
}

/// What is said of one rank or of several.
#[derive(Clone)]
pub(super) enum Predicate {
    Count(i64),
    State(String),
    Error(String),
}

pub(super) enum Statement<'a> {
    Version(&'a str),
    Section(Section),
    /// The last number of the summary's row.
    JobSize(i64),
    /// A row of the table of communicators.
    Group {
        number: i64,
        nranks: i64,
    },
    /// `#GROUP-INDEX (HASH) TROUBLE`
    Heading {
        group: i64,
        hash: &'a str,
    },
    /// Which kind of call the following counts are of. Before NCCL 2.26, all are counted together.
    CountsOf(Option<&'a str>),
    /// So many processes are in this state. Lines that name them may follow.
    Processes {
        size: i64,
        state: &'static str,
    },
    /// So many ranks have this in common. Lines that name them may follow.
    Ranks {
        size: i64,
        predicate: Predicate,
    },
    /// One of the processes that were announced.
    Process(Process<'a>),
    /// Without a predicate of its own, one of the ranks that were announced.
    Rank {
        rank: i64,
        predicate: Option<Predicate>,
        process: Process<'a>,
    },
    /// The ranks that were announced, as NCCL before 2.26 lists those that gave no answer.
    RankList(Vec<i64>),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Process<'a> {
    pub address: Option<&'a str>,
    pub pid: Option<i64>,
    /// CUDA's number. Unknown for a process with several GPUs.
    pub device: Option<i64>,
}

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[NR]CCL version (\S+) compiled with "));
static HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^#([0-9]+)-[0-9]+\s+\(([0-9a-fA-F]{1,16})\)\s+[A-Z]+"));
static PROCESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^Process ([0-9]+) on node (\S+) managing GPUs? (\S+)"));
static RANKS_PROCESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"GPU ([0-9]+).* managed by process ([0-9]+) on node (\S+)"));

impl<'a> Process<'a> {
    /// `Process 1340 on node 10.0.0.1 managing GPU 0`
    pub fn parse(text: &'a str) -> Option<Self> {
        let (_, [pid, address, devices]) = PROCESS.captures(text)?.extract();
        Some(Self { address: Some(address), pid: unsigned(pid), device: unsigned(devices) })
    }

    /// `GPU 0 (NVML 4) managed by process 1340 on node 10.0.0.1`
    fn parse_of_rank(text: &'a str) -> Option<Self> {
        let (_, [device, pid, address]) = RANKS_PROCESS.captures(text)?.extract();
        Some(Self { address: Some(address), pid: unsigned(pid), device: unsigned(device) })
    }

    pub fn onto(self, row: RasRow<'a>) -> RasRow<'a> {
        RasRow { address: self.address, pid: self.pid, device: self.device, ..row }
    }
}

/// A line that only RAS writes, with which a report or an excerpt of one can therefore begin.
///
/// Every line of every log is tried, so each test starts with a cheap one.
pub(super) fn opening(text: &str) -> Option<Statement<'_>> {
    if text.starts_with("NCCL version") || text.starts_with("RCCL version") {
        let (_, [version]) = VERSION.captures(text)?.extract();
        return Some(Statement::Version(version));
    }
    if text.starts_with("Communicators...") {
        return Some(Statement::Section(Section::Communicators));
    }
    if text.strip_prefix('#').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        let (_, [group, hash]) = HEADING.captures(text)?.extract();
        return Some(Statement::Heading { group: unsigned(group)?, hash });
    }
    if text.ends_with("considered dead (unreachable via the RAS network)") {
        let (size, _) = leading_number(text)?;
        return Some(Statement::Processes { size, state: "dead" });
    }
    let (size, noun) = leading_number(text.strip_prefix("Missing communicator data from ")?)?;
    if noun.starts_with("job process") {
        return Some(Statement::Processes { size, state: "unresponsive" });
    }
    Some(Statement::Ranks { size, predicate: Predicate::State("missing".to_owned()) })
}

/// Any other line, given that a report is open.
pub(super) fn continuation(text: &str) -> Option<Statement<'_>> {
    match text {
        "Job summary" => return Some(Statement::Section(Section::Summary)),
        "Errors" => return Some(Statement::Section(Section::Errors)),
        "Warnings" => return Some(Statement::Section(Section::Warnings)),
        _ => {}
    }
    if let Some(rest) = text.strip_prefix("Communicator ranks have different ") {
        let kind = rest.strip_suffix(" operation counts").filter(|kind| *kind != "collective");
        return Some(Statement::CountsOf(kind));
    }
    if text.starts_with("The missing rank") || text.starts_with("The unknown rank") {
        let (_, list) = text.split_once(':')?;
        let ranks = list.split(',').map(|rank| unsigned(rank.trim()));
        return ranks.collect::<Option<_>>().map(Statement::RankList);
    }
    if let Some(rest) = text.strip_prefix("Rank ") {
        return rank(rest);
    }
    if let Some((size, rest)) = leading_number(text) {
        return match rest.strip_prefix("ranks ") {
            Some(rest) => Some(Statement::Ranks { size, predicate: predicate(rest)? }),
            None => table_row(text),
        };
    }
    Process::parse(text).map(Statement::Process)
}

/// Whether a line that was not understood is RAS's all the same, and not another program's.
pub(super) fn resembles_statement(text: &str) -> bool {
    text.contains(" managed by process ") || text.contains(" ranks have ")
}

/// `3 has status ABORT -- GPU 0 managed by …`, or `3 -- GPU 0 managed by …`
fn rank(text: &str) -> Option<Statement<'_>> {
    let (rank, rest) = leading_number(text)?;
    let (said, who) = rest.split_once("--").unwrap_or((rest, ""));
    let predicate = match said.trim() {
        "" => None,
        said => Some(predicate(said)?),
    };
    let process = Process::parse_of_rank(who).unwrap_or_default();
    Some(Statement::Rank { rank, predicate, process })
}

fn predicate(text: &str) -> Option<Predicate> {
    if let Some(error) = text.strip_prefix("reported ") {
        return Some(Predicate::Error(error.to_owned()));
    }
    let rest = text.strip_prefix("has ").or_else(|| text.strip_prefix("have "))?;
    if let Some(count) = rest.strip_prefix("launched up to operation ") {
        return unsigned(count).map(Predicate::Count);
    }
    if rest == "not launched any operations" {
        return Some(Predicate::Count(0));
    }
    let state = match rest.strip_prefix("status ")? {
        // Its name before NCCL 2.26.
        "UNKNOWN" => "NOCOMM",
        state => state,
    };
    Some(Predicate::State(state.to_ascii_lowercase()))
}

fn table_row(text: &str) -> Option<Statement<'_>> {
    let cells: Vec<&str> = text.split_whitespace().take(8).collect();
    match cells[..] {
        [_nodes, _per_node, _per_process, _processes, gpus] => {
            unsigned(gpus).map(Statement::JobSize)
        }
        [number, _comms, _nodes, _per_node, nranks, _in_group, status, _errors]
            if status.bytes().all(|byte| byte.is_ascii_uppercase()) =>
        {
            Some(Statement::Group { number: unsigned(number)?, nranks: unsigned(nranks)? })
        }
        _ => None,
    }
}

fn leading_number(text: &str) -> Option<(i64, &str)> {
    let (number, rest) = text.split_once(char::is_whitespace)?;
    Some((unsigned(number)?, rest.trim_start()))
}
