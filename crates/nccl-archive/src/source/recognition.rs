//! Finds out, with as little reading as it can, whether some entries hold any NCCL results at all.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use nccl_parse::{Parser, Request};

use super::entry::{Content, Entry};
use super::listing::Listing;
use super::opener::Opener;
use crate::error::{Error, Result};
use crate::storage::Buckets;
use crate::work::{Control, guarded};

/// Every file is first tried by so much of its start, which nearly always settles it.
const START_BYTES: u64 = 1 << 18;
const SOURCES_NAMED: usize = 3;

pub(super) fn any_recognised(entries: &[Entry], buckets: &Buckets) -> Result<bool> {
    if entries.iter().any(Entry::is_dump) {
        return Ok(true);
    }
    let control = Control::default();
    let opener = Opener { buckets, control: &control };
    let request = Request::everything().batch_rows(1);
    let is_recognised = |entry: &Entry, most_bytes: u64| {
        let Ok(Content { origin, reader }) = entry.content(opener) else { return false };
        let mut stop_at_first_row = |_, _| ControlFlow::Break(());
        let mut parser = Parser::new(&request, &mut stop_at_first_row);
        parser.parse(origin, &mut reader.take(most_bytes)).kind.is_some()
    };
    let any_within = |most_bytes| entries.iter().any(|entry| is_recognised(entry, most_bytes));
    let answer = guarded(|| Ok(any_within(START_BYTES) || any_within(u64::MAX)));
    match control.take_failure() {
        Some(error) => Err(error),
        None => answer,
    }
}

/// The error for sources without any results, with what may explain it.
pub(super) fn nothing_recognised(sources: &[&Path], listing: &Listing, buckets: &Buckets) -> Error {
    if sources.is_empty() {
        return Error::Invalid("no source was given".to_owned());
    }
    let mut names: Vec<String> =
        sources.iter().take(SOURCES_NAMED).map(|source| source.display().to_string()).collect();
    if sources.len() > SOURCES_NAMED {
        names.push("…".to_owned());
    }
    let count = listing.entries.len();
    let noun = if count == 1 { "file" } else { "files" };
    let mut message =
        format!("no NCCL results recognised in {}: looked at {count} {noun}", names.join(", "));

    let opener = Opener { buckets, control: &Control::default() };
    for entry in &listing.entries {
        if let Err(error) = entry.open(opener) {
            message += &format!("; could not read {}: {error}", entry.listed().relative);
            break;
        }
    }
    if let Some(archive) = listing.passed_over.first() {
        message += &format!("; to read the archive {archive}, give its own path");
    }
    Error::Invalid(message)
}
