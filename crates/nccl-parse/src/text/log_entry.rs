//! An *entry*: what a container runtime or a log service makes of a line that a program printed.
//!
//! Every service has its own names for the same few fields, and they are all listed here.

use std::sync::LazyLock;

use chrono::{DateTime, FixedOffset, NaiveDateTime};
use regex::Regex;
use serde_json::{Map, Value};

use super::pattern::pattern;

/// Names, in lower case, that only a printed line has.
const OWN_TEXT_NAMES: [&str; 7] =
    ["textpayload", "log", "logmessage", "logentry", "log_s", "_raw", "syslogmessage"];
/// Names that are a printed line's if the entry has a time too.
const COMMON_TEXT_NAMES: [&str; 7] = ["message", "msg", "line", "body", "content", "text", "data"];
/// The finest first.
const TIME_NAMES: [&str; 11] = [
    "tsns",
    "timestamp",
    "time",
    "timegenerated",
    "_time",
    "__realtime_timestamp",
    "ts",
    "date",
    "datetime",
    "asctime",
    "time_unix_nano",
];
const WRITER_NAMES: [&str; 10] = [
    "pod_name",
    "podname",
    "pod",
    "logstreamname",
    "logstream",
    "instance_id",
    "containerid",
    "container_id",
    "task_name",
    "computer",
];
/// Objects within an entry that hold more of its fields.
const NEST_NAMES: [&str; 8] = [
    "jsonPayload",
    "resource",
    "labels",
    "kubernetes",
    "_source",
    "attributes",
    "properties",
    "fields",
];
const TIME_FORMATS: [&str; 7] = [
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%m/%d/%Y, %I:%M:%S%.f %p",
    "%m/%d/%Y %I:%M:%S%.f %p",
    "%d/%m/%Y, %H:%M:%S%.f",
    "%d.%m.%Y, %H:%M:%S%.f",
    "%b %d, %Y @ %H:%M:%S%.f",
];

#[derive(Default)]
pub(crate) struct Entry {
    pub text: String,
    /// In a unit of the service's choice, so it only orders the entries of one file.
    pub time: Option<i128>,
    /// The pod or machine, if it is named.
    pub writer: String,
    /// Such as `stdout`.
    pub channel: String,
    pub end: End,
}

/// Whether the next entry of the same writer and channel continues this one's line.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum End {
    #[default]
    Closed,
    Open,
    /// Docker leaves a line open by leaving out its line feed, but log shippers drop them all.
    OpenWithoutLineFeed,
}

/// An entry's values, by their [`plain_name`].
#[derive(Default)]
pub(crate) struct Fields<'a>(Vec<(String, &'a Value)>);

impl<'a> Fields<'a> {
    pub fn of(object: &'a Map<String, Value>) -> Self {
        let mut fields = Self::default();
        for (name, value) in object {
            fields.add(name, value);
        }
        fields
    }

    pub fn add(&mut self, name: &str, value: &'a Value) {
        match value {
            Value::Object(nest) if NEST_NAMES.contains(&name) => self.0.extend(Self::of(nest).0),
            _ => self.0.push((plain_name(name), value)),
        }
    }

    /// The values of these names, in the order of the names.
    fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a Value> {
        names.iter().flat_map(move |wanted| {
            self.0.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| *value)
        })
    }

    /// An empty text comes last, because a table has a cell in every column.
    fn text(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).filter_map(Value::as_str).min_by_key(|text| text.is_empty())
    }

    pub fn writer(&self) -> &'a str {
        self.text(&WRITER_NAMES).unwrap_or_default()
    }

    /// `None` if these are not the fields of a printed line.
    pub fn entry(&self) -> Option<Entry> {
        let has_time = self.values(&TIME_NAMES).next().is_some();
        let common_text = self.text(&COMMON_TEXT_NAMES).filter(|_| has_time);
        let texts = [self.text(&OWN_TEXT_NAMES), self.text_of_nccl(), common_text];
        let text = texts.into_iter().flatten().min_by_key(|text| text.is_empty())?;
        let end = match self.text(&["logtag", "_p"]) {
            Some("P") => End::Open,
            None if self.text(&["log"]).is_some() => End::OpenWithoutLineFeed,
            _ => End::Closed,
        };
        let entry = Entry {
            text: text.to_owned(),
            time: self.values(&TIME_NAMES).find_map(time),
            writer: self.writer().to_owned(),
            channel: self.text(&["stream"]).unwrap_or_default().to_owned(),
            end,
        };
        Some(entry)
    }

    /// Under any name, a debug record is a printed line. Left in its quotes, it would be misread.
    fn text_of_nccl(&self) -> Option<&'a str> {
        self.0.iter().filter_map(|(_, value)| value.as_str()).find(|text| has_debug_record(text))
    }
}

pub(crate) fn has_debug_record(text: &str) -> bool {
    text.contains(" NCCL INFO ") || text.contains(" NCCL WARN ")
}

/// `@timestamp`, `jsonPayload.message` and `TimeGenerated [UTC]` lose their trimmings and capitals.
pub(crate) fn plain_name(name: &str) -> String {
    let name = name.split(['[', '(']).next().unwrap_or(name);
    let name = name.rsplit('.').next().unwrap_or(name);
    name.trim_matches([' ', '"', '@']).to_ascii_lowercase()
}

/// Whether a table with these plain names for its columns holds entries.
pub(crate) fn are_entry_columns(names: &[String]) -> bool {
    let has = |known: &[&str]| names.iter().any(|name| known.contains(&name.as_str()));
    let has_companion = has(&TIME_NAMES) || has(&WRITER_NAMES);
    has(&OWN_TEXT_NAMES) || (has(&COMMON_TEXT_NAMES) && has_companion)
}

/// A cheap first look, which spares other JSON being parsed.
pub(crate) fn may_hold_entry(json: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let names = [OWN_TEXT_NAMES, COMMON_TEXT_NAMES].concat().join("|");
        pattern(&format!(r#"["@.](?i-u:{names})"| NCCL (?:INFO|WARN) |"values""#))
    });
    SIGN.is_match(json)
}

/// The entry that a line of JSON is.
pub(crate) fn from_json(json: &str) -> Option<Entry> {
    if !may_hold_entry(json) {
        return None;
    }
    let object = serde_json::from_str(json).ok()?;
    Fields::of(&object).entry()
}

pub(crate) fn time(value: &Value) -> Option<i128> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    // Whole and fractional counts of one unit must compare.
    const PARTS: i128 = 1_000_000;
    if let Ok(count) = text.parse::<i64>() {
        return Some(i128::from(count) * PARTS);
    }
    if let Ok(count) = text.parse::<f64>() {
        return Some((count * PARTS as f64) as i128);
    }
    let in_format = |format: &&str| NaiveDateTime::parse_from_str(&text, format).ok();
    let time = match text.parse::<DateTime<FixedOffset>>() {
        Ok(time) => time.naive_utc(),
        Err(_) => TIME_FORMATS.iter().find_map(in_format)?,
    };
    time.and_utc().timestamp_nanos_opt().map(i128::from)
}
