//! Path lines: `GPU/0-1a000 :GPU/0-1a000 (0/5000.0/LOC) CPU/0-0 (2/12.0/PHB) …`

use std::collections::{HashMap, HashSet};

use nccl_analysis::topology::Node;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Message, row};
use crate::format::Output;
use crate::problem::Code;
use crate::table::{PathRow, Table};
use crate::text::number::{float, unsigned};

/// A host and a launch.
type Scope = (usize, Option<i64>);

#[derive(Default)]
pub(super) struct Paths {
    /// Every rank prints the same lines. For the hash of each, whether it ended within an entry.
    lines: HashMap<(Scope, u128), bool>,
    entries: HashSet<(Scope, Node, Node, i64, u64, String)>,
}

impl Paths {
    pub fn read(&mut self, message: Message, output: &mut Output) {
        let Some((source, entries)) = message.text.split_once(" :") else { return };
        let Some(source) = Node::parse(source) else { return };
        let scope = (message.host_run, message.source.test);
        let key = (scope, xxh3_128_with_seed(message.text.as_bytes(), 0));
        let broken = self.lines.get(&key).copied().unwrap_or_else(|| {
            let mut rest = entries.trim_start();
            while let Some((entry, after)) = Entry::parse(rest) {
                self.write(source, entry, message, output);
                rest = after.trim_start();
            }
            *self.lines.entry(key).or_insert(!rest.is_empty())
        });
        if broken || message.cut {
            output.problems.add(Code::CutLogLine, Some(message.source.line), || {
                format!(
                    "the paths from {source} end early: NCCL cuts lines at 1 KiB, and writers can \
                     interleave; its whole entries are kept"
                )
            });
        }
    }

    fn write(&mut self, source: Node, entry: Entry, message: Message, output: &mut Output) {
        let Entry { target, hops, gbs, kind } = entry;
        let scope = (message.host_run, message.source.test);
        if output.sink.wants(Table::Paths)
            && self.entries.insert((scope, source, target, hops, gbs.to_bits(), kind.to_owned()))
        {
            let (source, target) = (source.to_string(), target.to_string());
            output.sink.push(row!(PathRow from message.source;
                source: Some(&source),
                target: Some(&target),
                hops: Some(hops),
                bandwidth_gbs: Some(gbs),
                path_type: Some(kind),
            ));
        }
    }
}

struct Entry<'a> {
    target: Node,
    hops: i64,
    gbs: f64,
    kind: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (target, rest) = text.split_once(" (")?;
        let (inside, rest) = rest.split_once(')')?;
        let mut parts = inside.splitn(3, '/');
        let (hops, gbs) = (unsigned(parts.next()?)?, float(parts.next()?)?);
        Some((
            Self { target: Node::parse(target)?, hops, gbs, kind: path_type(parts.next()?)? },
            rest,
        ))
    }
}

/// NCCL 2.5 prints numbers.
pub(super) fn path_type(word: &str) -> Option<&str> {
    match unsigned(word) {
        Some(number) => ["LOC", "NVL", "PCI", "QPI", "NET"].get(number as usize).copied(),
        None => (matches!(word.len(), 3 | 4) && word.bytes().all(|b| b.is_ascii_alphanumeric()))
            .then_some(word),
    }
}
