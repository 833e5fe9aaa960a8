//! Notes that Ray has held lines back, so that a rank without any proves nothing.

use std::collections::HashSet;

use super::writer::Writer;
use crate::format::Output;
use crate::formats::log::ray::split_repeats;
use crate::formats::log::source::{NCCL_LOG, Source, row};
use crate::table::NoteRow;

#[derive(Default)]
pub(super) struct Repeats {
    /// The workers that have their note.
    noted: HashSet<u64>,
}

impl Repeats {
    #[inline]
    pub fn read(&mut self, text: &str, line: i64, output: &mut Output) {
        let (_, Some(count)) = split_repeats(text) else { return };
        let (writer, _) = Writer::split(text);
        if writer.pid.is_none() || !self.noted.insert(writer.id) {
            return;
        }
        output.kind.get_or_insert(NCCL_LOG);
        let source = Source { test: None, line, host: writer.host.as_deref(), pid: writer.pid };
        let message = format!("[repeated {count}x across cluster]");
        output.sink.push(row!(NoteRow from source;
            origin: Some("ray"),
            rank: writer.rank,
            message: Some(&message),
        ));
    }
}
