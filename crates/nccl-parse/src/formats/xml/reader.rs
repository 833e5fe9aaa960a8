//! Tells NCCL's XML from any other, and reads a file of it.

use std::borrow::Cow;

use memchr::memmem::find;
use nccl_analysis::topology::Element;

use super::tree::{self, MALFORMED_XML, Tree};
use super::{graphs, system};
use crate::format::{Claim, Kind, Output};
use crate::input::{CHUNK_BYTES, Input};
use crate::text::decode::to_text;
use crate::text::fault::Fault;
use crate::wrappers;

/// The largest machines need some hundred kilobytes.
const MOST_BYTES: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// What `NCCL_TOPO_DUMP_FILE` writes and `NCCL_TOPO_FILE` reads.
    Topology,
    /// The same for graphs.
    Graphs,
}

pub(crate) fn read(input: &mut Input, output: &mut Output) -> Claim {
    // A pasted document comes behind an empty line for each line above it.
    let is_blank = input.head().trim_ascii().is_empty();
    if !may_open_root(if is_blank { input.peek(2 * CHUNK_BYTES) } else { input.head() }) {
        return Claim::Declined;
    }
    let bytes = input.peek(MOST_BYTES);
    // A long comment may have hidden from the head that no XML follows it, as in a saved issue.
    if !may_open_root(bytes) {
        return Claim::Declined;
    }
    let text = to_text(bytes);
    let mut tree = tree::parse(&text);
    let Some(content) = content_of(&tree.root) else { return Claim::Declined };
    if bytes.len() == MOST_BYTES {
        let line = tree.fault.as_ref().map_or(1, |fault| fault.line);
        tree.fault = Some(Fault { line, reason: format!("the file is over {MOST_BYTES} bytes") });
    }
    match content {
        Content::Topology => {
            output.kind = Some(Kind::new("topology_xml"));
            system::write(&tree, output.sink);
        }
        Content::Graphs => {
            output.kind = Some(Kind::new("graph_xml"));
            graphs::write(&tree, output);
        }
    }
    if let Some(fault) = &tree.fault {
        output.problems.add_fault(MALFORMED_XML, fault);
    }
    for (line, reason) in tree.root.non_numbers() {
        output.problems.add(MALFORMED_XML, Some(line), || {
            format!("{reason}; it is null here, and NCCL would read only its leading digits")
        });
    }
    Claim::Taken
}

/// Whether one of NCCL's roots comes first, or may yet come: a licence can be longer than `start`.
fn may_open_root(mut start: &[u8]) -> bool {
    loop {
        start = start.trim_ascii_start();
        let closing: &[u8] = if start.starts_with(b"<!--") {
            b"-->"
        } else if start.starts_with(b"<?xml") {
            b"?>"
        } else if start.starts_with(b"<!DOCTYPE") {
            return find(start, b"<system").is_some();
        } else {
            return start.starts_with(b"<system") || start.starts_with(b"<graphs");
        };
        let Some(position) = find(start, closing) else { return true };
        start = &start[position + closing.len()..];
    }
}

/// Other programs have a `system` or `graphs` too, so the children must be NCCL's.
fn content_of(root: &Element) -> Option<Content> {
    let is_bare = root.children.is_empty() && matches!(root.get("version"), Some("1" | "2"));
    let has = |name, attribute| root.all(name).any(|child| child.get(attribute).is_some());
    match &*root.name {
        "system" if is_bare || has("cpu", "numaid") => Some(Content::Topology),
        "graphs" if is_bare || has("graph", "pattern") => Some(Content::Graphs),
        _ => None,
    }
}

/// Why a text is no whole topology.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopologyError {
    /// It begins as one, but breaks off.
    #[error("line {line}: {reason}")]
    Malformed {
        /// Where, counted from 1.
        line: i64,
        /// What is wrong there.
        reason: String,
    },
    /// It is NCCL's other kind of XML.
    #[error("expected a topology, found a graph file")]
    GraphFile,
    /// It is something else.
    #[error("expected NCCL's topology XML: a <system> of <cpu> elements")]
    Unrecognised,
}

/// The `system` element of a whole topology, which may be pasted or wrapped.
///
/// # Errors
///
/// If the text is no topology, or a damaged one. A part of a topology is never returned, because it
/// would pass for a smaller machine.
pub fn topology(text: &str) -> Result<Element<'_>, TopologyError> {
    // This text may not have come through `decode`.
    let text = text.trim_start_matches('\u{feff}');
    if may_open_root(text.as_bytes()) {
        return bare_topology(text);
    }
    match wrappers::topologies(text).as_slice() {
        [] => bare_topology(text),
        [only] => bare_topology(only).map(owned),
        [_, second, ..] => Err(TopologyError::Malformed {
            line: second.bytes().take_while(|&byte| byte == b'\n').count() as i64 + 1,
            reason: "a second topology starts here; keep one in each file".to_owned(),
        }),
    }
}

/// A copy that outlives the text it was read from.
fn owned(element: Element) -> Element<'static> {
    let text = |text: Cow<str>| Cow::Owned(text.into_owned());
    let attributes = element.attributes.into_iter();
    Element {
        name: text(element.name),
        attributes: attributes.map(|(name, value)| (text(name), text(value))).collect(),
        children: element.children.into_iter().map(owned).collect(),
        line: element.line,
    }
}

fn bare_topology(text: &str) -> Result<Element<'_>, TopologyError> {
    let Tree { root, fault } = tree::parse(text);
    match (content_of(&root), fault) {
        (Some(Content::Topology), None) => Ok(root),
        (_, Some(Fault { line, reason })) if root.name == "system" => {
            Err(TopologyError::Malformed { line, reason })
        }
        (Some(_), _) => Err(TopologyError::GraphFile),
        (None, _) => Err(TopologyError::Unrecognised),
    }
}
