//! The `INFO` records that help to explain a failure: the interfaces, adapters and plugins that a
//! process found, and the failures that it passed on or survived. They go to `notes`.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::comms::Comms;
use super::message::Message;
use crate::format::Output;
use crate::formats::log::source::row;
use crate::secrets::mask;
use crate::table::{NoteRow, Table};

/// Of one process, with one first word. Some subsystems write a line for every connection.
const MOST_NOTES: usize = 64;

#[derive(Default)]
pub(super) struct Notes {
    /// The hashes of the texts that were kept, by a hash of their process and first word.
    kept: HashMap<u64, HashSet<u64>>,
}

/// Tells a note by its first word and the rest.
#[inline]
pub(super) fn is_note(word: &str, rest: &str) -> bool {
    match word {
        "Bootstrap" | "Bootstrap:" => rest.contains("Using"),
        "cudaDriverVersion" | "Connected" | "Plugin" | "MNNVL" | "cuMem" => true,
        "Failed" | "Unable" | "Could" | "Call" | "Cuda" | "[Service" => true,
        "NCCL" => rest.contains(" GID "),
        _ => word.starts_with("NET/") || word.starts_with("socket") || is_backtrace(word, rest),
    }
}

/// Such as `init.cc:555 -> 2`, which from 2.30.7 has `(FUNCTION)` before the arrow.
#[inline]
fn is_backtrace(word: &str, rest: &str) -> bool {
    (rest.starts_with(" -> ") || rest.starts_with(" ("))
        && word.contains(':')
        && word.contains('.')
        && rest.contains(" -> ")
}

impl Notes {
    pub fn read(&mut self, word: &str, message: &Message, comms: &Comms, output: &mut Output) {
        // Half an address or version would pass for another one.
        if message.is_cut || !output.sink.wants(Table::Notes) {
            return;
        }
        let topic = xxh3_64_with_seed(word.as_bytes(), message.process as u64);
        let kept = self.kept.entry(topic).or_default();
        if kept.len() == MOST_NOTES || !kept.insert(xxh3_64(message.text.as_bytes())) {
            return;
        }
        let text = mask(message.text.trim_end());
        output.sink.push(row!(NoteRow from message.source;
            origin: Some("nccl"),
            rank: comms.rank_of(message.process, message.record.device()),
            message: Some(&text),
        ));
    }
}
