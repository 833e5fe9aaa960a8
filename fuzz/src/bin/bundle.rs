//! Tar and zip files, and the four compressions.
#![no_main]

use nccl_archive::{Options, Sources};
use nccl_parse::Request;

const ZIP: &[u8] = b"PK\x03\x04";
const XZ: &[u8] = b"\xfd7zXZ\0";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("nccl-fuzz-bundle-{}", std::process::id()));
    for start in [&[], ZIP, XZ] {
        std::fs::write(&path, [start, bytes].concat()).expect("the temporary folder is writable");
        let Ok(sources) = Sources::find(&[&path], &Options::default()) else { continue };
        for batch in sources.scan(Request::everything()).expect("threads can be started") {
            batch.expect("a bad file is a problem, and no error");
        }
    }
});
