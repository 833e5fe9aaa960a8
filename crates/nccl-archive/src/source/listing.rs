//! What listing the sources turns up, on disk and in buckets alike.

use std::fmt::Display;

use log::debug;

use super::entry::Entry;
use crate::archive::Archive;

#[derive(Default)]
pub(super) struct Listing {
    pub entries: Vec<Entry>,
    /// The sources that are archives.
    pub archives: Vec<Archive>,
    /// Archives within a folder. They are left out, or the folder's rows would count twice.
    pub passed_over: Vec<String>,
}

impl Listing {
    pub fn pass_over(&mut self, archive: String) {
        say_inner_archive(&archive);
        self.passed_over.push(archive);
    }
}

pub(super) fn say_inner_archive(archive: impl Display) {
    debug!("skipped {archive}: it is an archive within a source; to read it, give its own path");
}

/// `first` is a name under which the file, folder or archive is listed already.
pub(super) fn say_reached_twice(again: &str, first: &str) {
    if again == first {
        debug!("{again} was reached twice, and is read once");
    } else {
        debug!("skipped {again}: it was reached twice, and is the same as {first}");
    }
}
