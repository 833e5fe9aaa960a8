//! The short cut that large logs take must give the rows of the general way.
#![no_main]

use std::io::Read;
use std::sync::LazyLock;

/// Two blank starts with as many lines each, of which one makes the file large.
static STARTS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    [600, 1 << 19].map(|width| [b"#".as_slice(), &vec![b'-'; width], b"\n"].concat().repeat(2))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [small, large] = STARTS.each_ref().map(|start| nccl_fuzz::parse(start.chain(bytes)));
    assert_eq!(small, large);
});
