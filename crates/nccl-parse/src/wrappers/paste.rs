//! Finds the documents of XML or JSON in a text: below a prompt or a comment, or in a fence.

use std::sync::LazyLock;

use memchr::memmem::{find, find_iter};
use regex::bytes::Regex;

use super::json_export::first_opening;
use crate::input::{CHUNK_BYTES, Input};
use crate::text::json::outside_strings;

const MOST_BYTES: usize = 1 << 26;
const MOST_DOCUMENTS: usize = 8;
/// A document must show what it is within so many bytes.
const OPENING_BYTES: usize = 4096;
const MOST_MARGIN_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Topology,
    Graphs,
    Json,
}

pub(super) struct Document {
    pub content: Content,
    /// Where it starts.
    pub line: i64,
    /// Empty lines before XML keep its lines' numbers.
    pub text: Vec<u8>,
}

/// The documents that start in the first chunk. None if the input is itself a document.
pub(super) fn documents(input: &mut Input) -> Vec<Document> {
    let sample = input.peek(CHUNK_BYTES);
    if is_document(sample.trim_ascii_start()) {
        return Vec::new();
    }
    let mut starts = xml_starts(sample);
    starts.extend(json_start(sample).map(|start| (start, Content::Json)));
    starts.sort_by_key(|&(start, _)| start);
    let mut documents = Vec::new();
    let mut end = 0;
    for (start, content) in starts {
        if start < end || documents.len() == MOST_DOCUMENTS {
            continue;
        }
        let (before, rest) = input.peek(MOST_BYTES).split_at(start);
        let body = match content {
            Content::Json => json(until_break(rest)),
            Content::Topology => until(until_break(rest), b"</system>"),
            Content::Graphs => until(until_break(rest), b"</graphs>"),
        };
        end = start + body.len();
        let earlier_lines = memchr::memchr_iter(b'\n', before).count();
        // JSON's formats are told by their first kilobyte, which must not be blank.
        let padding = if content == Content::Json { 0 } else { earlier_lines };
        let mut text = vec![b'\n'; padding];
        if body.starts_with(b"<graph ") {
            text.extend(with_root(body));
        } else {
            text.extend_from_slice(body);
        }
        documents.push(Document { content, line: earlier_lines as i64 + 1, text });
    }
    documents
}

fn is_document(text: &[u8]) -> bool {
    let head = &text[..text.len().min(OPENING_BYTES)];
    text.starts_with(b"<system") || text.starts_with(b"<graphs") || first_opening(head) == Some(0)
}

fn opening(sample: &[u8], start: usize) -> &[u8] {
    &sample[start..sample.len().min(start + OPENING_BYTES)]
}

fn xml_starts(sample: &[u8]) -> Vec<(usize, Content)> {
    let mut starts = Vec::new();
    if memchr::memchr(b'<', sample).is_none() {
        return starts;
    }
    for (tag, sign, content) in
        [("<system", "numaid=", Content::Topology), ("<graph", " pattern=", Content::Graphs)]
    {
        for start in find_iter(sample, tag) {
            let has_sign = || find(opening(sample, start), sign.as_bytes()).is_some();
            if has_only_margin(&sample[..start]) && has_sign() {
                starts.push((start, content));
            }
        }
    }
    starts
}

/// Whether the last line so far has only indentation, quotation marks, a fence or a time.
fn has_only_margin(before: &[u8]) -> bool {
    let line = before.iter().rev().take_while(|&&byte| byte != b'\n');
    let mut margin = line.take(MOST_MARGIN_BYTES);
    margin.all(|byte| byte.is_ascii_digit() || b" \t>`-:.+TZ".contains(byte))
}

/// Only formats that are whole files count. The log's readers find other JSON wherever it stands.
fn json_start(sample: &[u8]) -> Option<usize> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#""(?:aggregated_iterations|out_of_bounds|inPlace|traceEvents|deviceProperties"#,
            r#"|pg_config|profiling_name|comm_lib_version)"\s*:|"args"\s*:\s*\[\s*"[^"]*_perf"#,
        ))
        .expect("a constant pattern")
    });
    // Most logs have no object at all, but a bracket on every line.
    memchr::memchr(b'{', sample)?;
    let mut start = 0;
    for _ in 0..MOST_DOCUMENTS {
        start += first_opening(&sample[start..])?;
        let document = json(opening(sample, start));
        if SIGN.is_match(document) {
            return Some(start);
        }
        start += document.len();
    }
    None
}

/// The text before a fence, or before dots that stand for lines left out. A document that lacks
/// some lines must not pass for a whole one.
fn until_break(text: &[u8]) -> &[u8] {
    let mut end = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let words = unquoted(line);
        let breaks = ["```", "~~~", "...", "…", "[...]", "(...)"];
        if breaks.iter().any(|mark| words.starts_with(mark.as_bytes())) {
            break;
        }
        end += line.len();
    }
    &text[..end]
}

fn unquoted(line: &[u8]) -> &[u8] {
    let margin = line.iter().take_while(|byte| b" \t>".contains(byte)).count();
    line[margin..].trim_ascii()
}

fn until<'a>(text: &'a [u8], closing_tag: &[u8]) -> &'a [u8] {
    find(text, closing_tag).map_or(text, |start| &text[..start + closing_tag.len()])
}

/// One value, or the objects that follow each other.
fn json(text: &[u8]) -> &[u8] {
    let mut depth = 0_usize;
    for (position, byte) in outside_strings(text) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                let (value, rest) = text.split_at(position + 1);
                if depth == 0 && !rest.trim_ascii_start().starts_with(b"{") {
                    return value;
                }
            }
            _ => {}
        }
    }
    text
}

/// Gives a root to the `graph` elements with which `text` starts. It stays open if they are cut.
fn with_root(text: &[u8]) -> Vec<u8> {
    let mut document = b"<graphs version=\"1\">".to_vec();
    let mut is_whole = false;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let words = unquoted(line);
        if words.is_empty() {
            document.push(b'\n');
            continue;
        }
        let opens_graph = words.starts_with(b"<graph ");
        if is_whole && !opens_graph {
            break;
        }
        document.extend_from_slice(line);
        is_whole = find(words, b"</graph>").is_some() || (opens_graph && words.ends_with(b"/>"));
    }
    if is_whole {
        document.extend_from_slice(b"</graphs>");
    }
    document
}
