//! Reads the files of a tar.

use std::io::{self, BufRead, Read};

use chrono::{DateTime, Utc};
use tar::{Archive, EntryType};

use super::collector::{Collector, Header};
use super::names::folder_of;

pub(super) const BLOCK_BYTES: usize = 512;

pub(super) fn begins(start: &[u8]) -> bool {
    matches!(start.get(257..263), Some(b"ustar\0" | b"ustar "))
}

/// Several tars in a row are read as one.
pub(super) fn read(stream: &mut dyn BufRead, contents: &mut dyn Collector) -> io::Result<()> {
    loop {
        for entry in Archive::new(&mut *stream).entries()? {
            add(&mut entry?, contents)?;
        }
        // A tar ends with two blocks of zeros, of which the library has taken one.
        if stream.fill_buf()?.is_empty() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "its end mark is missing"));
        }
        skip_zeros(stream)?;
        if stream.fill_buf()?.is_empty() {
            return Ok(());
        }
    }
}

fn skip_zeros(stream: &mut dyn BufRead) -> io::Result<()> {
    loop {
        let zeros = stream.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(());
        }
        stream.consume(zeros);
    }
}

fn add(entry: &mut tar::Entry<impl Read>, contents: &mut dyn Collector) -> io::Result<()> {
    let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
    let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
    match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
            if !path.ends_with('/') =>
        {
            let header = Header { path, modified: modified(entry) };
            let missing = entry.size();
            return contents.add_file(&header, &mut Whole { inner: entry, missing });
        }
        EntryType::Link => contents.add_link(&path, &target)?,
        EntryType::Symlink => {
            contents.add_link(&path, &format!("{}/{target}", folder_of(&path)))?
        }
        _ => {}
    }
    contents.skip(entry)
}

fn modified(entry: &mut tar::Entry<impl Read>) -> Option<DateTime<Utc>> {
    let seconds = entry.header().mtime().ok();
    exact_time(entry).or_else(|| DateTime::from_timestamp(seconds?.try_into().ok()?, 0))
}

/// An extended header may give the time with the fraction of a second.
fn exact_time(entry: &mut tar::Entry<impl Read>) -> Option<DateTime<Utc>> {
    let extensions = entry.pax_extensions().ok()??;
    let time = extensions.map_while(Result::ok).find(|field| field.key_bytes() == b"mtime")?;
    DateTime::parse_from_str(time.value().ok()?, "%s%.f").ok().map(|time| time.to_utc())
}

/// Fails where a file ends before the size that its header gave. The library just ends it.
struct Whole<R> {
    inner: R,
    missing: u64,
}

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if count == 0 && self.missing > 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.missing = self.missing.saturating_sub(count as u64);
        Ok(count)
    }
}
