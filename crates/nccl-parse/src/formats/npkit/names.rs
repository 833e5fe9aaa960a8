//! Tells what a dump's ids mean, although it does not name its producer.
//!
//! Every table that the evidence allows is kept, and an id is named where they all agree.

use std::sync::Arc;

use super::catalog::{Catalog, Definition, KNOWN, NpkitEvents, Role};
use super::clocks::Clocks;
use super::member::{EventFile, Side};
use super::record::{self, ID_COUNT, Ids, RECORD_BYTES, Record, each, is_date};

/// How much of each file a survey has seen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    Sample,
    /// Every record, so a half without a partner means something.
    Whole,
}

/// What the files show.
pub(super) struct Survey {
    gpu: Ids,
    cpu: Ids,
    cpu_sync: Option<u8>,
    calibrated: bool,
    amd: Option<bool>,
    by_channel: bool,
    coverage: Coverage,
}

impl Survey {
    pub fn new(clocks: &Clocks, coverage: Coverage) -> Self {
        Self {
            gpu: [false; ID_COUNT],
            cpu: [false; ID_COUNT],
            cpu_sync: None,
            calibrated: clocks.all().any(|rank| rank.calibration().is_some()),
            amd: clocks.all().find_map(|rank| rank.is_amd()),
            by_channel: false,
            coverage,
        }
    }

    pub fn add(&mut self, file: &EventFile, bytes: &[u8], clocks: &Clocks) {
        let records = bytes.as_chunks::<RECORD_BYTES>().0;
        let clocks = clocks.of(file.rank);
        // Calibration would make any stamp a date, but such a dump has no syncs to look for.
        let has_syncs = clocks.calibration().is_none();
        let is_dated =
            |record: Record| has_syncs && clocks.cpu_ns(record.stamp()).is_some_and(is_date);
        if file.by_channel {
            self.by_channel = true;
        }
        for record in records.iter().map(Record::new) {
            let id = record.id();
            if file.side == Side::Cpu {
                self.cpu[usize::from(id)] = true;
            } else if !is_dated(record) {
                self.gpu[usize::from(id)] = true;
            } else if record.size() == 0 && id > 1 {
                // Other dated records are a proxy's, left over in the file's tail.
                self.cpu_sync.get_or_insert(id);
            }
        }
    }

    fn has(&self, id: u8) -> bool {
        self.gpu[usize::from(id)] || self.cpu[usize::from(id)]
    }
}

/// What one id means in this dump.
#[derive(Clone, Debug, Default)]
pub(super) struct Meaning {
    pub name: Option<Arc<str>>,
    pub role: Option<Role>,
    pub pair: u8,
}

impl From<&Definition> for Meaning {
    fn from(definition: &Definition) -> Self {
        Self {
            name: Some(definition.name.clone()),
            role: Some(definition.role),
            pair: definition.pair,
        }
    }
}

pub(super) struct Names {
    /// By id. An id that a table uses twice stands here as the entry, and past 255 as the exit.
    pub meanings: Vec<Meaning>,
    /// Those ids, in the order of their second meanings.
    collisions: Vec<u8>,
    /// The tables that fit, for a message.
    pub candidates: String,
    /// The partners of meanings that were ruled out because the survey did not meet them.
    unmet: Vec<u8>,
    /// How the dump contradicts the tables that the user gave.
    pub misfit: Option<String>,
}

impl Names {
    pub fn identify(survey: &Survey, given: Option<&NpkitEvents>) -> Self {
        let tables = fitting(survey, given.map_or(&KNOWN, |given| &given.0));
        let mut names = Self {
            meanings: vec![Meaning::default(); ID_COUNT],
            collisions: Vec::new(),
            candidates: describe(&tables),
            unmet: Vec::new(),
            misfit: given.and_then(|_| misfit(survey, &tables)),
        };
        names.meanings[0].name = Some("INVALID".into());
        for id in 1..=u8::MAX {
            let mut all = tables.iter().map(|table| in_use(table, id, survey, &mut names.unmet));
            let Some(first) = all.next() else { break };
            let mut are_same = true;
            let mut pair_alike = true;
            let part_in_pair = |definition: &&Definition| (definition.role, definition.pair);
            for other in all {
                are_same = are_same && other == first;
                pair_alike =
                    pair_alike && other.iter().map(part_in_pair).eq(first.iter().map(part_in_pair));
            }
            let (exits, others): (Vec<&Definition>, _) =
                first.iter().partition(|definition| definition.role == Role::Exit);
            names.meanings[usize::from(id)] = match (&others[..], &exits[..]) {
                ([one], []) | ([], [one]) if are_same => Meaning::from(*one),
                ([one], []) | ([], [one]) if pair_alike => {
                    Meaning { name: None, ..Meaning::from(*one) }
                }
                ([entry], [exit]) if are_same => {
                    names.collisions.push(id);
                    names.meanings.push(Meaning::from(*exit));
                    Meaning::from(*entry)
                }
                _ => Meaning::default(),
            };
        }
        names.guess_roles(survey);
        names
    }

    /// Without a table, the sync is still told by its date, and an exit's id follows its entry's.
    fn guess_roles(&mut self, survey: &Survey) {
        let mut assign = |ids: [u8; 2], roles: [Role; 2]| {
            if ids.iter().all(|&id| self.meanings[usize::from(id)].role.is_none()) {
                for (id, role) in ids.into_iter().zip(roles) {
                    self.meanings[usize::from(id)] =
                        Meaning { name: None, role: Some(role), pair: ids[1] };
                }
            }
        };
        if let Some(id) = survey.cpu_sync {
            assign([id - 1, id], [Role::SyncGpu, Role::SyncCpu]);
        }
        for id in (1..u8::MAX).filter(|&id| survey.has(id) && survey.has(id + 1)) {
            assign([id, id + 1], [Role::Entry, Role::Exit]);
        }
    }

