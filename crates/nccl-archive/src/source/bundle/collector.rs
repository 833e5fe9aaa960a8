//! What the readers of tar and zip hand their files to.

use std::io::{self, Read};

use chrono::{DateTime, Utc};

/// What a bundle says of a file in it.
pub(super) struct Header {
    /// As it is written there.
    pub path: String,
    pub modified: Option<DateTime<Utc>>,
}

pub(super) trait Collector {
    /// Reads a file to its end. After an error the bundle cannot be read any further.
    fn add_file(&mut self, header: &Header, bytes: &mut dyn Read) -> io::Result<()>;

    /// Reads past something that is no file.
    fn skip(&self, bytes: &mut dyn Read) -> io::Result<()>;

    /// Notes a file that cannot be read, though those after it can.
    fn add_unreadable(&mut self, header: &Header, reason: String) -> io::Result<()>;

    /// What a link leads to is read under its own name. Only a dump needs a file for every name.
    fn add_link(&mut self, path: &str, target: &str) -> io::Result<()>;
}
