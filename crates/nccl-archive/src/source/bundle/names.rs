//! The names of bundles, and of the files in them.

const ENDINGS: [&str; 12] = [
    ".tar",
    ".tar.gz",
    ".tgz",
    ".tar.zst",
    ".tar.zstd",
    ".tzst",
    ".tar.xz",
    ".txz",
    ".tar.bz2",
    ".tbz2",
    ".tbz",
    ".zip",
];

/// How a file that may be a bundle came to be listed.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::source) enum Role {
    /// It is told by its content, and stands for a folder: its own name is no part of `file`.
    WholeSource,
    /// It is told by its name, since opening every file of a folder would slow the listing.
    AmongOthers,
}

/// The name of the folder that a bundle stands for. Any other name comes back as it is.
pub(in crate::source) fn without_bundle_ending(name: &str) -> &str {
    let strip = |ending: &&str| {
        let (stem, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        end.eq_ignore_ascii_case(ending).then_some(stem)
    };
    ENDINGS.iter().find_map(strip).unwrap_or(name)
}

pub(super) fn is_bundle_name(name: &str) -> bool {
    without_bundle_ending(name).len() < name.len()
}

/// A member's path without `.`, `..` or a leading slash, so that it stays below its bundle.
pub(super) fn tidy(path: &str) -> String {
    let mut names = Vec::new();
    // Some Windows programs write backslashes.
    for name in path.split(['/', '\\']) {
        match name {
            "" | "." => {}
            ".." => names.truncate(names.len().saturating_sub(1)),
            _ => names.push(name),
        }
    }
    names.join("/")
}

pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn last_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// macOS packs each file's attributes as another file.
pub(super) fn is_macos_attributes(path: &str) -> bool {
    last_name(path).starts_with("._") || path.split('/').any(|name| name == "__MACOSX")
}
