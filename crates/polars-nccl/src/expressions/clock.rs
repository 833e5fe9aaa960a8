//! `align_clock`: a device's ticks as a host's nanoseconds.

use nccl_analysis::clock::{Clock, Sync};
use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    rate_hz: Option<f64>,
}

fn time_field(fields: &[Field]) -> PolarsResult<Field> {
    for dtype in fields.iter().map(Field::dtype) {
        polars_ensure!(
            dtype.is_integer() || dtype.is_null(),
            InvalidOperation: "align_clock expects integer ticks and nanoseconds, not {dtype}"
        );
    }
    Ok(Field::new(fields[0].name().clone(), DataType::Int64))
}

fn integers(input: &Series) -> PolarsResult<Vec<Option<i64>>> {
    let input = input.strict_cast(&DataType::Int64)?;
    Ok(input.i64()?.downcast_iter().flatten().map(|value| value.copied()).collect())
}

#[polars_expr(output_type_func = time_field)]
fn align_clock(inputs: &[Series], kwargs: Options) -> PolarsResult<Series> {
    let ticks = integers(&inputs[0])?;
    let stamps = integers(&inputs[1])?;
    polars_ensure!(ticks.len() == stamps.len(), ShapeMismatch: "align_clock expects columns of one length");
    let sync = |row: usize| Some(Sync { row, ticks: ticks[row]?, ns: stamps[row]? });
    let syncs: Vec<Sync> = (0..ticks.len()).filter_map(sync).collect();
    let mut times = vec![None; ticks.len()];
    let stated_ghz = kwargs.rate_hz.map(|hz| hz / 1e9);
    if let Some(clock) = Clock::fit(&syncs, |row| ticks[row], stated_ghz) {
        for (rows, line) in clock.stretches(0..ticks.len()) {
            for row in rows {
                times[row] = ticks[row].map(|ticks| line.time(ticks));
            }
        }
    }
    Ok(Int64Chunked::from_iter_options(inputs[0].name().clone(), times.into_iter()).into_series())
}
