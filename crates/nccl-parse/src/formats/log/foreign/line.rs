//! A foreign line as its readers get it.

use regex::{Captures, Regex};

use super::rows::Byline;
use super::stamp::Stamp;
use super::writer::Writer;
use crate::formats::log::ray::split_repeats;
use crate::formats::log::source::Source;

pub(super) struct ForeignLine<'a> {
    /// For a writer whose first words look like prefixes.
    pub with_prefixes: &'a str,
    /// What follows the prefixes, without blanks at either end.
    pub text: &'a str,
    /// The blanks before `text`.
    pub indent: usize,
    pub number: i64,
    pub writer: Writer,
    test: Option<i64>,
    repeats: Option<i64>,
}

impl<'a> ForeignLine<'a> {
    pub fn new(whole_line: &'a str, source: Source) -> Self {
        let whole_line = whole_line.trim_end();
        // Markdown puts backticks around a pasted line.
        let pasted = whole_line.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
        let (with_prefixes, repeats) = split_repeats(pasted.unwrap_or(whole_line));
        let (writer, indented) = Writer::split(with_prefixes);
        // The tracebacks in a group of exceptions stand behind bars.
        let text = indented.trim_start_matches([' ', '\t', '|']);
        Self {
            with_prefixes,
            text: text.trim_end(),
            indent: indented.len() - text.len(),
            number: source.line,
            writer,
            test: source.test,
            repeats,
        }
    }

    /// Who wrote the line, and when.
    pub fn byline(&self) -> Byline {
        Byline {
            test: self.test,
            line: self.number,
            writer: self.writer.clone(),
            stamp: Stamp::opening(self.with_prefixes),
            repeats: self.repeats,
        }
    }

    /// Searches the line with its prefixes, and passes over what prose quotes between backticks.
    pub fn find(&self, message: &Regex) -> Option<Found<'a>> {
        // Most searches fail, which this finds out without allocating.
        let start = message.find(self.with_prefixes)?.start();
        let (before, text) = self.with_prefixes.split_at(start);
        if before.matches('`').count() % 2 == 1 {
            return None;
        }
        Some(Found { before, text, groups: message.captures_at(self.with_prefixes, start)? })
    }
}

/// A message within a line.
pub(super) struct Found<'a> {
    pub before: &'a str,
    /// From the start of the match to the end of the line.
    pub text: &'a str,
    groups: Captures<'a>,
}

impl<'a> Found<'a> {
    pub fn group(&self, name: &str) -> Option<&'a str> {
        self.groups.name(name).map(|group| group.as_str())
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.group(name)?.parse().ok()
    }
}
