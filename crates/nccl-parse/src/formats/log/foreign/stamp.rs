//! The time near the start of a foreign line, in any of its writers' spellings.

use std::sync::LazyLock;

use chrono::{Month, NaiveDateTime};
use regex::Regex;

use crate::text::number::local_time;
use crate::text::pattern::pattern;

/// A later time belongs to the message.
const MOST_OPENING_BYTES: usize = 160;

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        // ISO 8601, and torchrun's summary.
        r"(?:(?<date>[0-9]{4}-[0-9]{2}-[0-9]{2})[T _]",
        // PyTorch's `E1229 `, whose month may have one digit, and vLLM's `ERROR 12-29 `.
        r"|(?:[EFWI]|[A-Z] )(?<month>[0-9]{1,2}?)-?(?<day>[0-9]{2}) ",
        // syslog, and `dmesg -T`, which alone adds the year.
        r"|(?<month_name>[A-Z][a-z]{2}) +(?<day_of_month>[0-9]{1,2}) )",
        r"(?<clock>[0-9]{2}:[0-9]{2}:[0-9]{2})(?: (?<year>[0-9]{4})\])?",
    ))
});

/// It has no fraction of a second, because PyTorch's does not belong to its seconds.
#[derive(Clone, Default)]
pub(super) struct Stamp {
    pub local_time: Option<NaiveDateTime>,
    /// Such as `12-29 22:16:31`, where no year is printed.
    pub yearless_time: Option<String>,
}

impl Stamp {
    pub fn opening(line: &str) -> Self {
        Self::find(line).unwrap_or_default()
    }

    fn find(line: &str) -> Option<Self> {
        let start = TIME.find(line)?.start();
        if start > MOST_OPENING_BYTES {
            return None;
        }
        let time = TIME.captures_at(line, start)?;
        let group = |name| time.name(name).map(|group| group.as_str());
        let clock = group("clock")?;
        if let Some(date) = group("date") {
            return Some(Self { local_time: local_time(date, clock), yearless_time: None });
        }
        let month = match group("month_name") {
            Some(name) => name.parse::<Month>().ok()?.number_from_month(),
            None => group("month")?.parse().ok()?,
        };
        let day: u32 = group("day").or(group("day_of_month"))?.parse().ok()?;
        let in_year = |year| local_time(&format!("{year}-{month}-{day}"), clock);
        if let Some(year) = group("year") {
            return Some(Self { local_time: in_year(year), yearless_time: None });
        }
        // Every real day exists in a leap year.
        in_year("2000")?;
        Some(Self { local_time: None, yearless_time: Some(format!("{month:02}-{day:02} {clock}")) })
    }
}
