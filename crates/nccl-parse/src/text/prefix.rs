//! Launcher prefixes. They stack, and together they say which process wrote a line.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::number::{split_digits, unsigned};
use super::words::skip_blanks;

/// The writer of a line, as far as its prefixes tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stream {
    /// A hash of the prefixes that name a writer; 0 without any.
    id: u64,
    /// The launcher's number for the process.
    pub rank: Option<i64>,
    /// That number is PyTorch's global rank, and not that of a task which may hold several.
    pub is_global: bool,
}

impl Stream {
    /// Whether both are processes that a launcher numbered, and not the same one.
    pub fn is_sibling_of(self, other: Stream) -> bool {
        self.rank.is_some() && other.rank.is_some() && self.rank != other.rank
    }
}

/// Where mpirun's next tag starts. It can recur within a line, when a writer flushes part of one.
pub(crate) fn next_tag(text: &str) -> Option<(usize, usize)> {
    let mark = memchr::memchr_iter(b'<', text.as_bytes())
        .find(|&at| TAGS.iter().any(|tag| text[at..].starts_with(tag)))?;
    Some((text[..mark].strip_suffix(']')?.rfind('[')?, mark + TAGS[0].len()))
}

const TAGS: [&str; 2] = ["<stdout>:", "<stderr>:"];

/// Splits a line into its writer and what that wrote, without leading blanks.
#[inline]
pub(crate) fn strip(line: &str) -> (Stream, &str) {
    let mut stream = Stream::default();
    let mut text = skip_blanks(line);
    while let Some((name, rank, rest)) = one_prefix(text) {
        if !name.is_empty() {
            stream.id = xxh3_64_with_seed(name.as_bytes(), stream.id);
        }
        stream.is_global |= name.starts_with("rank") && rank.is_some();
        stream.rank = rank.or(stream.rank);
        text = skip_blanks(rest);
    }
    (stream, text)
}

/// The writer's name (empty for a prefix that names none), its rank, and the rest of the line.
#[inline]
fn one_prefix(text: &str) -> Option<(&str, Option<i64>, &str)> {
    match *text.as_bytes().first()? {
        b'#' => None,
        b'[' => bracketed(text),
        // A Markdown quotation, or the escape before its `#`.
        b'>' | b'\\' => Some(("", None, &text[1..])),
        _ => {
            let (word, rest) =
                text.split_at(text.bytes().position(|b| b <= b' ').unwrap_or(text.len()));
            if let Some(name) = word.strip_suffix(':') {
                // `srun -l` or pdsh. A failure line starts with a host too, and keeps it.
                let failure = rest.starts_with(" Test ") || rest.starts_with(" Version ");
                (is_name(name) && !failure && !is_error_name(name))
                    .then(|| (name, unsigned(name), rest))
            } else if is_timestamp(word) {
                Some(("", None, rest))
            } else if word.starts_with(|c: char| c.is_ascii_alphabetic()) {
                // docker compose.
                let rest = rest.trim_ascii_start().strip_prefix('|')?;
                (is_name(word) && word.ends_with(|c: char| c.is_ascii_digit()))
                    .then_some((word, None, rest))
            } else {
                None
            }
        }
    }
}

fn bracketed(text: &str) -> Option<(&str, Option<i64>, &str)> {
    let (inside, rest) = text[1..].split_once(']')?;
    if let Some(rest) = TAGS.iter().find_map(|tag| rest.strip_prefix(tag)) {
        return Some((inside, inside.rsplit(',').next().and_then(unsigned), rest));
    }
    let digits = inside.trim_start_matches(|c: char| c.is_ascii_lowercase());
    match (unsigned(digits), rest.strip_prefix(':')) {
        // torchrun's `default` counts within a host only.
        (Some(rank), Some(rest)) => {
            Some((inside, inside.starts_with("rank").then_some(rank), rest))
        }
        (Some(rank), None) if digits == inside && rest.starts_with(' ') => {
            Some((inside, Some(rank), rest))
        }
        _ => inside.starts_with("pod/").then_some((inside, None, rest)),
    }
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}

/// Such as `ncclInvalidUsage`, with which PyTorch starts a line.
pub(crate) fn is_error_name(word: &str) -> bool {
    word.strip_prefix("nccl").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// RFC 3339, as kubectl and docker write it.
fn is_timestamp(word: &str) -> bool {
    word.len() >= 19 && word.as_bytes()[10] == b'T' && split_digits(word).0.len() == 4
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
            ("nccl-test_1  | ", None),
            ("[default0]:[rank8]:", Some(8)),
            ("[2] ", Some(2)),
            ("node-7: ", None),
            ("> ", None),
        ] {
            let line = format!("{prefix}   8  2 float");
            let (stream, text) = strip(&line);
            assert_eq!((stream.rank, text), (rank, "8  2 float"), "{prefix}");
        }
    }

    #[test]
    fn time_does_not_name_a_writer() {
        assert_eq!(strip("2026-08-06T09:30:28Z 0: a").0, strip("2026-08-06T09:30:29Z 0: b").0);
        assert_ne!(strip("0: a").0, strip("1: a").0);
    }

    #[test]
    fn a_failure_keeps_its_host() {
        assert_eq!(strip("3: n1: Test NCCL failure x").1, "n1: Test NCCL failure x");
    }
}
