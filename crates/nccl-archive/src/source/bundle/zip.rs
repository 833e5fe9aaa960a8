//! Reads the files of a zip from its start, by the header before each.
//!
//! Libraries begin with the directory at the end, which a cut zip lacks and a pipe cannot reach.
//! The layout is that of PKWARE's APPNOTE.TXT, sections 4.3.7, 4.3.9 and 4.5.3.

use std::io::{self, BufRead, Read};

use bytes::Buf;
use bzip2::bufread::BzDecoder;
use chrono::{DateTime, NaiveDate, Utc};
use flate2::Crc;
use flate2::bufread::DeflateDecoder;

use super::collector::{Collector, Header};
use crate::source::xz::MultiXzDecoder;

const FILE_MARK: [u8; 4] = *b"PK\x03\x04";
const DIRECTORY_MARK: [u8; 4] = *b"PK\x01\x02";
/// A *descriptor* follows a file whose sizes the writer did not know beforehand.
const DESCRIPTOR_MARK: [u8; 4] = *b"PK\x07\x08";

const ENCRYPTED_FLAG: u16 = 1;
const DESCRIPTOR_FLAG: u16 = 1 << 3;
const LARGE_SIZES_FIELD: u16 = 1;
const UNIX_TIME_FIELD: u16 = 0x5455;

const STORED: u16 = 0;
const DEFLATE: u16 = 8;
const BZIP2: u16 = 12;
const ZSTD: u16 = 93;
const XZ: u16 = 95;

pub(super) fn begins(start: &[u8]) -> bool {
    start.starts_with(&FILE_MARK)
}

pub(super) fn read(stream: &mut dyn BufRead, contents: &mut dyn Collector) -> io::Result<()> {
    loop {
        match next_bytes(stream)? {
            FILE_MARK => add(&ZipFile::read(stream)?, stream, contents)?,
            DIRECTORY_MARK => return Ok(()),
            _ => return Err(damaged("no header stands where a file should begin")),
        }
    }
}

fn damaged(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the zip is damaged: {reason}"))
}

fn next_bytes<const COUNT: usize>(stream: &mut dyn BufRead) -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// What stands before a file's bytes.
struct ZipFile {
    header: Header,
    flags: u16,
    method: u16,
    checksum: u32,
    stored_size: u64,
    has_large_sizes: bool,
}

impl ZipFile {
    fn read(stream: &mut dyn BufRead) -> io::Result<Self> {
        let fixed: [u8; 26] = next_bytes(stream)?;
        let mut fields = &fixed[..];
        let _version = fields.get_u16_le();
        let flags = fields.get_u16_le();
        let method = fields.get_u16_le();
        let time = fields.get_u16_le();
        let date = fields.get_u16_le();
        let checksum = fields.get_u32_le();
        let stored_size = fields.get_u32_le().into();
        let _size = fields.get_u32_le();
        let mut path = vec![0; fields.get_u16_le().into()];
        let mut extra = vec![0; fields.get_u16_le().into()];
        stream.read_exact(&mut path)?;
        stream.read_exact(&mut extra)?;

        let path = String::from_utf8_lossy(&path).into_owned();
        let header = Header { path, modified: dos_time(date, time) };
        let mut file =
            Self { header, flags, method, checksum, stored_size, has_large_sizes: false };
        file.take_in(&extra);
        Ok(file)
    }

    fn take_in(&mut self, mut extra: &[u8]) {
        while let (Ok(id), Ok(length)) = (extra.try_get_u16_le(), extra.try_get_u16_le())
            && let Some((mut field, rest)) = extra.split_at_checked(length.into())
        {
            extra = rest;
            if id == LARGE_SIZES_FIELD && field.len() >= 16 {
                let _size = field.get_u64_le();
                self.stored_size = field.get_u64_le();
                self.has_large_sizes = true;
            } else if id == UNIX_TIME_FIELD && field.len() >= 5 && field.get_u8() & 1 == 1 {
                self.header.modified = DateTime::from_timestamp(field.get_u32_le().into(), 0);
            }
        }
    }

    fn has_descriptor(&self) -> bool {
        self.flags & DESCRIPTOR_FLAG != 0
    }

    fn obstacle(&self) -> Option<String> {
        if self.flags & ENCRYPTED_FLAG != 0 {
            return Some("it is encrypted; unpack the zip first".to_owned());
        }
        let is_known = [STORED, DEFLATE, BZIP2, ZSTD, XZ].contains(&self.method);
        let method = self.method;
        (!is_known).then(|| format!("zip's method {method} is not read; unpack the zip first"))
    }
}

/// It has no time zone, and is taken as UTC so that every machine reads the same.
fn dos_time(date: u16, time: u16) -> Option<DateTime<Utc>> {
    let (date, time) = (u32::from(date), u32::from(time));
    let day = NaiveDate::from_ymd_opt(1980 + (date >> 9) as i32, (date >> 5) & 15, date & 31)?;
    Some(day.and_hms_opt(time >> 11, (time >> 5) & 63, (time & 31) * 2)?.and_utc())
}