    /// Whether every one of these ids has a name.
    pub fn settles(&self, ids: &Ids) -> bool {
        each(ids).all(|id| self.meanings[usize::from(id)].name.is_some())
            && !self.unmet.iter().any(|&id| ids[usize::from(id)])
    }

    /// Each record's *code*: its index into `meanings`.
    ///
    /// An id with two is the exit while that exit is awaited.
    pub fn resolve(&self, records: &[record::Bytes]) -> Vec<u16> {
        let mut codes: Vec<u16> = records.iter().map(|record| record[0].into()).collect();
        for (&id, second) in self.collisions.iter().zip(ID_COUNT as u16..) {
            let mut awaited = false;
            for code in &mut codes {
                let meaning = &self.meanings[usize::from(*code)];
                if *code == u16::from(id) && std::mem::take(&mut awaited) {
                    *code = second;
                } else if meaning.role == Some(Role::Entry) && meaning.pair == id {
                    awaited = true;
                }
            }
        }
        codes
    }
}

/// An id's meanings in a table. Of two, one whose partner never occurs yields to the other.
fn in_use<'a>(
    table: &'a Catalog,
    id: u8,
    survey: &Survey,
    unmet: &mut Vec<u8>,
) -> Vec<&'a Definition> {
    let all: Vec<&Definition> = table.of(id).collect();
    let is_met =
        |definition: &&Definition| table.partners(definition).any(|partner| survey.has(partner));
    if all.len() < 2 || !all.iter().any(is_met) {
        return all;
    }
    let (used, unused): (Vec<_>, Vec<_>) = all.into_iter().partition(is_met);
    unmet.extend(unused.into_iter().flat_map(|definition| table.partners(definition)));
    used
}

/// What speaks against all of `tables`, which have the dump's sync id.
fn misfit(survey: &Survey, tables: &[&Catalog]) -> Option<String> {
    if let (Some(id), []) = (survey.cpu_sync, tables) {
        return Some(format!("the dump's TIME_SYNC_CPU has the id {id}"));
    }
    // A private build's own events may be recorded on either side.
    let on_gpu = |definition: &Definition| {
        !definition.is_cpu() && KNOWN.iter().any(|known| known.defines(&definition.name))
    };
    let fault = |table: &&Catalog| {
        let stray = |ids: &Ids, side: &str, wrong: &dyn Fn(&Definition) -> bool| {
            let id =
                each(ids).find(|&id| table.of(id).next().is_some() && table.of(id).all(wrong))?;
            Some(format!(
                "the id {id} occurs in {side} files, so it is not {}",
                table.of(id).next()?.name
            ))
        };
        let undefined = || {
            let mut ids = each(&survey.gpu).chain(each(&survey.cpu));
            let id = ids.find(|&id| table.of(id).next().is_none())?;
            Some(format!("it does not define the id {id}"))
        };
        stray(&survey.gpu, "GPU", &Definition::is_cpu)
            .or_else(|| stray(&survey.cpu, "CPU", &on_gpu))
            .or_else(undefined)
    };
    tables.iter().map(fault).collect::<Option<Vec<_>>>()?.pop()
}

/// The tables that the survey allows.
fn fitting<'a>(survey: &Survey, tables: &'a [Catalog]) -> Vec<&'a Catalog> {
    let syncs_fit =
        |table: &&Catalog| survey.cpu_sync.is_none_or(|id| table.cpu_sync() == Some(id));
    let mut tables: Vec<&Catalog> = tables.iter().filter(syncs_fit).collect();
    // A private build may break any of these rules, so one that leaves no table is passed over.
    let mut prefer = |rule: &dyn Fn(&Catalog) -> bool| {
        if tables.iter().any(|table| rule(table)) {
            tables.retain(|table| rule(table));
        }
    };
    prefer(&|table| !survey.calibrated || table.cpu_sync().is_none());
    prefer(&|table| each(&survey.cpu).all(|id| table.of(id).any(Definition::is_cpu)));
    prefer(&|table| {
        each(&survey.gpu).all(|id| {
            table.of(id).any(|definition| !definition.is_cpu() && definition.role != Role::SyncCpu)
        })
    });
    // RCCL 5.6 counts clock64 on some GPUs, but it shows itself by its calibration files.
    prefer(&|table| {
        table.producer == "mscclpp"
            || survey.amd.is_none_or(|amd| amd == table.producer.starts_with("rccl"))
    });
    prefer(&|table| !survey.by_channel || table.version.contains("(2021-"));
    prefer(&|table| {
        let partnered = |definition: &Definition| match definition.role {
            Role::Entry | Role::Exit => table.partners(definition).any(|id| survey.has(id)),
            Role::SyncCpu | Role::SyncGpu => true,
        };
        survey.coverage == Coverage::Sample
            || each(&survey.gpu).all(|id| table.of(id).any(partnered))
    });
    tables
}

/// The tables' names, for a message.
fn describe(tables: &[&Catalog]) -> String {
    let one_producer = tables.windows(2).all(|pair| pair[0].producer == pair[1].producer);
    let name = |table: &&Catalog| match table.version.split(['@', '(']).next() {
        Some(version) if one_producer && !version.is_empty() => {
            format!("{}@{version}", table.producer)
        }
        _ => table.producer.to_owned(),
    };
    let mut names: Vec<String> = tables.iter().map(name).collect();
    names.sort();
    names.dedup();
    names.join(", ")
}
