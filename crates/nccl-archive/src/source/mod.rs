//! Sources: from the paths that a user gives to a labelled list of files.

mod compression;
mod digest;
mod dump;
mod entry;
mod glob;
mod local;
mod remote;

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

pub(crate) use digest::{Digest, Digesting};
use encoding_rs_io::DecodeReaderBytes;
pub(crate) use entry::{Entry, Parsed, modified};
use nccl_parse::{NpkitEvents, Parser, Request};
use serde::{Deserialize, Serialize};

use crate::storage::{Location, StorageOptions};
use crate::work::{Control, guarded, thread_pool};
use crate::{Archive, Error, Labels, Result, Scan};

/// How to label and read sources.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) patterns: Vec<String>,
    pub(crate) tags: Vec<(String, String)>,
    npkit_events: Option<String>,
    storage: StorageOptions,
}

/// What a parser must be told about some sources' files.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Reading {
    pub labels: Vec<String>,
    /// A producer's name, or the text of a header.
    npkit_events: Option<String>,
}

impl Reading {
    pub fn complete(&self, request: Request) -> Request {
        let given = self.npkit_events.as_deref();
        let events = given.and_then(|text| {
            NpkitEvents::of_producer(text).or_else(|| NpkitEvents::of_header(text))
        });
        request.labels(self.labels.clone()).npkit_events(events)
    }
}

/// A name without the ending that compressing the file gave it.
pub(crate) fn uncompressed_name(name: &str) -> &str {
    name.strip_suffix(".gz").or_else(|| name.strip_suffix(".zst")).unwrap_or(name)
}

impl Options {
    /// Adds a pattern for the end of a path, where `{name}` takes a label and `*` is anything.
    pub fn label(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// Adds a label with the same value for every file.
    pub fn tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.push((name.into(), value.into()));
        self
    }

    /// Says how to reach object stores.
    pub fn storage(self, storage: StorageOptions) -> Self {
        Self { storage, ..self }
    }

    /// Gives NPKit's event names: a producer, such as `rccl`, or the path of an `npkit_event.h`.
    pub fn npkit_events(mut self, producer_or_header: impl AsRef<Path>) -> Result<Self> {
        let path = producer_or_header.as_ref();
        self.npkit_events = path
            .to_str()
            .filter(|name| NpkitEvents::of_producer(name).is_some())
            .map(str::to_owned);
        if self.npkit_events.is_none() {
            let invalid = |why: String| Error::Invalid(format!("{} {why}", path.display()));
            let text = read_text(path, &self.storage).map_err(|error| {
                let known = NpkitEvents::producers().join(", ");
                invalid(format!("is no known producer ({known}) and no readable header: {error}"))
            })?;
            NpkitEvents::of_header(&text)
                .ok_or_else(|| invalid("defines no NPKIT_EVENT_*".into()))?;
            self.npkit_events = Some(text);
        }
        Ok(self)
    }
}

/// The files and archives that some sources hold.
#[derive(Clone)]
pub struct Sources {
    /// In path order.
    pub(crate) entries: Arc<[Entry]>,
    pub(crate) reading: Reading,
    unmatched: Vec<String>,
    archives: Vec<Archive>,
}

/// What listing the sources turns up.
#[derive(Default)]
struct Listing {
    entries: Vec<Entry>,
    archives: Vec<Archive>,
    /// Archives within a folder. They are left out, or the folder's rows would count twice.
    passed_over: Vec<String>,
}

impl Listing {
    fn of(sources: &[&Path], storage: &StorageOptions) -> Result<Self> {
        let (mut listing, mut paths, mut buckets) = (Self::default(), Vec::new(), HashMap::new());
        for source in sources {
            match Location::of(source) {
                Location::Local(path) => paths.push(path),
                Location::Url(url) => remote::list(url, &mut buckets, storage, &mut listing)?,
            }
        }
        let mut seen = HashSet::new();
        listing.entries.retain(|entry| seen.insert(entry.reached.clone()));
        listing.archives.retain(|archive| seen.insert(archive.location()));
        thread_pool()?.install(|| local::list(&paths, &mut listing))?;
        Ok(listing)
    }
}

