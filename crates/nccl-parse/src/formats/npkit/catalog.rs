//! Tables of event ids: those of the known producers, and those in a user's header.
//!
//! Most events have two ids, one for their entry and one for their exit. A *sync* is a pair of
//! records, of the host's clock and the GPU's at one moment.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::text::pattern::pattern;

const SYNC_CPU: &str = "TIME_SYNC_CPU";
const SYNC_GPU: &str = "TIME_SYNC_GPU";
/// MSCCL++ adds an operation's number to these.
const EXECUTOR_BASE: &str = "EXECUTOR_OP_BASE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Entry,
    Exit,
    SyncCpu,
    SyncGpu,
}

/// What an id means in one table.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Definition {
    pub id: u8,
    pub name: Arc<str>,
    pub role: Role,
    /// The id of the exit, which an entry and its exit have in common.
    pub pair: u8,
}

impl Definition {
    /// Whether a proxy thread records it, and no GPU.
    pub fn is_cpu(&self) -> bool {
        ["NET_", "CONN_", "IB_", "DMA_"].iter().any(|start| self.name.starts_with(start))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Catalog {
    pub producer: &'static str,
    pub version: &'static str,
    /// Sorted by id: every dump looks up every id in each table that fits it.
    definitions: Vec<Definition>,
}

#[derive(Clone, Copy)]
struct Event<'a> {
    name: &'a str,
    /// The id of its entry, or of the sync.
    entry: Option<u8>,
    exit: Option<u8>,
}

impl Catalog {
    fn new(producer: &'static str, version: &'static str, events: &[Event]) -> Self {
        let exit_of = |name: &str| events.iter().find(|event| event.name == name)?.exit;
        let mut definitions = Vec::new();
        for &Event { name, entry, exit } in events {
            let role = match name {
                SYNC_CPU => Role::SyncCpu,
                SYNC_GPU => Role::SyncGpu,
                _ => Role::Entry,
            };
            // Early MSCCL++ ends both X_DATA and X_FLAG with X's exit.
            let pair = exit.or_else(|| exit_of(name.rsplit_once('_')?.0));
            let name: Arc<str> = name.into();
            for (id, role) in [(entry, role), (exit, Role::Exit)] {
                let define =
                    |id| Definition { id, name: name.clone(), role, pair: pair.unwrap_or(id) };
                definitions.extend(id.map(define));
            }
        }
        definitions.sort_by_key(|definition| definition.id);
        Self { producer, version, definitions }
    }

    /// Usually one. A few tables give an id to both an entry and another event's exit.
    pub fn of(&self, id: u8) -> impl Iterator<Item = &Definition> {
        let start = self.definitions.partition_point(|definition| definition.id < id);
        self.definitions[start..].iter().take_while(move |definition| definition.id == id)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.iter().any(|definition| &*definition.name == name)
    }

    pub fn cpu_sync(&self) -> Option<u8> {
        self.definitions
            .iter()
            .find(|definition| definition.role == Role::SyncCpu)
            .map(|definition| definition.id)
    }

    /// The ids that can be the other half of this one.
    pub fn partners(&self, half: &Definition) -> impl Iterator<Item = u8> {
        let (pair, role) = (half.pair, half.role);
        self.definitions
            .iter()
            .filter(move |definition| definition.pair == pair && definition.role != role)
            .map(|definition| definition.id)
    }
}

pub(super) static KNOWN: LazyLock<Vec<Catalog>> = LazyLock::new(|| {
    let tables = include_str!("events.tsv").split("\n@\t").skip(1);
    let parse = |table: &'static str| {
        let mut lines = table.lines();
        let (producer, version) = lines.next()?.split_once('\t')?;
        let event = |line: &'static str| {
            let mut cells = line.split('\t');
            let name = cells.next()?;
            let mut id = || cells.next()?.parse().ok();
            Some(Event { name, entry: id(), exit: id() })
        };
        Some(Catalog::new(producer, version, &lines.filter_map(event).collect::<Vec<_>>()))
    };
    tables.filter_map(parse).collect()
});

/// `rocm-6.2.2` or `v0.7` as numbers.
fn release(version: &str) -> Option<Vec<u32>> {
    let digits = version.trim_start_matches("rocm-").trim_start_matches('v');
    digits.split('.').map(|part| part.parse().ok()).collect()
}

