//! Numbers and times as C programs print them.

use chrono::{NaiveDate, NaiveDateTime};

/// A decimal integer without a sign.
#[inline]
pub(crate) fn unsigned(word: &str) -> Option<i64> {
    if word.is_empty() || word.len() > 18 {
        return None;
    }
    word.bytes().try_fold(0, |n, b| b.is_ascii_digit().then(|| n * 10 + i64::from(b - b'0')))
}

/// A pointer or an id, as `%p` prints it.
pub(crate) fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// Any form of `%f`, `%e` and `%g`, with `inf` and `nan`.
#[inline]
pub(crate) fn float(word: &str) -> Option<f64> {
    fast_float2::parse(word).ok()
}

/// `text` split after its leading digits.
#[inline]
pub(crate) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|b| !b.is_ascii_digit()).unwrap_or(text.len()))
}

/// `2026-01-28` and `01:07:02`, the latter with or without a fraction.
pub(crate) fn local_time(date: &str, time: &str) -> Option<NaiveDateTime> {
    fn three(text: &str, separator: char) -> Option<[u32; 3]> {
        let mut parts = text.split(separator).map(|part| u32::try_from(unsigned(part)?).ok());
        let fields = [parts.next()??, parts.next()??, parts.next()??];
        parts.next().is_none().then_some(fields)
    }
    let (clock, fraction) = time.split_once('.').unwrap_or((time, "0"));
    if clock.len() != 8 {
        return None;
    }
    let ([year, month, day], [hour, minute, second]) = (three(date, '-')?, three(clock, ':')?);
    let fraction = fraction.get(..fraction.len().min(9))?;
    let nanos = unsigned(fraction)? as u32 * 10_u32.pow(9 - fraction.len() as u32);
    NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?
        .and_hms_nano_opt(hour, minute, second, nanos)
}
