//! Labels: what a file's path and the caller's tags say about it.

use std::collections::BTreeSet;

use nccl_parse::Table;
use regex::Regex;

use crate::source::uncompressed_name;
use crate::{Error, Options, Result};

/// The labels of a list of paths.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Labels {
    /// The columns' names: those of patterns, then of folders, then of tags.
    pub names: Vec<String>,
    /// For each path, a value for each name.
    pub values: Vec<Vec<Option<String>>>,
    /// The patterns that matched no path.
    pub unmatched: Vec<String>,
}

impl Labels {
    /// Labels each path. A tag wins over a pattern, and a pattern over a `key=value` folder.
    ///
    /// ```
    /// use nccl_archive::{Labels, Options};
    ///
    /// let options = Options::default().label("{fixture}_r{replicate}.log");
    /// let labels = Labels::of(&["/runs/host=n1/pcie_x4_r2.log"], &options)?;
    /// assert_eq!(labels.names, ["fixture", "replicate", "label_host"]);
    /// assert_eq!(labels.values[0][0].as_deref(), Some("pcie_x4"));
    /// # Ok::<(), nccl_archive::Error>(())
    /// ```
    pub fn of(paths: &[impl AsRef<str>], options: &Options) -> Result<Self> {
        let mut columns = Columns::default();
        let patterns = options.patterns.iter().map(|text| Pattern::new(text, &mut columns));
        let mut patterns = patterns.collect::<Result<Vec<_>>>()?;
        let keys: BTreeSet<&str> =
            paths.iter().flat_map(|path| folders(path.as_ref())).map(|(key, _)| key).collect();
        let keys: Vec<_> = keys.into_iter().map(|key| (key, columns.index(key))).collect();
        let mut tags = Vec::new();
        for (key, value) in &options.tags {
            if !is_name(key) {
                return Err(Error::Invalid(format!("the tag {key:?} {NAME_RULE}")));
            }
            tags.push((columns.index(key), value));
        }
        let mut label = |path: &str| {
            let mut values = vec![None; columns.0.len()];
            for (key, value) in folders(path) {
                if let Some(&(_, column)) = keys.iter().find(|(known, _)| *known == key) {
                    values[column] = Some(value.to_owned());
                }
            }
            // The first pattern has the last word.
            patterns.iter_mut().rev().for_each(|pattern| pattern.apply(path, &mut values));
            tags.iter().for_each(|&(column, value)| values[column] = Some(value.clone()));
            values
        };
        let values = paths.iter().map(|path| label(path.as_ref())).collect();
        let unmatched = patterns.into_iter().filter(|p| !p.matched).map(|p| p.text.to_owned());
        Ok(Self { names: columns.0, values, unmatched: unmatched.collect() })
    }
}

const NAME_RULE: &str =
    "must start with a letter or _ and hold only letters, digits and the signs _ - .";

/// A name must never hold `$`, which marks the built-in columns whose names are not reserved.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

/// The `key=value` folders of a path, outermost first.
fn folders(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let folders = path.rsplit_once('/').filter(|(folders, _)| folders.contains('='));
    let pairs = folders.into_iter().flat_map(|(folders, _)| folders.split('/'));
    pairs
        .filter_map(|folder| folder.split_once('='))
        .filter(|(key, value)| is_name(key) && !value.is_empty())
}

#[derive(Default)]
struct Columns(Vec<String>);

impl Columns {
    fn index(&mut self, label: &str) -> usize {
        let prefix = if Table::is_reserved_name(label) { "label_" } else { "" };
        let name = format!("{prefix}{label}");
        self.0.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.0.push(name);
            self.0.len() - 1
        })
    }
}

