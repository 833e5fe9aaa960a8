//! Reads the parts in which a text row is printed: the labels, each half, and the trailer.
//!
//! Other output can follow any part without a blank, so a part's last cell is read as a prefix.
//! Each function leaves the cursor alone unless the whole part is there.

use chrono::NaiveDateTime;

use super::layout::{HalfGaps, Layout, TrailerColumns};
use super::row::{self, Check, Half, REDOPS, Row, Spread, Time, Trailer};
use crate::text::number::{float, local_time, split_digits, unsigned};
use crate::text::words::Words;

/// Whether the text opens like a row: size, count and a word.
pub(super) fn begins_row(text: &str) -> bool {
    let mut words = Words::new(text);
    words.unsigned().is_some()
        && words.unsigned().is_some()
        && words.rest().starts_with(|c: char| c.is_ascii_lowercase())
}

/// Finds a row behind text that is no known prefix, by its data type.
pub(super) fn find_row(text: &str) -> Option<&str> {
    let mut words = Words::new(text);
    // The text from each of the two previous words on, which would be the size and the count.
    let mut from_size = words.rest();
    let mut from_count = from_size;
    loop {
        let from_word = words.rest();
        let word = words.next()?;
        if from_count.starts_with(|c: char| c.is_ascii_digit())
            && row::element_bytes(word).is_some()
        {
            let size = Words::new(from_size).next()?;
            let tag = size.trim_end_matches(|c: char| c.is_ascii_digit());
            let row = &from_size[tag.len()..];
            if (tag.is_empty() || tag.ends_with([':', ']', '>', ','])) && begins_row(row) {
                return Some(row);
            }
        }
        from_size = from_count;
        from_count = from_word;
    }
}

#[inline(always)]
pub(super) fn labels(cursor: &mut Words, layout: &Layout) -> Option<Row> {
    let mut words = *cursor;
    let size = words.unsigned()?;
    let count = words.unsigned()?;
    let dtype = words
        .read(|word| word.starts_with(|c: char| c.is_ascii_lowercase()).then(|| row::name(word)))?;
    let mut row = Row { size, count: Some(count), dtype, ..Row::default() };
    let gaps = &layout.gaps.labels;
    skip(&mut words, gaps.redop)?;
    // The cell under `redop` is blank for some collectives.
    if layout.redop && words.rest().starts_with(|c: char| c.is_ascii_lowercase()) {
        let text = words.rest();
        row.redop = match REDOPS.iter().find(|op| text.starts_with(**op)) {
            Some(op) => {
                words = Words::new(&text[op.len()..]);
                Some((*op).into())
            }
            None => words.next().map(row::name),
        };
    }
    if layout.root {
        skip(&mut words, gaps.root)?;
        let root = |cell: &str| if cell == "-1" { Some(-1) } else { whole_number(cell) };
        row.root = Some(last_cell(&mut words, root)??);
    }
    skip(&mut words, gaps.end)?;
    *cursor = words;
    Some(row)
}

#[inline(always)]
pub(super) fn half(cursor: &mut Words, layout: &Layout, gaps: &HalfGaps) -> Option<Half> {
    let mut words = *cursor;
    let time = if layout.v1 { words.read(|ms| float(&format!("{ms}e3"))) } else { words.float() }?;
    skip(&mut words, gaps.algbw)?;
    let algbw = words.float()?;
    skip(&mut words, gaps.busbw)?;
    let busbw = words.float()?;
    skip(&mut words, gaps.check)?;
    let check = last_cell(&mut words, |cell| {
        if layout.counts_wrong {
            wrong_count(cell).map(Check::Wrong)
        } else {
            float(cell).map(Check::MaxError)
        }
    })?;
    let mut per_iteration = None;
    if layout.per_iteration {
        let mut cell = |index: usize| {
            skip(&mut words, gaps.spread[index])?;
            last_cell(&mut words, float)
        };
        per_iteration = Some(Box::new(Spread {
            min_us: cell(0)?,
            max_us: cell(1)?,
            p99_us: cell(2)?,
            cv_percent: cell(3)?,
        }));
    }
    skip(&mut words, gaps.end)?;
    *cursor = words;
    let time = if layout.cpu_time { Time::Launch(time) } else { Time::Operation(time) };
    Some(Half { time, algbw, busbw, check: check.unwrap_or(Check::Unchecked), per_iteration })
}

