//! Gathers RAS's JSON documents from among a file's lines.

use super::json;
use super::rows::{MALFORMED_RAS, Reports};
use crate::format::{Claim, Output};

/// Of one document, without its indentation.
const MOST_BYTES: usize = 1 << 26;
/// A document that has shown no mark within so many bytes is another program's.
const MOST_UNMARKED_BYTES: usize = 512;
/// Only RAS's documents hold one of these near their start, in whatever order their keys are.
const MARKS: [&str; 4] =
    ["communicators_count\"", "missing_ranks_count\"", "collective_counts\"", "\"nvml_dev"];

#[derive(Default)]
pub(super) struct JsonLines(Option<Document>);

#[derive(Default)]
struct Document {
    first_line: i64,
    text: String,
    /// How many braces are open. RAS puts none into a string.
    depth: usize,
    is_marked: bool,
    is_over_limit: bool,
}

impl JsonLines {
    /// Until a document proves to be RAS's, its lines are noted but left to the other readers too.
    pub fn read(
        &mut self,
        text: &str,
        line: i64,
        reports: &mut Reports,
        output: &mut Output,
    ) -> Claim {
        if !text.starts_with(['{', '}', '"', ']']) {
            return Claim::Declined;
        }
        if text.starts_with('{') && !self.0.as_ref().is_some_and(Document::awaits_object) {
            self.end(reports, output);
            self.0 = Some(Document { first_line: line, ..Document::default() });
        }
        let Some(document) = &mut self.0 else { return Claim::Declined };
        document.is_marked = document.is_marked || MARKS.iter().any(|mark| text.contains(mark));
        if !document.is_marked && document.text.len() + text.len() > MOST_UNMARKED_BYTES {
            self.0 = None;
            return Claim::Declined;
        }
        document.append(text);
        let claim = if document.is_marked { Claim::Taken } else { Claim::Declined };
        if document.depth == 0 {
            self.end(reports, output);
        }
        claim
    }

    /// Reads the open document, as far as it got.
    pub fn end(&mut self, reports: &mut Reports, output: &mut Output) {
        let Some(document) = self.0.take().filter(|document| document.is_marked) else { return };
        if document.is_over_limit {
            output.problems.add(MALFORMED_RAS, Some(document.first_line), || {
                "the report has over 64 MiB of JSON, and the rest is left out".to_owned()
            });
        }
        json::read(&document.text, document.first_line, reports, output);
    }
}

impl Document {
    /// Whether an object that begins now is an item of this document's, and not the next document.
    fn awaits_object(&self) -> bool {
        self.text.ends_with('[') || self.text.ends_with("},")
    }

    fn append(&mut self, text: &str) {
        self.depth += text.matches('{').count();
        self.depth = self.depth.saturating_sub(text.matches('}').count());
        if self.text.len() > MOST_BYTES {
            self.is_over_limit = true;
            // Keeps the following items from passing for new documents.
            if !self.awaits_object() {
                self.text.push('[');
            }
            return;
        }
        // NCCL 2.28.7 and 2.28.9 leave out the comma after a missing rank's `nvml_dev`.
        if text.starts_with("\"status\"") && self.text.ends_with(|c: char| c.is_ascii_digit()) {
            self.text.push(',');
        }
        self.text.push_str(text);
    }
}
