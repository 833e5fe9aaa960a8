//! One line of a proxy dump, in each of the forms that NCCL and RCCL have printed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::logs::pattern;
use crate::text::number::unsigned;

/// NCCL's limit on the steps that are posted and not done.
const WINDOW: i64 = 8;

/// A sub-operation: one channel's traffic with one peer.
#[derive(Clone, Copy, Default)]
pub(super) struct Sub {
    pub op_count: Option<i64>,
    pub rank: Option<i64>,
    pub kind: Option<&'static str>,
    pub direction: Option<&'static str>,
    pub peer: Option<i64>,
    pub channel: Option<i64>,
    /// Its steps, and how many are posted, received, transmitted and done.
    pub counters: [Option<i64>; 5],
    letter: Option<u8>,
    ready: bool,
}

impl Sub {
    pub fn state(&self) -> Option<&'static str> {
        if self.ready {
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
        let [Some(steps), Some(p), Some(r), Some(t), Some(d)] = self.counters else { return None };
        Some(match self.direction? {
            _ if p < steps && p < d + WINDOW => b'I',
            "send" if t < p => b'G',
            "send" if d < t => b'S',
            "receive" if r < p => b'R',
            "receive" if t < r => b'F',
            "receive" if d < t => b'G',
            _ => b'D',
        })
    }
}

fn number(found: &Captures, group: usize) -> Option<i64> {
    unsigned(found.get(group)?.as_str())
}

fn letter(found: &Captures, group: usize) -> Option<u8> {
    found.get(group)?.as_str().bytes().next()
}

/// The operation count in `[POOL-INDEX|OPCOUNT| `, and what follows.
pub(super) fn heading(text: &str) -> Option<(i64, &str)> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[-?[0-9]+-[0-9]+\|([0-9]+)\| ?"));
    let found = text.contains('|').then(|| HEADING.captures(text))??;
    Some((number(&found, 1)?, &text[found.get(0)?.end()..]))
}

/// `in_dump` admits the forms that would be too easily mistaken elsewhere.
pub(super) fn subs(text: &str, in_dump: bool) -> Vec<Sub> {
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(Coll(?:->)?|coll:[^\[]*\[)?(Send|SEND|Recv|RECV)?(?:([IGSRFD])\b)?")
    });
    static STOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r" (-?[0-9]+)([A-Z])? ?/([0-9]+)\b"));
    static PROPOSED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(send|recv) channel \w+/([0-9]+): ([0-9]+) (?:<-|->) ([0-9]+)(?: / status ([A-Z]))?",
        )
    });
    static EARLY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\[[0-9]+(?:\(([0-9]+)/[0-9]+\))?\](?:--[A-Z])?->"));
    let way = |word: &str| if word.starts_with(['S', 's']) { "send" } else { "receive" };
    let (mut common, body) = (Sub::default(), heading(text).map(|(_, body)| body));
    if let Some((body, kind)) = body.and_then(|body| Some((body, KIND.captures(body)?))) {
        common.direction = kind.get(2).map(|word| way(word.as_str()));
        common.kind = kind.get(1).map(|_| "collective").or(common.direction.map(|_| "p2p"));
        if body.contains("peer:") {
            return labelled(Sub { letter: letter(&kind, 3), ..common }, body);
        } else if !body.contains(" channel ") {
            let sub = |found: Captures| Sub {
                peer: number(&found, 1),
                letter: letter(&found, 2),
                channel: number(&found, 3),
                ..common
            };
            return STOCK.captures_iter(body).filter(|_| common.kind.is_some()).map(sub).collect();
        }
    } else if !in_dump {
        return Vec::new();
    }
    let proposed = PROPOSED.captures_iter(text).map(|found| Sub {
        direction: Some(way(&found[1])),
        channel: number(&found, 2),
        rank: number(&found, 3),
        peer: number(&found, 4),
        letter: letter(&found, 5),
        ..common
    });
    let early =
        EARLY.captures_iter(text).map(|found| Sub { op_count: number(&found, 1), ..common });
    proposed.chain(early).collect()
}

/// RCCL's form, where each sub-operation is a run of `key:value` that ends with its channel.
fn labelled(mut sub: Sub, body: &str) -> Vec<Sub> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\b([A-Za-z]+):(-?[0-9]+)|\[(R)\]|\b([IGSRFD]) +peer:(-?[0-9]+)")
    });
    let mut all = Vec::new();
    for found in PART.captures_iter(body) {
        let value = number(&found, 2);
        match found.get(1).map_or("", |key| key.as_str()) {
            "" if found.get(3).is_some() => sub.ready = true,
            "" => (sub.letter, sub.peer) = (letter(&found, 4), number(&found, 5)),
            "myrank" => sub.rank = value,
            "peer" => sub.peer = value,
            "chan" | "channel" => {
                all.push(Sub { channel: value, ..sub });
                (sub.counters, sub.letter, sub.ready) = Default::default();
            }
            key => {
                let counter = ["ns", "p", "r", "t", "d"].iter().position(|&name| name == key);
                counter.into_iter().for_each(|index| sub.counters[index] = value);
            }
        }
    }
    all
}
