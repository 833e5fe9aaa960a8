//! An XML element, with values as NCCL reads them.

use std::borrow::Cow;
use std::fmt;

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
    pub(crate) fn set(&mut self, name: &'static str, value: impl ToString) {
        match self.attributes.iter_mut().find(|(key, _)| key == name) {
            Some((_, old)) => *old = value.to_string().into(),
            None => self.attributes.push((name.into(), value.to_string().into())),
        }
    }

    /// The children with this name.
    pub fn all<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Element<'a>> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// Whether it is a link between GPUs, in NVIDIA's or AMD's spelling.
    pub(crate) fn is_gpu_link(&self) -> bool {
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
        let names: &[&str] = match &*self.name {
            "pci" => &["link_width"],
            "net" => &["speed"],
            "nvlink" | "xgmi" => &["count"],
            "c2c" => &["count", "bw"],
            "system" | "cpu" | "gpu" | "nic" => &[],
            _ => return Vec::new(),
        };
        let own = names.iter().filter_map(|name| {
            let value =
                self.get(name).filter(|value| !value.is_empty() && c_integer(value).is_none())?;
            let value: String = value.chars().take(40).collect();
            Some((
                self.line,
                format!("<{}> has {name}={value:?}, which is no whole number", self.name),
            ))
        });
        let mut found: Vec<_> = own.collect();
        self.children.iter().for_each(|child| found.append(&mut child.non_numbers()));
        found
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
        self.children.iter().try_for_each(|child| child.write(f, indent + 2))?;
        writeln!(f, "{:indent$}</{}>", "", self.name)
    }
}

/// Writes the dialect that NCCL loads: no declaration, no tabs, and a tag on one line.
impl fmt::Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, 0)
    }
}

/// `0x` opens a hexadecimal number and `0` an octal one. Hashes keep their bits.
pub(super) fn c_integer(text: &str) -> Option<i64> {
    let text = text.trim_ascii();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    Some((u64::from_str_radix(digits, radix).ok()? as i64).wrapping_mul(sign))
}

/// `0000:1a:00.0` is 0x1a000.
pub(super) fn bus_number(text: &str) -> Option<i64> {
    let mut digits = text.trim_ascii().chars().filter(|c| !matches!(c, ':' | '.')).peekable();
    digits.peek()?;
    digits.try_fold(0_i64, |number, c| Some(number.checked_mul(16)? + i64::from(c.to_digit(16)?)))
}

/// The number in `16.0 GT/s PCIe`.
pub(super) fn transfer_rate(link_speed: &str) -> Option<f64> {
    link_speed.split_once("GT/s")?.0.trim_ascii().parse().ok()
}
