//! Parses a stream as a scan parses standard input, but on the calling thread. It is for fuzzing,
//! where a scan's threads and a file on disk would take most of the time.

use std::io::{self, Read};

use nccl_parse::Parser;

use super::bundle::{self, Role};
use super::dump;
use super::opener::Opener;
use crate::storage::{Buckets, StorageOptions};
use crate::work::Control;

/// Gives the parser the file, or each file of the bundle, that `input` holds.
///
/// # Errors
///
/// If `input` fails or is too large to hold. Damage is a problem, and no error.
pub fn parse_stream(input: &mut dyn Read, parser: &mut Parser) -> io::Result<()> {
    let entries = dump::gather(bundle::entries_of(input, Role::WholeSource)?);
    let buckets = Buckets::new(&StorageOptions::default());
    let opener = Opener { buckets: &buckets, control: &Control::default() };
    for entry in entries {
        entry.parse(parser, opener);
    }
    Ok(())
}
