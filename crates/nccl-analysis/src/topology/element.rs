//! The tree of a topology's XML, and how it is written back.
//!
//! Parsing is not here: a reader fills in the public fields, and may borrow them from its text.

use std::borrow::Cow;
use std::fmt;

use super::values::{bus_number, c_integer};

/// The most characters of a value that a message quotes.
const MOST_QUOTED: usize = 40;

/// An element and all within it. Values are verbatim: NCCL decodes no entities.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element<'a> {
    /// The tag's name.
    pub name: Cow<'a, str>,
    /// Names and values, in the file's order.
    pub attributes: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// In the file's order.
    pub children: Vec<Element<'a>>,
    /// Where its tag starts, counted from 1.
    pub line: i64,
}

impl<'a> Element<'a> {
    /// An attribute's value. Of two with one name, the first counts.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_ref())
    }

    /// An attribute as an integer in C's notation.
    pub fn int(&self, name: &str) -> Option<i64> {
        c_integer(self.get(name)?)
    }

    /// Changes an attribute, or adds it.
    pub(super) fn set(&mut self, name: &'static str, value: impl ToString) {
        match self.attributes.iter_mut().find(|(key, _)| key == name) {
            Some((_, old)) => *old = value.to_string().into(),
            None => self.attributes.push((name.into(), value.to_string().into())),
        }
    }

    /// The children with this name.
    pub fn all<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Element<'a>> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// Whether it has a child with this name.
    pub(super) fn holds(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    /// Whether it has a rank. NCCL leaves out a `gpu` that has none.
    pub(super) fn has_rank(&self) -> bool {
        self.get("rank").is_some()
    }

    /// Whether it is a link between GPUs, in NVIDIA's or AMD's spelling.
    pub(super) fn is_gpu_link(&self) -> bool {
        self.name == "nvlink" || self.name == "xgmi"
    }

    /// Whether it is the link of count 0 to itself that stands for none in the GPU at `bus`.
    pub(super) fn is_placeholder(&self, bus: Option<i64>) -> bool {
        self.is_gpu_link()
            && self.int("count") == Some(0)
            && bus.is_some_and(|bus| self.get("target").and_then(bus_number) == Some(bus))
    }

    /// The line and a description of each count, width or speed within it that is no number. NCCL
    /// reads only the leading digits of these, and says nothing.
    pub fn non_numbers(&self) -> Vec<(i64, String)> {
        let numeric_attributes: &[&str] = match &*self.name {
            "pci" => &["link_width"],
            "net" => &["speed"],
            "nvlink" | "xgmi" => &["count"],
            "c2c" => &["count", "bw"],
            "system" | "cpu" | "gpu" | "nic" => &[],
            // NCCL passes over an unknown element and all within it.
            _ => return Vec::new(),
        };
        let mut faults = Vec::new();
        for name in numeric_attributes {
            let value = self.get(name).unwrap_or_default();
            if !value.is_empty() && c_integer(value).is_none() {
                let tag = &self.name;
                let quoted: String = value.chars().take(MOST_QUOTED).collect();
                let fault = format!("<{tag}> has {name}={quoted:?}, which is no whole number");
                faults.push((self.line, fault));
            }
        }
        for child in &self.children {
            faults.append(&mut child.non_numbers());
        }
        faults
    }

    fn write(&self, f: &mut fmt::Formatter, indent: usize) -> fmt::Result {
        write!(f, "{:indent$}<{}", "", self.name)?;
        for (name, value) in &self.attributes {
            let quote = if value.contains('"') { '\'' } else { '"' };
            write!(f, " {name}={quote}{value}{quote}")?;
        }
        if self.children.is_empty() {
            // A blank before the slash would make NCCL see an attribute without a name.
            return writeln!(f, "/>");
        }
        writeln!(f, ">")?;
        for child in &self.children {
            child.write(f, indent + 2)?;
        }
        writeln!(f, "{:indent$}</{}>", "", self.name)
    }
}

/// Writes the dialect that NCCL loads: no declaration, no tabs, and a tag on one line.
impl fmt::Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, 0)
    }
}
