//! Path lines: `GPU/0-1a000 :GPU/0-1a000 (0/5000.0/LOC) CPU/0-0 (2/12.0/PHB) …`
//!
//! Each *entry* after the colon is a path from the node before it. Every rank of a host prints the
//! same lines, so `paths` gets each distinct entry once.

use std::collections::{HashMap, HashSet};

use nccl_analysis::topology::Node;
use xxhash_rust::xxh3::xxh3_128;

use super::message::{CUT_LOG_LINE, HostLaunch, Message};
use crate::format::Output;
use crate::formats::log::source::row;
use crate::table::{PathRow, Table};
use crate::text::number::{float, unsigned};

#[derive(Default)]
pub(super) struct Paths {
    /// For the hash of each line so far, whether it ended within an entry.
    is_broken: HashMap<(HostLaunch, u128), bool>,
    written: HashSet<WrittenPath>,
}

#[derive(PartialEq, Eq, Hash)]
struct WrittenPath {
    host_launch: HostLaunch,
    source: Node,
    target: Node,
    hops: i64,
    gbs_bits: u64,
    kind: String,
}

/// Whether the word looks like a node's name: three letters, a slash and a hexadecimal id.
#[inline]
pub(super) fn is_node(word: &str) -> bool {
    matches!(word.as_bytes(), [_, _, _, b'/', digit, ..] if digit.is_ascii_hexdigit())
}

impl Paths {
    pub fn read(&mut self, message: &Message, output: &mut Output) {
        let Some((source, entries)) = message.text.split_once(" :") else { return };
        let Some(source) = Node::parse(source) else { return };
        let key = (message.host_launch(), xxh3_128(message.text.as_bytes()));
        let is_broken = self.is_broken.get(&key).copied().unwrap_or_else(|| {
            let mut rest = entries.trim_start();
            while let Some((entry, after)) = Entry::parse(rest) {
                self.write(source, entry, message, output);
                rest = after.trim_start();
            }
            let is_broken = !rest.is_empty();
            self.is_broken.insert(key, is_broken);
            is_broken
        });
        if is_broken || message.is_cut {
            output.problems.add(CUT_LOG_LINE, Some(message.source.line), || {
                format!(
                    "the paths from {source} end early: NCCL cuts lines at 1 KiB, and writers can \
                     interleave; its whole entries are kept"
                )
            });
        }
    }

    fn write(&mut self, source: Node, entry: Entry, message: &Message, output: &mut Output) {
        if !output.sink.wants(Table::Paths) {
            return;
        }
        let Entry { target, hops, gbs, kind } = entry;
        let is_new = self.written.insert(WrittenPath {
            host_launch: message.host_launch(),
            source,
            target,
            hops,
            gbs_bits: gbs.to_bits(),
            kind: kind.to_owned(),
        });
        if !is_new {
            return;
        }
        let source = source.to_string();
        let target = target.to_string();
        output.sink.push(row!(PathRow from message.source;
            source: Some(&source),
            target: Some(&target),
            hops: Some(hops),
            bandwidth_gbs: Some(gbs),
            path_type: Some(kind),
        ));
    }
}

struct Entry<'a> {
    target: Node,
    hops: i64,
    gbs: f64,
    kind: &'a str,
}

impl<'a> Entry<'a> {
    /// The first entry, and the text after it.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (target, rest) = text.split_once(" (")?;
        let (inside, rest) = rest.split_once(')')?;
        let mut parts = inside.splitn(3, '/');
        let entry = Self {
            target: Node::parse(target)?,
            hops: unsigned(parts.next()?)?,
            gbs: float(parts.next()?)?,
            kind: path_type(parts.next()?)?,
        };
        Some((entry, rest))
    }
}

/// Such as `NVL`. NCCL 2.5 prints numbers.
pub(super) fn path_type(word: &str) -> Option<&str> {
    if let Some(number) = unsigned(word) {
        return ["LOC", "NVL", "PCI", "QPI", "NET"].get(number as usize).copied();
    }
    let is_name =
        matches!(word.len(), 3 | 4) && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_name.then_some(word)
}
