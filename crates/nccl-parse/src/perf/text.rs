//! Reads nccl-tests' text output from among the other lines of a log.

use std::collections::BTreeSet;

use super::cells;
use super::devices::{Device, Extent};
use super::infer::from_program;
use super::layout::{Banner, Layout};
use super::marker::{Failure, Marker};
use super::run::{Part, Runs};
use super::table_text::TableText;
use crate::format::{Kind, Output};
use crate::problem::{Code, quote};
use crate::text::debug::{self, Record, host_length};
use crate::text::number::float;
use crate::text::prefix::Stream;
use crate::text::words::{Words, is_padded, skip_blanks};
use crate::text::{Ending, Piece};

#[derive(Default)]
pub(crate) struct TextReader {
    runs: Runs,
    /// Hosts whose names start with a digit, and so cannot be told from a cell that they touch.
    numeric_hosts: BTreeSet<String>,
    /// The placement banner that awaits its headings.
    banner: Option<Banner>,
    revision: u64,
}

/// What is left of a line once a test has taken its own.
pub(crate) enum Rest<'a> {
    Nothing,
    /// With its host's name.
    Record(Record<'a>, &'a str),
    Text,
}

impl TextReader {
    /// Takes what belongs to a test.
    pub fn read<'a>(&mut self, piece: Piece<'a>, output: &mut Output) -> Rest<'a> {
        if piece.ending == Ending::Newline
            && piece.text.as_bytes().first().is_some_and(u8::is_ascii_digit)
            && let Some(run) = self.runs.on(piece.stream).filter(|run| !run.is_over())
            && let Some(table) = &mut run.table
            && table.feed_whole(piece, &mut run.launch).is_some()
        {
            self.runs.spill(output);
            return Rest::Nothing;
        }
        let Some(record) = debug::find(piece.text) else {
            self.own_text(piece, output);
            let comment = matches!(piece.text.as_bytes(), [] | [b'#', ..]);
            return match comment {
                true => Rest::Nothing,
                false => debug::find_nameless(piece.text)
                    .map_or(Rest::Text, |record| Rest::Record(record, "")),
            };
        };
        let (before, host) = self.split_host(record.lead, record.pid);
        if !before.is_empty() {
            self.interrupted(before, piece, output);
        }
        if let Some(name) = record
            .message
            .strip_prefix("Using network ")
            .filter(|_| piece.ending == Ending::Newline)
            && let Some(run) = self.runs.of_process(piece.stream, host).filter(|run| !run.is_over())
        {
            let networks = &mut run.launch.networks;
            // Another writer may have broken into the line.
            networks.extend(Some(name.trim_end().to_owned()).filter(|name| !name.contains(':')));
        }
        if let Some(version) =
            debug::banner_version(record.message).filter(|_| piece.ending != Ending::Cut)
        {
            self.library(version, record.message.starts_with('R'), host, piece);
        }
        // A record without its line end leaves the test's next line glued to it.
        if let Some(marker) = Marker::find(record.message) {
            self.marker(marker, piece, output);
        } else if is_padded(record.message)
            && let Some(text) = cells::find_row(record.message)
        {
            self.row(Piece { text, ..piece }, output);
        }
        Rest::Record(record, host)
    }

    /// Changes whenever [`Self::test_of`] may give another answer.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The number of the launch that a process belongs to.
    pub fn test_of(&self, stream: Stream, process: Option<(&str, Option<i64>)>) -> Option<i64> {
        self.runs.number_of(stream, process)
    }

    pub fn finish(self, output: &mut Output) {
        self.runs.finish(output);
    }

    fn own_text(&mut self, piece: Piece, output: &mut Output) {
        let Some(first) = piece.text.bytes().next() else { return };
        if !first.is_ascii_digit()
            && let Some(marker) = Marker::parse(piece.text)
        {
            return self.marker(marker, piece, output);
        }
        if let Some(failure) = Failure::find(piece.text) {
            return self.failure(failure, piece, output);
        }
        if first == b'#' || (first.is_ascii_digit() && self.row(piece, output)) {
            return;
        }
        if let Some(marker) = Marker::find(piece.text) {
            self.marker(marker, piece, output);
        } else if let Some(text) = cells::find_row(piece.text)
            && !self.row(Piece { text, ..piece }, output)
        {
            headless(Piece { text, ..piece }, output);
        }
    }

    fn row(&mut self, piece: Piece, output: &mut Output) -> bool {
        let Some(run) = self.runs.on(piece.stream).filter(|run| !run.is_over()) else {
            return false;
        };
        let Some(table) = &mut run.table else { return false };
        let taken = table.feed(piece, &mut run.launch, &mut output.problems);
        self.runs.spill(output);
        taken
    }

    /// Reads what stood before another message on its line.
    fn interrupted(&mut self, before: &str, piece: Piece, output: &mut Output) {
        // The message's own opening goes: a time in brackets, or the dots of a trace.
        let text = skip_blanks(debug::before_time(before).trim_end_matches(['.', ' ']));
        if text.contains(' ') {
            self.own_text(Piece { text, ending: Ending::Interrupted, ..piece }, output);
        }
    }

    /// Splits a host's name off the end of the text. Nothing separates it from a row's last cell.
    fn split_host<'a>(&mut self, lead: &'a str, pid: Option<i64>) -> (&'a str, &'a str) {
        let (before, word) = lead.split_at(lead.len() - host_length(lead));
        let touches_cell = before.ends_with(['.', '+', '/', ':'])
            || (before.ends_with(' ') && !before.ends_with(".. "));
        if !touches_cell || self.runs.latest().is_none() || before.trim_end().ends_with(']') {
            if word.starts_with(|c: char| c.is_ascii_digit()) && !self.numeric_hosts.contains(word)
            {
                self.numeric_hosts.insert(word.to_owned());
            }
            return (before, word);
        }
        // One host's name may end with another's. The process id decides, or else the order of the
        // list: process 0 prints the rows, so its host is the likeliest.
        let listed = self.runs.latest().into_iter().flat_map(|run| &run.launch.devices);
        let same_process = listed.clone().filter(|device| pid.is_some() && device.pid == pid);
        let mut known = same_process
            .chain(listed)
            .filter_map(|d| d.host.as_deref())
            .chain(self.numeric_hosts.iter().map(String::as_str));
        let host = known.find(|host| word.ends_with(host));
        lead.split_at(lead.len() - host.unwrap_or_else(|| cells::after_cell(before, word)).len())
    }

    fn failure(&mut self, failure: Failure, piece: Piece, output: &mut Output) {
        let (before, host) = self.split_host(failure.lead, None);
        self.interrupted(before, piece, output);
        if self.runs.latest().is_none() {
            // v1's failure lines look like those of many CUDA programs.
            if failure.lead.is_empty() {
                return;
            }
            self.runs.on_or_new(piece.stream, piece.line, output);
        }
        let Some(run) = self.runs.of_process(piece.stream, host) else { return };
        // A trace can overtake the cause that another process is reporting.
        if !failure.is_trace
            && run.launch.failure.as_ref().is_some_and(|old| old.contains(": Test failure "))
        {
            run.launch.failure = None;
        }
        run.launch.fail(&format!("{host}{}", failure.rest));
    }

    fn library(&mut self, version: &str, rccl: bool, host: &str, piece: Piece) {
        if let Some(run) = self.runs.of_process(piece.stream, host).filter(|run| !run.is_over()) {
            run.launch.nccl_version.get_or_insert_with(|| version.to_owned());
            run.launch.rccl |= rccl;
        }
    }

    fn marker(&mut self, marker: Marker, piece: Piece, output: &mut Output) {
        let Piece { stream, line, .. } = piece;
        let runs = &mut self.runs;
        self.revision += 1;
        match marker {
            Marker::OutOfBounds { count, failed, text }
                if failed || piece.ending != Ending::Cut =>
            {
                let run = runs.enter(Part::OutOfBounds, stream, line, output);
                run.close_row(true, output);
                if piece.ending != Ending::Cut || text.contains("FAILED") {
                    run.launch.out_of_bounds = run.launch.out_of_bounds.max(Some(count));
                }
                if failed {
                    run.launch.fail(text);
                }
            }
            // Without its line end the average may lack digits, or the word FAILED.
            Marker::Average { gbs, verdict, text }
                if verdict.is_some() || piece.ending != Ending::Cut =>
            {
                let run = runs.enter(Part::Average, stream, line, output);
                run.close_row(true, output);
                run.launch.averages.push(gbs);
                run.launch.average_line = Some(line);
                if verdict == Some(false) {
                    run.launch.fail(text);
                }
            }
            Marker::Device(_) if piece.ending == Ending::Cut => {
                if let Some(run) = runs.on(stream).filter(|run| !run.is_over()) {
                    run.launch.extent = Some(Extent::default());
                }
            }
            _ if piece.ending == Ending::Cut => {}
            Marker::Version { tests, library, rccl } => {
                let launch = &mut runs.enter(Part::Version, stream, line, output).launch;
                (launch.tests_version, launch.nccl_version, launch.rccl) =
                    (tests.map(str::to_owned), library, rccl);
            }
            Marker::Name(program) => {
                runs.enter(Part::Name, stream, line, output).launch.named =
                    from_program(program).map(str::to_owned);
            }
            Marker::Parameters(parameters) => {
                let launch = &mut runs.enter(Part::Parameters, stream, line, output).launch;
                launch.parameters = Some(parameters);
                (launch.blocking, launch.parallel_init) = (Some(false), Some(false));
            }
            Marker::UsingDevices => {
                runs.enter(Part::UsingDevices, stream, line, output);
            }
            Marker::Device(text) => self.device(text, piece, output),
            Marker::Headings(text) => self.headings(text, piece, output),
            Marker::LibraryBanner { version, rccl } => self.library(version, rccl, "", piece),
            Marker::Banner(banner) => self.banner = Some(banner),
            note => {
                let Some(run) = runs.on(stream) else { return };
                match note {
                    Marker::RcclBuild(version) if !run.is_over() => {
                        run.launch.rccl = true;
                        run.launch.tests_version.get_or_insert_with(|| version.to_owned());
                    }
                    Marker::Blocking => run.launch.blocking = Some(true),
                    Marker::ParallelInit => run.launch.parallel_init = Some(true),
                    Marker::ReducedMaxBytes(bytes) => run.launch.reduced_max_bytes = Some(bytes),
                    Marker::Cycle => run.cycling = true,
                    Marker::LastError(text) => run.launch.last_error = Some(text.to_owned()),
                    _ => {}
                }
            }
        }
    }

    fn device(&mut self, text: &str, piece: Piece, output: &mut Output) {
        let previous = self.runs.on(piece.stream).and_then(|run| run.launch.devices.last());
        let Some(device) = Device::parse(text, previous) else {
            if self.runs.on(piece.stream).is_some() {
                output.problems.add(Code::UnreadableDevice, Some(piece.line), || {
                    format!(
                        "expected \"Rank R … on HOST device D [BUS] MODEL\", found {}",
                        quote(text)
                    )
                });
            }
            return;
        };
        let run = match device.rank {
            0 => self.runs.enter(Part::RankZero, piece.stream, piece.line, output),
            _ => self.runs.on_or_new(piece.stream, piece.line, output),
        };
        run.launch.devices.push(device);
    }

    fn headings(&mut self, text: &str, piece: Piece, output: &mut Output) {
        let banner = self.banner.take();
        if let Some(run) = self.runs.on(piece.stream) {
            run.close_row(false, output);
        }
        let run = self.runs.enter(Part::Headings, piece.stream, piece.line, output);
        let mut layout = Layout::parse(text);
        let mut doubt = |what: &str| {
            output
                .problems
                .add(Code::UnknownLayout, Some(piece.line), || format!("{what}: {}", quote(text)));
        };
        match &mut layout {
            None => doubt("these headings are not all known, so their rows are left out"),
            Some(layout) if layout.halves == 1 => {
                layout.in_place_first = banner == Some(Banner::InPlace);
                if banner.is_none() && !layout.v1 {
                    doubt("no banner says which placement this table holds; read as out-of-place");
                }
            }
            Some(_) => {}
        }
        run.launch.layout = layout;
        run.table = layout.map(TableText::new);
    }
}

/// Counts a row that has no headings above it. Its cells alone do not say what they hold.
fn headless(piece: Piece, output: &mut Output) {
    if Words::new(piece.text).filter(|word| word.contains('.') && float(word).is_some()).count()
        >= 2
    {
        output.kind = Some(Kind::NcclTests);
        output.problems.add(Code::RowWithoutHeader, Some(piece.line), || {
            format!(
                "expected the headings \"# size count type …\" above this row, and left it out: {}",
                quote(piece.text)
            )
        });
    }
}
