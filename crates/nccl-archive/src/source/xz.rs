//! Reads xz, also several streams in a row. The library's own reader stops after the first.

use std::io::{self, BufRead, Read};

use xz4rust::{DICT_SIZE_MIN, XzDecoder, XzNextBlockResult};

/// Four times what `xz -9` takes.
const MOST_DICTIONARY_BYTES: usize = 1 << 28;

pub(super) struct MultiXzDecoder<R> {
    stored: R,
    decoder: Box<XzDecoder<'static>>,
    is_between_streams: bool,
}

impl<R: BufRead> MultiXzDecoder<R> {
    pub fn new(stored: R) -> Self {
        let decoder = XzDecoder::in_heap_with_alloc_dict_size(DICT_SIZE_MIN, MOST_DICTIONARY_BYTES);
        Self { stored, decoder, is_between_streams: false }
    }
}

impl<R: BufRead> Read for MultiXzDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let input = self.stored.fill_buf()?;
            match input.first() {
                None if self.is_between_streams => break,
                None => return Err(io::ErrorKind::UnexpectedEof.into()),
                // Zeros may pad a stream.
                Some(0) if self.is_between_streams => {
                    self.stored.consume(1);
                    continue;
                }
                Some(_) => self.is_between_streams = false,
            }
            let step = self.decoder.decode(input, buffer);
            let step = step.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
            let (XzNextBlockResult::NeedMoreData(taken, given)
            | XzNextBlockResult::EndOfStream(taken, given)) = step;
            self.stored.consume(taken);
            if matches!(step, XzNextBlockResult::EndOfStream(..)) {
                self.decoder.reset();
                self.is_between_streams = true;
            }
            if given > 0 {
                return Ok(given);
            }
        }
        Ok(0)
    }
}
