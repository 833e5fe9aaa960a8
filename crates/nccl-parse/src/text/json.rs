//! Reads the JSON that C programs really write: with bare `inf` and `nan`, and cut short.
//!
//! The bare words are put in quotes, and a document that breaks off is closed after its last whole
//! value. serde_json does the parsing.

use serde_json::Value;

use super::fault::Fault;
use super::number::float;

/// What could be read of a document.
pub(crate) struct Repaired {
    pub value: Value,
    pub fault: Option<Fault>,
}

/// Keeps all values that were whole before the first fault. `depth` is how deep the document may
/// be cut: anything nested deeper is kept whole or not at all.
pub(crate) fn parse(text: &str, depth: usize) -> Repaired {
    let text = quote_bare_words(text);
    let error = match serde_json::from_str(&text) {
        Ok(value) => return Repaired { value, fault: None },
        Err(error) => error,
    };
    let (sound_bytes, reason) = if error.is_eof() {
        (text.len(), "the file ends early".to_owned())
    } else {
        (offset_of(&error, &text), error.to_string())
    };
    let closed = close_early(&text.as_bytes()[..sound_bytes], depth);
    Repaired {
        value: serde_json::from_slice(&closed).unwrap_or_default(),
        fault: Some(Fault { line: error.line() as i64, reason }),
    }
}

/// Where in `text` the byte stands that caused the error.
pub(crate) fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let earlier_lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let line_start: usize = earlier_lines.map(str::len).sum();
    (line_start + error.column()).saturating_sub(1).min(text.len())
}

/// The bytes that lie outside strings, with their places.
pub(crate) fn outside_strings(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut is_inside = false;
    let mut is_escaped = false;
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        let is_quote = byte == b'"' && !is_escaped;
        is_escaped = is_inside && byte == b'\\' && !is_escaped;
        if is_quote {
            is_inside = !is_inside;
        }
        !is_inside && !is_quote
    })
}

fn quote_bare_words(text: &str) -> String {
    const BARE_WORDS: [&str; 4] = ["inf", "-inf", "nan", "-nan"];
    let mut quoted = String::with_capacity(text.len());
    let mut copied = 0;
    for (position, byte) in outside_strings(text.as_bytes()) {
        if matches!(byte, b'-' | b'i' | b'n')
            && position >= copied
            && let Some(word) = BARE_WORDS.iter().find(|word| text[position..].starts_with(**word))
        {
            quoted.extend([&text[copied..position], "\"", word, "\""]);
            copied = position + word.len();
        }
    }
    quoted + &text[copied..]
}

/// The text up to its last whole value at most `depth` deep, with the brackets that close it there.
fn close_early(text: &[u8], depth: usize) -> Vec<u8> {
    let mut closers = Vec::new();
    let mut end = 0;
    let mut closers_at_end = Vec::new();
    for (position, byte) in outside_strings(text) {
        let value_end = match byte {
            b'{' | b'[' => {
                closers.push(if byte == b'{' { b'}' } else { b']' });
                continue;
            }
            b'}' | b']' if closers.pop().is_some() => position + 1,
            b',' => position,
            _ => continue,
        };
        if closers.len() <= depth {
            end = value_end;
            closers_at_end.clone_from(&closers);
        }
    }
    text[..end].iter().chain(closers_at_end.iter().rev()).copied().collect()
}

/// A number, also where it is written as a string.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| float(value.as_str()?.trim()))
}

/// An integer, also where it is written as a padded string or with a zero fraction.
pub(crate) fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| {
        let number = number(value)?;
        let is_integer = number.fract() == 0.0 && number.abs() < 9e18;
        is_integer.then_some(number as i64)
    })
}

/// A boolean, also where it is written as a string.
pub(crate) fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

/// The items of a list. Any other value has none.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
