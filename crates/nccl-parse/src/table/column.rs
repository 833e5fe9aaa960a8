//! Column builders that cost nothing for a column that is unwanted or all null.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayBuilder, ArrayData, ArrayRef, BooleanBuilder, Float64Builder, Int64Builder, ListBuilder,
    StringViewBuilder, TimestampMicrosecondBuilder, make_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDateTime, Utc};

/// The Arrow side of a column's type.
pub(crate) trait ColumnType {
    type Builder: ArrayBuilder;
    type Value<'a>;
    fn data_type() -> DataType;
    fn builder() -> Self::Builder;
    fn append(builder: &mut Self::Builder, value: Self::Value<'_>);
    fn append_nulls(builder: &mut Self::Builder, count: usize);
}

macro_rules! column_type {
    ($name:ident<$a:lifetime>: $value:ty => $builder:ty, $data_type:expr, $new:expr, $convert:expr) => {
        pub(crate) struct $name;
        impl ColumnType for $name {
            type Builder = $builder;
            type Value<$a> = $value;
            fn data_type() -> DataType {
                $data_type
            }
            fn builder() -> $builder {
                $new
            }
            #[inline]
            fn append<$a>(builder: &mut $builder, value: Self::Value<$a>) {
                builder.append_value($convert(value));
            }
            fn append_nulls(builder: &mut $builder, count: usize) {
                (0..count).for_each(|_| builder.append_null());
            }
        }
    };
}

use std::convert::identity;

column_type!(Int<'a>: i64 => Int64Builder, DataType::Int64, Int64Builder::new(), identity);
column_type!(Float<'a>: f64 => Float64Builder, DataType::Float64, Float64Builder::new(), identity);
column_type!(Bool<'a>: bool => BooleanBuilder, DataType::Boolean, BooleanBuilder::new(), identity);
// Views are Polars' own string layout, so they cross to it without a copy.
column_type!(Text<'a>: &'a str => StringViewBuilder, DataType::Utf8View, StringViewBuilder::new(), identity);
column_type!(
    Texts<'a>: &'a [&'a str] => ListBuilder<StringViewBuilder>,
    DataType::new_list(DataType::Utf8View, true),
    ListBuilder::new(StringViewBuilder::new()),
    |items: &'a [&'a str]| items.iter().map(Some)
);
column_type!(
    LocalTime<'a>: NaiveDateTime => TimestampMicrosecondBuilder,
    DataType::Timestamp(TimeUnit::Microsecond, None),
    TimestampMicrosecondBuilder::new(),
    |time: NaiveDateTime| time.and_utc().timestamp_micros()
);
column_type!(
    UtcTime<'a>: DateTime<Utc> => TimestampMicrosecondBuilder,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    TimestampMicrosecondBuilder::new().with_timezone("UTC"),
    |time: DateTime<Utc>| time.timestamp_micros()
);

/// One column under construction. Nulls are filled in only when a later value needs its place.
pub(crate) struct Column<T: ColumnType> {
    wanted: bool,
    builder: Option<T::Builder>,
}

impl<T: ColumnType> Column<T> {
    pub fn new(wanted: bool) -> Self {
        Self { wanted, builder: None }
    }

    #[inline]
    pub fn set(&mut self, row: usize, value: Option<T::Value<'_>>) {
        if let (true, Some(value)) = (self.wanted, value) {
            let builder = self.builder.get_or_insert_with(T::builder);
            if builder.len() < row {
                T::append_nulls(builder, row - builder.len());
            }
            T::append(builder, value);
        }
    }

    /// The finished array, or `None` if the column is not wanted.
    pub fn finish(&mut self, rows: usize) -> Option<ArrayRef> {
        self.wanted.then(|| match self.builder.take() {
            Some(mut builder) => {
                let missing = rows - builder.len();
                T::append_nulls(&mut builder, missing);
                builder.finish()
            }
            None => nulls(&T::data_type(), rows),
        })
    }
}

/// An all-null array. A third of `perf` is usually null, so these share one block of zeros.
fn nulls(data_type: &DataType, rows: usize) -> ArrayRef {
    static ZEROS: LazyLock<Buffer> = LazyLock::new(|| Buffer::from_vec(vec![0_i128; 1 << 16]));
    let fits = rows * size_of::<i128>() <= ZEROS.len();
    if fits && data_type.is_primitive() {
        let validity = NullBuffer::new(BooleanBuffer::new(ZEROS.clone(), 0, rows));
        let data = ArrayData::builder(data_type.clone()).len(rows).nulls(Some(validity));
        if let Ok(data) = data.add_buffer(ZEROS.clone()).build() {
            return make_array(data);
        }
    }
    new_null_array(data_type, rows)
}

/// A text column made of runs of equal values, each stored once.
pub(crate) fn repeated<'a>(
    runs: impl Iterator<Item = (Option<&'a str>, usize)>,
    rows: usize,
) -> ArrayRef {
    let mut builder = StringViewBuilder::with_capacity(rows);
    for (value, count) in runs {
        match value {
            Some(text) if builder.try_append_value_n(text, count).is_ok() => {}
            _ => Text::append_nulls(&mut builder, count),
        }
    }
    Arc::new(builder.finish())
}
