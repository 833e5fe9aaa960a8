//! Masks passwords, tokens and keys in text that is about to be stored or shown.
//!
//! A secret is told by the name that it is given (`HF_TOKEN=…`, `--password …`), by its place in
//! an address (`user:password@host`), or by a well-known opening (`ghp_…`).
//!
//! ```
//! let masked = nccl_parse::secrets::mask("--export=ALL,HF_TOKEN=abc,NCCL_IB_PKEY=3");
//! assert_eq!(masked, "--export=ALL,HF_TOKEN=***,NCCL_IB_PKEY=3");
//! ```

mod names;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern::pattern;

const MASK: &str = "***";

/// `text` with each secret in it replaced by `***`.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut secrets = named_secrets(text);
    secrets.extend(unnamed_secrets(text));
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::new();
    let mut copied = 0;
    for secret in secrets {
        if secret.start >= copied {
            masked.push_str(&text[copied..secret.start]);
            masked.push_str(MASK);
        }
        copied = copied.max(secret.end);
    }
    masked.push_str(&text[copied..]);
    Cow::Owned(masked)
}

/// A setting's value: `***` if its name announces a secret, and otherwise as [`mask`] leaves it.
pub fn mask_value<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    if names::may_occur_in(name) && names::is_secret(name, value) {
        return Cow::Borrowed(MASK);
    }
    mask(value)
}

/// What may be recorded of an environment's `NAME=value`.
///
/// Any name may hide a secret, so only the settings that tune communication keep their values.
pub fn mask_variable(variable: &str) -> String {
    match variable.split_once('=') {
        Some((name, value)) if names::tunes_communication(name) => {
            format!("{name}={}", mask_value(name, value))
        }
        Some((name, _)) => format!("{name}={MASK}"),
        None => mask(variable).into_owned(),
    }
}

/// A command's arguments, where a secret may also be the argument after its option.
pub fn mask_command(arguments: &[String]) -> Vec<String> {
    let mut masked = Vec::with_capacity(arguments.len());
    let mut option = None;
    for argument in arguments {
        let is_value = !argument.starts_with("--");
        masked.push(match (option, argument.split_once('=')) {
            (Some(name), _) if is_value && names::is_secret(name, argument) => MASK.to_owned(),
            // No shell splits an argument, so its blanks belong to the secret.
            (_, Some((name, value))) if is_name(name) && names::is_secret(name, value) => {
                format!("{name}={MASK}")
            }
            _ => mask(argument).into_owned(),
        });
        option = Some(argument.as_str()).filter(|word| word.starts_with('-') && is_name(word));
    }
    masked
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// The values that follow the name of a secret.
fn named_secrets(text: &str) -> Vec<Range<usize>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9_.-]+"));
    let mut secrets = Vec::new();
    if !names::may_occur_in(text) {
        return secrets;
    }
    let mut position = 0;
    while let Some(name) = NAME.find_at(text, position) {
        position = name.end();
        if names::is_secret(name.as_str(), MASK)
            && let Some(value) = value_after(text, name.range())
        {
            let value_text = &text[value.clone()];
            if value_text.starts_with(MASK) {
                // Masking twice must not take the punctuation after the mask.
                position = value.start + MASK.len();
            } else if names::is_secret(name.as_str(), value_text) {
                position = value.end;
                secrets.push(value);
            }
        }
    }
    secrets
}

/// Where the value of the name at `name` lies, if the text gives it one.
fn value_after(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:(?<logged> set by env[a-z]* to +)|(?<equals>=)| += +",
            r#"|\\?["'] ?[:=] *|(?<colon>: +)|(?<blank>["']?,? +))"#,
        ))
    });
    // A value ends at a blank outside quotes, or where a list or a query names its next item.
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^((?:(?:Bearer|Basic|[Tt]oken) +)?",
            r#"(?:\\?"(?:\\.|[^"\\])*"?|'[^']*'?)?(?:\\ |[^ \t\n])*?)"#,
            r"(?:[ \t\n]|$|[,&;][A-Za-z_][A-Za-z0-9_.-]*=)",
        ))
    });
    let word = &text[name.clone()];
    let link = LINK.captures(&text[name.end..])?;
    let start = name.end + link[0].len();
    let rest = &text[start..];
    if link.name("logged").is_some() {
        return Some(start..text.len());
    }
    if link.name("blank").is_some() && (!word.starts_with('-') || rest.starts_with("--")) {
        return None;
    }
    if link.name("colon").is_some() && !names::is_heading(word) {
        return None;
    }
    // In `'PASSWORD=a b'` the quotes stand around the name too.
    let opening = text[..name.start].chars().next_back().filter(|c| matches!(c, '"' | '\''));
    if let Some(quote) = opening
        && link.name("equals").is_some()
        && !rest.starts_with(quote)
    {
        return Some(start..start + rest.find(quote).unwrap_or(rest.len()));
    }
    Some(start..start + VALUE.captures(rest)?[1].len())
}

/// The logins in addresses, and the tokens that tell what they are by their opening.
fn unnamed_secrets(text: &str) -> Vec<Range<usize>> {
    const OPENINGS: &str = "hf_|gh[opsur]_|github_pat_|glpat-|nvapi-|xox[abps]-|sk-|AKIA|ASIA";
    // Nearly all text has none of these, which is quicker to tell than whether it holds a secret.
    static HINT: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("://|Bearer |{OPENINGS}")));
    static SHAPES: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            // A URL's login, whose user may itself be a token.
            r"://([^ \t/]+)@",
            // A login without a scheme, or with a slash in its password. `host:80/a@b` is none.
            // With both a comma and an equals sign, it would be a list of several settings.
            r"([A-Za-z0-9_.%+-]+:(?:[0-9]+|[0-9]*[^ \t/,0-9](?:[^ \t,]*|[^ \t=]*)))@",
            // A login that was cut before its `@`. A port would be a number.
            r"://([A-Za-z0-9_.%+-]+:[0-9]*[A-Za-z][^ \t/@]*)$",
            r"Bearer +([A-Za-z0-9_.~+/=-]{8,})",
            &format!(
                "(?:^|[^A-Za-z0-9_/-])((?:{OPENINGS})[A-Za-z0-9_-]*[A-Za-z0-9]{{16}}[A-Za-z0-9_-]*)"
            ),
        ]
        .map(pattern)
    });
    if !text.contains('@') && !HINT.is_match(text) {
        return Vec::new();
    }
    let matches = SHAPES.iter().flat_map(|shape| shape.captures_iter(text));
    matches
        .filter_map(|groups| Some(groups.get(1)?.range()))
        // A container's `image:tag@sha256:…` only looks like a login.
        .filter(|secret| !text[secret.end..].starts_with("@sha256:"))
        .collect()
}
