//! NPKit dumps: a folder of files of 16-byte records, told by their names.

mod buffer;
mod catalog;
mod clocks;
mod member;
mod names;
mod record;
mod write;

use std::io;
use std::sync::OnceLock;

use buffer::Buffer;
pub use catalog::NpkitEvents;
use clocks::Clocks;
use member::{Member, Side};
use names::{Names, Survey};
use record::RECORD_BYTES;

use crate::format::{Kind, Output};
use crate::problem::Code;
use crate::{Table, parallel};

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
}

/// A file of records.
#[derive(Clone, Copy)]
struct EventFile<'a> {
    index: usize,
    name: &'a str,
    size: u64,
    rank: i32,
    side: Side,
    buffer: i32,
    /// The 2021 patches number their GPU files by channel.
    by_channel: bool,
}

pub(crate) fn read(dump: &Dump, given: Option<&NpkitEvents>, output: &mut Output) {
    output.kind = Some(Kind::NpkitDump);
    let mut files = Vec::new();
    let mut clocks = Clocks::default();
    for (index, &(name, size)) in dump.files.iter().enumerate() {
        match Member::parse(name) {
            Some(Member::Events { rank, side, buffer, by_channel }) if size > 0 => {
                files.push(EventFile { index, name, size, rank, side, buffer, by_channel });
            }
            Some(Member::Clock { rank, what }) => clocks.set(rank, what, (dump.read)(index, 64)),
            _ => {}
        }
    }
    files.sort_by_key(|file| (file.rank, file.side, file.buffer, file.name.len()));
    // A file and its compressed copy.
    files.dedup_by_key(|file| (file.rank, file.side, file.buffer));
    if files.is_empty() {
        return output.problems.add(Code::NpkitEmptyDump, None, || {
            "the dump holds no events: the library was built without the ENABLE_NPKIT_EVENT_* flags \
             of the kernels that ran; rebuild it with them"
                .to_owned()
        });
    }
    clocks.report_missing(&files, &mut output.problems);
    let identify = |most: u64| {
        let mut survey = Survey::new(&clocks, most == u64::MAX);
        for file in &files {
            survey.add(file, &(dump.read)(file.index, most).unwrap_or_default(), &clocks);
        }
        Names::identify(&survey, given)
    };
    let (sampled, surveyed) = (identify(SAMPLE_BYTES), OnceLock::new());
    let read_file = |file: &EventFile, output: &mut Output| {
        let bytes = match (dump.read)(file.index, u64::MAX) {
            Ok(bytes) => bytes,
            Err(error) => {
                let message = || format!("could not read {}: {error}", file.name);
                return output.problems.add(Code::UnreadableFile, None, message);
            }
        };
        let records = bytes.as_chunks::<RECORD_BYTES>().0;
        let ids = record::ids(records);
        // An id that the samples leave in doubt is worth a look at the whole dump.
        let names = match sampled.settles(&ids) {
            true => &sampled,
            false => surveyed.get_or_init(|| identify(u64::MAX)),
        };
        let keep_spans = output.sink.wants(Table::NpkitSpans);
        let buffer = Buffer::new(file, &bytes, &ids, names, clocks.of(file.rank), keep_spans);
        buffer.report(&mut output.problems);
        write::events(&buffer, output.sink);
        write::spans(&buffer, output.sink);
    };
    parallel::in_order(&files, |file| file.size, output, read_file);
    if let Some(why) = &surveyed.get().unwrap_or(&sampled).misfit {
        output.problems.add(Code::NpkitWrongEvents, None, || {
            format!(
                "the given npkit_events does not fit this dump: {why}; leave it out, or give the \
                 npkit_event.h of the build that wrote the dump"
            )
        });
    }
}
