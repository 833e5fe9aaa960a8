//! Expands a glob. As in a shell, `**` follows no links, so a loop of them cannot trap it.

use std::fs;
use std::path::{Path, PathBuf};

use glob::{Pattern, PatternError};

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The folder at which the wildcards begin, and the paths that match, sorted.
pub(super) fn expand(pattern: &Path) -> Result<(PathBuf, Vec<PathBuf>), PatternError> {
    let (mut base, mut parts) = (PathBuf::new(), pattern.components().peekable());
    while let Some(part) = parts.next_if(|part| {
        !has_wildcard(&part.as_os_str().to_string_lossy()) || base.join(part).is_dir()
    }) {
        base.push(part);
    }
    let mut parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
    if parts.last().is_some_and(|part| part == "**") {
        parts.push("*".into());
    }
    let (mut paths, mut unreadable) = (vec![base.clone()], Vec::new());
    for part in parts {
        if part == "**" {
            let mut next = 0;
            while let Some(path) = paths.get(next) {
                let below = children(path, &mut unreadable).into_iter();
                paths.extend(below.filter(|child| child.is_dir() && !child.is_symlink()));
                next += 1;
            }
        } else if has_wildcard(&part) {
            let wanted = Pattern::new(&part)?;
            paths = paths.iter().flat_map(|path| children(path, &mut unreadable)).collect();
            paths.retain(|path| {
                wanted.matches(&path.file_name().unwrap_or_default().to_string_lossy())
            });
        } else {
            paths.iter_mut().for_each(|path| path.push(&*part));
            paths.retain(|path| path.symlink_metadata().is_ok());
        }
        paths.sort();
        paths.dedup();
    }
    // A folder that cannot be searched is listed, and so becomes a problem.
    paths.extend(unreadable);
    Ok((base, paths))
}

fn children(path: &Path, unreadable: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    match fs::read_dir(Path::new(".").join(path)) {
        Ok(entries) => entries.flatten().map(|entry| path.join(entry.file_name())).collect(),
        Err(_) => {
            unreadable.extend(path.is_dir().then(|| path.to_owned()));
            Vec::new()
        }
    }
}