impl Sources {
    /// Lists files, folders, globs and archives, by path or URL. A file reached twice is listed once.
    ///
    /// # Errors
    ///
    /// If a source does not exist, or no file of any source is recognised.
    pub fn find(sources: &[impl AsRef<Path>], options: &Options) -> Result<Self> {
        let sources: Vec<&Path> = sources.iter().map(AsRef::as_ref).collect();
        let mut listing = Listing::of(&sources, &options.storage)?;
        listing.entries = dump::gather(listing.entries);
        listing.entries.sort_by(|a, b| a.reached.cmp(&b.reached));
        let paths: Vec<&str> = listing.entries.iter().map(|entry| &*entry.reached).collect();
        let Labels { names, values, unmatched } = Labels::of(&paths, options)?;
        listing.entries.iter_mut().zip(values).for_each(|(entry, values)| entry.labels = values);
        if listing.archives.is_empty() && !guarded(|| any_recognised(&listing.entries))? {
            return Err(nothing_recognised(&sources, &listing));
        }
        let Listing { entries, archives, .. } = listing;
        let reading = Reading { labels: names, npkit_events: options.npkit_events.clone() };
        Ok(Self { entries: entries.into(), reading, unmatched, archives })
    }

    /// The names of the files' label columns.
    pub fn labels(&self) -> &[String] {
        &self.reading.labels
    }

    /// The label patterns that matched no file.
    pub fn unmatched_patterns(&self) -> &[String] {
        &self.unmatched
    }

    /// How many files there are, recognised or not, outside archives.
    pub fn file_count(&self) -> usize {
        self.entries.len()
    }

    /// How many of them are NPKit dumps.
    pub fn dump_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.is_dump()).count()
    }

    /// The sources that are archives. [`Sources::scan`] leaves them to a Parquet reader.
    pub fn archives(&self) -> &[Archive] {
        &self.archives
    }

    /// Starts parsing the files. The request's labels and event names are replaced by these files'.
    pub fn scan(&self, request: Request) -> Result<Scan> {
        Scan::start(Arc::clone(&self.entries), self.reading.complete(request), false)
    }

    /// Like [`Sources::scan`], for a caller who may want only the first rows: it reads less ahead.
    pub fn scan_head(&self, request: Request) -> Result<Scan> {
        Scan::start(Arc::clone(&self.entries), self.reading.complete(request), true)
    }
}

/// The text of one small file, which may be compressed or UTF-16.
pub fn read_text(source: impl AsRef<Path>, storage: &StorageOptions) -> Result<String> {
    const MOST_BYTES: u64 = 1 << 24;
    let (source, control) = (source.as_ref(), Control::default());
    let listing = Listing::of(&[source], storage)?;
    let invalid = |why| Error::Invalid(format!("{} {why}", source.display()));
    let [entry] = &listing.entries[..] else { return Err(invalid("is not one file")) };
    let mut bytes = Vec::new();
    let content = entry.content(&control).map(|(_, content)| DecodeReaderBytes::new(content));
    let read = content.and_then(|content| content.take(MOST_BYTES).read_to_end(&mut bytes));
    match read.map_err(Error::io("read", source.display()))? as u64 {
        MOST_BYTES => Err(invalid("is too large: the limit is 16 MiB")),
        _ => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

fn any_recognised(entries: &[Entry]) -> Result<bool> {
    let (request, control) = (Request::everything().batch_rows(1), Control::default());
    let recognised = |entry: &Entry, most| {
        // The first row settles it.
        let mut stop = |_, _| ControlFlow::Break(());
        entry.content(&control).is_ok_and(|(origin, content)| {
            Parser::new(&request, &mut stop).parse(origin, &mut content.take(most)).kind.is_some()
        })
    };
    // Huge files are tried last, and first only by their start, which nearly always settles it.
    const START: u64 = 1 << 18;
    let found = entries.iter().any(Entry::is_dump)
        || entries.iter().any(|entry| recognised(entry, START))
        || entries.iter().any(|entry| recognised(entry, u64::MAX));
    control.take_failure().map_or(Ok(found), Err)
}

fn nothing_recognised(sources: &[&Path], listing: &Listing) -> Error {
    let names: Vec<String> = sources.iter().take(3).map(|s| s.display().to_string()).collect();
    let mut message = match (listing.entries.len(), sources.len()) {
        (_, 0) => "no source was given".to_owned(),
        (count, given) => format!(
            "no NCCL results recognised in {}{}: looked at {count} file{}",
            names.join(", "),
            if given > names.len() { ", …" } else { "" },
            if count == 1 { "" } else { "s" },
        ),
    };
    let control = Control::default();
    if let Some((entry, error)) =
        listing.entries.iter().find_map(|e| Some((e, e.open(&control).err()?)))
    {
        message += &format!("; could not read {}: {error}", entry.file);
    }
    if let Some(archive) = listing.passed_over.first() {
        message += &format!("; to read the archive {archive}, give its own path");
    }
    Error::Invalid(message)
}
