//! The line in which a process states its library's version: `NCCL version 2.28.9+cuda13.0`.

use super::processes::{Process, Version};
use crate::format::Output;
use crate::formats::log::source::{NCCL_LOG, Source, row};
use crate::record::banner_version;
use crate::secrets;
use crate::table::BannerRow;
use crate::text::number::unsigned;

/// Writes the banner's row, and notes the version in its `writer`, if that is known.
pub(super) fn read(text: &str, source: Source, writer: Option<&mut Process>, output: &mut Output) {
    let Some(version) = banner_version(text) else { return };
    output.kind.get_or_insert(NCCL_LOG);
    let source = match writer {
        Some(process) => {
            process.version = major_and_minor(version);
            Source { host: Some(&process.host), pid: process.pid, ..source }
        }
        None => source,
    };
    let full_version = text.find(version).map(|start| secrets::mask(text[start..].trim_end()));
    output.sink.push(row!(BannerRow from source;
        library: text.get(.."NCCL".len()),
        nccl_version: Some(version),
        full_version: full_version.as_deref(),
    ));
}

fn major_and_minor(version: &str) -> Option<Version> {
    let mut numbers = version.split('.').filter_map(unsigned);
    Some(Version { major: numbers.next()?, minor: numbers.next()? })
}
