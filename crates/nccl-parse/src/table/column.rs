//! Column builders that cost nothing for a column that is unwanted or all null.
//!
//! A [`Column`] takes values by row number. Its [`ColumnType`] turns each into a *slot*, the
//! fixed-size value that Arrow stores for a row, and makes the array when the batch is full.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, BooleanBufferBuilder, DictionaryArray, Float64Array,
    Int32Array, Int64Array, ListArray, StringArray, StringViewArray, TimestampMicrosecondArray,
    UInt32Array, make_array, make_view, new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{DateTime, NaiveDateTime, Utc};

use super::constant::shared;

/// A column's type. Each row takes one slot; what does not fit in a slot goes into `self`.
pub(crate) trait ColumnType: Default {
    type Value<'a>;
    /// The default stands under a null.
    type Slot: Copy + Default;
    fn data_type() -> DataType;
    fn slot(&mut self, value: Self::Value<'_>) -> Self::Slot;
    fn array(self, slots: Vec<Self::Slot>, nulls: Option<NullBuffer>) -> ArrayRef;
}

macro_rules! plain_type {
    ($name:ident: $value:ty => $slot:ty, $data_type:expr, $convert:expr, $array:expr) => {
        #[derive(Default)]
        pub(crate) struct $name;
        impl ColumnType for $name {
            type Value<'a> = $value;
            type Slot = $slot;
            fn data_type() -> DataType {
                $data_type
            }
            #[inline]
            fn slot(&mut self, value: $value) -> $slot {
                $convert(value)
            }
            fn array(self, slots: Vec<$slot>, nulls: Option<NullBuffer>) -> ArrayRef {
                Arc::new($array(slots, nulls))
            }
        }
    };
}

plain_type!(Int: i64 => i64, DataType::Int64, i64::from, |slots, nulls| Int64Array::new(shared(slots), nulls));
plain_type!(Int32: i32 => i32, DataType::Int32, i32::from, |slots, nulls| Int32Array::new(shared(slots), nulls));
plain_type!(Float: f64 => f64, DataType::Float64, f64::from, |slots: Vec<_>, nulls| Float64Array::new(slots.into(), nulls));
plain_type!(Bool: bool => bool, DataType::Boolean, bool::from, |slots: Vec<_>, nulls| BooleanArray::new(slots.into(), nulls));
plain_type!(
    LocalTime: NaiveDateTime => i64,
    DataType::Timestamp(TimeUnit::Microsecond, None),
    |time: NaiveDateTime| time.and_utc().timestamp_micros(),
    |slots: Vec<_>, nulls| TimestampMicrosecondArray::new(slots.into(), nulls)
);
plain_type!(
    UtcTime: DateTime<Utc> => i64,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    |time: DateTime<Utc>| time.timestamp_micros(),
    |slots: Vec<_>, nulls| TimestampMicrosecondArray::new(slots.into(), nulls).with_timezone("UTC")
);

/// A block is closed past this size, and no text is longer, so offsets fit in 31 bits.
const BLOCK_BYTES: usize = 1 << 30;

/// String views are Polars' own layout, so they cross to it without a copy.
#[derive(Default)]
pub(crate) struct Text {
    /// The texts too long for a view. A new block starts before an offset could overflow.
    blocks: Vec<Vec<u8>>,
    /// Texts mostly repeat the row above, and are then stored once.
    last_text: String,
    last_view: u128,
}

impl Text {
    fn add(&mut self, text: &str) {
        const BYTES_IN_VIEW: usize = 12;
        let (mut block, mut offset) = (0, 0);
        if text.len() > BYTES_IN_VIEW {
            if self.blocks.last().is_none_or(|bytes| bytes.len() > BLOCK_BYTES) {
                self.blocks.push(Vec::new());
            }
            block = self.blocks.len() - 1;
            offset = self.blocks[block].len();
            self.blocks[block].extend_from_slice(text.as_bytes());
        }
        text.clone_into(&mut self.last_text);
        self.last_view = make_view(text.as_bytes(), block as u32, offset as u32);
    }
}

impl ColumnType for Text {
    type Value<'a> = &'a str;
    type Slot = u128;

    fn data_type() -> DataType {
        DataType::Utf8View
    }

    #[inline]
    fn slot(&mut self, text: &str) -> u128 {
        if text != self.last_text {
            self.add(&text[..text.floor_char_boundary(BLOCK_BYTES)]);
        }
        self.last_view
    }

