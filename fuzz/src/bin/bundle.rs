//! Tar and zip files, and the four compressions.
#![no_main]

use nccl_parse::Table;
use nccl_parse::arrow::array::AsArray;

const BLOCK_BYTES: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;

/// Nearly every change to a tar's header would otherwise end at its checksum.
fn mend_checksums(bytes: &mut [u8]) {
    for block in bytes.as_chunks_mut::<BLOCK_BYTES>().0 {
        // A sum that does not start with a zero stays wrong.
        if block[257..].starts_with(b"ustar") && block[CHECKSUM.start] == b'0' {
            block[CHECKSUM].fill(b' ');
            let sum: u32 = block.iter().copied().map(u32::from).sum();
            block[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    mend_checksums(&mut bytes);
    let tables = nccl_fuzz::tables(|parser| {
        let result = nccl_archive::parse_stream(&mut bytes.as_slice(), parser);
        result.expect("a bad file is a problem, and no error");
    });
    let files = tables.get(&Table::Files).into_iter().flatten();
    for name in files.flat_map(|files| files["file"].as_string_view()).flatten() {
        let stays_below = !name.starts_with('/') && name.split('/').all(|part| part != "..");
        assert!(stays_below, "{name:?} leads out of its bundle");
    }
});