pub(super) fn trailer(cursor: &mut Words, columns: &TrailerColumns) -> Option<Trailer> {
    let mut words = *cursor;
    let mut trailer = Trailer::default();
    for position in 0..columns.count {
        if columns.timestamp && trailer.local_time.is_none() {
            trailer.local_time = timestamp(&mut words);
        }
        let position = Some(position);
        if position == columns.channels {
            trailer.channels = last_cell(&mut words, whole_number)?;
            continue;
        }
        let cell = words.next()?;
        if position == columns.algorithm {
            trailer.algorithm = row::tuning_name(cell);
        } else if position == columns.protocol {
            trailer.protocol = row::tuning_name(cell);
        }
    }
    if columns.timestamp && trailer.local_time.is_none() {
        trailer.local_time = Some(timestamp(&mut words)?);
    }
    *cursor = words;
    Some(trailer)
}

fn timestamp(cursor: &mut Words) -> Option<NaiveDateTime> {
    let mut words = *cursor;
    let date = words.next()?;
    let (time, rest) = words.rest().split_at_checked("01:07:02".len())?;
    let timestamp = local_time(date, time)?;
    *cursor = Words::new(rest);
    Some(timestamp)
}

/// Passes over the cells of unknown columns.
#[inline(always)]
fn skip(words: &mut Words, cells: usize) -> Option<()> {
    for _ in 0..cells {
        words.next()?;
    }
    Some(())
}

/// Whether a row's last cell is sure to be whole although the file ends right after it.
pub(super) fn ends_surely(text: &str, layout: &Layout) -> bool {
    let cell = text.rsplit(' ').next().unwrap_or_default();
    let ends_in_exponent = matches!(cell.as_bytes(), [.., b'e', b'+' | b'-', _, _] | [.., b'*']);
    match layout {
        _ if cell.is_empty() || cell == "N/A" => true,
        // An unknown last column is not kept, so a cut in it does no harm.
        _ if layout.trailer.count > 0 => !layout.trailer.ends_with_known(),
        _ if layout.trailer.timestamp => true,
        Layout { per_iteration: true, .. } => matches!(cell.as_bytes(), [.., b'.', _, _]),
        _ => ends_in_exponent || (layout.counts_wrong && cell == "0"),
    }
}

/// What is left of `word` once the end of a cell, which began in `before` or in it, is taken off.
pub(super) fn after_cell<'a>(before: &str, word: &'a str) -> &'a str {
    let after_exponent =
        |digits: &'a str| digits.get(2..).filter(|_| unsigned(&digits[..2]).is_some());
    let number = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
    let rest = if before.ends_with("N/") {
        word.strip_prefix('A')
    } else if before.ends_with("e+") {
        after_exponent(word)
    } else if number.len() < word.len() {
        number.strip_prefix("e-").and_then(after_exponent).or(Some(number))
    } else {
        let follows_type =
            before.split_whitespace().next_back().and_then(row::element_bytes).is_some();
        REDOPS.iter().find_map(|op| word.strip_prefix(op)).filter(|_| follows_type)
    };
    rest.unwrap_or(word)
}

/// Reads the number at the cursor and leaves whatever touches it. The inner `None` is `N/A`.
#[inline(always)]
fn last_cell<T>(words: &mut Words, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    let text = words.rest();
    // Nearly every root and check is one of these.
    if let [b'0'] | [b'0', b' ', ..] = text.as_bytes() {
        *words = Words::new(&text[1..]);
        return parse("0").map(Some);
    }
    if let Some(rest) = text.strip_prefix("-1 ") {
        *words = Words::new(rest);
        return parse("-1").map(Some);
    }
    if let Some(rest) = text.strip_prefix("N/A") {
        *words = Words::new(rest);
        return Some(None);
    }
    let (cell, rest) = text.split_at(number_length(text));
    let value = parse(cell)?;
    // Older rccl-tests mark a deviation beyond tolerance.
    *words = Words::new(rest.strip_prefix('*').unwrap_or(rest));
    Some(Some(value))
}

fn number_length(text: &str) -> usize {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let mut rest = match unsigned.strip_prefix("nan").or_else(|| unsigned.strip_prefix("inf")) {
        Some(rest) => rest,
        None => split_digits(unsigned).1,
    };
    for mark in [".", "e+", "e-"] {
        if let Some((digits, after)) = rest.strip_prefix(mark).map(split_digits)
            && !digits.is_empty()
        {
            rest = after;
        }
    }
    text.len() - rest.len()
}

/// `printf` writes no leading zero: one means that digits of other text have joined the cell.
fn whole_number(cell: &str) -> Option<i64> {
    unsigned(cell).filter(|_| cell == "0" || !cell.starts_with('0'))
}

/// Counts from a million up are printed like `3.14573e+06`.
fn wrong_count(cell: &str) -> Option<i64> {
    whole_number(cell).or_else(|| {
        float(cell).filter(|count| cell.contains("e+") && *count >= 1e6).map(|count| count as i64)
    })
}
