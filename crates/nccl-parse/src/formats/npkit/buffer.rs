//! One file of records: what each means, when it happened, and what is wrong with it.
//!
//! An entry and its exit are the two *halves* of a span. A GPU's ticks become Unix time along a
//! *line* through the syncs, and a *stretch* is the rows that share one line.

use nccl_analysis::clock::{Clock, Line, Sync};
use nccl_analysis::spans::{Keep, Mark, Nested, Overlapping, Paired, Tally};

use super::catalog::Role;
use super::clocks::RankClocks;
use super::codes;
use super::member::{EventFile, Side};
use super::names::{Meaning, Names};
use super::record::{Bytes, ID_COUNT, Ids, RECORD_BYTES, Record, each};
use crate::problem::Problems;

/// How far to trust a record's time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    Sync,
    Backfill,
    Cpu,
    None,
}

impl Trust {
    pub const NAMES: [&str; 4] = ["sync", "backfill", "cpu", "none"];
}

/// The records that are no half of a span.
#[derive(Default)]
struct Asides {
    syncs: Vec<Sync>,
    blank: Tally,
    lonely: Tally,
}

/// What a code means for pairing.
#[derive(Clone, Copy)]
struct Part {
    role: Option<Role>,
    /// The id that an entry and its exit share.
    pair: u8,
}

pub(super) struct Buffer<'a> {
    pub file: &'a EventFile<'a>,
    pub records: &'a [Bytes],
    pub names: &'a Names,
    pub ids: &'a Ids,
    /// Each record's index into the names' meanings.
    pub codes: Vec<u16>,
    /// For a GPU. Without a sync it counts from the earliest record, at the stated rate.
    pub clock: Option<Clock>,
    /// The clock rests on a sync, and so gives Unix time.
    anchored: bool,
    pub paired: Paired,
    pub clocks: RankClocks,
    /// The id of the host's sync, or 0.
    cpu_sync: u8,
    blank: Tally,
    spare_bytes: usize,
}

impl<'a> Buffer<'a> {
    pub fn new(
        file: &'a EventFile,
        bytes: &'a [u8],
        ids: &'a Ids,
        names: &'a Names,
        clocks: RankClocks,
        keep: Keep,
    ) -> Self {
        let is_sync = |id: &u8| names.meanings[usize::from(*id)].role == Some(Role::SyncCpu);
        let (records, spare) = bytes.as_chunks::<RECORD_BYTES>();
        let mut buffer = Self {
            file,
            records,
            names,
            ids,
            codes: names.resolve(records),
            clock: None,
            anchored: false,
            paired: Paired::default(),
            clocks,
            cpu_sync: each(ids).find(is_sync).unwrap_or(0),
            blank: Tally::default(),
            spare_bytes: spare.len(),
        };
        let syncs = buffer.pair(keep);
        if file.side == Side::Gpu {
            buffer.align(&syncs);
        }
        buffer
    }

    #[inline]
    pub fn record(&self, row: usize) -> Record {
        Record::new(&self.records[row])
    }