/// The table that a release without one of its own inherits. A producer's tables are in the order
/// of their releases. Past the last nothing is known, for MSCCL++ renumbers at every release.
fn in_force(producer: &str, version: &str) -> Option<&'static Catalog> {
    let wanted = release(version).filter(|numbers| numbers.len() > 1)?;
    // A table of RCCL's holds for its whole series, whichever patch release it was taken from.
    let depth = match producer {
        "rccl" => 2,
        "mscclpp" => 3,
        _ => return None,
    };
    let tables: Vec<&Catalog> = KNOWN.iter().filter(|table| table.producer == producer).collect();
    let reached = |table: &&Catalog| {
        release(table.version)
            .is_some_and(|numbers| numbers.iter().take(depth).le(wanted.iter().take(depth)))
    };
    let index = tables.iter().rposition(reached)?;
    let table = tables[index];
    let has_successor = index + 1 < tables.len();
    let is_same_series = release(table.version)?.starts_with(&wanted[..2]);
    (has_successor || is_same_series).then_some(table)
}

/// The tables of event ids to choose from, where a dump alone leaves doubt.
#[derive(Clone, Debug)]
pub struct NpkitEvents(pub(super) Arc<[Catalog]>);

impl NpkitEvents {
    /// The tables of a producer, such as `rccl`, or of a release, such as `mscclpp@v0.7`.
    pub fn of_producer(name: &str) -> Option<Self> {
        let (producer, version) = name.split_once('@').unwrap_or((name, ""));
        let producer = producer.to_ascii_lowercase();
        let named = |table: &&Catalog| {
            let wanted = version.trim_start_matches('v');
            let rest = table.version.trim_start_matches('v').strip_prefix(wanted);
            // 0.1 is not short for 0.10.
            let cuts_a_number = |rest: &str| {
                wanted.contains('.')
                    && !wanted.contains('@')
                    && rest.starts_with(|c: char| c.is_ascii_digit())
            };
            table.producer == producer && rest.is_some_and(|rest| !cuts_a_number(rest))
        };
        let mut tables: Vec<_> = KNOWN.iter().filter(named).cloned().collect();
        if tables.is_empty() {
            tables.extend(in_force(&producer, version).cloned());
        }
        (!tables.is_empty()).then(|| Self(tables.into()))
    }

    /// The known producers' names.
    pub fn producers() -> Vec<&'static str> {
        let mut names: Vec<_> = KNOWN.iter().map(|table| table.producer).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The table in the text of an `npkit_event.h`; `None` if it defines no event.
    pub fn of_header(text: &str) -> Option<Self> {
        static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)/\*.*?\*/|//[^\n]*"));
        let code = COMMENT.replace_all(text, " ");
        let mut events = events_in_header(&code);
        let base_index = events.iter().position(|event| event.name == EXECUTOR_BASE);
        let base = base_index.map(|index| events.remove(index));
        if events.is_empty() {
            return None;
        }
        let header = Catalog::new("the given header", "", &events);
        let mut tables = match base {
            Some(Event { entry: Some(entry), exit: Some(exit), .. }) => {
                with_operations(&header, entry, exit)
            }
            _ => Vec::new(),
        };
        if tables.is_empty() {
            tables.push(header);
        }
        Some(Self(tables.into()))
    }
}

fn events_in_header(text: &str) -> Vec<Event<'_>> {
    static DEFINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"#\s*define\s+NPKIT_EVENT_(\w+)[ \t(]+(0[xX][[:xdigit:]]+|\d+)"));
    let mut events: Vec<Event> = Vec::new();
    for groups in DEFINE.captures_iter(text) {
        let (_, [constant, number]) = groups.extract();
        let id = match number.strip_prefix("0x").or(number.strip_prefix("0X")) {
            Some(digits) => u8::from_str_radix(digits, 16).ok(),
            None => number.parse().ok(),
        };
        let (name, role) = if let Some(name) = constant.strip_suffix("_EXIT") {
            (name, Role::Exit)
        } else if let Some(name) = constant.strip_suffix("_ENTRY") {
            (name, Role::Entry)
        } else if constant == SYNC_CPU || constant == SYNC_GPU {
            (constant, Role::Entry)
        } else {
            continue;
        };
        let index = events.iter().position(|event| event.name == name).unwrap_or_else(|| {
            events.push(Event { name, entry: None, exit: None });
            events.len() - 1
        });
        match role {
            Role::Exit => events[index].exit = id,
            _ => events[index].entry = id,
        }
    }
    events
}

/// The header's table, completed by each MSCCL++ release whose operations start at these ids. The
/// operations are listed elsewhere in MSCCL++, but the bases tell the release.
fn with_operations(header: &Catalog, base_entry: u8, base_exit: u8) -> Vec<Catalog> {
    let is_base = |definition: &Definition| {
        definition.pair == base_exit && definition.name.starts_with("EXECUTOR_")
    };
    let mut tables = Vec::new();
    for release in KNOWN.iter().filter(|release| release.of(base_entry).any(is_base)) {
        let mut table = header.clone();
        let operations = release
            .definitions
            .iter()
            .filter(|definition| header.of(definition.id).next().is_none());
        table.definitions.extend(operations.cloned());
        table.definitions.sort_by_key(|definition| definition.id);
        tables.push(table);
    }
    tables
}