struct Pattern<'a> {
    text: &'a str,
    regex: Regex,
    segments: usize,
    /// The column of each capture.
    columns: Vec<usize>,
    matched: bool,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str, all: &mut Columns) -> Result<Self> {
        let invalid = |why: &str| Error::Invalid(format!("in the label pattern {text:?}, {why}"));
        let mut rest = text.trim_start_matches("./").trim_start_matches("**/");
        rest = rest.trim_start_matches('/');
        let segments = rest.split('/').count();
        // `n{nodes}` must not match within `run5`, but `_r{replicate}.log` can only be an ending.
        let mut regex = if rest.starts_with(['_', '-', '.']) { "^[^/]*" } else { "^" }.to_owned();
        let mut columns = Vec::new();
        while let Some(at) = rest.find(['{', '}', '*']) {
            regex += &regex::escape(&rest[..at]);
            let (sign, after) = rest[at..].split_at(1);
            rest = after;
            if sign == "*" {
                regex += "[^/]*";
                continue;
            }
            let braced = after.split_once('}').filter(|_| sign == "{");
            let (name, after) = braced.ok_or_else(|| invalid("a brace has no partner"))?;
            if !is_name(name) {
                return Err(invalid(&format!("the name {name:?} {NAME_RULE}")));
            }
            let column = all.index(name);
            if columns.contains(&column) {
                return Err(invalid(&format!("{{{name}}} occurs twice")));
            }
            columns.push(column);
            regex += "([^/]+)";
            rest = after;
        }
        if columns.is_empty() {
            return Err(invalid("no {name} says which part of the path to take"));
        }
        // A pattern that ends in a slash describes the file's folder.
        let end = if text.ends_with('/') { "[^/]*$" } else { "$" };
        let regex = Regex::new(&format!("{regex}{}{end}", regex::escape(rest)))
            .map_err(|error| invalid(&error.to_string()))?;
        Ok(Self { text, regex, segments, columns, matched: false })
    }

    fn apply(&mut self, path: &str, values: &mut [Option<String>]) {
        // A dump's path ends in a slash. A pattern may describe its folder, or the files within.
        if let Some(folder) = path.strip_suffix('/') {
            self.apply(folder, values);
        }
        let start = path.rmatch_indices('/').nth(self.segments - 1).map_or(0, |(at, _)| at + 1);
        let tail = &path[start..];
        // Compressing a file does not change its labels.
        let bare = Some(uncompressed_name(tail)).filter(|bare| bare.len() < tail.len());
        let Some(found) = bare.into_iter().chain([tail]).find_map(|t| self.regex.captures(t))
        else {
            return;
        };
        self.matched = true;
        for (&column, value) in self.columns.iter().zip(found.iter().skip(1)) {
            values[column] = value.map(|value| value.as_str().to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(path: &str, options: &Options) -> String {
        let found = Labels::of(&[path], options).unwrap();
        let pairs = found.names.iter().zip(&found.values[0]);
        let pairs = pairs.filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?)));
        pairs.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn patterns_match_the_end_of_a_path() {
        for (pattern, path, expected) in [
            ("{a}_r{b}.log", "/x/sparse_ring_r1.log", "a=sparse_ring b=1"),
            ("{a}_r{b}.log", "/x/p_r1.log.zst", "a=p b=1"),
            ("{a}.log.gz", "/x/p.log.gz", "a=p"),
            ("{a}/*/{b}.out", "/x/y/z/w.out", "a=y b=w"),
            ("{a}/", "/x/y/w.out", "a=y"),
            ("_r{b}.log", "/x/p_r1.log", "b=1"),
            ("n{a}/*", "/run5/x.log", ""),
            ("{a}.log", "/x/p.log/inner.txt", ""),
            ("({a})+.log", "/x/(1)+.log", "a=1"),
        ] {
            assert_eq!(labels(path, &Options::default().label(pattern)), expected, "{pattern}");
        }
    }

    #[test]
    fn tags_win_over_patterns_and_patterns_over_folders() {
        let options = Options::default().label("{a}-{b}.log").tag("a", "tag");
        let path = "/a=folder/b=folder/c=outer/c=inner/1=no/d=/x-y.log";
        assert_eq!(labels(path, &options), "a=tag b=y c=inner");
    }

    #[test]
    fn built_in_names_get_a_prefix() {
        let found = labels("/HOST=n1/x=y.log", &Options::default().tag("file", "f"));
        assert_eq!(found, "label_HOST=n1 label_file=f");
    }

    #[test]
    fn no_label_has_the_name_of_a_built_in_column() {
        for &table in Table::ALL {
            for field in nccl_parse::Request::everything().schema(table).fields() {
                let name = field.name();
                assert!(Table::is_reserved_name(name) || !is_name(name), "{name}");
            }
        }
        assert!(!is_name("group$"));
    }

    #[test]
    fn faulty_patterns_are_refused() {
        for pattern in ["{a", "a}", "{}", "{a b}", "{a}{a}", "*.log"] {
            let error = Labels::of(&["x"], &Options::default().label(pattern)).unwrap_err();
            assert!(error.to_string().contains(pattern), "{error}");
        }
    }
}
