//! Digests of content, which tell later whether one file is another, or the start of another.
//!
//! A text is hashed a *piece* at a time: a line, or part of a long one. A *mark* is two bytes of the
//! running hash after a piece, so a text that begins with another has the same first marks.
//!
//! `docs/archive-format.md` in the repository specifies them: archives hold them for ever.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::storage::uncompressed_name;

/// A longer line is hashed in pieces, so that a file of one line has marks too.
const PIECE_BYTES: usize = 256;
const MARK_BYTES: usize = 2;
/// A huge log keeps 2⁹ marks for each doubling of its length.
const MARKS_PER_DOUBLING_LOG2: u32 = 9;
/// So many marks together have 64 bits, which no two unrelated files share.
const KEY_MARKS: usize = 4;
/// Two records of a dump, whose time stamps belong to one run.
const HEAD_BYTES: usize = 32;

/// What a file held, once decompressed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Digest {
    pub hash: u64,
    pub bytes: u64,
    /// For text, two bytes of the running hash after each line. For a dump, its members.
    pub marks: Vec<u8>,
}

/// Stands for a text up to some mark.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct MarkKey<'d> {
    /// How many marks that text has.
    pub count: usize,
    last_marks: &'d [u8],
}

impl Digest {
    pub fn has_content_of(&self, other: &Digest) -> bool {
        self.hash == other.hash && self.bytes == other.bytes
    }

    pub fn mark_count(&self) -> usize {
        self.marks.len() / MARK_BYTES
    }

    /// Stands for the text up to its `count`th mark.
    pub fn key(&self, count: usize) -> Option<MarkKey<'_>> {
        let first = count.checked_sub(KEY_MARKS)?;
        let last_marks = self.marks.get(MARK_BYTES * first..MARK_BYTES * count)?;
        Some(MarkKey { count, last_marks })
    }

    /// Whether this text is the start of a longer one, as far as its marks reach.
    pub fn starts(&self, longer: &Digest) -> bool {
        self.bytes < longer.bytes && longer.marks.starts_with(&self.marks)
    }

    pub fn of_dump(mut members: Vec<Member>) -> Self {
        members.retain(|member| member.bytes > 0);
        members.sort_unstable();
        members.dedup();
        let words =
            members.iter().flat_map(|member| [member.name, member.bytes, member.head, member.hash]);
        let marks: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        Self {
            hash: xxh3_64(&marks),
            bytes: members.iter().map(|member| member.bytes).sum(),
            marks,
        }
    }

    /// Whether each file of this dump is the start of the same file in a larger one.
    pub fn starts_dump(&self, larger: &Digest) -> bool {
        let later_members: Vec<Member> = larger.members().collect();
        let has_later_state = |member: Member| {
            let position = later_members.binary_search_by_key(&member.name, |later| later.name);
            position.is_ok_and(|position| member.is_or_starts(&later_members[position]))
        };
        self.bytes < larger.bytes && self.members().all(has_later_state)
    }

    fn members(&self) -> impl Iterator<Item = Member> {
        let words = self.marks.as_chunks::<8>().0.as_chunks::<4>().0;
        words
            .iter()
            .map(|words| words.map(u64::from_le_bytes))
            .map(|[name, bytes, head, hash]| Member { name, bytes, head, hash })
    }
}

/// One file of a dump: its length, and hashes of its name, its first bytes and all of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    name: u64,
    bytes: u64,
    head: u64,
    hash: u64,
}

impl Member {
    pub fn new(name: &str, content: &[u8]) -> Self {
        Self {
            name: xxh3_64(uncompressed_name(name).as_bytes()),
            bytes: content.len() as u64,
            head: xxh3_64(&content[..content.len().min(HEAD_BYTES)]),
            hash: xxh3_64(content),
        }
    }

    fn is_or_starts(&self, later: &Member) -> bool {
        let has_same_head = self.head == later.head || self.bytes < HEAD_BYTES as u64;
        self == later || (self.bytes < later.bytes && has_same_head)
    }
}

/// Digests text as it is read.
pub(crate) struct Digesting<R> {
    inner: R,
    state: State,
}

#[derive(Default)]
struct State {
    digest: Digest,
    pieces: u64,
    /// The start of a piece whose end has not been read yet.
    partial: Vec<u8>,
}

impl State {
    fn update(&mut self, mut bytes: &[u8]) {
        self.digest.bytes += bytes.len() as u64;
        loop {
            let room = PIECE_BYTES - self.partial.len();
            let line_end = memchr::memchr(b'\n', &bytes[..room.min(bytes.len())]);
            let piece_length = line_end.map_or(room, |end| end + 1);
            let Some((mut piece, rest)) = bytes.split_at_checked(piece_length) else {
                self.partial.extend_from_slice(bytes);
                return;
            };
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(piece);
                piece = &self.partial;
            }
            self.digest.hash = xxh3_64_with_seed(piece, self.digest.hash);
            self.partial.clear();
            self.pieces += 1;
            if self.pieces.trailing_zeros() + MARKS_PER_DOUBLING_LOG2 >= self.pieces.ilog2() {
                self.digest.marks.extend_from_slice(&self.digest.hash.to_le_bytes()[..MARK_BYTES]);
            }
            bytes = rest;
        }
    }
}

impl<R: BufRead> Digesting<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, state: State::default() }
    }

    /// The digest of what has been read.
    pub fn finish(self) -> Digest {
        let State { digest, partial, .. } = self.state;
        Digest { hash: xxh3_64_with_seed(&partial, digest.hash), ..digest }
    }
}

impl<R: BufRead> Read for Digesting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.state.update(&buffer[..count]);
        Ok(count)
    }
}

impl<R: BufRead> BufRead for Digesting<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        // What is consumed is in the buffer already, so this reads nothing.
        if count > 0
            && let Ok(buffer) = self.inner.fill_buf()
        {
            self.state.update(&buffer[..count]);
        }
        self.inner.consume(count);
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    fn digest(text: &[u8], buffer: usize) -> Digest {
        let mut reader = Digesting::new(BufReader::with_capacity(buffer, text));
        reader.by_ref().split(b' ').for_each(|word| drop(word.unwrap()));
        reader.finish()
    }

    #[test]
    fn buffers_do_not_matter_and_every_cut_is_a_start() {
        let text: String = (0..3000).map(|n| format!("{n} {}\n", "x".repeat(n % 7 * 50))).collect();
        let whole = digest(text.as_bytes(), 1 << 20);
        assert_eq!(digest(text.as_bytes(), 97), whole);
        assert!(whole.mark_count() < 2000);
        for cut in (0..text.len()).step_by(40_009) {
            assert!(digest(&text.as_bytes()[..cut], 4096).starts(&whole), "{cut}");
        }
        assert!(!digest(&text.replace("\n20 ", "\n21 ").as_bytes()[..5000], 4096).starts(&whole));
    }
}
