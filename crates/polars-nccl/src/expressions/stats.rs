//! `median`, `p95`, `cv` and `stats`.
//!
//! They take a list per group and give a value per list. Polars then makes one call for all
//! groups, where an aggregating plugin would be called once for each.

use nccl_analysis::stats::{self, Stats};
use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use rayon::prelude::*;

use super::numbers::{Numbers, ensure_numeric};

/// Below this many values, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 1 << 17;

/// The type of the values within the lists.
fn element_type(fields: &[Field]) -> PolarsResult<&DataType> {
    let dtype = fields[0].dtype();
    let inner = dtype.inner_dtype().unwrap_or(dtype);
    ensure_numeric("a statistic", inner)?;
    Ok(inner)
}

/// A percentile of durations is a duration.
fn percentile_type(element: &DataType) -> DataType {
    if element.is_duration() { element.clone() } else { DataType::Float64 }
}

fn percentile_field(fields: &[Field]) -> PolarsResult<Field> {
    Ok(Field::new(fields[0].name().clone(), percentile_type(element_type(fields)?)))
}

fn cv_field(fields: &[Field]) -> PolarsResult<Field> {
    element_type(fields).map(|_| Field::new(fields[0].name().clone(), DataType::Float64))
}

fn stats_field(fields: &[Field]) -> PolarsResult<Field> {
    let percentile = percentile_type(element_type(fields)?);
    let parts = vec![
        Field::new("median".into(), percentile.clone()),
        Field::new("p95".into(), percentile),
        Field::new("cv".into(), DataType::Float64),
        Field::new("count".into(), DataType::Int64),
    ];
    Ok(Field::new(fields[0].name().clone(), DataType::Struct(parts)))
}

/// Runs `kernel` on the values of each list that are not null.
fn per_list<T: Send>(
    lists: &ListChunked,
    kernel: impl Fn(&mut [f64]) -> T + Sync,
) -> PolarsResult<Vec<T>> {
    ensure_numeric("a statistic", lists.inner_dtype())?;
    let mut results = Vec::with_capacity(lists.len());
    for chunk in lists.downcast_iter() {
        let numbers = Numbers::new(chunk.values().as_ref(), lists.inner_dtype())?;
        let offsets = chunk.offsets().as_slice();
        let validity = polars_arrow::array::Array::validity(chunk);
        let of_list = |scratch: &mut Vec<f64>, index: usize| {
            let is_null =
                lists.inner_dtype().is_null() || validity.is_some_and(|bits| !bits.get_bit(index));
            let range = offsets[index] as usize..offsets[index + 1] as usize;
            numbers.present(if is_null { 0..0 } else { range }, scratch);
            kernel(scratch)
        };
        let indices = 0..offsets.len() - 1;
        if indices.len() > 1 && chunk.offsets().range() as usize >= PARALLEL_FROM {
            let pool = nccl_archive::thread_pool()
                .map_err(|error| polars_err!(ComputeError: "{error}"))?;
            pool.install(|| {
                results.par_extend(indices.into_par_iter().map_init(Vec::new, of_list))
            });
        } else {
            let mut scratch = Vec::new();
            results.extend(indices.map(|index| of_list(&mut scratch, index)));
        }
    }
    Ok(results)
}

fn floats(name: &str, values: impl Iterator<Item = Option<f64>>) -> Series {
    Float64Chunked::from_iter_options(name.into(), values).into_series()
}

fn percentiles(
    name: &str,
    lists: &ListChunked,
    values: impl Iterator<Item = Option<f64>>,
) -> Series {
    let DataType::Duration(unit) = lists.inner_dtype() else { return floats(name, values) };
    let ticks = values.map(|value| Some(value?.round() as i64));
    Int64Chunked::from_iter_options(name.into(), ticks).into_duration(*unit).into_series()
}

fn percentile(input: &Series, fraction: f64) -> PolarsResult<Series> {
    let lists = input.list()?;
    let results = per_list(lists, |values| stats::quantile(values, fraction))?;
    Ok(percentiles(input.name(), lists, results.into_iter()))
}

#[polars_expr(output_type_func = percentile_field)]
fn list_median(inputs: &[Series]) -> PolarsResult<Series> {
    percentile(&inputs[0], 0.5)
}

#[polars_expr(output_type_func = percentile_field)]
fn list_p95(inputs: &[Series]) -> PolarsResult<Series> {
    percentile(&inputs[0], 0.95)
}

#[polars_expr(output_type_func = cv_field)]
fn list_cv(inputs: &[Series]) -> PolarsResult<Series> {
    let results = per_list(inputs[0].list()?, |values| stats::cv_percent(values))?;
    Ok(floats(inputs[0].name(), results.into_iter()))
}

#[polars_expr(output_type_func = stats_field)]
fn list_stats(inputs: &[Series]) -> PolarsResult<Series> {
    let lists = inputs[0].list()?;
    let results = per_list(lists, |values| (stats::stats(values), values.len() as i64))?;
    let part =
        |pick: fn(Stats) -> Option<f64>| results.iter().map(move |(stats, _)| stats.and_then(pick));
    let counts = results.iter().map(|&(_, count)| count).collect();
    let parts = [
        percentiles("median", lists, part(|stats| Some(stats.median))),
        percentiles("p95", lists, part(|stats| Some(stats.p95))),
        floats("cv", part(|stats| stats.cv_percent)),
        Int64Chunked::from_vec("count".into(), counts).into_series(),
    ];
    Ok(StructChunked::from_series(lists.name().clone(), results.len(), parts.iter())?.into_series())
}
