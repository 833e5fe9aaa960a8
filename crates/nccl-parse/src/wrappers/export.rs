//! What the exports of log services share: they are held whole, because they come in any order.

use super::printout::Printout;
use crate::input::Input;
use crate::problem::Problems;
use crate::text::log_entry::Entry;

const MOST_BYTES: usize = 1 << 28;
pub(super) const MOST_ENTRIES: usize = 1 << 22;

/// The whole file, up to the limit.
pub(super) fn bytes<'a>(input: &'a mut Input, problems: &mut Problems) -> &'a [u8] {
    let bytes = input.peek(MOST_BYTES + 1);
    if bytes.len() > MOST_BYTES {
        problems.add_unreadable("the export is over 256 MiB, and the rest is left out");
    }
    bytes
}

pub(super) fn keeps_line_feeds(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.text.ends_with('\n'))
}

/// Whether time goes back more often than forward.
pub(super) fn is_newest_first(entries: &[Entry]) -> bool {
    let steps = || entries.windows(2).filter_map(|pair| pair[0].time.zip(pair[1].time));
    let backward = steps().filter(|(time, next)| next < time).count();
    let forward = steps().filter(|(time, next)| next > time).count();
    backward > forward
}

/// The printed text, oldest first.
pub(super) fn printed(mut entries: Vec<Entry>, problems: &mut Problems) -> Vec<u8> {
    if entries.len() >= MOST_ENTRIES {
        problems
            .add_unreadable(format_args!("entries after the first {MOST_ENTRIES} are left out"));
    }
    // Sorting alone would leave the entries of one millisecond backwards.
    if is_newest_first(&entries) {
        entries.reverse();
    }
    if entries.iter().all(|entry| entry.time.is_some()) {
        entries.sort_by_key(|entry| entry.time);
    }
    let mut printout = Printout::default();
    printout.keeps_line_feeds = keeps_line_feeds(&entries);
    for entry in entries {
        printout.add(entry);
    }
    printout.finish();
    printout.text
}