fn add(file: &ZipFile, stream: &mut dyn BufRead, contents: &mut dyn Collector) -> io::Result<()> {
    let mut stored = Stored::new(file, stream);
    if let Some(reason) = file.obstacle() {
        contents.add_unreadable(&file.header, reason)?;
        return stored.finish().map(drop);
    }
    let mut content = Summed { inner: decoder(file.method, &mut stored)?, sum: Crc::new() };
    let result = if file.header.path.ends_with(['/', '\\']) {
        contents.skip(&mut content)
    } else {
        contents.add_file(&file.header, &mut content)
    };
    let checksum = content.sum.sum();
    drop(content);
    match result {
        Ok(()) if stored.finish()? == checksum => Ok(()),
        Ok(()) => contents.add_unreadable(&file.header, "its checksum is wrong".to_owned()),
        // The file's own bytes are damaged, and the next file may be whole.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            stored.finish()?;
            contents.add_unreadable(&file.header, error.to_string())
        }
        Err(error) => Err(error),
    }
}

fn decoder<'s>(method: u16, stored: impl BufRead + 's) -> io::Result<Box<dyn Read + 's>> {
    Ok(match method {
        DEFLATE => Box::new(DeflateDecoder::new(stored)),
        BZIP2 => Box::new(BzDecoder::new(stored)),
        ZSTD => Box::new(zstd::Decoder::with_buffer(stored)?),
        XZ => Box::new(MultiXzDecoder::new(stored)),
        _ => Box::new(stored),
    })
}

struct Summed<R> {
    inner: R,
    sum: Crc,
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&count| self.sum.update(&buffer[..count]))
    }
}

/// One file's bytes as they are stored. They end at the size in its header, or else at the first
/// descriptor that states their number.
struct Stored<'s> {
    stream: &'s mut dyn BufRead,
    file: &'s ZipFile,
    /// Bytes that were taken from the stream, of which `ready[position..]` are still to be given.
    ready: Vec<u8>,
    position: usize,
    /// How many of the file's bytes have been taken.
    count: u64,
    /// Known once the end is reached.
    checksum: Option<u32>,
    /// The last bytes taken, which may be the start of the descriptor.
    doubtful: Vec<u8>,
}

impl<'s> Stored<'s> {
    fn new(file: &'s ZipFile, stream: &'s mut dyn BufRead) -> Self {
        let is_empty = file.stored_size == 0 && !file.has_descriptor();
        Self {
            stream,
            file,
            ready: Vec::new(),
            position: 0,
            count: 0,
            checksum: is_empty.then_some(file.checksum),
            doubtful: Vec::new(),
        }
    }

    /// Reads past the rest, and gives the checksum that the writer stated.
    fn finish(&mut self) -> io::Result<u32> {
        loop {
            match self.checksum {
                Some(checksum) => return Ok(checksum),
                None => self.refill()?,
            }
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        let input = self.stream.fill_buf()?;
        if input.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.position = 0;
        self.ready.clear();
        self.ready.append(&mut self.doubtful);
        let taken_before = self.ready.len();
        self.ready.extend_from_slice(input);

        let mut taken = self.ready.len();
        if !self.file.has_descriptor() {
            let missing = self.file.stored_size - self.count;
            if missing <= taken as u64 {
                taken = missing as usize;
                self.ready.truncate(taken);
                self.checksum = Some(self.file.checksum);
            }
        } else if let Some(descriptor) = self.find_descriptor() {
            taken = descriptor.end;
            self.ready.truncate(descriptor.start);
            self.checksum = Some(descriptor.checksum);
        } else {
            self.doubtful = self.ready.split_off(taken.saturating_sub(Descriptor::MOST_BYTES));
        }
        self.stream.consume(taken.saturating_sub(taken_before));
        self.count += self.ready.len() as u64;
        Ok(())
    }

    fn find_descriptor(&self) -> Option<Descriptor> {
        memchr::memmem::find_iter(&self.ready, &DESCRIPTOR_MARK).find_map(|start| {
            let stored_size = self.count + start as u64;
            let mut fields = &self.ready[start + DESCRIPTOR_MARK.len()..];
            let checksum = fields.try_get_u32_le().ok()?;
            let is_large = self.file.has_large_sizes || stored_size > u64::from(u32::MAX);
            let width = if is_large { 8 } else { 4 };
            let stated_size = fields.try_get_uint_le(width).ok()?;
            let _size = fields.try_get_uint_le(width).ok()?;
            let end = self.ready.len() - fields.len();
            (stated_size == stored_size).then_some(Descriptor { start, end, checksum })
        })
    }
}

struct Descriptor {
    start: usize,
    end: usize,
    checksum: u32,
}

impl Descriptor {
    const MOST_BYTES: usize = 24;
}

impl BufRead for Stored<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.ready.len() && self.checksum.is_none() {
            self.refill()?;
        }
        Ok(&self.ready[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
