//! Label patterns and `key=value` folders. The first line is the pattern, and the rest are paths.
#![no_main]

use std::collections::HashSet;

use nccl_archive::{Labels, Options};
use nccl_parse::Table;

nccl_fuzz::text_target!(|text: &str| {
    let lines: Vec<&str> = text.lines().collect();
    let Some((&pattern, paths)) = lines.split_first() else { return };
    if let Ok(labels) = Labels::of(paths, &Options::default().label(pattern)) {
        assert_eq!(labels.values.len(), paths.len());
        assert!(labels.values.iter().all(|values| values.len() == labels.names.len()));
        let distinct: HashSet<&String> = labels.names.iter().collect();
        assert_eq!(distinct.len(), labels.names.len());
        // A label's column must not meet a built-in one.
        assert!(labels.names.iter().all(|name| !Table::is_reserved_name(name)));
        assert!(labels.names.iter().all(|name| !name.contains('$')));
    }
});
