//! What all rows from a log have in common: the columns that say who wrote which line.

use crate::format::Kind;

/// Text with lines that one of the log's readers knows, but without nccl-tests output.
pub(super) const NCCL_LOG: Kind = Kind::new("nccl_log");

/// Where a row comes from, as far as that is known.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    /// The number of the nccl-tests launch in the file.
    pub test: Option<i64>,
    pub line: i64,
    pub host: Option<&'a str>,
    pub pid: Option<i64>,
}

/// Fills in a row's `test`, `line`, `host` and `pid`; fields that are not given are null.
macro_rules! row {
    ($row:ident from $source:expr; $($field:ident $(: $value:expr)?),* $(,)?) => {{
        let $crate::formats::log::source::Source { test, line, host, pid } = $source;
        let host = host.filter(|host| !host.is_empty());
        #[allow(clippy::needless_update)]
        $row { test, line: Some(line), host, pid, $($field $(: $value)?,)* ..$row::default() }
    }};
}
pub(super) use row;
