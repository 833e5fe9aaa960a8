//! Reads nccl-tests' text output from among the other lines of a log.
//!
//! Markers open and close launches, and rows go to the table of the launch on their stream. NCCL's
//! records break into both, so they are found here, and handed back for the log to read.

use std::collections::BTreeSet;

use super::devices::{Device, Extent, HostProcess};
use super::headless::HeadlessRows;
use super::infer::from_program;
use super::launch::Sequel;
use super::layout::{Layout, Placements};
use super::marker::{Failure, Marker};
use super::open_launches::{OpenLaunches, Part};
use super::roster::possible_hosts;
use super::table_text::TableText;
use super::{cells, codes};
use crate::format::Output;
use crate::problem::quote;
use crate::record::{self, Record, possible_host};
use crate::text::piece::{Ending, Piece};
use crate::text::prefix::{self, Stream};
use crate::text::source_code;
use crate::text::words::{is_padded, skip_blanks};

#[derive(Default)]
pub(crate) struct TextReader {
    launches: OpenLaunches,
    headless: HeadlessRows,
    /// The file is source code or its manual, whose tables are samples and open no launch.
    only_quotes: bool,
    /// Hosts whose names start with a digit, and so cannot be told from a cell that they touch.
    numeric_hosts: BTreeSet<String>,
    /// What the line above the coming headings said.
    placements: Option<Placements>,
    revision: u64,
}

/// What is left of a line once a test has taken its own.
pub(crate) enum Rest<'a> {
    Nothing,
    Record { record: Record<'a>, host: &'a str },
    Text,
}

impl TextReader {
    pub fn for_file(path: &str) -> Self {
        let only_quotes = source_code::is_program(path) || source_code::is_documentation(path);
        Self { only_quotes, ..Self::default() }
    }

