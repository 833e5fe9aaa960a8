//! Reads spans out of a batch of the `npkit_spans` table.

use std::collections::BTreeSet;

use arrow::array::{
    Array, AsArray, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray, UInt32Array, UInt32DictionaryArray,
};
use arrow::error::ArrowError;

pub(super) struct Span<'a> {
    pub file_id: i64,
    pub rank: i64,
    pub gpu: bool,
    pub buffer: i64,
    pub event_id: i64,
    pub event: Option<&'a str>,
    pub seq: i64,
    pub start_ns: Option<i64>,
    pub unanchored_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub size: i64,
    pub rsvd: i64,
    pub entry_size: i64,
    pub entry_rsvd: i64,
    pub gbs: Option<f64>,
    pub backfilled: bool,
    pub damaged: bool,
}

fn column<'a, A: 'static>(batch: &'a RecordBatch, name: &str) -> Result<&'a A, ArrowError> {
    let found = batch.column_by_name(name).and_then(|array| array.as_any().downcast_ref());
    found.ok_or_else(|| ArrowError::SchemaError(format!("{name} is missing or of another type")))
}

/// An integer column, of either width.
pub(super) enum Ints<'a> {
    Narrow(&'a Int32Array),
    Wide(&'a Int64Array),
}

impl<'a> Ints<'a> {
    pub fn of(batch: &'a RecordBatch, name: &str) -> Result<Self, ArrowError> {
        column(batch, name).map(Self::Wide).or_else(|_| column(batch, name).map(Self::Narrow))
    }

    #[inline]
    pub fn value(&self, row: usize) -> i64 {
        match self {
            Self::Narrow(array) => array.value(row).into(),
            Self::Wide(array) => array.value(row),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        match self {
            Self::Narrow(array) => array.is_valid(row).then(|| array.value(row).into()),
            Self::Wide(array) => array.is_valid(row).then(|| array.value(row)),
        }
    }
}

/// A text column: string views as Polars gives them, or a dictionary as the parser does.
pub(super) enum Texts<'a> {
    Views(&'a StringViewArray),
    Keys(&'a UInt32Array, Vec<Option<&'a str>>),
}

impl<'a> Texts<'a> {
    pub fn of(batch: &'a RecordBatch, name: &str) -> Result<Self, ArrowError> {
        let keyed = column::<UInt32DictionaryArray>(batch, name).ok().and_then(|array| {
            Some(Self::Keys(array.keys(), array.values().as_string_opt::<i32>()?.iter().collect()))
        });
        keyed.map_or_else(|| column(batch, name).map(Self::Views), Ok)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        match self {
            Self::Views(array) => array.is_valid(row).then(|| array.value(row)),
            Self::Keys(keys, texts) => {
                texts[keys.is_valid(row).then(|| keys.value(row) as usize)?]
            }
        }
    }

    pub fn distinct(&self) -> BTreeSet<&'a str> {
        match self {
            Self::Views(array) => {
                let mut texts = BTreeSet::new();
                texts.extend(array.iter().flatten());
                texts
            }
            Self::Keys(keys, texts) => {
                let mut used = vec![None; texts.len()];
                keys.iter().flatten().for_each(|key| used[key as usize] = texts[key as usize]);
                used.into_iter().flatten().collect()
            }
        }
    }
}

pub(super) fn spans(batch: &RecordBatch) -> Result<impl Iterator<Item = Span<'_>>, ArrowError> {
    let (int, text) = (|name| Ints::of(batch, name), |name| Texts::of(batch, name));
    let (file_id, rank, buffer) = (int("file_id")?, int("rank")?, int("buffer")?);
    let (event_id, seq, duration) = (int("event_id")?, int("seq")?, int("duration_ns")?);
    let (start, unanchored) = (int("start_ns")?, int("unanchored_ns")?);
    let (size, rsvd) = (int("size_bytes")?, int("rsvd")?);
    let (entry_size, entry_rsvd) = (int("entry_size_bytes")?, int("entry_rsvd")?);
    let (side, event, clock) = (text("side")?, text("event")?, text("clock")?);
    let gbs = column::<Float64Array>(batch, "bandwidth_gbs")?;
    let damaged = column::<BooleanArray>(batch, "damaged")?;
    Ok((0..batch.num_rows()).map(move |row| Span {
        file_id: file_id.value(row),
        rank: rank.value(row),
        gpu: side.get(row) == Some("gpu"),
        buffer: buffer.value(row),
        event_id: event_id.value(row),
        event: event.get(row),
        seq: seq.value(row),
        start_ns: start.get(row),
        unanchored_ns: unanchored.get(row),
        duration_ns: duration.get(row),
        size: size.value(row),
        rsvd: rsvd.value(row),
        entry_size: entry_size.value(row),
        entry_rsvd: entry_rsvd.value(row),
        gbs: gbs.is_valid(row).then(|| gbs.value(row)),
        backfilled: clock.get(row) == Some("backfill"),
        damaged: damaged.value(row),
    }))
}
