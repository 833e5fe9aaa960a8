//! The listed and labelled files of some sources, from which scans and ingests start.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use nccl_parse::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};

use super::entry::Entry;
use super::file::{Place, SourceFile};
use super::options::{Options, Reading};
use super::{dump, find, recognition};
use crate::archive::Archive;
use crate::error::{Error, Result};
use crate::labels::Labels;
use crate::storage::Buckets;
use crate::work::Medium;

/// The files and archives that some sources hold.
#[derive(Clone)]
pub struct Sources {
    /// In path order.
    pub(crate) entries: Arc<[Entry]>,
    pub(crate) buckets: Arc<Buckets>,
    pub(crate) reading: Reading,
    pub(super) unmatched_patterns: Vec<String>,
    pub(super) archives: Vec<Archive>,
}

impl Sources {
    /// Lists files, folders, globs and archives, by path or URL. A file reached twice is listed once.
    ///
    /// # Errors
    ///
    /// If a source does not exist or cannot be listed, a label pattern or a tag is faulty, or no file
    /// of any source is recognised.
    pub fn find(sources: &[impl AsRef<Path>], options: &Options) -> Result<Self> {
        let sources: Vec<&Path> = sources.iter().map(AsRef::as_ref).collect();
        let buckets = Buckets::new(&options.storage);
        let mut listing = find::list(&sources, &buckets)?;
        listing.entries = dump::gather(listing.entries);
        listing.entries.sort_by(|left, right| left.listed().reached.cmp(&right.listed().reached));
        super::distinct::tell_apart(&mut listing.entries);

        let files = listing.entries.iter().flat_map(Entry::files);
        let paths: Vec<&str> = files.map(|file| file.reached.as_str()).collect();
        let Labels { names, values, unmatched } = Labels::of(&paths, options)?;
        for (file, labels) in listing.entries.iter_mut().flat_map(Entry::files_mut).zip(values) {
            file.labels = labels;
        }

        if listing.archives.is_empty() && !recognition::any_recognised(&listing.entries, &buckets)?
        {
            return Err(recognition::nothing_recognised(&sources, &listing, &buckets));
        }
        Ok(Self {
            entries: listing.entries.into(),
            buckets: Arc::new(buckets),
            reading: Reading { labels: names, npkit_events: options.npkit_events.clone() },
            unmatched_patterns: unmatched,
            archives: listing.archives,
        })
    }

    /// The names of the files' label columns.
    pub fn labels(&self) -> &[String] {
        &self.reading.labels
    }

    /// The label patterns that matched no file.
    pub fn unmatched_patterns(&self) -> &[String] {
        &self.unmatched_patterns
    }

    /// How many files there are, recognised or not, outside archives.
    pub fn file_count(&self) -> usize {
        self.files().count()
    }

    /// How many of them are NPKit dumps.
    pub fn dump_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.is_dump()).count()
    }

    /// The sources that are archives. [`Sources::scan`] leaves them to a Parquet reader.
    pub fn archives(&self) -> &[Archive] {
        &self.archives
    }

    /// A row for each file outside archives, with `file`, `file_id` and the labels. It reads nothing.
    ///
    /// # Errors
    ///
    /// Only for a fault in this library.
    pub fn listing(&self) -> Result<RecordBatch> {
        let paths = StringViewArray::from_iter_values(self.files().map(|file| &file.relative));
        let ids = Int64Array::from_iter_values(self.files().map(SourceFile::id));
        let mut columns: Vec<(&str, ArrayRef)> =
            vec![("file", Arc::new(paths)), ("file_id", Arc::new(ids))];
        for (index, name) in self.labels().iter().enumerate() {
            let values: StringViewArray =
                self.files().map(|file| file.labels[index].as_deref()).collect();
            columns.push((name, Arc::new(values)));
        }
        RecordBatch::try_from_iter(columns).map_err(Error::internal)
    }

    /// The same sources with only these files of [`Sources::listing`], so that the others are never
    /// opened. The label columns and the archives stay.
    pub fn only(&self, file_ids: &HashSet<i64>) -> Self {
        let is_chosen =
            |entry: &&Entry| entry.files().iter().any(|file| file_ids.contains(&file.id()));
        Self { entries: self.entries.iter().filter(is_chosen).cloned().collect(), ..self.clone() }
    }

    /// Whether any file outside archives is recognised. It seldom reads more than the start of one.
    ///
    /// # Errors
    ///
    /// If an object store cannot be reached.
    pub fn any_recognised(&self) -> Result<bool> {
        recognition::any_recognised(&self.entries, &self.buckets)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.entries.iter().flat_map(Entry::files)
    }

    /// The slowest that any entry is read from.
    pub(crate) fn medium(&self) -> Medium {
        let is_object = |entry: &Entry| matches!(entry.listed().place, Place::Object(_));
        if self.entries.iter().any(is_object) { Medium::ObjectStore } else { Medium::Disk }
    }
}
