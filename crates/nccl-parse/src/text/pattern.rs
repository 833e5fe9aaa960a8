//! Regular expressions that stand in the source, and so are known to be valid.

use regex::Regex;

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a constant pattern")
}

/// The text of the first group that takes part in the first match.
pub(crate) fn first_group<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
    let groups = pattern.captures(text)?;
    let group = groups.iter().skip(1).flatten().next()?;
    Some(group.as_str())
}