    #[inline]
    pub fn meaning(&self, row: usize) -> &'a Meaning {
        &self.names.meanings[usize::from(self.codes[row])]
    }

    /// The record's stamp, unless it is blank or, on a GPU, counts no ticks.
    #[inline(always)]
    fn reading(&self, record: Record) -> Option<i64> {
        match self.file.side {
            Side::Gpu => record.ticks(),
            Side::Cpu => record.reading(),
        }
    }

    /// The codes that the records may have.
    pub fn possible_codes(&self) -> impl Iterator<Item = usize> {
        each(self.ids).map(usize::from).chain(ID_COUNT..self.names.meanings.len())
    }

    /// For each code, its part in pairing.
    ///
    /// Each half is a build flag of its own. One whose partner was never built is no damage, so it
    /// gets no role.
    fn parts_in_pairing(&self) -> Vec<Part> {
        let mut has_exit = [false; ID_COUNT];
        let mut has_entry = [false; ID_COUNT];
        for code in self.possible_codes() {
            let meaning = &self.names.meanings[code];
            match meaning.role {
                Some(Role::Exit) => has_exit[usize::from(meaning.pair)] = true,
                _ => has_entry[usize::from(meaning.pair)] = true,
            }
        }
        let part = |&Meaning { role, pair, .. }: &Meaning| {
            let is_half = matches!(role, Some(Role::Entry | Role::Exit));
            let has_both = has_entry[usize::from(pair)] && has_exit[usize::from(pair)];
            Part { role: if is_half && !has_both { None } else { role }, pair }
        };
        self.names.meanings.iter().map(part).collect()
    }

    /// Pairs the records, and returns the syncs that it met.
    fn pair(&mut self, keep: Keep) -> Vec<Sync> {
        let parts = self.parts_in_pairing();
        let mut asides = Asides::default();
        let mut paired = match self.file.side {
            Side::Gpu => self.pair_nested(&parts, keep, &mut asides),
            Side::Cpu => self.pair_overlapping(&parts, keep, &mut asides),
        };
        let Asides { syncs, blank, lonely } = asides;
        if lonely.count > 0 {
            paired.unpaired.add(lonely.first);
            paired.unpaired.count += lonely.count - 1;
        }
        self.paired = paired;
        self.blank = blank;
        syncs
    }

    #[inline(never)]
    fn pair_nested(&self, parts: &[Part], keep: Keep, asides: &mut Asides) -> Paired {
        let mut nested = Nested::new(keep);
        for (row, (bytes, &code)) in self.records.iter().zip(&self.codes).enumerate() {
            let Part { role, pair } = parts[usize::from(code)];
            nested.push(row, self.mark(row, Record::new(bytes).ticks(), role, pair.into(), asides));
        }
        nested.finish()
    }

    #[inline(never)]
    fn pair_overlapping(&self, parts: &[Part], keep: Keep, asides: &mut Asides) -> Paired {
        // MSCCL++ has no slots, and ends its requests in order.
        let mut overlapping = Overlapping::new(keep, ID_COUNT as u32);
        for (row, (bytes, &code)) in self.records.iter().zip(&self.codes).enumerate() {
            let record = Record::new(bytes);
            let Part { role, pair } = parts[usize::from(code)];
            // A proxy has several requests open at once, each in the slot that `rsvd` names.
            let key = u32::from(pair) | (record.rsvd() as u32) << 8;
            overlapping.push(row, self.mark(row, record.reading(), role, key, asides));
        }
        overlapping.finish()
    }

    #[inline(always)]
    fn mark(
        &self,
        row: usize,
        reading: Option<i64>,
        role: Option<Role>,
        key: u32,
        asides: &mut Asides,
    ) -> Mark {
        match (role, reading) {
            (Some(Role::Entry), Some(at)) => Mark::Entry { key, at },
            (Some(Role::Exit), Some(at)) => Mark::Exit { key, at },
            _ => self.mark_aside(row, role, reading, asides),
        }
    }

    #[cold]
    fn mark_aside(
        &self,
        row: usize,
        role: Option<Role>,
        reading: Option<i64>,
        asides: &mut Asides,
    ) -> Mark {
        match (role, reading) {
            (Some(Role::SyncCpu), _) => {
                asides.syncs.extend(self.sync_at(row));
                Mark::Boundary
            }
            (Some(Role::SyncGpu), Some(_)) => Mark::Other,
            (_, Some(_)) => {
                asides.lonely.add(row);
                Mark::Other
            }
            (_, None) => {
                asides.blank.add(row);
                Mark::Gap
            }
        }
    }

    fn sync_at(&self, row: usize) -> Option<Sync> {
        let next = Record::new(self.records.get(row + 1)?);
        if self.meaning(row + 1).role != Some(Role::SyncGpu) {
            return None;
        }
        Some(Sync {
            row,
            ticks: self.reading(next)?,
            ns: self.clocks.cpu_ns(self.record(row).stamp())?,
        })
    }

    fn align(&mut self, syncs: &[Sync]) {
        let stated = self.clocks.gpu_ghz();
        let ticks_at = |row| self.reading(self.record(row));
        let calibration = self.clocks.calibration();
        let syncs = if syncs.is_empty() { calibration.as_slice() } else { syncs };
        let fitted = Clock::fit(syncs, ticks_at, stated);
        let unanchored = || {
            let ticks = (0..self.records.len()).filter_map(ticks_at).min()?;
            Some(Clock::steady(Line::new(Sync { row: 0, ticks, ns: 0 }, stated?)))
        };
        let anchored = fitted.is_some();
        self.clock = fitted.or_else(unanchored);
        self.anchored = anchored;
    }

    /// What a row's time rests on. The rows of one stretch of the clock share it, but for those
    /// before the first sync.
    pub fn basis(&self, row: usize, line: Option<Line>) -> Option<(Line, Trust)> {
        let first = self.clock.as_ref().filter(|_| self.anchored)?.first_row();
        Some((line?, if row < first { Trust::Backfill } else { Trust::Sync }))
    }

    /// A record's Unix time.
    #[inline(always)]
    pub fn time(&self, record: Record, basis: Option<(Line, Trust)>) -> Option<(i64, Trust)> {
        if self.file.side == Side::Cpu || record.id() == self.cpu_sync {
            return self.host_time(record);
        }
        let (line, trust) = basis?;
        Some((line.time(record.ticks()?), trust))
    }

    #[inline(never)]
    fn host_time(&self, record: Record) -> Option<(i64, Trust)> {
        Some((self.clocks.time_of(record)?, Trust::Cpu))
    }

    /// Whether the file holds as many records as its kind of buffer can.
    fn is_full(&self) -> bool {
        let count = self.records.len();
        match self.file.side {
            _ if self.file.by_channel => count == 1 << 20,
            // Some flushes run past the end, and the file then ends in what lay there.
            Side::Gpu => {
                count == 1 << 16
                    || (count > 1 << 16 && self.reading(self.record(count - 1)).is_none())
            }
            Side::Cpu => count == 1 << 21,
        }
    }

    pub fn report(&self, problems: &mut Problems) {
        let name = self.file.name;
        let mut note = |code, tally: Tally, what: &str| {
            problems.add_many(code, None, tally.count as i64, || {
                format!("{name}, position {}: {what}", tally.first)
            });
        };
        let at_end = Tally { count: 1, first: self.records.len() };
        note(
            codes::ZERO_RECORDS,
            self.blank,
            "a record is blank or torn, as when blocks race for one buffer; spans around it are \
             marked damaged; record with NCCL_MAX_NCHANNELS=1 to avoid it",
        );
        note(
            codes::SHARED_BUFFER,
            self.paired.raced,
            "time steps back or an event begins twice, so several blocks raced for this buffer or an \
             EXIT was lost; such spans are marked damaged; record with NCCL_MAX_NCHANNELS=1 to avoid it",
        );
        note(
            codes::UNPAIRED,
            self.paired.unpaired,
            "an ENTRY or EXIT has no partner and is in no span: the buffer was full or shared, or only \
             one half was built; record fewer calls, and enable both halves",
        );
        if self.is_full() {
            note(
                codes::BUFFER_FULL,
                at_end,
                "the buffer is full, so later events were dropped; record fewer calls or fewer events",
            );
        }
        if self.spare_bytes > 0 {
            note(
                codes::PARTIAL_RECORD,
                at_end,
                "the file ends within a record, which is left out: it was cut while being written or \
             copied; copy it again",
            );
        }
        self.report_half_syncs(problems);
        self.report_unnamed(problems);
    }

    /// The two halves of a sync are separate build flags.
    fn report_half_syncs(&self, problems: &mut Problems) {
        let has =
            |role| each(self.ids).any(|id| self.names.meanings[usize::from(id)].role == Some(role));
        let (present, lacking) = match (has(Role::SyncCpu), has(Role::SyncGpu)) {
            _ if self.file.side == Side::Cpu || self.anchored => return,
            (true, false) => ("CPU", "GPU"),
            (false, true) => ("GPU", "CPU"),
            _ => return,
        };
        problems.add(codes::MISSING_CLOCK, None, || {
            format!(
                "{} has TIME_SYNC_{present} records but no TIME_SYNC_{lacking}, so its times are null; \
                 build with ENABLE_NPKIT_EVENT_TIME_SYNC_{lacking} too",
                self.file.name
            )
        });
    }

    fn report_unnamed(&self, problems: &mut Problems) {
        // Advice to pass a table is no help where the wrong one was passed, which has its own code.
        if self.names.settles(self.ids) || self.names.misfit.is_some() {
            return;
        }
        let unnamed = |id: &u8| self.names.meanings[usize::from(*id)].name.is_none();
        let count = self.records.iter().filter(|record| unnamed(&record[0])).count();
        problems.add_many(codes::UNKNOWN_EVENTS, None, count as i64, || {
            let ids: Vec<_> = each(self.ids).filter(unnamed).map(|id| id.to_string()).collect();
            let fits = match self.names.candidates.as_str() {
                "" => "no table that was tried has this dump's sync id".to_owned(),
                candidates => format!("the dump fits {candidates}"),
            };
            format!(
                "the ids {} have no certain name: {fits}; pass npkit_events= (--npkit-events) with \
                 the producer or the build's npkit_event.h",
                ids.join(", ")
            )
        });
    }
}
