//! Where one launch ends and the next begins, in text.
//!
//! A launch prints its parts in a fixed order, so a part that comes again opens a new launch.
//! Copies of a program built without MPI break that order: each prints every part. Their preambles
//! look like launches that hung, until a second rank 0, table or footer arrives with no new
//! preamble. Then the unfinished launches before it are merged into it.

use std::collections::VecDeque;

use super::devices::Device;
use super::launch::{End, Launch, SavedAs};
use super::table_text::TableText;
use crate::format::{Kind, Output};
use crate::text::prefix::Stream;

/// How many launches may wait for an earlier one that never ends, as on a stream that hung.
const MOST_OPEN: usize = 4096;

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

pub(super) struct Run {
    pub stream: Stream,
    pub launch: Launch,
    pub table: Option<TableText>,
    /// rccl-tests has announced a cycle, so the headings may come again.
    pub cycling: bool,
    /// How often each part has been printed.
    seen: [i64; 8],
    /// A later launch on its stream shows that nothing more can join it.
    sealed: bool,
}

impl Run {
    pub fn count(&self, part: Part) -> i64 {
        self.seen[part as usize]
    }

    fn has_reached(&self, part: Part) -> bool {
        self.seen[part as usize..].iter().any(|&count| count > 0)
    }

    fn copies(&self) -> i64 {
        self.seen.iter().copied().max().unwrap_or(0).max(1)
    }

    /// Whether every copy has printed its footer.
    pub fn is_over(&self) -> bool {
        self.count(Part::OutOfBounds).max(self.count(Part::Average)) >= self.copies()
    }

    fn resembles(&self, other: &Run) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        agree(&self.launch.named, &other.launch.named)
            && agree(&self.launch.parameters, &other.launch.parameters)
    }

    pub fn close_row(&mut self, moved_on: bool, output: &mut Output) {
        if let Some(table) = &mut self.table {
            table.close(moved_on, &mut self.launch, &mut output.problems);
        }
    }
}

/// A file's launches that are not yet written, oldest first.
#[derive(Default)]
pub(super) struct Runs {
    open: VecDeque<Run>,
    written: i64,
}

impl Runs {
    pub fn on(&mut self, stream: Stream) -> Option<&mut Run> {
        self.open.iter_mut().rfind(|run| run.stream == stream)
    }

    /// The launch that a process on this stream and host belongs to. Any process may print a
    /// failure or a library message, on a stream of its own.
    pub fn of_process(&mut self, stream: Stream, host: &str) -> Option<&mut Run> {
        let lists = |run: &Run| {
            !run.sealed && run.launch.devices.iter().any(|d| d.host.as_deref() == Some(host))
        };
        let own = self.open.iter().rposition(|run| run.stream == stream);
        let index =
            own.or_else(|| self.open.iter().rposition(lists)).or(self.open.len().checked_sub(1))?;
        self.open.get_mut(index)
    }

    /// The launch that lists this process, or else one that is still running.
    pub fn number_of(&self, stream: Stream, process: Option<(&str, Option<i64>)>) -> Option<i64> {
        let last = |fits: &dyn Fn(&Run) -> bool| self.open.iter().rposition(fits);
        let is_process = |device: &Device| {
            process.is_some() && device.host.as_deref().map(|host| (host, device.pid)) == process
        };
        // Containers reuse process ids, so a launch that has just begun overrules an earlier list.
        let starting = |run: &Run| !run.is_over() && run.launch.devices.is_empty();
        let index = last(&|run| {
            starting(run) || process.is_some() && run.launch.devices.iter().any(is_process)
        })
        .or_else(|| last(&|run| run.stream == stream && !run.is_over()))
        .or_else(|| self.open.len().checked_sub(1).filter(|&last| !self.open[last].is_over()));
        Some(self.written + index? as i64)
    }

    pub fn latest(&self) -> Option<&Run> {
        self.open.back()
    }

