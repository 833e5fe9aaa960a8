//! `npkit_event.h`, and the names of producers and of a dump's files.
#![no_main]

use nccl_parse::{Dump, NpkitEvents};

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop((NpkitEvents::of_header(text), NpkitEvents::of_producer(text), Dump::holds(text)));
});
