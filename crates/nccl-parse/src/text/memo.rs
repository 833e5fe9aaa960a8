//! Remembers what the last line of some kind meant, because the files of a fleet repeat it.

use std::cell::RefCell;

/// Longer lines are not kept.
const MOST_BYTES: usize = 512;

/// It belongs in a `thread_local!`, and must always be given the same `parse`.
pub(crate) struct Memo<T>(RefCell<Option<(String, T)>>);

impl<T: Copy> Memo<T> {
    pub const fn new() -> Self {
        Self(RefCell::new(None))
    }

    pub fn get(&self, text: &str, parse: fn(&str) -> T) -> T {
        let mut last = self.0.borrow_mut();
        if let Some((last_text, meaning)) = &*last
            && last_text == text
        {
            return *meaning;
        }
        let meaning = parse(text);
        *last = (text.len() <= MOST_BYTES).then(|| (text.to_owned(), meaning));
        meaning
    }
}
