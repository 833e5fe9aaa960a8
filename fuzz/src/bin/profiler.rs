//! Traces of PyTorch's profiler: as they are, and with the input as a kernel's arguments.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let opening = br#"{"schemaVersion":1,"deviceProperties":[],"#;
    let kernel = br#""traceEvents":[{"cat":"kernel","name":"ncclKernel_","ts":1,"dur":1,"args":"#;
    let body = bytes.trim_ascii_start().strip_prefix(b"{").unwrap_or(bytes);
    nccl_fuzz::parse_twice(&[opening, body].concat());
    nccl_fuzz::parse_twice(&[opening, &kernel[..], bytes, b"}]}"].concat());
});
