//! Notebooks, containers' logs, exports and pastes: the bytes behind each one's opening.
#![no_main]

const OPENINGS: [&str; 7] = [
    "",
    "{\"cells\":[{\"cell_type\":\"code\",\"outputs\":[{\"text\":[",
    "{\"log\":\"a\\n\",\"stream\":\"stdout\"}\n",
    "2026-01-01T00:00:00Z stdout P a\n",
    "[{\"textPayload\":\"a\"},",
    "timestamp,message\n1,a\n",
    "$ cat file\n<graph id=\"0\" pattern=\"4\">\n",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for opening in OPENINGS {
        let file = [opening.as_bytes(), bytes].concat();
        nccl_fuzz::parse_twice(&file);
        drop(nccl_parse::topology(&String::from_utf8_lossy(&file)));
    }
});
