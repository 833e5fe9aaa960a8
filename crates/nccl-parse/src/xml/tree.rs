//! Reads ordinary XML, and the malformed kinds that NCCL accepts or writes.
//!
//! Values stay verbatim and a DOCTYPE is skipped, so no entity is ever expanded or fetched.

use std::borrow::Cow;

use nccl_analysis::topology::Element;
use quick_xml::Reader;
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesStart, Event};

/// Real files are under ten deep. This bounds every walk's recursion.
const MOST_DEPTH: usize = 64;
/// NCCL's largest systems have some thousands.
const MOST_ELEMENTS: usize = 1 << 16;
/// NCCL allows 16.
const MOST_ATTRIBUTES: usize = 256;

pub(super) struct Tree<'a> {
    /// What came before the fault, with open elements closed.
    pub root: Element<'a>,
    pub fault: Option<(i64, String)>,
}

pub(super) fn parse(text: &str) -> Tree<'_> {
    let text = text.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(text);
    reader.config_mut().allow_dangling_amp = true;
    // The document, and each open element.
    let mut open = vec![Element::default()];
    let (mut line, mut counted, mut elements) = (1, 0, 0);
    let fault = loop {
        let at = (reader.buffer_position() as usize).clamp(counted, text.len());
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..at]).count() as i64;
        counted = at;
        let (tag, empty) = match reader.read_event() {
            Ok(Event::Start(tag)) => (tag, false),
            Ok(Event::Empty(tag)) => (tag, true),
            Ok(Event::End(_)) => {
                close(&mut open);
                continue;
            }
            Ok(Event::Eof) => {
                break open
                    .get(1)
                    .and(open.last())
                    .map(|e| format!("the file ends within <{}>", e.name));
            }
            Ok(_) => continue,
            Err(error) => break Some(error.to_string()),
        };
        elements += 1;
        if elements > MOST_ELEMENTS {
            break Some(format!("there are more than {MOST_ELEMENTS} elements"));
        } else if open.len() > MOST_DEPTH {
            break Some(format!("elements are nested more than {MOST_DEPTH} deep"));
        } else if let [document] = &open[..]
            && let Some(root) = document.children.first()
        {
            break Some(format!(
                "a second document follows </{}>; keep one in each file",
                root.name
            ));
        }
        match element(text, at, &tag, line) {
            Ok(element) => open.push(element),
            Err(reason) => break Some(reason),
        }
        if empty {
            close(&mut open);
        }
    };
    while open.len() > 1 {
        close(&mut open);
    }
    let root = open.pop().and_then(|mut document| document.children.pop()).unwrap_or_default();
    Tree { root, fault: fault.map(|reason| (line, reason)) }
}

fn close(open: &mut Vec<Element>) {
    if let [.., parent, element] = &mut open[..] {
        parent.children.push(std::mem::take(element));
        open.pop();
    }
}

/// `at` is where the tag's `<` stands. Its parts are borrowed from the text, not from the event.
fn element<'a>(
    text: &'a str,
    at: usize,
    tag: &BytesStart,
    line: i64,
) -> Result<Element<'a>, String> {
    let unreadable = || "a tag cannot be read".to_owned();
    let content = text.get(at + 1..at + 1 + tag.len()).ok_or_else(unreadable)?;
    let name = content.get(..tag.name().as_ref().len()).ok_or_else(unreadable)?;
    // NCCL writes this after it has loaded a tag that ends in ` />`.
    let content = content.trim_ascii_end().strip_suffix(" =\"\"").unwrap_or(content);
    let within = |part: &[u8]| {
        let start = part.as_ptr().addr().checked_sub(content.as_ptr().addr())?;
        content.get(start..start + part.len()).map(Cow::Borrowed)
    };
    let mut element = Element {
        name: name.into(),
        attributes: Vec::with_capacity(8),
        children: Vec::new(),
        line,
    };
    for attribute in Attributes::new(content, name.len()).with_checks(false) {
        let attribute = attribute.map_err(|error| format!("in <{name}>, {error}"))?;
        let (key, value) =
            within(attribute.key.as_ref()).zip(within(&attribute.value)).ok_or_else(unreadable)?;
        if element.attributes.len() == MOST_ATTRIBUTES {
            return Err(format!("<{name}> has more than {MOST_ATTRIBUTES} attributes"));
        } else if element.get(&key).is_none() {
            element.attributes.push((key, value));
        }
    }
    Ok(element)
}
