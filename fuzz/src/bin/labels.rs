//! Label patterns and `key=value` folders. The first line is the pattern, and the rest are paths.
#![no_main]

use nccl_archive::{Labels, Options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lines: Vec<&str> = text.lines().collect();
    let Some((&pattern, paths)) = lines.split_first() else { return };
    if let Ok(labels) = Labels::of(paths, &Options::default().label(pattern)) {
        assert_eq!(labels.values.len(), paths.len());
        assert!(labels.values.iter().all(|values| values.len() == labels.names.len()));
    }
});
