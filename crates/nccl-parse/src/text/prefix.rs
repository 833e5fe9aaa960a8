//! Launcher prefixes, such as mpirun's `[1,3]<stdout>:` or srun's `3: `.
//!
//! They stack, and together they say which process wrote a line. That writer is called a *stream*.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::number::{split_digits, unsigned};
use super::words::skip_blanks;

/// The writer of a line, as far as its prefixes tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stream {
    /// A hash of the prefixes that name a writer; 0 without any.
    id: u64,
    /// The launcher's number for the process.
    pub rank: Option<i64>,
    /// That number is PyTorch's global rank, and not that of a task which may hold several.
    pub is_global: bool,
}

/// The other fields follow from the prefixes that the id stands for.
impl Hash for Stream {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

impl Stream {
    /// Whether both are processes that a launcher numbered, and not the same one.
    pub fn is_sibling_of(self, other: Stream) -> bool {
        self.rank.is_some() && other.rank.is_some() && self.rank != other.rank
    }
}

/// Tells from the `NAME` and the `REST` of `NAME:REST` that this is a message and has no prefix.
pub(crate) type IsMessage = fn(name: &str, rest: &str) -> bool;

struct Prefix<'a> {
    /// Empty for a prefix that names no writer.
    writer: &'a str,
    rank: Option<i64>,
    /// The line after the prefix.
    rest: &'a str,
}

/// How mpirun's tags end.
const TAG_ENDS: [&str; 2] = ["<stdout>:", "<stderr>:"];

/// Where mpirun's next tag stands. It can recur within a line, when a writer flushes part of one.
pub(crate) fn next_tag(text: &str) -> Option<Range<usize>> {
    let angle = memchr::memchr_iter(b'<', text.as_bytes())
        .find(|&angle| TAG_ENDS.iter().any(|end| text[angle..].starts_with(end)))?;
    let start = text[..angle].strip_suffix(']')?.rfind('[')?;
    Some(start..angle + TAG_ENDS[0].len())
}

/// Splits a line into its writer and what that wrote, without leading blanks.
#[inline]
pub(crate) fn strip(line: &str, is_message: IsMessage) -> (Stream, &str) {
    let mut stream = Stream::default();
    let mut text = skip_blanks(line);
    while let Some(Prefix { writer, rank, rest }) = first_prefix(text, is_message) {
        if !writer.is_empty() {
            stream.id = xxh3_64_with_seed(writer.as_bytes(), stream.id);
        }
        if writer.starts_with("rank") && rank.is_some() {
            stream.is_global = true;
        }
        stream.rank = rank.or(stream.rank);
        text = skip_blanks(rest);
    }
    (stream, text)
}

/// A table's row without its writer's prefix, which a launcher may repeat after every flush.
///
/// This is not for any text: in a debug record, `[0] ` is a device.
pub(crate) fn without_repeats(row: &str, stream: Stream) -> Cow<'_, str> {
    // A row is flushed only a few times, and the limit keeps a line of brackets cheap.
    const MOST_REPEATS: usize = 8;
    let mut text = Cow::Borrowed(row);
    if stream == Stream::default() {
        return text;
    }
    for _ in 0..MOST_REPEATS {
        let Some(start) = text.find('[') else { break };
        let Some(prefix) = bracketed(&text[start..]) else { break };
        let is_own = match prefix.rank {
            Some(_) => prefix.rank == stream.rank,
            None => xxh3_64_with_seed(prefix.writer.as_bytes(), 0) == stream.id,
        };
        if !is_own {
            break;
        }
        text = Cow::Owned(format!("{} {}", &text[..start], prefix.rest));
    }
    match stream.rank {
        // `srun -l --unbuffered`.
        Some(rank) if text.contains(": ") => Cow::Owned(text.replace(&format!("{rank}: "), " ")),
        _ => text,
    }
}

