//! Numbers and times as C programs print them.
//!
//! These take exactly what `printf` writes, where the general parsers would also take a sign or
//! other widths, and so mistake torn text for a value.

use chrono::{NaiveDate, NaiveDateTime};

/// So many decimal digits always fit in an `i64`.
pub(crate) const MOST_DIGITS: usize = 18;

/// A decimal integer without a sign.
#[inline]
pub(crate) fn unsigned(word: &str) -> Option<i64> {
    if word.is_empty() || word.len() > MOST_DIGITS {
        return None;
    }
    word.bytes().try_fold(0, |value, byte| {
        byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0'))
    })
}

/// The integer with which a word opens, such as the 8 of `8[0]`.
pub(crate) fn leading_unsigned(word: &str) -> Option<i64> {
    let (digits, _) = split_digits(word);
    unsigned(digits)
}

/// Appends the digits from `start` on to `value`. Gives the new value, and where they end.
#[inline(always)]
pub(crate) fn digits(bytes: &[u8], start: usize, mut value: u64) -> (u64, usize) {
    let mut end = start;
    while let Some(digit) = bytes.get(end).map(|byte| byte.wrapping_sub(b'0'))
        && digit < 10
    {
        value = value.wrapping_mul(10).wrapping_add(digit.into());
        end += 1;
    }
    (value, end)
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
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// `2026-01-28` and `01:07:02`, the latter with or without a fraction.
#[inline]
pub(crate) fn local_time(date: &str, time: &str) -> Option<NaiveDateTime> {
    let (clock, rest) = time.split_at_checked("01:07:02".len())?;
    let [year, month, day] = three_numbers(date, b'-')?;
    let [hour, minute, second] = three_numbers(clock, b':')?;
    let fraction = if rest.is_empty() { "0" } else { rest.strip_prefix('.')? };
    let fraction = fraction.get(..fraction.len().min(9))?;
    let nanos = unsigned(fraction)? as u32 * 10_u32.pow(9 - fraction.len() as u32);
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
    date.and_hms_nano_opt(hour, minute, second, nanos)
}

#[inline(always)]
fn three_numbers(text: &str, separator: u8) -> Option<[u32; 3]> {
    let bytes = text.as_bytes();
    let mut start = 0;
    let mut number_before = |follower: Option<&u8>| {
        let (value, end) = digits(bytes, start, 0);
        let is_number = (1..10).contains(&(end - start)) && bytes.get(end) == follower;
        start = end + 1;
        is_number.then_some(value as u32)
    };
    Some([number_before(Some(&separator))?, number_before(Some(&separator))?, number_before(None)?])
}
