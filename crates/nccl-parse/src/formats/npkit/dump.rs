//! Reads one dump: its clock files first, then a sample to name the ids, then each file of records.

use std::io;
use std::sync::OnceLock;

use nccl_analysis::spans::Keep;

use super::buffer::Buffer;
use super::catalog::NpkitEvents;
use super::clocks::Clocks;
use super::member::{EventFile, Member};
use super::names::{Coverage, Names, Survey};
use super::record::{self, RECORD_BYTES};
use super::{codes, write};
use crate::format::{Kind, Output};
use crate::parallel;
use crate::problem::UNREADABLE_FILE;
use crate::table::Table;

/// More than any clock file holds.
const CLOCK_BYTES: u64 = 64;
/// Enough of each file to show its producer, in nearly every dump.
const SAMPLE_BYTES: u64 = 1 << 12;

/// The files of one dump.
pub struct Dump<'a> {
    /// Each file's name, without its folder, and its size as stored.
    pub files: Vec<(&'a str, u64)>,
    /// Reads at most so many bytes from the start of the file with this index.
    pub read: &'a (dyn Fn(usize, u64) -> io::Result<Vec<u8>> + Sync),
}

impl Dump<'_> {
    /// Whether a file of this name belongs to a dump.
    pub fn holds(name: &str) -> bool {
        Member::parse(name).is_some()
    }

    /// `given` are the user's tables of ids, which replace the known ones.
    pub(crate) fn read_into(&self, given: Option<&NpkitEvents>, output: &mut Output) {
        output.kind = Some(Kind::new("npkit_dump"));
        let mut files = Vec::new();
        let mut clocks = Clocks::default();
        for (index, &(name, size)) in self.files.iter().enumerate() {
            match Member::parse(name) {
                Some(Member::Events { rank, side, buffer, by_channel }) if size > 0 => {
                    files.push(EventFile { index, name, size, rank, side, buffer, by_channel });
                }
                Some(Member::Clock { rank, file }) => {
                    clocks.set(rank, file, (self.read)(index, CLOCK_BYTES));
                }
                _ => {}
            }
        }
        // Of a file and its compressed copy, the one with the shorter name is kept.
        files.sort_by_key(|file| (file.place(), file.name.len()));
        files.dedup_by_key(|file| file.place());
        if files.is_empty() {
            return output.problems.add(codes::EMPTY_DUMP, None, || {
            "the dump holds no events: the library was built without the ENABLE_NPKIT_EVENT_* flags \
             of the kernels that ran; rebuild it with them"
                .to_owned()
        });
        }
        clocks.report_missing(&files, &mut output.problems);
        let identify = |coverage| {
            let most = if coverage == Coverage::Sample { SAMPLE_BYTES } else { u64::MAX };
            let mut survey = Survey::new(&clocks, coverage);
            for file in &files {
                survey.add(file, &(self.read)(file.index, most).unwrap_or_default(), &clocks);
            }
            Names::identify(&survey, given)
        };
        let sampled = identify(Coverage::Sample);
        let surveyed = OnceLock::new();
        let read_file = |file: &EventFile, output: &mut Output| {
            let bytes = match (self.read)(file.index, u64::MAX) {
                Ok(bytes) => bytes,
                Err(error) => {
                    let message = || format!("could not read {}: {error}", file.name);
                    return output.problems.add(UNREADABLE_FILE, None, message);
                }
            };
            let records = bytes.as_chunks::<RECORD_BYTES>().0;
            let ids = record::ids(records);
            // An id that the samples leave in doubt is worth a look at the whole dump.
            let names = if sampled.settles(&ids) {
                &sampled
            } else {
                surveyed.get_or_init(|| identify(Coverage::Whole))
            };
            let keep =
                if output.sink.wants(Table::NpkitSpans) { Keep::Spans } else { Keep::DamageOnly };
            let buffer = Buffer::new(file, &bytes, &ids, names, clocks.of(file.rank), keep);
            buffer.report(&mut output.problems);
            write::events(&buffer, output.sink);
            write::spans(&buffer, output.sink);
        };
        parallel::in_order(&files, |file| file.size, output, read_file);
        if let Some(why) = &surveyed.get().unwrap_or(&sampled).misfit {
            output.problems.add(codes::WRONG_EVENTS, None, || {
            format!(
                "the given npkit_events does not fit this dump: {why}; leave it out, or give the \
                 npkit_event.h of the build that wrote the dump"
            )
        });
        }
    }
}
