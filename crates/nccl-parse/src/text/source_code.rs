//! Files that quote output and are none: programs, their tests and their manuals.
//!
//! They are told by name, because a sample in a string looks exactly like the real thing.

use std::path::Path;

const PROGRAM_EXTENSIONS: [&str; 16] = [
    "c", "cc", "cpp", "cu", "cuh", "go", "h", "hpp", "java", "js", "py", "pyi", "rs", "sbatch",
    "sh", "ts",
];

const MANUAL_EXTENSIONS: [&str; 2] = ["md", "rst"];

pub(crate) fn is_program(path: &str) -> bool {
    has_extension(path, &PROGRAM_EXTENSIONS)
}

fn is_manual(path: &str) -> bool {
    has_extension(path, &MANUAL_EXTENSIONS)
}

/// A page of a project's documentation, and not a report into which results were pasted.
pub(crate) fn is_documentation(path: &str) -> bool {
    is_manual(path) && Path::new(path).iter().any(|part| part == "docs" || part == "doc")
}

/// Whether its failures and machines are only samples. Markdown may be a saved ticket instead.
pub(crate) fn only_quotes(path: &str) -> bool {
    is_program(path) || is_documentation(path) || has_extension(path, &["rst"])
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let dot = path.bytes().rposition(|byte| byte == b'.');
    dot.is_some_and(|dot| extensions.contains(&&path[dot + 1..]))
}
