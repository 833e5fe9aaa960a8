//! Reads the JSON form into the same tree as a pickle. serde_json does the parsing.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::tree::{MOST_VALUES, Parsed, Stop, Tree, Value};

/// PyTorch sorts them, but a tool that rewrites the file may put any first.
const TOP_KEYS: [&str; 7] = [
    "\"comm_lib_version\"",
    "\"entries\"",
    "\"nccl_comm_state\"",
    "\"nccl_version\"",
    "\"pg_config\"",
    "\"pg_status\"",
    "\"version\"",
];

/// Whether it opens with one of a dump's keys, or is a list of objects.
pub(super) fn may_open_dump(head: &[u8]) -> bool {
    let Some((opener, body)) = head.trim_ascii_start().split_first() else { return false };
    let body = body.trim_ascii_start();
    match opener {
        b'{' => TOP_KEYS.iter().any(|key| body.starts_with(key.as_bytes())),
        b'[' => body.starts_with(b"{"),
        _ => false,
    }
}

pub(super) fn parse(bytes: &[u8]) -> Parsed<'_> {
    let mut builder = Builder { tree: Tree::for_file(bytes), stack: Vec::new() };
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    let root = Next { builder: &mut builder, place: Place::Root };
    let error = root.deserialize(&mut deserializer).and_then(|()| deserializer.end()).err();
    let stop = error.map(|error| {
        if builder.is_full() {
            Stop::OverLimit
        } else if error.is_eof() {
            Stop::Broken("the file ends early".to_owned())
        } else {
            Stop::Broken(error.to_string())
        }
    });
    let root = builder.stack.first().copied().unwrap_or(Value::Null);
    Parsed { tree: builder.tree, root, stop }
}

struct Builder<'a> {
    tree: Tree<'a>,
    /// The values whose containers are still open.
    stack: Vec<Value>,
}

impl Builder<'_> {
    fn is_full(&self) -> bool {
        self.tree.size() + self.stack.len() >= MOST_VALUES
    }
}

/// Where a value lies, which decides whether a fault within it leaves a part of it or nothing.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    /// In the root's dictionary, as the list of entries is.
    Section,
    Deeper,
}

/// Puts the next value on the builder's stack.
struct Next<'b, 'a> {
    builder: &'b mut Builder<'a>,
    place: Place,
}

impl<'a> Next<'_, 'a> {
    fn child(&mut self, place: Place) -> Next<'_, 'a> {
        Next { builder: self.builder, place }
    }

    fn push<E: Error>(self, value: Value) -> Result<(), E> {
        self.builder.stack.push(value);
        if self.builder.is_full() { Err(E::custom("too many values")) } else { Ok(()) }
    }

    /// Makes a container of the values from `start` on. `filling` is how reading them ended.
    fn close<E: Error>(
        self,
        start: usize,
        kind: fn(usize) -> Value,
        filling: Result<(), E>,
    ) -> Result<(), E> {
        let Builder { tree, stack } = &mut *self.builder;
        if filling.is_err() && self.place == Place::Deeper {
            stack.truncate(start);
            return filling;
        }
        let container = tree.add_container();
        tree.extend(container, &stack[start..]);
        stack.truncate(start);
        let pushing = self.push(kind(container));
        filling.and(pushing)
    }
}

impl<'a> DeserializeSeed<'a> for Next<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Next<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.push(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.push(if value { Value::True } else { Value::False })
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.push(Value::Int(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.push(value.try_into().map_or(Value::Null, Value::Int))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.push(Value::Float(value.to_bits()))
    }

    fn visit_borrowed_str<E: Error>(self, text: &'a str) -> Result<(), E> {
        let value = self.builder.tree.add_text(Cow::Borrowed(text));
        self.push(value)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let value = self.builder.tree.add_text(Cow::Owned(text.to_owned()));
        self.push(value)
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        let start = self.builder.stack.len();
        let mut fill = || -> Result<(), A::Error> {
            while items.next_element_seed(self.child(Place::Deeper))?.is_some() {}
            Ok(())
        };
        let filling = fill();
        self.close(start, Value::List, filling)
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut pairs: A) -> Result<(), A::Error> {
        let start = self.builder.stack.len();
        let place = if self.place == Place::Root { Place::Section } else { Place::Deeper };
        let mut fill = || -> Result<(), A::Error> {
            while pairs.next_key_seed(self.child(Place::Deeper))?.is_some() {
                pairs.next_value_seed(self.child(place))?;
            }
            Ok(())
        };
        let filling = fill();
        self.close(start, Value::Dict, filling)
    }
}