    fn array(self, views: Vec<u128>, nulls: Option<NullBuffer>) -> ArrayRef {
        let blocks: Vec<Buffer> = self.blocks.into_iter().map(Buffer::from_vec).collect();
        // SAFETY: each view is zero, which is the empty text, or was made by `add` from a `str` and
        // its place in these blocks. `Column` gives as many null bits as views.
        Arc::new(unsafe { StringViewArray::new_unchecked(shared(views), blocks.into(), nulls) })
    }
}

/// Text with few distinct values.
#[derive(Default)]
pub(crate) struct Category(Vec<String>);

/// A value's place in the dictionary of the batch under construction.
pub(crate) type Key = u32;

impl ColumnType for Category {
    type Value<'a> = &'a str;
    type Slot = Key;

    fn data_type() -> DataType {
        DataType::Dictionary(Box::new(DataType::UInt32), Box::new(DataType::Utf8))
    }

    #[inline]
    fn slot(&mut self, text: &str) -> Key {
        if let Some(position) = self.0.iter().position(|value| value == text) {
            return position as Key;
        }
        self.0.push(text.to_owned());
        (self.0.len() - 1) as Key
    }

    fn array(mut self, keys: Vec<Key>, nulls: Option<NullBuffer>) -> ArrayRef {
        // Even the key under a null must lead somewhere.
        if self.0.is_empty() {
            self.0.push(String::new());
        }
        let keys = UInt32Array::new(keys.into(), nulls);
        let values = StringArray::from(self.0);
        Arc::new(DictionaryArray::new(keys, Arc::new(values)))
    }
}

impl Column<Category> {
    pub fn key(&mut self, text: &str) -> Key {
        if self.unwanted { 0 } else { self.storage.slot(text) }
    }
}

#[derive(Default)]
pub(crate) struct List<T: ColumnType>(Column<T>);

pub(crate) type Texts = List<Text>;
pub(crate) type Ints = List<Int>;
pub(crate) type IntLists = List<Ints>;

/// The form in which a row takes a list of texts.
pub(crate) fn texts(list: &[String]) -> Vec<&str> {
    list.iter().map(String::as_str).collect()
}

/// The form in which a row takes a list of lists.
pub(crate) fn slices(lists: &[Vec<i64>]) -> Vec<&[i64]> {
    lists.iter().map(Vec::as_slice).collect()
}

impl<T: ColumnType + 'static> ColumnType for List<T>
where
    for<'a> T::Value<'a>: Copy,
{
    type Value<'a> = &'a [T::Value<'a>];
    /// The list's length.
    type Slot = usize;

    fn data_type() -> DataType {
        DataType::new_list(T::data_type(), true)
    }

    fn slot(&mut self, items: Self::Value<'_>) -> usize {
        items.iter().for_each(|&item| self.0.repeat(Some(item), 1));
        items.len()
    }

    fn array(mut self, lengths: Vec<usize>, nulls: Option<NullBuffer>) -> ArrayRef {
        let field = Arc::new(Field::new_list_field(T::data_type(), true));
        Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), self.0.take(), nulls))
    }
}

/// One column under construction. Nulls are filled in only when a later value needs its place.
#[derive(Default)]
pub(crate) struct Column<T: ColumnType> {
    unwanted: bool,
    slots: Vec<T::Slot>,
    nulls: Vec<Range<usize>>,
    /// What does not fit in the slots.
    storage: T,
}

impl<T: ColumnType> Column<T> {
    #[inline(never)]
    pub fn new(name: &str, is_wanted: &dyn Fn(&str) -> bool) -> Self {
        Self { unwanted: !is_wanted(name), ..Self::default() }
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, value: Option<T::Value<'_>>) {
        if !self.unwanted
            && let Some(value) = value
        {
            if self.slots.len() < row || self.slots.len() == self.slots.capacity() {
                self.make_room(row);
            }
            self.slots.push(self.storage.slot(value));
        }
    }

    /// Gives `count` rows from `row` on the same value.
    pub fn set_run(&mut self, row: usize, value: Option<T::Value<'_>>, count: usize) {
        if !self.unwanted {
            self.reserve(row + count);
            self.repeat(None, row - self.slots.len());
            self.repeat(value, count);
        }
    }

