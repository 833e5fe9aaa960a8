//! Reads ordinary XML, and the malformed kinds that NCCL accepts or writes.
//!
//! Values stay verbatim and a DOCTYPE is skipped, so no entity is ever expanded or fetched.

use std::borrow::Cow;

use nccl_analysis::topology::Element;
use quick_xml::Reader;
use quick_xml::events::attributes::{AttrError, Attributes};
use quick_xml::events::{BytesStart, Event};

use crate::problem::Code;
use crate::text::fault::Fault;

pub(super) const MALFORMED_XML: Code = Code::warning("malformed_xml");

/// Real files are under ten deep. This bounds every walk's recursion.
const MOST_DEPTH: usize = 64;
/// NCCL's largest systems have some thousands.
const MOST_ELEMENTS: usize = 1 << 16;
/// NCCL allows 16.
const MOST_ATTRIBUTES: usize = 256;

pub(super) struct Tree<'a> {
    /// What came before the fault, with open elements closed.
    pub root: Element<'a>,
    pub fault: Option<Fault>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Syntax(#[from] quick_xml::Error),
    #[error("the file ends within <{0}>")]
    EndsWithin(String),
    #[error("there are more than {MOST_ELEMENTS} elements")]
    TooManyElements,
    #[error("elements are nested more than {MOST_DEPTH} deep")]
    TooDeep,
    #[error("a second document follows </{0}>; keep one in each file")]
    SecondDocument(String),
    #[error("a tag cannot be read")]
    UnreadableTag,
    #[error("in <{0}>, {1}")]
    BadAttribute(String, AttrError),
    #[error("<{0}> has more than {MOST_ATTRIBUTES} attributes")]
    TooManyAttributes(String),
}

pub(super) fn parse(text: &str) -> Tree<'_> {
    let mut builder =
        Builder { text, open: vec![Element::default()], elements: 0, position: 0, line: 1 };
    let error = builder.read_all().err();
    let fault = error.map(|error| Fault { line: builder.line, reason: error.to_string() });
    Tree { root: builder.into_root(), fault }
}

struct Builder<'a> {
    text: &'a str,
    /// The document, and then each open element.
    open: Vec<Element<'a>>,
    elements: usize,
    /// Where the present tag or text starts, and on which line.
    position: usize,
    line: i64,
}

impl<'a> Builder<'a> {
    fn read_all(&mut self) -> Result<(), Error> {
        let mut reader = Reader::from_str(self.text);
        reader.config_mut().allow_dangling_amp = true;
        loop {
            self.advance_to(reader.buffer_position() as usize);
            match reader.read_event()? {
                Event::Start(tag) => self.open_element(&tag)?,
                Event::Empty(tag) => {
                    self.open_element(&tag)?;
                    self.close_element();
                }
                Event::End(_) => self.close_element(),
                Event::Eof => break,
                _ => {}
            }
        }
        match &self.open[..] {
            [_document, .., innermost] => Err(Error::EndsWithin(innermost.name.to_string())),
            _ => Ok(()),
        }
    }

    fn advance_to(&mut self, position: usize) {
        let position = position.clamp(self.position, self.text.len());
        let passed = &self.text.as_bytes()[self.position..position];
        self.line += memchr::memchr_iter(b'\n', passed).count() as i64;
        self.position = position;
    }

    fn open_element(&mut self, tag: &BytesStart) -> Result<(), Error> {
        self.elements += 1;
        if self.elements > MOST_ELEMENTS {
            return Err(Error::TooManyElements);
        }
        if self.open.len() > MOST_DEPTH {
            return Err(Error::TooDeep);
        }
        if let [document] = &self.open[..]
            && let Some(root) = document.children.first()
        {
            return Err(Error::SecondDocument(root.name.to_string()));
        }
        let element = self.element(tag)?;
        self.open.push(element);
        Ok(())
    }

    fn close_element(&mut self) {
        if let [.., parent, element] = &mut self.open[..] {
            parent.children.push(std::mem::take(element));
            self.open.pop();
        }
    }

    /// The element that `tag` opens. Its parts are borrowed from the text, which outlives the tag.
    fn element(&self, tag: &BytesStart) -> Result<Element<'a>, Error> {
        let start = self.position + "<".len();
        let Some(content) = self.text.get(start..start + tag.len()) else {
            return Err(Error::UnreadableTag);
        };
        let Some(name) = content.get(..tag.name().as_ref().len()) else {
            return Err(Error::UnreadableTag);
        };
        // NCCL writes this after it has loaded a tag that ends in ` />`.
        let content = content.trim_ascii_end().strip_suffix(" =\"\"").unwrap_or(content);
        let mut element = Element {
            name: name.into(),
            attributes: Vec::with_capacity(8),
            children: Vec::new(),
            line: self.line,
        };
        for attribute in Attributes::new(content, name.len()).with_checks(false) {
            let attribute = attribute.map_err(|error| Error::BadAttribute(name.into(), error))?;
            let key = part_of(content, attribute.key.as_ref());
            let value = part_of(content, &attribute.value);
            let Some((key, value)) = key.zip(value) else { return Err(Error::UnreadableTag) };
            if element.attributes.len() == MOST_ATTRIBUTES {
                return Err(Error::TooManyAttributes(name.into()));
            }
            // Of a repeated attribute, the first counts.
            if element.get(key).is_none() {
                element.attributes.push((Cow::Borrowed(key), Cow::Borrowed(value)));
            }
        }
        Ok(element)
    }

    fn into_root(mut self) -> Element<'a> {
        while self.open.len() > 1 {
            self.close_element();
        }
        self.open.pop().and_then(|mut document| document.children.pop()).unwrap_or_default()
    }
}

/// `bytes` as text, given that they lie within `whole`.
fn part_of<'a>(whole: &'a str, bytes: &[u8]) -> Option<&'a str> {
    let start = bytes.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    whole.get(start..start + bytes.len())
}
