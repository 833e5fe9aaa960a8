//! Where one launch ends and the next begins, in text.
//!
//! A launch prints its parts in a fixed order, so a part that comes again opens a new launch.
//! Copies of a program built without MPI break that order: each prints every part. Their preambles
//! look like launches that hung, until a second rank 0, table or footer arrives with no new
//! preamble. Then the unfinished launches before it are merged into it.

use std::cell::Ref;
use std::collections::VecDeque;

use super::devices::HostProcess;
use super::launch::{End, Launch, SavedAs, Sequel};
use super::roster::{Positions, Roster};
use super::table_text::TableText;
use super::write;
use crate::format::{Kind, Output};
use crate::text::prefix::Stream;

/// Text that holds nccl-tests or rccl-tests output.
pub(super) const NCCL_TESTS: Kind = Kind::new("nccl_tests");

/// How many launches may wait for an earlier one that never ends, as on a stream that hung.
const MOST_OPEN: usize = 4096;

/// The parts of a launch's output, in the order in which they are printed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Part {
    Version,
    Name,
    Parameters,
    UsingDevices,
    RankZero,
    Headings,
    OutOfBounds,
    Average,
}

const PARTS: usize = Part::Average as usize + 1;

/// A launch to which more lines may come.
pub(super) struct OpenLaunch {
    pub stream: Stream,
    pub launch: Launch,
    pub table: Option<TableText>,
    /// rccl-tests has announced a cycle, so the headings may come again.
    pub cycling: bool,
    /// How often each part has been printed.
    seen: [i64; PARTS],
    /// The most that any part has been printed, and at least 1.
    copies: i64,
    /// A later launch on its stream shows that nothing more can join it.
    is_sealed: bool,
    roster: Roster,
}

impl OpenLaunch {
    pub fn count(&self, part: Part) -> i64 {
        self.seen[part as usize]
    }

    pub fn listed(&self) -> Ref<'_, Positions> {
        self.roster.of(&self.launch.devices)
    }

    fn has_reached(&self, part: Part) -> bool {
        self.seen[part as usize..].iter().any(|&count| count > 0)
    }

    fn set_count(&mut self, part: usize, count: i64) {
        self.seen[part] = count;
        self.copies = self.copies.max(count);
    }

    /// Whether every copy has printed its footer.
    pub fn is_over(&self) -> bool {
        self.count(Part::OutOfBounds).max(self.count(Part::Average)) >= self.copies
    }

    /// Whether its rows came without headings.
    pub fn is_headless(&self) -> bool {
        self.launch.layout.is_some_and(|layout| layout.is_inferred)
    }

    fn resembles(&self, other: &OpenLaunch) -> bool {
        fn agree<T: PartialEq>(first: &Option<T>, second: &Option<T>) -> bool {
            first.is_none() || second.is_none() || first == second
        }
        agree(&self.launch.named, &other.launch.named)
            && agree(&self.launch.parameters, &other.launch.parameters)
    }

    pub fn close_row(&mut self, sequel: Sequel, output: &mut Output) {
        if let Some(table) = &mut self.table {
            table.close(sequel, &mut self.launch, &mut output.problems);
        }
    }
}

/// A file's launches that are not yet written, oldest first.
#[derive(Default)]
pub(super) struct OpenLaunches {
    open: VecDeque<OpenLaunch>,
    written: i64,
}

impl OpenLaunches {
    /// The stream's latest launch.
    pub fn on(&mut self, stream: Stream) -> Option<&mut OpenLaunch> {
        self.open.iter_mut().rfind(|open| open.stream == stream)
    }

    /// The launch that a process on this stream and host belongs to. Any process may print a
    /// failure or a library message, on a stream of its own.
    pub fn of_process(&mut self, stream: Stream, host: &str) -> Option<&mut OpenLaunch> {
        let lists_host =
            |open: &OpenLaunch| !open.is_sealed && open.listed().of_host(host).is_some();
        let index = self
            .open
            .iter()
            .rposition(|open| open.stream == stream)
            .or_else(|| self.open.iter().rposition(lists_host))
            .or(self.open.len().checked_sub(1))?;
        self.open.get_mut(index)
    }

    /// The launch that lists this process, or else one that is still running.
    pub fn number_of(&self, stream: Stream, process: Option<HostProcess>) -> Option<i64> {
        let lists_process = |open: &OpenLaunch| {
            process.is_some_and(|process| open.listed().of_process(process).is_some())
        };
        // Containers reuse process ids, so a launch that has just begun overrules an earlier list.
        let is_starting = |open: &OpenLaunch| !open.is_over() && open.launch.devices.is_empty();
        let runs_on_stream = |open: &OpenLaunch| open.stream == stream && !open.is_over();
        let latest = self.open.len().checked_sub(1)?;
        let index = self
            .open
            .iter()
            .rposition(|open| is_starting(open) || lists_process(open))
            .or_else(|| self.open.iter().rposition(runs_on_stream))
            .or_else(|| (!self.open[latest].is_over()).then_some(latest))?;
        Some(self.written + index as i64)
    }

    pub fn free_number(&self) -> i64 {
        self.written + self.open.len() as i64
    }

    pub fn latest(&self) -> Option<&OpenLaunch> {
        self.open.back()
    }

