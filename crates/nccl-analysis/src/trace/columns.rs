//! Reads a batch's columns in place, whether the parser made them or Polars read them from an
//! archive. The two give the same values in different Arrow types.

use std::collections::BTreeSet;

use arrow::array::{
    Array, AsArray, Int32Array, Int64Array, RecordBatch, StringViewArray, UInt32Array,
    UInt32DictionaryArray,
};

use crate::error::Error;

/// The column of this name, if it is an array of type `A`.
pub(super) fn column<'a, A: 'static>(
    batch: &'a RecordBatch,
    name: &'static str,
) -> Result<&'a A, Error> {
    let array = batch.column_by_name(name).and_then(|array| array.as_any().downcast_ref());
    array.ok_or(Error::Column { name })
}

/// An integer column, of either width.
pub(super) enum Ints<'a> {
    Narrow(&'a Int32Array),
    Wide(&'a Int64Array),
}

impl<'a> Ints<'a> {
    pub fn of(batch: &'a RecordBatch, name: &'static str) -> Result<Self, Error> {
        match column(batch, name) {
            Ok(array) => Ok(Self::Wide(array)),
            Err(_) => column(batch, name).map(Self::Narrow),
        }
    }

    /// For a column that has no nulls.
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
    Dictionary { keys: &'a UInt32Array, texts: Vec<Option<&'a str>> },
}

impl<'a> Texts<'a> {
    pub fn of(batch: &'a RecordBatch, name: &'static str) -> Result<Self, Error> {
        if let Ok(dictionary) = column::<UInt32DictionaryArray>(batch, name)
            && let Some(texts) = dictionary.values().as_string_opt::<i32>()
        {
            return Ok(Self::Dictionary { keys: dictionary.keys(), texts: texts.iter().collect() });
        }
        column(batch, name).map(Self::Views)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        match self {
            Self::Views(array) => array.is_valid(row).then(|| array.value(row)),
            Self::Dictionary { keys, texts } => {
                let key = keys.is_valid(row).then(|| keys.value(row))?;
                texts[key as usize]
            }
        }
    }

    /// The texts that some row has. A dictionary may hold others.
    pub fn distinct(&self) -> BTreeSet<&'a str> {
        match self {
            Self::Views(array) => {
                // Collecting would sort all the rows first.
                let mut distinct = BTreeSet::new();
                distinct.extend(array.iter().flatten());
                distinct
            }
            Self::Dictionary { keys, texts } => {
                let mut used = vec![None; texts.len()];
                for key in keys.iter().flatten() {
                    used[key as usize] = texts[key as usize];
                }
                used.into_iter().flatten().collect()
            }
        }
    }
}
