//! A dump's values, as plain data in three flat lists.
//!
//! A [`Value`] only points at its text or items, so what a pickle shares stays shared. Walking could
//! still take a small file through the same values without end. So each look at a text or a
//! container is paid from an *allowance*, in proportion to the file's size.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Index;

use strum::EnumCount;

use super::key::Key;

pub(super) const MOST_VALUES: usize = 1 << 25;
/// Reading a real dump takes about two looks for each of its bytes.
const LOOKS_PER_BYTE: usize = 16;
const LEAST_ALLOWANCE: usize = 1 << 24;

/// Every payload is one whole word, which lets a value travel in two registers.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Null,
    True,
    False,
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    Text(usize),
    /// Also a tuple.
    List(usize),
    /// Its items are keys and values in turn.
    Dict(usize),
}

/// What could be read of a file.
pub(super) struct Parsed<'a> {
    pub tree: Tree<'a>,
    /// After a stop, the root and a dictionary's direct children hold what was whole in them.
    pub root: Value,
    pub stop: Option<Stop>,
}

/// Why a file was not read to its end.
pub(super) enum Stop {
    Broken(String),
    AsksForCode { offset: usize },
    OverLimit,
}

struct Text<'a> {
    text: Cow<'a, str>,
    /// Found once, since a pickle uses the same text in every entry.
    key: Option<Key>,
}

/// Where a container's items lie. [`MOST_VALUES`] keeps these numbers small.
#[derive(Clone, Copy, Default)]
struct Container {
    start: u32,
    length: u32,
    capacity: u32,
}

pub(super) struct Tree<'a> {
    texts: Vec<Text<'a>>,
    containers: Vec<Container>,
    items: Vec<Value>,
    full_allowance: usize,
    allowance: Cell<usize>,
}

/// A dictionary's values by key. An absent one is null.
pub(super) struct Fields([Value; Key::COUNT]);

impl Index<Key> for Fields {
    type Output = Value;

    fn index(&self, key: Key) -> &Value {
        &self.0[key as usize]
    }
}

impl Fields {
    pub fn has(&self, key: Key) -> bool {
        !matches!(self[key], Value::Null)
    }
}

impl<'a> Tree<'a> {
    pub fn for_file(bytes: &[u8]) -> Self {
        let full_allowance = bytes.len().saturating_mul(LOOKS_PER_BYTE).max(LEAST_ALLOWANCE);
        // Enough for a pickle of the usual length, which then is never copied to grow.
        let expected_items = (bytes.len() / 2).min(1 << 20);
        Self {
            texts: Vec::new(),
            containers: Vec::with_capacity(expected_items / 4),
            items: Vec::with_capacity(expected_items),
            full_allowance,
            allowance: Cell::new(full_allowance),
        }
    }

    /// How many values it holds, to be kept under [`MOST_VALUES`].
    pub fn size(&self) -> usize {
        self.texts.len() + self.containers.len() + self.items.len()
    }

    pub fn text_count(&self) -> usize {
        self.texts.len()
    }

    pub fn add_text(&mut self, text: Cow<'a, str>) -> Value {
        self.texts.push(Text { key: text.parse().ok(), text });
        Value::Text(self.texts.len() - 1)
    }

    /// The number of a new, empty list or dictionary.
    #[inline]
    pub fn add_container(&mut self) -> usize {
        self.containers.push(Container::default());
        self.containers.len() - 1
    }

    #[inline]
    pub fn extend(&mut self, container: usize, more: &[Value]) {
        if self.containers[container].length > 0 {
            return self.extend_again(container, more);
        }
        let length = more.len() as u32;
        let start = self.items.len() as u32;
        self.containers[container] = Container { start, length, capacity: length };
        match more {
            // The commonest case, which is not worth a call to copy memory.
            &[item] => self.items.push(item),
            _ => self.items.extend_from_slice(more),
        }
    }

    /// Python's writer fills a container in steps. It moves to twice the room when it is full.
    #[cold]
    fn extend_again(&mut self, container: usize, more: &[Value]) {
        let container = &mut self.containers[container];
        let old_length = container.length as usize;
        let new_length = old_length + more.len();
        if new_length > container.capacity as usize {
            let old_start = container.start as usize;
            let new_start = self.items.len();
            self.items.extend_from_within(old_start..old_start + old_length);
            self.items.resize(new_start + 2 * new_length, Value::Null);
            container.start = new_start as u32;
            container.capacity = 2 * new_length as u32;
        }
        let start = container.start as usize;
        self.items[start + old_length..start + new_length].copy_from_slice(more);
        container.length = new_length as u32;
    }

    /// Whether the allowance is spent. From then on, every text and container reads as absent.
    pub fn is_exhausted(&self) -> bool {
        self.allowance.get() == 0
    }

    /// For a second walk over values that the allowance has covered once.
    pub fn renew_allowance(&self) {
        self.allowance.set(self.full_allowance);
    }

    #[inline]
    fn pay(&self, looks: usize) -> bool {
        self.allowance.set(self.allowance.get().saturating_sub(looks));
        !self.is_exhausted()
    }

    #[inline]
    fn contents(&self, container: usize) -> &[Value] {
        let Container { start, length, .. } = self.containers[container];
        if self.pay(length as usize) {
            &self.items[start as usize..][..length as usize]
        } else {
            &[]
        }
    }

    /// The items of a list. Any other value has none.
    #[inline]
    pub fn items(&self, list: Value) -> &[Value] {
        match list {
            Value::List(container) => self.contents(container),
            _ => &[],
        }
    }

    /// The keys and values of a dictionary. Any other value has none.
    #[inline]
    pub fn pairs(&self, dict: Value) -> &[[Value; 2]] {
        match dict {
            Value::Dict(container) => self.contents(container).as_chunks().0,
            _ => &[],
        }
    }

    #[inline]
    pub fn key(&self, value: Value) -> Option<Key> {
        match value {
            Value::Text(number) => self.texts[number].key,
            _ => None,
        }
    }

    #[inline]
    pub fn fields(&self, dict: Value) -> Fields {
        let mut fields = Fields([Value::Null; Key::COUNT]);
        for &[key, value] in self.pairs(dict) {
            if let Some(key) = self.key(key) {
                fields.0[key as usize] = value;
            }
        }
        fields
    }

    #[inline]
    pub fn text(&self, value: Value) -> Option<&str> {
        let Value::Text(number) = value else { return None };
        let text: &str = &self.texts[number].text;
        self.pay(text.len()).then_some(text)
    }

    /// An integer, also where JSON has it as text or with a zero fraction.
    #[inline]
    pub fn integer(&self, value: Value) -> Option<i64> {
        match value {
            Value::Int(integer) => Some(integer),
            Value::Null => None,
            _ => self.integer_in_other_form(value),
        }
    }

    fn integer_in_other_form(&self, value: Value) -> Option<i64> {
        if let Some(text) = self.text(value) {
            return text.trim().parse().ok();
        }
        let number = self.float(value)?;
        (number.fract() == 0.0 && number.abs() < 9e18).then_some(number as i64)
    }

    #[inline]
    pub fn float(&self, value: Value) -> Option<f64> {
        match value {
            Value::Float(bits) => Some(f64::from_bits(bits)),
            Value::Int(integer) => Some(integer as f64),
            _ => self.text(value)?.trim().parse().ok(),
        }
    }

    #[inline]
    pub fn boolean(&self, value: Value) -> Option<bool> {
        match value {
            Value::True => Some(true),
            Value::False => Some(false),
            _ => self.text(value)?.parse().ok(),
        }
    }
}
