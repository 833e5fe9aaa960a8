//! Tests through the public API: bytes in, rows out.

mod declining;
mod failure_lines;
mod large_logs;
mod logs;
mod npkit;
mod pastes;
mod perf_corpus;
mod perf_files;
mod perf_inference;
mod perf_launches;
mod perf_layouts;
mod perf_properties;
mod perf_samples;
mod perf_torn;
mod secrets;
mod support;
mod xml;
