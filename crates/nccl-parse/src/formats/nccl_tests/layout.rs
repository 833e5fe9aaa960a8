//! A table's columns, as its headings give them.
//!
//! Each version and option of nccl-tests prints other columns. A [`Layout`] says which are there.

use crate::text::words::Words;

/// Which placements the line above the headings names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placements {
    Both,
    OutOfPlace,
    InPlace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Layout {
    /// The tables of nccl-tests v1, which give times in milliseconds.
    pub v1: bool,
    pub redop: bool,
    pub root: bool,
    pub halves: usize,
    pub in_place_first: bool,
    pub cpu_time: bool,
    /// The check is a count of wrong elements, not the largest deviation.
    pub counts_wrong: bool,
    pub per_iteration: bool,
    pub timestamp: bool,
    pub tuning: bool,
}

impl Layout {
    /// Whether the text opens like a table's headings, known or not.
    pub fn begins(text: &str) -> bool {
        let mut words = Words::new(text);
        let has_labels = words.eat_phrase("size count type") || words.eat_phrase("bytes N type");
        has_labels && words.any(|word| word == "busbw")
    }

    /// `None` for headings that are not all understood: a guess could put numbers in wrong columns.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = Words::new(text);
        let mut layout = Layout { v1: words.next()? == "bytes", ..Layout::default() };
        words.nth(1)?;
        layout.redop = words.eat("redop") || words.eat("op");
        layout.root = words.eat("root");
        while let Some(time) = words.read(|word| matches!(word, "time" | "cputime").then_some(word))
        {
            layout.halves += 1;
            layout.cpu_time = time == "cputime";
            if !words.eat_phrase("algbw busbw") {
                return None;
            }
            layout.counts_wrong = match words.next()?.trim_start_matches(['\\', '#']) {
                "wrong" => true,
                "error" | "res" | "delta" => false,
                _ => return None,
            };
            layout.per_iteration =
                ["i_min", "i_max", "i_p99", "i_cv%"].iter().all(|name| words.eat(name));
        }
        layout.timestamp = words.eat("timestamp");
        layout.tuning = words.eat("algo")
            && words.eat("proto")
            && (words.eat("nchannels") || words.eat("#channels"));
        if words.eat("timestamp") {
            layout.timestamp = true;
        }
        (words.is_empty() && matches!(layout.halves, 1 | 2)).then_some(layout)
    }

    pub fn has_trailer(&self) -> bool {
        self.timestamp || self.tuning
    }
}
