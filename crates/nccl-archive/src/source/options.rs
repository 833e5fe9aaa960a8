//! What a caller says about sources: how to label them, reach them and name their NPKit events.

use std::path::Path;

use nccl_parse::{NpkitEvents, Request};
use serde::{Deserialize, Serialize};

use super::text::read_text;
use crate::error::{Error, Result};
use crate::labels::{LabelRules, Labels};
use crate::storage::StorageOptions;

/// How to label and read sources.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) label_rules: LabelRules,
    /// A producer's name, or the text of a header.
    pub(super) npkit_events: Option<String>,
    pub(super) storage: StorageOptions,
}

impl Options {
    /// Adds a pattern for the end of a path, where `{name}` takes a label and `*` is anything.
    pub fn label(mut self, pattern: impl Into<String>) -> Self {
        self.label_rules.patterns.push(pattern.into());
        self
    }

    /// Adds a label with the same value for every file.
    pub fn tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.label_rules.tags.push((name.into(), value.into()));
        self
    }

    /// Says how to reach object stores.
    pub fn storage(self, storage: StorageOptions) -> Self {
        Self { storage, ..self }
    }

    /// Gives NPKit's event names: a producer, such as `rccl`, or the path of an `npkit_event.h`.
    ///
    /// # Errors
    ///
    /// If it is neither a known producer nor a readable header that defines events.
    pub fn npkit_events(self, producer_or_header: impl AsRef<Path>) -> Result<Self> {
        let path = producer_or_header.as_ref();
        let events = match path.to_str() {
            Some(name) if NpkitEvents::of_producer(name).is_some() => name.to_owned(),
            _ => read_header(path, &self.storage)?,
        };
        Ok(Self { npkit_events: Some(events), ..self })
    }
}

fn read_header(path: &Path, storage: &StorageOptions) -> Result<String> {
    let name = path.display();
    let text = read_text(path, storage).map_err(|cause| {
        let producers = NpkitEvents::producers().join(", ");
        Error::Unusable {
            context: format!("{name} is no known producer ({producers}) and no readable header"),
            cause: cause.into(),
        }
    })?;
    if NpkitEvents::of_header(&text).is_none() {
        return Err(Error::Invalid(format!("{name} defines no NPKIT_EVENT_*")));
    }
    Ok(text)
}

impl Labels {
    /// Labels each path. A tag wins over a pattern, and a pattern over a `key=value` folder.
    ///
    /// ```
    /// use nccl_archive::{Labels, Options};
    ///
    /// let options = Options::default().label("{fixture}_r{replicate}.log");
    /// let labels = Labels::of(&["/runs/host=n1/pcie_x4_r2.log"], &options)?;
    /// assert_eq!(labels.names, ["fixture", "replicate", "label_host"]);
    /// assert_eq!(labels.values[0][0].as_deref(), Some("pcie_x4"));
    /// # Ok::<(), nccl_archive::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a pattern is faulty, or a label's name is not allowed.
    pub fn of(paths: &[impl AsRef<str>], options: &Options) -> Result<Self> {
        options.label_rules.apply(paths)
    }
}

/// What a parser must be told about some sources' files.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Reading {
    /// The names of the label columns.
    pub labels: Vec<String>,
    /// As in [`Options`].
    pub(super) npkit_events: Option<String>,
}

impl Reading {
    /// The request, with these labels and event names in place of its own.
    pub fn complete(&self, request: Request) -> Request {
        let events = self.npkit_events.as_deref().and_then(|text| {
            NpkitEvents::of_producer(text).or_else(|| NpkitEvents::of_header(text))
        });
        request.labels(self.labels.clone()).npkit_events(events)
    }
}
