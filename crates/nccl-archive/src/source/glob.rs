//! Globs, which mean the same on disk and in a bucket.
//!
//! A glob is matched a name at a time, so no wildcard reaches across a slash. `**` stands for any
//! folders. As in a shell it follows no links, so a loop of them cannot trap it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use glob::{Pattern, PatternError};

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// What stands between two slashes of a glob.
enum Step {
    AnyFolders,
    Wildcard(Pattern),
    Name(String),
}

impl Step {
    fn parse(text: &str) -> Result<Self, PatternError> {
        if text == "**" {
            Ok(Step::AnyFolders)
        } else if has_wildcard(text) {
            Pattern::new(text).map(Step::Wildcard)
        } else {
            Ok(Step::Name(text.to_owned()))
        }
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Step::AnyFolders => true,
            Step::Wildcard(pattern) => pattern.matches(name),
            Step::Name(own_name) => own_name == name,
        }
    }
}

pub(super) struct Glob {
    /// The last is never [`Step::AnyFolders`].
    steps: Vec<Step>,
}

impl Glob {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let mut steps: Vec<Step> = text.split('/').map(Step::parse).collect::<Result<_, _>>()?;
        if matches!(steps.last(), Some(Step::AnyFolders)) {
            steps.push(Step::parse("*")?);
        }
        Ok(Self { steps })
    }

    /// Whether it matches this path, or a folder that the path lies in.
    pub fn covers(&self, path: &str) -> bool {
        // After `**` there are several steps that the next name may be for.
        let mut positions = BTreeSet::new();
        self.arrive_at(0, &mut positions);
        for name in path.split('/') {
            for position in std::mem::take(&mut positions) {
                match &self.steps[position] {
                    Step::AnyFolders => self.arrive_at(position, &mut positions),
                    step if !step.matches(name) => {}
                    _ if position + 1 == self.steps.len() => return true,
                    _ => self.arrive_at(position + 1, &mut positions),
                }
            }
        }
        false
    }

    /// `**` may stand for no folder at all, so whoever arrives there is at the next step too.
    fn arrive_at(&self, mut position: usize, positions: &mut BTreeSet<usize>) {
        positions.insert(position);
        while matches!(self.steps[position], Step::AnyFolders) {
            position += 1;
            positions.insert(position);
        }
    }

    /// The paths below a local folder that match, sorted. They are followed by the folders that
    /// could not be searched, which so become problems.
    pub fn expand(&self, base: &Path) -> Vec<PathBuf> {
        let mut paths = vec![base.to_owned()];
        let mut unreadable = Vec::new();
        for step in &self.steps {
            match step {
                Step::AnyFolders => add_folders_below(&mut paths, &mut unreadable),
                Step::Wildcard(_) => {
                    paths = paths.iter().flat_map(|path| children(path, &mut unreadable)).collect();
                    paths.retain(|path| {
                        step.matches(&path.file_name().unwrap_or_default().to_string_lossy())
                    });
                }
                Step::Name(name) => {
                    paths = paths.iter().map(|path| path.join(name)).collect();
                    paths.retain(|path| path.symlink_metadata().is_ok());
                }
            }
            paths.sort();
            paths.dedup();
        }
        paths.extend(unreadable);
        paths
    }
}

fn add_folders_below(paths: &mut Vec<PathBuf>, unreadable: &mut Vec<PathBuf>) {
    let mut next = 0;
    while let Some(path) = paths.get(next) {
        let below = children(path, unreadable).into_iter();
        paths.extend(below.filter(|child| child.is_dir() && !child.is_symlink()));
        next += 1;
    }
}

fn children(path: &Path, unreadable: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    // The empty path stands for the current folder.
    let Ok(entries) = fs::read_dir(Path::new(".").join(path)) else {
        if path.is_dir() {
            unreadable.push(path.to_owned());
        }
        return Vec::new();
    };
    entries.flatten().map(|entry| path.join(entry.file_name())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [&str; 5] = ["a.log", "n1/a.log", "n1/deep/b.log", "n2/b.txt", "n22/a.log"];

    #[test]
    fn a_disk_and_a_list_of_keys_give_the_same_files() {
        let folder = tempfile::tempdir().unwrap();
        for file in FILES.map(|file| folder.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        for (text, expected) in [
            ("*.log", "a.log"),
            ("*/a.log", "n1/a.log n22/a.log"),
            ("n?", "n1/a.log n1/deep/b.log n2/b.txt"),
            ("n[!1]/*", "n2/b.txt"),
            ("**/a.log", "a.log n1/a.log n22/a.log"),
            ("**/**/deep/*.log", "n1/deep/b.log"),
            ("n1/**", "n1/a.log n1/deep/b.log"),
            ("a.log/**", ""),
        ] {
            let glob = Glob::parse(text).unwrap();
            let keys: Vec<&str> = FILES.into_iter().filter(|file| glob.covers(file)).collect();
            assert_eq!(keys.join(" "), expected, "{text}");
            let paths = glob.expand(folder.path());
            let is_listed =
                |file: &&str| paths.iter().any(|path| folder.path().join(file).starts_with(path));
            assert_eq!(FILES.into_iter().filter(is_listed).collect::<Vec<_>>(), keys, "{text}");
        }
    }
}
