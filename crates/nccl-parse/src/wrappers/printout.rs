//! Puts entries together again into the text that was printed.

use std::collections::BTreeMap;

use crate::text::lines::MOST_LINE_BYTES;
use crate::text::log_entry::{End, Entry};

#[derive(Default)]
pub(super) struct Printout {
    pub text: Vec<u8>,
    /// Entries keep their line feeds, so one without any is continued.
    pub keeps_line_feeds: bool,
    /// The unfinished line of each writer and channel.
    open_lines: BTreeMap<(String, String), String>,
    first_writer: Option<String>,
}

impl Printout {
    pub fn add(&mut self, entry: Entry) {
        let is_open = match entry.end {
            End::Closed => false,
            End::Open => true,
            End::OpenWithoutLineFeed => self.keeps_line_feeds && !entry.text.ends_with('\n'),
        };
        let key = (entry.writer, entry.channel);
        let mut text = self.open_lines.remove(&key).unwrap_or_default();
        text.push_str(&entry.text);
        if is_open && text.len() <= MOST_LINE_BYTES {
            self.open_lines.insert(key, text);
        } else {
            self.write(&key.0, &text);
        }
        // Also for an open line, so that later lines keep the numbers of their entries.
        self.text.push(b'\n');
    }

    /// Writes the lines that were never finished. The last gets no line end, as it may be cut.
    pub fn finish(&mut self) {
        for ((writer, _), text) in std::mem::take(&mut self.open_lines) {
            if self.text.last().is_some_and(|&byte| byte != b'\n') {
                self.text.push(b'\n');
            }
            self.write(&writer, &text);
        }
    }

    /// Every writer but the first gets kubectl's prefix, by which the readers keep them apart.
    fn write(&mut self, writer: &str, text: &str) {
        const MOST_NAME_CHARS: usize = 128;
        let first_writer = self.first_writer.get_or_insert_with(|| writer.to_owned());
        let mut prefix = String::new();
        if first_writer != writer {
            let name = writer.chars().rev().take(MOST_NAME_CHARS).collect::<Vec<_>>();
            let name: String = name.into_iter().rev().collect();
            prefix = format!("[pod/{}] ", name.replace([']', '\n', '\r'], "_"));
        }
        let text = text.strip_suffix('\n').unwrap_or(text);
        for line in text.split_inclusive('\n') {
            if line != "\n" {
                self.text.extend_from_slice(prefix.as_bytes());
            }
            self.text.extend_from_slice(line.as_bytes());
        }
    }
}