    /// Makes room for so many rows in all. The first time it makes no more: memory that is never
    /// used must still be cleared by the kernel.
    #[inline]
    pub fn reserve(&mut self, rows: usize) {
        if !self.unwanted {
            self.slots.reserve(rows.saturating_sub(self.slots.len()));
        }
    }

    /// Sets the rows from `row` on.
    #[inline]
    pub fn fill(
        &mut self,
        row: usize,
        slots: impl ExactSizeIterator<Item = Option<T::Slot>> + Clone,
    ) {
        if self.unwanted {
            return;
        }
        self.reserve(row + slots.len());
        self.repeat(None, row - self.slots.len());
        let mut any_null = false;
        self.slots.extend(slots.clone().map(|slot| {
            any_null |= slot.is_none();
            slot.unwrap_or_default()
        }));
        // A second pass for the rare nulls keeps the first one free of branches.
        if !any_null {
            return;
        }
        for (_, null_row) in slots.zip(row..).filter(|(slot, _)| slot.is_none()) {
            match self.nulls.last_mut() {
                Some(gap) if gap.end == null_row => gap.end += 1,
                _ => self.nulls.push(null_row..null_row + 1),
            }
        }
    }

    #[inline(never)]
    fn make_room(&mut self, row: usize) {
        let needed = row + 1;
        if needed > self.slots.capacity() {
            // Few large steps, which land on the size of a batch: doubling would copy it all again.
            let rows = [1 << 6, 1 << 10, 1 << 14, 1 << 16].into_iter().find(|&rows| rows >= needed);
            self.slots.reserve_exact(rows.unwrap_or(2 * needed) - self.slots.len());
        }
        self.repeat(None, row - self.slots.len());
    }

    /// Appends `count` equal values.
    pub fn repeat(&mut self, value: Option<T::Value<'_>>, count: usize) {
        let rows = self.slots.len()..self.slots.len() + count;
        if value.is_none() && count > 0 {
            self.nulls.push(rows.clone());
        }
        let slot = value.map(|value| self.storage.slot(value)).unwrap_or_default();
        self.slots.resize(rows.end, slot);
    }

    /// The finished array, or `None` if the column is not wanted.
    #[inline(never)]
    pub fn finish(&mut self, rows: usize) -> Option<ArrayRef> {
        if self.unwanted {
            return None;
        }
        if self.slots.is_empty() {
            return Some(all_null(&T::data_type(), rows));
        }
        self.repeat(None, rows - self.slots.len());
        Some(self.take())
    }

    fn take(&mut self) -> ArrayRef {
        let Self { mut slots, nulls, storage, .. } = std::mem::take(self);
        if slots.len() < slots.capacity() / 2 {
            slots.shrink_to_fit();
        }
        let validity = (!nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(slots.len());
            for gap in nulls {
                valid.append_n(gap.start - valid.len(), true);
                valid.append_n(gap.len(), false);
            }
            valid.append_n(slots.len() - valid.len(), true);
            NullBuffer::new(valid.finish())
        });
        storage.array(slots, validity)
    }
}

/// A third of `perf` is usually null, so such arrays share one block of zeros.
fn all_null(data_type: &DataType, rows: usize) -> ArrayRef {
    static ZEROS: LazyLock<Buffer> = LazyLock::new(|| Buffer::from_vec(vec![0_i128; 1 << 16]));
    let fits = rows * size_of::<i128>() <= ZEROS.len();
    if fits && (data_type.is_primitive() || *data_type == DataType::Utf8View) {
        let validity = NullBuffer::new(BooleanBuffer::new(ZEROS.clone(), 0, rows));
        let data = ArrayData::builder(data_type.clone()).len(rows).nulls(Some(validity));
        // SAFETY: the block is long enough and aligned, and zeros are valid numbers and views.
        return make_array(unsafe { data.add_buffer(ZEROS.clone()).build_unchecked() });
    }
    new_null_array(data_type, rows)
}

/// A column made of runs of equal values.
pub(crate) fn repeated<'a, T: ColumnType>(
    runs: impl Iterator<Item = (Option<T::Value<'a>>, usize)>,
    rows: usize,
) -> ArrayRef {
    let mut column = Column::<T> { slots: Vec::with_capacity(rows), ..Column::default() };
    runs.for_each(|(value, count)| column.repeat(value, count));
    column.take()
}
