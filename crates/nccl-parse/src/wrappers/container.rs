//! Logs with an entry on each line, oldest first, as Docker and Kubernetes keep them on disk.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::codes::MALFORMED_WRAPPER;
use super::export;
use super::printout::Printout;
use crate::input::{CHUNK_BYTES, Input};
use crate::problem::Problems;
use crate::text::decode::to_text;
use crate::text::lines::MOST_LINE_BYTES;
use crate::text::log_entry::{self, End, Entry};

#[derive(Clone, Copy)]
pub(super) enum Style {
    /// The Container Runtime Interface's `TIME stdout F text`, with `P` for a part of a line.
    Cri,
    Json {
        keeps_line_feeds: bool,
    },
}

pub(super) fn has_cri_line(head: &[u8]) -> bool {
    static CHANNEL_START: LazyLock<Finder> = LazyLock::new(|| Finder::new(" std"));
    CHANNEL_START.find(head).is_some()
        && to_text(head).lines().any(|line| cri_entry(line).is_some())
}

fn cri_entry(line: &str) -> Option<Entry> {
    let mut words = line.splitn(4, ' ');
    chrono::DateTime::parse_from_rfc3339(words.next()?).ok()?;
    let channel = words.next().filter(|word| matches!(*word, "stdout" | "stderr"))?;
    let end = match words.next()? {
        "F" => End::Closed,
        "P" => End::Open,
        _ => return None,
    };
    let text = words.next().unwrap_or_default().to_owned();
    Some(Entry { text, channel: channel.to_owned(), end, ..Entry::default() })
}

/// `None` for an export that has another layout or order.
pub(super) fn json_style(sample: &str) -> Option<Style> {
    let mut lines = sample.lines();
    let mut entries = vec![log_entry::from_json(lines.next()?)?];
    entries.extend(lines.filter_map(log_entry::from_json));
    let style = Style::Json { keeps_line_feeds: export::keeps_line_feeds(&entries) };
    (!export::is_newest_first(&entries)).then_some(style)
}

/// The printed text, as a stream. Lines that are no entries pass unchanged.
pub(super) struct ContainerLog<'a> {
    source: BufReader<&'a mut (dyn Read + Send)>,
    style: Style,
    problems: &'a mut Problems,
    printout: Printout,
    /// How much of the printout has been handed on.
    taken: usize,
    line: i64,
}

impl<'a> ContainerLog<'a> {
    pub fn new(input: &'a mut Input, style: Style, problems: &'a mut Problems) -> Self {
        let mut printout = Printout::default();
        printout.keeps_line_feeds = matches!(style, Style::Json { keeps_line_feeds: true });
        let source = BufReader::with_capacity(CHUNK_BYTES, input as &mut (dyn Read + Send));
        Self { source, style, problems, printout, taken: 0, line: 0 }
    }

    /// Leaves the printout empty only at the end.
    fn refill(&mut self) -> io::Result<()> {
        self.printout.text.clear();
        self.taken = 0;
        let mut bytes = Vec::new();
        while self.printout.text.len() < CHUNK_BYTES {
            bytes.clear();
            (&mut self.source).take(MOST_LINE_BYTES as u64).read_until(b'\n', &mut bytes)?;
            if bytes.is_empty() {
                self.printout.finish();
                break;
            }
            self.line += 1;
            if bytes.len() == MOST_LINE_BYTES && !bytes.ends_with(b"\n") {
                self.source.skip_until(b'\n')?;
                self.skip_line("it is over 1 MiB");
            } else {
                self.add_line(&to_text(&bytes));
            }
        }
        Ok(())
    }

    fn add_line(&mut self, line: &str) {
        let text = line.trim_end_matches(['\n', '\r']);
        let entry = match self.style {
            Style::Cri => cri_entry(text),
            Style::Json { .. } => log_entry::from_json(text),
        };
        match (entry, self.style) {
            (Some(entry), Style::Cri) if !line.ends_with('\n') => {
                self.printout.add(Entry { end: End::Open, ..entry });
            }
            (Some(entry), _) => self.printout.add(entry),
            (None, Style::Json { .. }) if is_torn_entry(text) => self.skip_line("it is damaged"),
            (None, _) => self.printout.text.extend_from_slice(line.as_bytes()),
        }
    }

    fn skip_line(&mut self, reason: &str) {
        self.problems
            .add(MALFORMED_WRAPPER, Some(self.line), || format!("skipped an entry: {reason}"));
        self.printout.text.push(b'\n');
    }
}

/// Whether a line is the start or the end of an entry, without the rest.
fn is_torn_entry(line: &str) -> bool {
    let is_start = line.starts_with("{\"") && log_entry::may_hold_entry(line);
    let is_end = line.ends_with('}') && line.contains("\\n\",");
    (is_start || is_end) && serde_json::from_str::<serde::de::IgnoredAny>(line).is_err()
}

impl Read for ContainerLog<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.printout.text.len() {
            self.refill()?;
        }
        let count = (&self.printout.text[self.taken..]).read(buffer)?;
        self.taken += count;
        Ok(count)
    }
}
