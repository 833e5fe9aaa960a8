//! The XML files that NCCL and RCCL write and load: topologies and graphs.

mod graphs;
mod system;
mod tree;

use std::io::{self, BufRead, Read};

use nccl_analysis::topology::Element;
use tree::Tree;

use crate::format::{Format, Kind, Output};
use crate::parser::HEAD_BYTES;
use crate::problem::Code;
use crate::text;

/// The largest machines need some hundred kilobytes.
const MOST_BYTES: u64 = 1 << 24;

pub(crate) const FORMAT: Format = Format { recognises, read };

/// A licence may stand before the root, and be longer than the head.
fn recognises(mut head: &[u8]) -> bool {
    loop {
        head = head.trim_ascii_start();
        let ends: [(&[u8], &[u8]); 3] =
            [(b"<!--", b"-->"), (b"<?xml", b"?>"), (b"<!DOCTYPE", b"<system")];
        let Some((start, end)) = ends.into_iter().find(|(start, _)| head.starts_with(start)) else {
            return head.starts_with(b"<system") || head.starts_with(b"<graphs");
        };
        match memchr::memmem::find(head, end) {
            _ if start == b"<!DOCTYPE" => return memchr::memmem::find(head, end).is_some(),
            Some(at) => head = &head[at + end.len()..],
            None => return true,
        }
    }
}

/// Other programs have a `system` or `graphs` too.
fn kind_of(root: &Element) -> Option<Kind> {
    let (kind, child, key) = match &*root.name {
        "system" => (Kind::TopologyXml, "cpu", "numaid"),
        "graphs" => (Kind::GraphXml, "graph", "pattern"),
        _ => return None,
    };
    let bare = root.children.is_empty() && matches!(root.get("version"), Some("1" | "2"));
    (bare || root.all(child).any(|child| child.get(key).is_some())).then_some(kind)
}

fn read(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    let mut bytes = Vec::new();
    let result = input.take(MOST_BYTES).read_to_end(&mut bytes).map(drop);
    // A long comment may have hidden from the head that no XML follows it.
    if !recognises(&bytes) {
        return result.and(read_as_log(&bytes, input, output));
    }
    let text = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
    let Tree { root, mut fault } = tree::parse(&text);
    output.kind = kind_of(&root);
    if bytes.len() as u64 == MOST_BYTES {
        fault = Some((
            fault.map_or(1, |(line, _)| line),
            format!("the file is over {MOST_BYTES} bytes"),
        ));
    }
    match output.kind {
        Some(Kind::TopologyXml) => system::write(&root, fault.is_none(), output),
        Some(_) => graphs::write(&root, fault.is_none(), output),
        None => return result.and(read_as_log(&bytes, input, output)),
    }
    if let Some((line, reason)) = fault {
        output.problems.add_fault(Code::MalformedXml, line, &reason);
    }
    for (line, fault) in root.non_numbers() {
        output.problems.add(Code::MalformedXml, Some(line), || {
            format!("{fault}; it is null here, and NCCL would read only its leading digits")
        });
    }
    result
}

/// Reads a file that only began like XML, as a saved issue does with its template's comment.
fn read_as_log(start: &[u8], rest: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    if !(text::FORMAT.recognises)(&start[..start.len().min(HEAD_BYTES)]) {
        return Ok(());
    }
    (text::FORMAT.read)(&mut start.chain(rest), output)
}

/// The `system` element of a whole topology file, or the place and nature of its fault.
pub fn topology(text: &str) -> Result<Element<'_>, String> {
    let Tree { root, fault } = tree::parse(text);
    match (kind_of(&root), fault) {
        (Some(Kind::TopologyXml), None) => Ok(root),
        (_, Some((line, reason))) if root.name == "system" => Err(format!("line {line}: {reason}")),
        (Some(_), _) => Err("expected a topology, found a graph file".to_owned()),
        (None, _) => Err("expected NCCL's topology XML: a <system> of <cpu> elements".to_owned()),
    }
}
