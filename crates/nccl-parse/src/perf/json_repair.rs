//! Reads the JSON that the test programs really write: with bare `inf` and `nan`, and cut short.

use std::io::{self, BufRead, Read};
use std::string::FromUtf8Error;

use serde_json::Value;

/// What could be read of a document.
pub(super) struct Repaired {
    pub value: Value,
    /// The line where reading stopped, and why.
    pub damage: Option<(i64, String)>,
}

/// Keeps all values that were whole before the first fault. `depth` is how deep the document may
/// be cut: anything nested deeper is kept whole or not at all.
pub(super) fn parse(text: &str, depth: usize) -> Repaired {
    let text = quote_bare_words(text);
    let error = match serde_json::from_str(&text) {
        Ok(value) => return Repaired { value, damage: None },
        Err(error) => error,
    };
    let line_start: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let sound =
        if error.is_eof() { text.len() } else { (line_start + error.column()).saturating_sub(1) };
    let value = serde_json::from_slice(&closed(&text.as_bytes()[..sound.min(text.len())], depth))
        .unwrap_or_default();
    let reason = if error.is_eof() { "the file ends early".to_owned() } else { error.to_string() };
    Repaired { value, damage: Some((error.line() as i64, reason)) }
}

/// The bytes that lie outside strings, with their places.
fn structure(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut inside, mut escaped) = (false, false);
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        let quote = byte == b'"' && !escaped;
        escaped = inside && byte == b'\\' && !escaped;
        inside ^= quote;
        !inside && !quote
    })
}

fn quote_bare_words(text: &str) -> String {
    let mut fixed = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, _) in structure(text.as_bytes()).filter(|(_, byte)| matches!(byte, b'-' | b'i' | b'n'))
    {
        if at >= copied
            && let Some(word) =
                ["inf", "-inf", "nan", "-nan"].iter().find(|word| text[at..].starts_with(**word))
        {
            fixed.extend([&text[copied..at], "\"", word, "\""]);
            copied = at + word.len();
        }
    }
    fixed + &text[copied..]
}

fn closed(text: &[u8], depth: usize) -> Vec<u8> {
    let mut closers = Vec::new();
    let (mut end, mut owed) = (0, Vec::new());
    for (at, byte) in structure(text) {
        let whole_until = match byte {
            b'{' | b'[' => {
                closers.push(if byte == b'{' { b'}' } else { b']' });
                continue;
            }
            b'}' | b']' if closers.pop().is_some() => at + 1,
            b',' => at,
            _ => continue,
        };
        if closers.len() <= depth {
            end = whole_until;
            owed.clone_from(&closers);
        }
    }
    text[..end].iter().chain(owed.iter().rev()).copied().collect()
}

/// A number, also where it is written as a string.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| crate::text::number::float(value.as_str()?.trim()))
}

/// An integer, also where it is written as a padded string or with a zero fraction.
pub(super) fn integer(value: &Value) -> Option<i64> {
    value
        .as_i64()
        .or_else(|| number(value).filter(|n| n.fract() == 0.0 && n.abs() < 9e18).map(|n| n as i64))
}

/// The rest of a file as text, as far as it is safe to hold as values.
pub(super) fn read_text(input: &mut dyn BufRead) -> (String, io::Result<()>) {
    const MOST_BYTES: usize = 1 << 26;
    const MOST_OBJECTS: usize = 1 << 19;
    let mut bytes = Vec::new();
    let mut result = input.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes).map(drop);
    let end = memchr::memchr2_iter(b'{', b'[', &bytes).nth(MOST_OBJECTS).unwrap_or(MOST_BYTES);
    if bytes.len() > end {
        bytes.truncate(end);
        let why = format!("it has over 64 MiB or {MOST_OBJECTS} objects, and the rest is left out");
        result = Err(io::Error::other(why));
    }
    let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
    (String::from_utf8(bytes).unwrap_or_else(lossy), result)
}