    /// Takes what belongs to a test.
    pub fn read<'a>(&mut self, piece: Piece<'a>, output: &mut Output) -> Rest<'a> {
        if piece.ending == Ending::Newline
            && piece.text.as_bytes().first().is_some_and(u8::is_ascii_digit)
            && let Some(open) = self.launches.on(piece.stream).filter(|open| !open.is_over())
            && let Some(table) = &open.table
            && let Some(row) = table.whole_row(piece)
        {
            open.launch.push(row);
            self.launches.spill(output);
            return Rest::Nothing;
        }
        // An empty comment.
        if piece.text == "#" {
            return Rest::Nothing;
        }
        if let Some(record) = record::find(piece.text) {
            let host = self.around_record(record, piece, output);
            return Rest::Record { record, host };
        }
        self.own_text(piece, output);
        if piece.text.is_empty() || piece.text.starts_with('#') {
            return Rest::Nothing;
        }
        match record::find_nameless(piece.text) {
            Some(record) => Rest::Record { record, host: "" },
            None => Rest::Text,
        }
    }

    /// Takes what stands before a record, in it and after it. Gives the name of its host.
    fn around_record<'a>(
        &mut self,
        record: Record<'a>,
        piece: Piece,
        output: &mut Output,
    ) -> &'a str {
        let (before, host) = self.split_host(record.lead, record.pid);
        if !before.is_empty() {
            self.interrupted(before, piece, output);
        }
        if let Some(network) = record.message.strip_prefix("Using network ")
            // Another writer may have broken into the line.
            && piece.ending == Ending::Newline
            && !network.contains(':')
            && let Some(open) = self.launches.of_process(piece.stream, host).filter(|open| !open.is_over())
        {
            open.launch.networks.insert(network.trim_end().to_owned());
        }
        if piece.ending != Ending::Cut {
            self.library_banner(record.message, host, piece.stream);
        }
        // A record without its line end leaves the test's next line glued to it.
        if let Some(marker) = Marker::find(record.message).filter(|_| !self.only_quotes) {
            self.marker(marker, piece, output);
        } else if is_padded(record.message)
            && let Some(text) = cells::find_row(record.message)
        {
            self.row(Piece { text, ..piece }, output);
        }
        host
    }

    /// Changes whenever [`Self::test_of`] may give another answer.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The number of the launch that a process belongs to.
    pub fn test_of(&self, stream: Stream, process: Option<HostProcess>) -> Option<i64> {
        self.launches.number_of(stream, process)
    }

    /// The first number that no launch has taken.
    pub fn free_number(&self) -> i64 {
        self.launches.free_number()
    }

    pub fn finish(mut self, output: &mut Output) {
        self.headless.give_up_waiting(output);
        self.launches.finish(output);
    }

    fn own_text(&mut self, piece: Piece, output: &mut Output) {
        let Some(first) = piece.text.bytes().next().filter(|_| !self.only_quotes) else { return };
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
            self.revision += 1;
            self.headless.read(Piece { text, ..piece }, &mut self.launches, output);
        }
    }

    /// Says whether an open table took the piece.
    fn row(&mut self, piece: Piece, output: &mut Output) -> bool {
        let Some(open) = self.launches.on(piece.stream).filter(|open| !open.is_over()) else {
            return false;
        };
        let Some(table) = &mut open.table else { return false };
        let text = prefix::without_repeats(piece.text, piece.stream);
        let taken =
            table.feed(Piece { text: &text, ..piece }, &mut open.launch, &mut output.problems);
        self.launches.spill(output);
        taken
    }

    /// Reads what stood before another message on its line.
    fn interrupted(&mut self, before: &str, piece: Piece, output: &mut Output) {
        // The message's own opening goes: a time in brackets, or the dots of a trace.
        let text = skip_blanks(record::without_closing_time(before).trim_end_matches(['.', ' ']));
        if text.contains(' ') {
            self.own_text(Piece { text, ending: Ending::Interrupted, ..piece }, output);
        }
    }

    /// Splits a host's name off the end of the text. Nothing separates it from a row's last cell.
    fn split_host<'a>(&mut self, lead: &'a str, pid: Option<i64>) -> (&'a str, &'a str) {
        let (before, word) = lead.split_at(lead.len() - possible_host(lead).len());
        let touches_cell = before.ends_with(['.', '+', '/', ':'])
            || (before.ends_with(' ') && !before.ends_with(".. "));
        if !touches_cell || self.launches.latest().is_none() || before.trim_end().ends_with(']') {
            if word.starts_with(|c: char| c.is_ascii_digit()) && !self.numeric_hosts.contains(word)
            {
                self.numeric_hosts.insert(word.to_owned());
            }
            return (before, word);
        }
        let listed = self.launches.latest().and_then(|open| open.listed().host_ending(word, pid));
        let numeric =
            || possible_hosts(word).filter(|host| self.numeric_hosts.contains(*host)).min();
        let host = listed.or_else(numeric);
        let host = host.unwrap_or_else(|| cells::after_cell(before, word));
        lead.split_at(lead.len() - host.len())
    }

    fn failure(&mut self, failure: Failure, piece: Piece, output: &mut Output) {
        let (before, host) = self.split_host(failure.lead, None);
        self.interrupted(before, piece, output);
        if self.launches.latest().is_none() {
            // v1's failure lines look like those of many CUDA programs.
            if failure.lead.is_empty() {
                return;
            }
            self.launches.on_or_new(piece.stream, piece.line, output);
        }
        let Some(open) = self.launches.of_process(piece.stream, host) else { return };
        // A trace can overtake the cause that another process is reporting.
        if !failure.is_trace
            && open.launch.failure.as_ref().is_some_and(|old| old.contains(": Test failure "))
        {
            open.launch.failure = None;
        }
        open.launch.fail(&format!("{host}{}", failure.rest));
    }

    /// Notes the version, if the text is the banner of NCCL or RCCL.
    fn library_banner(&mut self, text: &str, host: &str, stream: Stream) {
        let Some(version) = record::banner_version(text) else { return };
        if let Some(open) = self.launches.of_process(stream, host).filter(|open| !open.is_over()) {
            open.launch.nccl_version.get_or_insert_with(|| version.to_owned());
            if text.starts_with("RCCL") {
                open.launch.rccl = true;
            }
        }
    }

    fn marker(&mut self, marker: Marker, piece: Piece, output: &mut Output) {
        let Piece { stream, line, .. } = piece;
        self.headless.give_up_waiting(output);
        let launches = &mut self.launches;
        self.revision += 1;
        match marker {
            Marker::OutOfBounds { count, failed, text }
                if failed || piece.ending != Ending::Cut =>
            {
                let open = launches.enter(Part::OutOfBounds, stream, line, output);
                open.close_row(Sequel::MovedOn, output);
                if piece.ending != Ending::Cut || text.contains("FAILED") {
                    open.launch.out_of_bounds = open.launch.out_of_bounds.max(Some(count));
                }
                if failed {
                    open.launch.fail(text);
                }
            }
            // Without its line end the average may lack digits, or the word FAILED.
            Marker::Average { gbs, passed, text }
                if passed.is_some() || piece.ending != Ending::Cut =>
            {
                let open = launches.enter(Part::Average, stream, line, output);
                open.close_row(Sequel::MovedOn, output);
                open.launch.averages.push(gbs);
                open.launch.average_line = Some(line);
                if passed == Some(false) {
                    open.launch.fail(text);
                }
            }
            Marker::Device(_) if piece.ending == Ending::Cut => {
                if let Some(open) = launches.on(stream).filter(|open| !open.is_over()) {
                    open.launch.extent = Some(Extent::default());
                }
            }
            _ if piece.ending == Ending::Cut => {}
            Marker::Version { tests, library, rccl } => {
                let launch = &mut launches.enter(Part::Version, stream, line, output).launch;
                launch.tests_version = tests.map(str::to_owned);
                launch.nccl_version = library;
                launch.rccl = rccl;
            }
            Marker::Name(program) => {
                launches.enter(Part::Name, stream, line, output).launch.named =
                    from_program(program).map(str::to_owned);
            }
            Marker::Parameters(parameters) => {
                let launch = &mut launches.enter(Part::Parameters, stream, line, output).launch;
                launch.parameters = Some(parameters);
                launch.blocking = Some(false);
                launch.parallel_init = Some(false);
            }
            Marker::UsingDevices => {
                launches.enter(Part::UsingDevices, stream, line, output);
            }
            Marker::Device(text) => self.device(text, piece, output),
            Marker::Headings(text) => self.headings(text, piece, output),
            Marker::LibraryBanner(text) => self.library_banner(text, "", stream),
            Marker::Placements(placements) => self.placements = Some(placements),
            note => {
                let Some(open) = launches.on(stream) else { return };
                match note {
                    Marker::RcclBuild(version) if !open.is_over() => {
                        open.launch.rccl = true;
                        open.launch.tests_version.get_or_insert_with(|| version.to_owned());
                    }
                    Marker::Concluded(program) if open.launch.named.is_none() => {
                        open.launch.named = from_program(program).map(str::to_owned);
                    }
                    Marker::Blocking => open.launch.blocking = Some(true),
                    Marker::ParallelInit => open.launch.parallel_init = Some(true),
                    Marker::ReducedMaxBytes(bytes) => open.launch.reduced_max_bytes = Some(bytes),
                    Marker::Cycle => open.cycling = true,
                    Marker::LastError(text) => open.launch.last_error = Some(text.to_owned()),
                    _ => {}
                }
            }
        }
    }

    fn device(&mut self, text: &str, piece: Piece, output: &mut Output) {
        let Some(device) = Device::parse(text) else {
            if self.launches.on(piece.stream).is_some() {
                output.problems.add(codes::UNREADABLE_DEVICE, Some(piece.line), || {
                    format!(
                        "expected \"Rank R … on HOST device D [BUS] MODEL\", found {}",
                        quote(text)
                    )
                });
            }
            return;
        };
        let open = match device.rank {
            0 => self.launches.enter(Part::RankZero, piece.stream, piece.line, output),
            _ => self.launches.on_or_new(piece.stream, piece.line, output),
        };
        if open.launch.devices.is_empty() {
            // Enough for two hosts.
            open.launch.devices.reserve(16);
        }
        open.launch.devices.push(device);
    }

    fn headings(&mut self, text: &str, piece: Piece, output: &mut Output) {
        let placements = self.placements.take();
        if let Some(open) = self.launches.on(piece.stream) {
            open.close_row(Sequel::Unknown, output);
        }
        let open = self.launches.enter(Part::Headings, piece.stream, piece.line, output);
        let mut layout = Layout::of(text);
        let mut doubt = |what: &str| {
            output.problems.add(codes::UNKNOWN_LAYOUT, Some(piece.line), || {
                format!("{what}: {}", quote(text))
            });
        };
        match &mut layout {
            None => doubt(
                "these headings do not name time, algbw, busbw and a check for one or two placements, \
                 so their rows are left out",
            ),
            Some(layout) if layout.halves == 1 => {
                layout.in_place_first = placements == Some(Placements::InPlace);
                if placements.is_none() && !layout.v1 {
                    doubt("no banner says which placement this table holds; read as out-of-place");
                }
            }
            Some(layout) => {
                // mscclpp-test's order holds even where its banner was not pasted.
                layout.in_place_first = placements.map_or(layout.is_untyped, |placements| {
                    placements == Placements::BothInPlaceFirst
                });
            }
        }
        open.launch.layout = layout;
        open.table = layout.map(TableText::new);
    }
}
