//! Labels: what a file's path and the caller's tags say about it.
//!
//! They come from `key=value` folders, from patterns such as `{fixture}_r{replicate}.log`, and from
//! constant tags. Only paths are looked at, so every label is known before any file is read.

use std::collections::{BTreeMap, BTreeSet};

use nccl_parse::Table;
use regex::Regex;

use crate::error::{Error, Result};
use crate::storage::uncompressed_name;

/// The patterns and tags that a caller gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelRules {
    pub patterns: Vec<String>,
    /// Names and values.
    pub tags: Vec<(String, String)>,
}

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

impl LabelRules {
    /// A tag wins over a pattern, and a pattern over a `key=value` folder.
    pub fn apply(&self, paths: &[impl AsRef<str>]) -> Result<Labels> {
        let mut columns = Columns::default();
        let mut patterns = Vec::new();
        for text in &self.patterns {
            patterns.push(Pattern::new(text, &mut columns)?);
        }
        let folder_keys: BTreeSet<&str> =
            paths.iter().flat_map(|path| folders(path.as_ref())).map(|(key, _)| key).collect();
        let folder_columns: BTreeMap<&str, usize> =
            folder_keys.into_iter().map(|key| (key, columns.index(key))).collect();
        let mut tags = Vec::new();
        for (name, value) in &self.tags {
            if !is_name(name) {
                return Err(Error::Invalid(format!("the tag {name:?} {NAME_RULE}")));
            }
            tags.push((columns.index(name), value));
        }

        let mut rows = Vec::with_capacity(paths.len());
        for path in paths.iter().map(AsRef::as_ref) {
            let mut values = vec![None; columns.names.len()];
            for (key, value) in folders(path) {
                values[folder_columns[key]] = Some(value.to_owned());
            }
            // The first pattern has the last word.
            for pattern in patterns.iter_mut().rev() {
                pattern.apply(path, &mut values);
            }
            for &(column, value) in &tags {
                values[column] = Some(value.clone());
            }
            rows.push(values);
        }
        patterns.retain(|pattern| !pattern.has_matched);
        let unmatched = patterns.iter().map(|pattern| pattern.text.to_owned()).collect();
        Ok(Labels { names: columns.names, values: rows, unmatched })
    }
}

const NAME_RULE: &str =
    "must start with a letter or _ and hold only letters, digits and the signs _ - .";

/// A name must never hold `$`, which marks the built-in columns whose names are not reserved.
fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|character| character.is_alphanumeric() || "_-.".contains(character))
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
struct Columns {
    names: Vec<String>,
}

impl Columns {
    /// The index of a label's column, which is added if it is new.
    fn index(&mut self, label: &str) -> usize {
        let prefix = if Table::is_reserved_name(label) { "label_" } else { "" };
        let name = format!("{prefix}{label}");
        if let Some(index) = self.names.iter().position(|known| *known == name) {
            return index;
        }
        self.names.push(name);
        self.names.len() - 1
    }
}

struct Pattern<'a> {
    text: &'a str,
    regex: Regex,
    /// How many of a path's last names it describes.
    segments: usize,
    /// The column of each capture.
    columns: Vec<usize>,
    has_matched: bool,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str, all_columns: &mut Columns) -> Result<Self> {
        let invalid =
            |reason: &str| Error::Invalid(format!("in the label pattern {text:?}, {reason}"));
        let mut rest = text.trim_start_matches("./").trim_start_matches("**/");
        rest = rest.trim_start_matches('/');
        let segments = rest.split('/').count();
        // `n{nodes}` must not match within `run5`, but `_r{replicate}.log` can only be an ending.
        let mut regex = if rest.starts_with(['_', '-', '.']) { "^[^/]*" } else { "^" }.to_owned();
        let mut columns = Vec::new();
        while let Some(position) = rest.find(['{', '}', '*']) {
            regex += &regex::escape(&rest[..position]);
            let (sign, after_sign) = rest[position..].split_at(1);
            if sign == "*" {
                regex += "[^/]*";
                rest = after_sign;
                continue;
            }
            let braced = after_sign.split_once('}').filter(|_| sign == "{");
            let (name, after_name) = braced.ok_or_else(|| invalid("a brace has no partner"))?;
            if !is_name(name) {
                return Err(invalid(&format!("the name {name:?} {NAME_RULE}")));
            }
            let column = all_columns.index(name);
            if columns.contains(&column) {
                return Err(invalid(&format!("{{{name}}} occurs twice")));
            }
            columns.push(column);
            regex += "([^/]+)";
            rest = after_name;
        }
        if columns.is_empty() {
            return Err(invalid("no {name} says which part of the path to take"));
        }
        regex += &regex::escape(rest);
        // A pattern that ends in a slash describes the file's folder.
        regex += if text.ends_with('/') { "[^/]*$" } else { "$" };
        let regex = Regex::new(&regex).map_err(|cause| Error::Unusable {
            context: format!("the label pattern {text:?} cannot be used"),
            cause: cause.into(),
        })?;
        Ok(Self { text, regex, segments, columns, has_matched: false })
    }

    fn apply(&mut self, path: &str, values: &mut [Option<String>]) {
        // A dump's path ends in a slash. A pattern may describe its folder, or the files within.
        if let Some(folder) = path.strip_suffix('/') {
            self.apply(folder, values);
        }
        let slash = path.rmatch_indices('/').nth(self.segments - 1);
        let tail = slash.map_or(path, |(position, _)| &path[position + 1..]);
        // Compressing a file does not change its labels.
        let bare_tail = uncompressed_name(tail);
        let mut captures = self.regex.captures(bare_tail);
        if captures.is_none() && bare_tail != tail {
            captures = self.regex.captures(tail);
        }
        let Some(captures) = captures else { return };
        self.has_matched = true;
        for (&column, value) in self.columns.iter().zip(captures.iter().skip(1)) {
            values[column] = value.map(|value| value.as_str().to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(patterns: &[&str], tags: &[(&str, &str)]) -> LabelRules {
        LabelRules {
            patterns: patterns.iter().map(ToString::to_string).collect(),
            tags: tags.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        }
    }

    fn labels(path: &str, rules: &LabelRules) -> String {
        let labels = rules.apply(&[path]).unwrap();
        let pairs = labels.names.iter().zip(&labels.values[0]);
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
            assert_eq!(labels(path, &rules(&[pattern], &[])), expected, "{pattern}");
        }
    }

    #[test]
    fn tags_win_over_patterns_and_patterns_over_folders() {
        let rules = rules(&["{a}-{b}.log"], &[("a", "tag")]);
        let path = "/a=folder/b=folder/c=outer/c=inner/1=no/d=/x-y.log";
        assert_eq!(labels(path, &rules), "a=tag b=y c=inner");
    }

    #[test]
    fn built_in_names_get_a_prefix() {
        let found = labels("/HOST=n1/x=y.log", &rules(&[], &[("file", "f")]));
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
            let error = rules(&[pattern], &[]).apply(&["x"]).unwrap_err();
            assert!(error.to_string().contains(pattern), "{error}");
        }
    }
}
