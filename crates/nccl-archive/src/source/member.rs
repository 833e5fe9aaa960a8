//! A *member* is a file that came out of a bundle or from standard input. Those can be read only
//! from their start, so each member is *held*: kept in memory, compressed on its own. Workers can
//! then open members in any order and many times, as they do files.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The fastest of zstd's ordinary levels.
pub(super) const HOLDING_LEVEL: i32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) struct Member {
    /// The bundle's path or URL, and then the path within it.
    pub location: String,
    /// Of its bytes. A bundle may give every file the same time, so size and time tell too little.
    pub hash: u64,
    /// If it is a compressed file: its share of what the bundle as a whole may expand to.
    pub most_expanded_bytes: Option<u64>,
    /// It travels with a task, so that no worker has to read the bundle again.
    #[serde(with = "as_text")]
    pub held: Arc<[u8]>,
}

impl Member {
    /// One without bytes: a folder, or a file that could not be read.
    pub fn at(location: String) -> Self {
        Self { location, ..Self::default() }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(zstd::Decoder::with_buffer(Cursor::new(Arc::clone(&self.held)))?))
    }
}

/// Bytes as one string, which is far quicker to write and read than a list of numbers.
mod as_text {
    use std::sync::Arc;

    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

    pub fn serialize<S: Serializer>(bytes: &Arc<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&percent_encode(bytes, ESCAPED).to_string())
    }

    pub fn deserialize<'d, D: Deserializer<'d>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
        Ok(percent_decode_str(&String::deserialize(deserializer)?).collect())
    }
}