    /// The launch that this part belongs to, which may be a new one.
    pub fn enter(
        &mut self,
        part: Part,
        stream: Stream,
        line: i64,
        output: &mut Output,
    ) -> &mut OpenLaunch {
        let mut index = self.open.iter().rposition(|open| open.stream == stream);
        if let Some(current) = index {
            let open = &self.open[current];
            let only_failed = open.launch.failure.is_some() && !open.has_reached(Part::Version);
            let is_repeated = open.count(part) >= open.copies;
            index = match part {
                _ if only_failed && part < Part::Headings => None,
                Part::Version | Part::Name | Part::Parameters => {
                    index.filter(|_| !open.has_reached(part))
                }
                Part::UsingDevices => index.filter(|_| {
                    !open.has_reached(Part::Headings) || !is_repeated && open.copies > 1
                }),
                Part::Headings if open.cycling && !open.is_over() => {
                    return &mut self.open[current];
                }
                _ if is_repeated => self.merge_copies(current, part),
                Part::RankZero | Part::Headings if open.is_over() => None,
                Part::RankZero if open.copies == 1 && open.has_reached(Part::Headings) => None,
                _ => index,
            };
        }
        let index = index.unwrap_or_else(|| self.begin(stream, line, output));
        let open = &mut self.open[index];
        // This line alone is no evidence of a copy.
        let most = if part == Part::UsingDevices { open.copies } else { i64::MAX };
        open.set_count(part as usize, (open.count(part) + 1).min(most));
        open
    }

    /// The stream's launch, or a new one.
    pub fn on_or_new(&mut self, stream: Stream, line: i64, output: &mut Output) -> &mut OpenLaunch {
        let index = self.open.iter().rposition(|open| open.stream == stream);
        let index = index.unwrap_or_else(|| self.begin(stream, line, output));
        &mut self.open[index]
    }

    /// Merges into one the unfinished launches just before `last` that still owe this part.
    fn merge_copies(&mut self, last: usize, part: Part) -> Option<usize> {
        let open = &self.open[last];
        let owes = |earlier: &&OpenLaunch| {
            earlier.stream == open.stream
                && !earlier.is_sealed
                && earlier.count(part) < earlier.copies
                && earlier.has_reached(Part::Version)
                && earlier.resembles(open)
        };
        let first = last - self.open.range(..last).rev().take_while(owes).count();
        if first == last
            || self.open.range(first..=last).skip(1).any(|open| open.launch.is_partly_written())
        {
            // Two device lists before any table can only come from copies.
            let is_second_list = part == Part::RankZero
                && !open.has_reached(Part::Headings)
                && open.count(Part::Parameters) > 0;
            return is_second_list.then_some(last);
        }
        let later: Vec<OpenLaunch> = self.open.drain(first + 1..=last).collect();
        let merged = &mut self.open[first];
        for open in later {
            for (part, count) in open.seen.into_iter().enumerate() {
                merged.set_count(part, merged.seen[part] + count);
            }
            merged.table = open.table.or(merged.table.take());
            merged.launch.absorb(open.launch);
        }
        Some(first)
    }

    fn begin(&mut self, stream: Stream, line: i64, output: &mut Output) -> usize {
        output.kind = Some(NCCL_TESTS);
        if let Some(previous) = self.on(stream) {
            previous.close_row(Sequel::Unknown, output);
            if previous.is_over() || previous.launch.failure.is_some() {
                for open in self.open.iter_mut().filter(|open| open.stream == stream) {
                    open.is_sealed = true;
                }
            }
        }
        while self.open.front().is_some_and(|open| open.is_sealed) || self.open.len() >= MOST_OPEN {
            self.write_oldest(output);
        }
        let mut launch = Launch::new(SavedAs::Text, Some(line));
        // Only process 0 prints a preamble, so a second process of the same job is a copy.
        let is_sibling = |open: &OpenLaunch| {
            open.stream.is_sibling_of(stream)
                && !open.is_sealed
                && !open.is_over()
                && open.has_reached(Part::Version)
        };
        launch.copies += self.open.iter().filter(|open| is_sibling(open)).count() as i64;
        for open in self.open.iter_mut().filter(|open| is_sibling(open)) {
            open.launch.copies = launch.copies;
        }
        if self.open.capacity() == 0 {
            // They are large, and few files have two open at once.
            self.open.reserve_exact(1);
        }
        self.open.push_back(OpenLaunch {
            stream,
            launch,
            table: None,
            cycling: false,
            seen: [0; PARTS],
            copies: 1,
            is_sealed: false,
            roster: Roster::default(),
        });
        self.open.len() - 1
    }

    /// Lets the only open launch write rows early. With others open, its number is not yet sure.
    pub fn spill(&mut self, output: &mut Output) {
        if self.open.len() == 1 {
            write::spill(&mut self.open[0].launch, self.written, output);
        }
    }

    pub fn finish(mut self, output: &mut Output) {
        while !self.open.is_empty() {
            self.write_oldest(output);
        }
    }

    fn write_oldest(&mut self, output: &mut Output) {
        let Some(mut open) = self.open.pop_front() else { return };
        open.close_row(Sequel::Unknown, output);
        let copies = open.copies;
        // mscclpp-test prints no average.
        let is_untyped = open.launch.layout.is_some_and(|layout| layout.is_untyped);
        let has_last_line = is_untyped || open.launch.averages.len() as i64 >= copies;
        if open.count(Part::OutOfBounds) > 0 && has_last_line {
            open.launch.end = End::Reached;
        }
        open.launch.copies = open.launch.copies.max(copies);
        write::finish(open.launch, self.written, output);
        self.written += 1;
    }
}
