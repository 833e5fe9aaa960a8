//! The tables by name, and their columns.

use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::{Request, Table};
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::input_error;

pub(crate) fn table(name: &str) -> PyResult<Table> {
    Table::from_name(name).ok_or_else(|| {
        let names = table_names().join(", ");
        input_error(format!("there is no table {name:?}; the tables are {names}"))
    })
}

#[pyfunction]
pub(crate) fn table_names() -> Vec<&'static str> {
    Table::ALL.iter().map(|table| table.name()).collect()
}

/// A table's columns, without rows.
#[pyfunction]
pub(crate) fn empty_table(name: &str, labels: Vec<String>) -> PyResult<Batches> {
    let schema = Request::everything().labels(labels).schema(table(name)?);
    Ok(Batches::from(RecordBatch::new_empty(schema)))
}
