//! The flight recorder's dumps: any pickle, and the values within an entry in both forms.
#![no_main]

use nccl_parse::Origin;

const PICKLE: &[u8] = b"\x80\x02";
const PICKLED_ENTRY: &[u8] =
    b"\x80\x04}(\x8c\x07entries\x94](}(\x8c\x0eprofiling_name\x94\x8c\x0enccl:send 0->1\x94";
const JSON: &[u8] = br#"{"version":"2.10","pg_config":"#;
const JSON_ENTRY: &[u8] = br#"{"entries":[{"profiling_name":"nccl:all_reduce","#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for opening in [b"", PICKLE, PICKLED_ENTRY, JSON, JSON_ENTRY] {
        let dump = [opening, bytes].concat();
        nccl_fuzz::tables(|parser| {
            parser.parse(Origin::named("nccl_trace_rank_1"), &mut dump.as_slice());
        });
    }
});
