//! The one place where a file's encoding is dealt with.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads a file as UTF-8, without its byte-order mark.
///
/// UTF-16 is told by that mark, and transcoded. All other bytes pass unchanged, so binary formats
/// survive, and text may still need [`String::from_utf8_lossy`].
///
/// ```
/// let text = std::io::read_to_string(nccl_parse::decode(&b"\xff\xfeo\0k\0"[..]))?;
/// assert_eq!(text, "ok");
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn decode(bytes: impl Read) -> impl Read {
    // Only UTF-16 passes through the buffer, so other files should not pay for a large one.
    let buffer = [0; 512];
    let mut builder = DecodeReaderBytesBuilder::new();
    let reader = builder.strip_bom(true).utf8_passthru(true).build_with_buffer(bytes, buffer);
    reader.expect("the buffer has the four bytes that it needs")
}

/// Decoded bytes as text, with U+FFFD for whatever is not UTF-8.
///
/// Unlike [`String::from_utf8_lossy`], this passes over ASCII many bytes at a time.
pub(crate) fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _had_errors) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
    text
}