    /// The launch that this part belongs to, which may be a new one.
    pub fn enter(
        &mut self,
        part: Part,
        stream: Stream,
        line: i64,
        output: &mut Output,
    ) -> &mut Run {
        let mut index = self.open.iter().rposition(|run| run.stream == stream);
        if let Some(current) = index {
            let run = &self.open[current];
            let only_failed = run.launch.failure.is_some() && !run.has_reached(Part::Version);
            let repeated = run.count(part) >= run.copies();
            index = match part {
                _ if only_failed && part < Part::Headings => None,
                Part::Version | Part::Name | Part::Parameters => {
                    index.filter(|_| !run.has_reached(part))
                }
                Part::UsingDevices => index
                    .filter(|_| !run.has_reached(Part::Headings) || !repeated && run.copies() > 1),
                Part::Headings if run.cycling && !run.is_over() => return &mut self.open[current],
                _ if repeated => self.merge_copies(current, part),
                Part::RankZero | Part::Headings if run.is_over() => None,
                Part::RankZero if run.copies() == 1 && run.has_reached(Part::Headings) => None,
                _ => index,
            };
        }
        let index = index.unwrap_or_else(|| self.begin(stream, line, output));
        let run = &mut self.open[index];
        // This line alone is no evidence of a copy.
        let most = if part == Part::UsingDevices { run.copies() } else { i64::MAX };
        run.seen[part as usize] = (run.count(part) + 1).min(most);
        run
    }

    /// The stream's launch, or a new one.
    pub fn on_or_new(&mut self, stream: Stream, line: i64, output: &mut Output) -> &mut Run {
        let index = self.open.iter().rposition(|run| run.stream == stream);
        let index = index.unwrap_or_else(|| self.begin(stream, line, output));
        &mut self.open[index]
    }

    /// Merges into one the unfinished launches just before `last` that still owe this part.
    fn merge_copies(&mut self, last: usize, part: Part) -> Option<usize> {
        let run = &self.open[last];
        let owes = |earlier: &&Run| {
            earlier.stream == run.stream
                && !earlier.sealed
                && earlier.count(part) < earlier.copies()
                && earlier.has_reached(Part::Version)
                && earlier.resembles(run)
        };
        let first = last - self.open.range(..last).rev().take_while(owes).count();
        if first == last
            || self.open.range(first..=last).skip(1).any(|run| run.launch.is_partly_written())
        {
            // Two device lists before any table can only come from copies.
            return (part == Part::RankZero
                && !run.has_reached(Part::Headings)
                && run.count(Part::Parameters) > 0)
                .then_some(last);
        }
        let later: Vec<Run> = self.open.drain(first + 1..=last).collect();
        let merged = &mut self.open[first];
        for run in later {
            merged.seen.iter_mut().zip(run.seen).for_each(|(total, count)| *total += count);
            merged.table = run.table.or(merged.table.take());
            merged.launch.absorb(run.launch);
        }
        Some(first)
    }

    fn begin(&mut self, stream: Stream, line: i64, output: &mut Output) -> usize {
        output.kind = Some(Kind::NcclTests);
        if let Some(previous) = self.on(stream) {
            previous.close_row(false, output);
            if previous.is_over() || previous.launch.failure.is_some() {
                self.open
                    .iter_mut()
                    .filter(|run| run.stream == stream)
                    .for_each(|run| run.sealed = true);
            }
        }
        while self.open.front().is_some_and(|run| run.sealed) || self.open.len() >= MOST_OPEN {
            self.write_oldest(output);
        }
        let mut launch = Launch::new(SavedAs::Text, Some(line));
        // Only process 0 prints a preamble, so a second process of the same job is a copy.
        let sibling = |run: &Run| {
            run.stream.is_sibling_of(stream)
                && !run.sealed
                && !run.is_over()
                && run.has_reached(Part::Version)
        };
        launch.copies += self.open.iter().filter(|run| sibling(run)).count() as i64;
        self.open
            .iter_mut()
            .filter(|run| sibling(run))
            .for_each(|run| run.launch.copies = launch.copies);
        self.open.push_back(Run {
            stream,
            launch,
            table: None,
            cycling: false,
            seen: [0; 8],
            sealed: false,
        });
        self.open.len() - 1
    }

    /// Lets the only open launch write rows early. With others open, its number is not yet sure.
    pub fn spill(&mut self, output: &mut Output) {
        if self.open.len() == 1 {
            self.open[0].launch.spill(self.written, output);
        }
    }

    pub fn finish(mut self, output: &mut Output) {
        while !self.open.is_empty() {
            self.write_oldest(output);
        }
    }

    fn write_oldest(&mut self, output: &mut Output) {
        let Some(mut run) = self.open.pop_front() else { return };
        run.close_row(false, output);
        let copies = run.copies();
        if run.count(Part::OutOfBounds) > 0 && run.launch.averages.len() as i64 >= copies {
            run.launch.end = End::Reached;
        }
        run.launch.copies = run.launch.copies.max(copies);
        run.launch.finish(self.written, output);
        self.written += 1;
    }
}
