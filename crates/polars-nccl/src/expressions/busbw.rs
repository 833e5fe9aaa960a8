//! `busbw`: bus bandwidth from size, time, collective and rank count.

use nccl_analysis::Collective;
use polars::prelude::*;
use pyo3::pyfunction;
use pyo3_polars::derive::polars_expr;

use super::numbers::{Numbers, ensure_numeric};

/// The tables' spelling of a collective's name, if it is one.
#[pyfunction]
pub(crate) fn collective_name(name: &str) -> Option<&'static str> {
    Collective::from_name(name).map(Collective::name)
}

fn busbw_field(fields: &[Field]) -> PolarsResult<Field> {
    let [size, time, _, nranks] = fields else {
        polars_bail!(InvalidOperation: "busbw expects 4 arguments, not {}", fields.len());
    };
    for field in [size, time, nranks] {
        ensure_numeric("busbw", field.dtype())?;
    }
    Ok(Field::new(size.name().clone(), DataType::Float64))
}

fn numbers(input: &Series) -> PolarsResult<Vec<Option<f64>>> {
    ensure_numeric("busbw", input.dtype())?;
    if input.dtype().is_null() {
        return Ok(vec![None; input.len()]);
    }
    let mut values = Vec::with_capacity(input.len());
    for chunk in input.chunks() {
        values.extend(Numbers::new(chunk.as_ref(), input.dtype())?.all());
    }
    Ok(values)
}

/// A literal arrives as one value, and stands for every row.
fn value_at<T: Copy>(values: &[Option<T>], row: usize) -> Option<T> {
    values[if values.len() == 1 { 0 } else { row }]
}

#[polars_expr(output_type_func = busbw_field)]
fn busbw(inputs: &[Series]) -> PolarsResult<Series> {
    let rows = inputs.iter().map(|input| input.len()).find(|&rows| rows != 1).unwrap_or(1);
    polars_ensure!(
        inputs.len() == 4 && inputs.iter().all(|input| [1, rows].contains(&input.len())),
        ShapeMismatch: "busbw expects 4 arguments of one length"
    );
    let sizes = numbers(&inputs[0])?;
    let times = numbers(&inputs[1])?;
    let rank_counts = numbers(&inputs[3])?;
    let us_per_unit = match inputs[1].dtype() {
        DataType::Duration(TimeUnit::Nanoseconds) => 1e-3,
        DataType::Duration(TimeUnit::Milliseconds) => 1e3,
        _ => 1.0,
    };
    let names = inputs[2].str()?.downcast_iter().flatten();
    let collectives: Vec<_> = names.map(|name| Collective::from_name(name?)).collect();
    let gbs = (0..rows).map(|row| {
        let nranks = value_at(&rank_counts, row).filter(|count| count.fract() == 0.0)? as i64;
        let time_us = value_at(&times, row)? * us_per_unit;
        value_at(&collectives, row)?.busbw_gbs(value_at(&sizes, row)?, time_us, nranks)
    });
    Ok(Float64Chunked::from_iter_options(inputs[0].name().clone(), gbs).into_series())
}
