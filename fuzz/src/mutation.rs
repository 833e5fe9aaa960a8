//! Changes to a text that keep its syntax. libFuzzer's own nearly always break a line of JSON or
//! XML, and seldom make a number that is at the edge of its type.

use std::ops::Range;

use fastrand::Rng;

/// What takes a number's place: the edges of types, and values of other types.
#[rustfmt::skip]
const ODD_VALUES: &[&str] = &[
    "0", "1", "2", "-1", "255", "256", "65536", "1048576", "999999999", "2147483647", "2147483648",
    "-2147483648", "4294967295", "4294967296", "4611686018427387904", "9223372036854775807",
    "9223372036854775808", "-9223372036854775808", "18446744073709551615", "7fffffffffffffff",
    "ffffffffffffffff", "340282366920938463463374607431768211456", "0.0", "1e308", "1e-320",
    "1e999", "inf", "nan", "N/A", "null", "true", "[]", "{}", "\"\"", "", "\u{663}", "\u{e9}",
];

/// Changes `data[..size]` in place, and gives its new size, which is at most `most`.
pub fn mutate_text(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let Some((place, new)) = change(&data[..size], &mut random) else {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    };
    let changed = [&data[..place.start], new, &data[place.end..size]].concat();
    let size = changed.len().min(most);
    data[..size].copy_from_slice(&changed[..size]);
    size
}

/// A part of the text and what replaces it. `None` leaves the change to libFuzzer.
fn change<'t>(text: &'t [u8], random: &mut Rng) -> Option<(Range<usize>, &'t [u8])> {
    let number = |random: &mut Rng| any_run(text, random, |byte| byte.is_ascii_digit());
    let word = |random: &mut Rng| any_run(text, random, |byte| byte.is_ascii_alphanumeric());
    let line = |random: &mut Rng| {
        let content = any_run(text, random, |byte| byte != b'\n')?;
        Some(content.start..text.len().min(content.end + 1))
    };
    Some(match random.u8(..12) {
        0 | 1 => (number(random)?, random.choice(ODD_VALUES)?.as_bytes()),
        2 => (number(random)?, &text[number(random)?]),
        3 => (word(random)?, &text[word(random)?]),
        4 => (line(random)?, b""),
        5 => {
            let start = line(random)?.start;
            (start..start, &text[line(random)?])
        }
        _ => return None,
    })
}

/// The first stretch of bytes that belong, at or after a random place.
fn any_run(text: &[u8], random: &mut Rng, belongs: impl Fn(u8) -> bool) -> Option<Range<usize>> {
    let from = random.usize(..=text.len());
    let inside = from + text[from..].iter().position(|&byte| belongs(byte))?;
    let before = text[..inside].iter().rev().take_while(|&&byte| belongs(byte)).count();
    let after = text[inside..].iter().take_while(|&&byte| belongs(byte)).count();
    Some(inside - before..inside + after)
}
