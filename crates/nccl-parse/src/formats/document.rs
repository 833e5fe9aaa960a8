//! A whole file as text, for the formats that parse all of it into values at once.
//!
//! Values take many times the memory of their text, so both its size and their number are limited.

use std::borrow::Cow;

use crate::input::Input;
use crate::problem::Problems;
use crate::text::decode::to_text;

const MOST_BYTES: usize = 1 << 26;
const MOST_OBJECTS: usize = 1 << 19;

pub(super) struct Document<'a> {
    pub text: Cow<'a, str>,
    is_over_limit: bool,
}

impl<'a> Document<'a> {
    /// Takes nothing from the input, so the reader can still decline the file.
    pub fn peek(input: &'a mut Input) -> Self {
        let bytes = input.peek(MOST_BYTES + 1);
        let first_excess_object = memchr::memchr2_iter(b'{', b'[', bytes).nth(MOST_OBJECTS);
        let end = first_excess_object.unwrap_or(MOST_BYTES).min(bytes.len());
        Self { text: to_text(&bytes[..end]), is_over_limit: end < bytes.len() }
    }

    /// Notes it if the text is not all of the file. A reader that takes the file must call this.
    pub fn report_limit(&self, problems: &mut Problems) {
        if self.is_over_limit {
            problems.add_unreadable(format_args!(
                "it has over 64 MiB or {MOST_OBJECTS} objects, and the rest is left out"
            ));
        }
    }
}