#[inline]
fn first_prefix(text: &str, is_message: IsMessage) -> Option<Prefix<'_>> {
    match *text.as_bytes().first()? {
        b'#' => None,
        b'[' => bracketed(text),
        // A Markdown quotation, or the escape before its `#`.
        b'>' | b'\\' => Some(Prefix { writer: "", rank: None, rest: &text[1..] }),
        _ => bare(text, is_message),
    }
}

#[inline]
fn bare(text: &str, is_message: IsMessage) -> Option<Prefix<'_>> {
    let word_end = text.bytes().position(|byte| byte <= b' ').unwrap_or(text.len());
    let (word, rest) = text.split_at(word_end);
    if let Some(writer) = word.strip_suffix(':') {
        // `srun -l` or pdsh.
        let is_prefix = is_name(writer) && !is_message(writer, rest);
        is_prefix.then(|| Prefix { writer, rank: unsigned(writer), rest })
    } else if is_timestamp(word) {
        Some(Prefix { writer: "", rank: None, rest })
    } else if word.starts_with(|c: char| c.is_ascii_alphabetic()) {
        // docker compose.
        let rest = rest.trim_ascii_start().strip_prefix('|')?;
        let is_service = is_name(word) && word.ends_with(|c: char| c.is_ascii_digit());
        is_service.then_some(Prefix { writer: word, rank: None, rest })
    } else {
        None
    }
}

fn bracketed(text: &str) -> Option<Prefix<'_>> {
    let closing = memchr::memchr(b']', text.as_bytes())?;
    let (writer, rest) = (&text[1..closing], &text[closing + 1..]);
    if let Some(rest) = TAG_ENDS.iter().find_map(|end| rest.strip_prefix(end)) {
        return Some(Prefix { writer, rank: writer.rsplit(',').next().and_then(unsigned), rest });
    }
    let digits = writer.trim_start_matches(|c: char| c.is_ascii_lowercase());
    match (unsigned(digits), rest.strip_prefix(':')) {
        // torchrun's `default` counts within a host only.
        (Some(rank), Some(rest)) => {
            Some(Prefix { writer, rank: writer.starts_with("rank").then_some(rank), rest })
        }
        (Some(rank), None) if digits == writer && rest.starts_with(' ') => {
            Some(Prefix { writer, rank: Some(rank), rest })
        }
        _ => writer.starts_with("pod/").then_some(Prefix { writer, rank: None, rest }),
    }
}

fn is_name(word: &str) -> bool {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !word.is_empty() && word.bytes().all(is_in_name)
}

/// RFC 3339, as kubectl and docker write it.
fn is_timestamp(word: &str) -> bool {
    if word.len() < "2026-08-06T09:30:28".len() || word.as_bytes()[10] != b'T' {
        return false;
    }
    let (year, _) = split_digits(word);
    year.len() == 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_prefixes_go() {
        for (prefix, rank) in [
            ("[1,3]<stdout>:", Some(3)),
            ("  12: ", Some(12)),
            ("2026-08-06T09:30:28.572913519-07:00 ", None),
            ("[pod/a-1/main] 2026-08-06T09:30:28Z [1,0]<stderr>:", Some(0)),
            ("worker-a_1  | ", None),
            ("[default0]:[rank8]:", Some(8)),
            ("[2] ", Some(2)),
            ("node-7: ", None),
            ("> ", None),
        ] {
            let line = format!("{prefix}   8  2 float");
            let (stream, text) = strip(&line, |_, _| false);
            assert_eq!((stream.rank, text), (rank, "8  2 float"), "{prefix}");
        }
    }

    #[test]
    fn time_does_not_name_a_writer() {
        let writer = |line| strip(line, |_, _| false).0;
        assert_eq!(writer("2026-08-06T09:30:28Z 0: a"), writer("2026-08-06T09:30:29Z 0: b"));
        assert_ne!(writer("0: a"), writer("1: a"));
    }

    #[test]
    fn a_message_keeps_a_first_word_that_looks_like_a_prefix() {
        let (_, text) = strip("3: n1: failed", |_, rest| rest == " failed");
        assert_eq!(text, "n1: failed");
    }
}
