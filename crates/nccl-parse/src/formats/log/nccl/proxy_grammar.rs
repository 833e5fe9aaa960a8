//! One line of a proxy dump, in each of the forms that NCCL and RCCL have printed.
//!
//! An operation opens with a heading, `[POOL-INDEX|OPCOUNT| `, and lists its sub-operations.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::number::unsigned;
use crate::text::pattern::pattern;

/// NCCL's limit on the steps that are posted and not done.
const WINDOW: i64 = 8;

/// One channel's traffic with one peer.
#[derive(Clone, Copy, Default)]
pub(super) struct SubOperation {
    pub op_count: Option<i64>,
    pub rank: Option<i64>,
    pub kind: Option<&'static str>,
    pub direction: Option<&'static str>,
    pub peer: Option<i64>,
    pub channel: Option<i64>,
    pub counters: Counters,
    /// NCCL's letter for the state.
    letter: Option<u8>,
    is_ready: bool,
}

/// How many steps there are, and how many have passed each stage.
#[derive(Clone, Copy, Default)]
pub(super) struct Counters {
    pub steps: Option<i64>,
    pub posted: Option<i64>,
    pub received: Option<i64>,
    pub transmitted: Option<i64>,
    pub done: Option<i64>,
}

impl SubOperation {
    pub fn state(&self) -> Option<&'static str> {
        if self.is_ready {
            return Some("ready");
        }
        Some(match self.letter.or_else(|| self.letter_from_counters())? {
            b'I' => "posting",
            b'G' => "waiting_for_gpu",
            b'S' => "sending",
            b'R' => "receiving",
            b'F' => "flushing",
            b'D' => "done",
            _ => return None,
        })
    }

    fn letter_from_counters(&self) -> Option<u8> {
        let steps = self.counters.steps?;
        let posted = self.counters.posted?;
        let received = self.counters.received?;
        let transmitted = self.counters.transmitted?;
        let done = self.counters.done?;
        Some(match self.direction? {
            _ if posted < steps && posted < done + WINDOW => b'I',
            "send" if transmitted < posted => b'G',
            "send" if done < transmitted => b'S',
            "receive" if received < posted => b'R',
            "receive" if transmitted < received => b'F',
            "receive" if done < transmitted => b'G',
            _ => b'D',
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Heading<'a> {
    pub op_count: i64,
    /// The rest of the line.
    body: &'a str,
}

/// Where a line stands. Some forms would be too easily mistaken outside a dump.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    InDump,
    Anywhere,
}

/// Whether the line closes a dump: with `[X]`, or as a count in brackets.
pub(super) fn is_end(text: &str) -> bool {
    let in_brackets = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    text.ends_with("[X]") || in_brackets.and_then(unsigned).is_some()
}

pub(super) fn heading(text: &str) -> Option<Heading<'_>> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[-?[0-9]+-[0-9]+\|([0-9]+)\| ?"));
    if !text.contains('|') {
        return None;
    }
    let groups = HEADING.captures(text)?;
    Some(Heading { op_count: number(&groups, 1)?, body: &text[groups.get(0)?.end()..] })
}

/// The sub-operations on a line that has this heading.
pub(super) fn sub_operations(
    text: &str,
    heading: Option<Heading>,
    place: Place,
) -> Vec<SubOperation> {
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(Coll(?:->)?|coll:[^\[]*\[)?(Send|SEND|Recv|RECV)?(?:([IGSRFD])\b)?")
    });
    let mut common = SubOperation::default();
    if let Some(Heading { body, .. }) = heading
        && let Some(groups) = KIND.captures(body)
    {
        common.direction = groups.get(2).map(|word| direction(word.as_str()));
        if groups.get(1).is_some() {
            common.kind = Some("collective");
        } else if common.direction.is_some() {
            common.kind = Some("p2p");
        }
        if body.contains("peer:") {
            return labelled_form(SubOperation { letter: letter(&groups, 3), ..common }, body);
        }
        if !body.contains(" channel ") {
            return stock_form(common, body);
        }
    } else if place == Place::Anywhere {
        return Vec::new();
    }
    let mut subs = worded_form(common, text);
    subs.extend(early_form(common, text));
    subs
}

/// NCCL's own form: ` PEER{LETTER}/CHANNEL` for each.
fn stock_form(common: SubOperation, body: &str) -> Vec<SubOperation> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| pattern(r" (-?[0-9]+)([A-Z])? ?/([0-9]+)\b"));
    if common.kind.is_none() {
        return Vec::new();
    }
    let sub = |groups: Captures| SubOperation {
        peer: number(&groups, 1),
        letter: letter(&groups, 2),
        channel: number(&groups, 3),
        ..common
    };
    FORM.captures_iter(body).map(sub).collect()
}

/// A form that was proposed for NCCL: `send channel ID/CHANNEL: RANK -> PEER / status LETTER`.
fn worded_form(common: SubOperation, text: &str) -> Vec<SubOperation> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(send|recv) channel \w+/([0-9]+): ([0-9]+) (?:<-|->) ([0-9]+)(?: / status ([A-Z]))?",
        )
    });
    let sub = |groups: Captures| SubOperation {
        direction: Some(direction(&groups[1])),
        channel: number(&groups, 2),
        rank: number(&groups, 3),
        peer: number(&groups, 4),
        letter: letter(&groups, 5),
        ..common
    };
    FORM.captures_iter(text).map(sub).collect()
}

/// The earliest form, which gives at most a count: `[INDEX(OPCOUNT/N)]->`.
fn early_form(common: SubOperation, text: &str) -> Vec<SubOperation> {
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\[[0-9]+(?:\(([0-9]+)/[0-9]+\))?\](?:--[A-Z])?->"));
    let sub = |groups: Captures| SubOperation { op_count: number(&groups, 1), ..common };
    FORM.captures_iter(text).map(sub).collect()
}

/// RCCL's form, where each sub-operation is a run of `key:value` that ends with its channel.
fn labelled_form(mut sub: SubOperation, body: &str) -> Vec<SubOperation> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\b([A-Za-z]+):(-?[0-9]+)|\[(R)\]|\b([IGSRFD]) +peer:(-?[0-9]+)")
    });
    let mut subs = Vec::new();
    for groups in PART.captures_iter(body) {
        let value = number(&groups, 2);
        match groups.get(1).map(|key| key.as_str()) {
            None if groups.get(3).is_some() => sub.is_ready = true,
            None => {
                sub.letter = letter(&groups, 4);
                sub.peer = number(&groups, 5);
            }
            Some("myrank") => sub.rank = value,
            Some("peer") => sub.peer = value,
            Some("ns") => sub.counters.steps = value,
            Some("p") => sub.counters.posted = value,
            Some("r") => sub.counters.received = value,
            Some("t") => sub.counters.transmitted = value,
            Some("d") => sub.counters.done = value,
            Some("chan" | "channel") => {
                subs.push(SubOperation { channel: value, ..sub });
                sub.counters = Counters::default();
                sub.letter = None;
                sub.is_ready = false;
            }
            Some(_) => {}
        }
    }
    subs
}

fn direction(word: &str) -> &'static str {
    if word.starts_with(['S', 's']) { "send" } else { "receive" }
}

fn number(groups: &Captures, group: usize) -> Option<i64> {
    unsigned(groups.get(group)?.as_str())
}

fn letter(groups: &Captures, group: usize) -> Option<u8> {
    groups.get(group)?.as_str().bytes().next()
}
