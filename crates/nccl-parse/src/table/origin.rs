//! The file that rows come from, which fills the first columns of every table.

use chrono::{DateTime, Utc};

/// Where rows come from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The `file` column: the path below the source.
    pub file: String,
    /// The `file_id` column.
    pub file_id: i64,
    /// A value for each of the request's labels.
    pub labels: Vec<Option<String>>,
    /// The absolute path or URL.
    pub location: Option<String>,
    /// The size as stored.
    pub bytes: Option<i64>,
    /// The time of the last change.
    pub modified_at: Option<DateTime<Utc>>,
}

impl Origin {
    /// An origin of which only the name is known.
    pub fn named(file: impl Into<String>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    pub(super) fn label(&self, index: usize) -> Option<&str> {
        self.labels.get(index)?.as_deref()
    }
}
