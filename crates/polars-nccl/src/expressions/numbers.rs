//! Reads any numeric Arrow array as floats.
//!
//! Polars' own casts would do, but this library builds Polars without optimisation.

use std::ops::Range;

use polars::prelude::*;
use polars_arrow::array::{Array, PrimitiveArray};
use polars_arrow::datatypes::{PhysicalType, PrimitiveType};
use polars_arrow::types::NativeType;

pub(super) fn ensure_numeric(function: &str, dtype: &DataType) -> PolarsResult<()> {
    let fits = dtype.is_primitive_numeric()
        || matches!(dtype, DataType::Decimal(..) | DataType::Duration(_) | DataType::Null);
    polars_ensure!(fits, InvalidOperation: "{function} expects numbers or durations, not {dtype}");
    Ok(())
}

/// Appends a range of an array's values, as floats.
type Append<'a> = dyn Fn(Range<usize>, &mut Vec<f64>) + Sync + 'a;

/// The physical values of an array: a duration's ticks, but a decimal's true value.
pub(super) struct Numbers<'a> {
    array: &'a dyn Array,
    append: Box<Append<'a>>,
}

impl<'a> Numbers<'a> {
    pub fn new(array: &'a dyn Array, dtype: &DataType) -> PolarsResult<Self> {
        fn appender<'a, T: NativeType>(
            array: &'a dyn Array,
            convert: impl Fn(T) -> f64 + Sync + 'a,
        ) -> Option<Box<Append<'a>>> {
            let values = array.as_any().downcast_ref::<PrimitiveArray<T>>()?.values().as_slice();
            Some(Box::new(move |range, out| out.extend(values[range].iter().map(|&x| convert(x)))))
        }
        let divisor =
            if let DataType::Decimal(_, scale) = dtype { 10_f64.powi(*scale as i32) } else { 1.0 };
        let append = match array.dtype().to_physical_type() {
            PhysicalType::Null => Some(Box::new(|range: Range<usize>, out: &mut Vec<f64>| {
                out.extend(range.map(|_| 0.0))
            }) as _),
            PhysicalType::Primitive(primitive) => match primitive {
                PrimitiveType::Int8 => appender::<i8>(array, f64::from),
                PrimitiveType::Int16 => appender::<i16>(array, f64::from),
                PrimitiveType::Int32 => appender::<i32>(array, f64::from),
                PrimitiveType::Int64 => appender(array, |x: i64| x as f64),
                PrimitiveType::Int128 => appender(array, move |x: i128| x as f64 / divisor),
                PrimitiveType::UInt8 => appender::<u8>(array, f64::from),
                PrimitiveType::UInt16 => appender::<u16>(array, f64::from),
                PrimitiveType::UInt32 => appender::<u32>(array, f64::from),
                PrimitiveType::UInt64 => appender(array, |x: u64| x as f64),
                PrimitiveType::UInt128 => appender(array, |x: u128| x as f64),
                PrimitiveType::Float16 => appender::<pf16>(array, |x| f64::from(f32::from(x))),
                PrimitiveType::Float32 => appender::<f32>(array, f64::from),
                PrimitiveType::Float64 => appender(array, |x: f64| x),
                _ => None,
            },
            _ => None,
        };
        let append =
            append.ok_or_else(|| polars_err!(InvalidOperation: "{dtype} is not a number"))?;
        Ok(Self { array, append })
    }

    /// Replaces `out` with the values in `range` that are not null.
    pub fn present(&self, range: Range<usize>, out: &mut Vec<f64>) {
        out.clear();
        (self.append)(range.clone(), out);
        if let Some(validity) = self.array.validity() {
            let mut indices = range;
            out.retain(|_| indices.next().is_some_and(|at| validity.get_bit(at)));
        }
    }

    /// Every value, with its nulls.
    pub fn all(&self) -> impl Iterator<Item = Option<f64>> + use<'a> {
        let mut values = Vec::new();
        (self.append)(0..self.array.len(), &mut values);
        let validity = self.array.validity();
        let present = move |at| validity.is_none_or(|validity| validity.get_bit(at));
        values.into_iter().enumerate().map(move |(at, value)| present(at).then_some(value))
    }
}
