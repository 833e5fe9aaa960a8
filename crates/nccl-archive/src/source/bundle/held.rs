//! Takes one file of a stream into memory. Its *head* is read first, and tells what it is.

use std::io::{self, BufReader, Read, Write};
use std::ops::ControlFlow;

use nccl_parse::{Dump, Origin, Parser, Request};
use xxhash_rust::xxh3::Xxh3;

use super::{names, tar, zip};
use crate::source::compression::{Expansion, decompressed, is_compressed};
use crate::source::member::{HOLDING_LEVEL, Member};
use crate::work::Control;

pub(super) const MOST_HELD_BYTES: u64 = 1 << 32;
/// bzip2 gives nothing before it has a whole block, of up to 900 kB.
const HEAD_BYTES: u64 = 1 << 20;
pub(super) const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Tar,
    Zip,
}

/// The first bytes of a file, as stored.
pub(super) struct Head {
    pub bytes: Vec<u8>,
}

impl Head {
    pub fn read(stored: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        stored.take(HEAD_BYTES).read_to_end(&mut bytes)?;
        Ok(Self { bytes })
    }

    /// `None` unless the file is a bundle.
    pub fn format(&self) -> Option<Format> {
        let control = Control::default();
        let content = decompressed(&self.bytes[..], tar::BLOCK_BYTES, Expansion::FILE, &control);
        let mut start = Vec::new();
        content.ok()?.take(tar::BLOCK_BYTES as u64).read_to_end(&mut start).ok()?;
        if zip::begins(&start) {
            return Some(Format::Zip);
        }
        tar::begins(&start).then_some(Format::Tar)
    }

    /// Whether the parser turns away from the file within these bytes, as from a checkpoint.
    fn is_all_that_is_read(&self, path: &str) -> bool {
        let is_long_binary = self.bytes.len() as u64 == HEAD_BYTES && self.bytes.contains(&0);
        if !is_long_binary || is_compressed(&self.bytes) || Dump::holds(names::last_name(path)) {
            return false;
        }
        let request = Request::everything();
        let mut ignore_rows = |_, _| ControlFlow::Continue(());
        let origin = Origin {
            file: path.to_owned(),
            file_id: 0,
            labels: Vec::new(),
            location: Some(path.to_owned()),
            bytes: None,
            modified_at: None,
        };
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.bytes[..]);
        let outcome = Parser::new(&request, &mut ignore_rows).parse(origin, &mut reader);
        outcome.kind.is_none() && outcome.whole && !reader.get_ref().is_empty()
    }
}

/// A file that was read into memory.
#[derive(Clone)]
pub(super) struct Held {
    /// It has no location yet.
    pub member: Member,
    pub size: u64,
    pub is_compressed: bool,
}

/// Reads a file to its end, and keeps as much of it as a parser will ask for.
pub(super) fn hold(path: &str, head: &Head, rest: &mut dyn Read, room: u64) -> io::Result<Held> {
    let is_rest_needed = !head.is_all_that_is_read(path);
    let mut encoder = zstd::Encoder::new(Vec::new(), HOLDING_LEVEL)?;
    let mut hasher = Xxh3::new();
    encoder.write_all(&head.bytes)?;
    hasher.update(&head.bytes);
    let mut size = head.bytes.len() as u64;
    let mut chunk = Vec::new();
    while Read::take(&mut *rest, HEAD_BYTES).read_to_end(&mut chunk)? > 0 {
        size += chunk.len() as u64;
        hasher.update(&chunk);
        if is_rest_needed {
            encoder.write_all(&chunk)?;
        }
        if encoder.get_ref().len() as u64 > room {
            return Err(too_much_to_hold());
        }
        chunk.clear();
    }
    let held = encoder.finish()?;
    if held.len() as u64 > room {
        return Err(too_much_to_hold());
    }
    let member = Member { hash: hasher.digest(), held: held.into(), ..Member::default() };
    Ok(Held { member, size, is_compressed: is_compressed(&head.bytes) })
}

fn too_much_to_hold() -> io::Error {
    io::Error::other("it would take over 4 GiB of memory; give its content as files")
}
