//! Reads the few columns that say where stored rows came from, and how they are labelled.

use nccl_parse::arrow::array::{Array, AsArray, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ProjectionMask;

use super::labelling::LabelSet;
use crate::archive::data;
use crate::archive::log::DataFile;
use crate::storage::Store;
use crate::{Error, Result};

/// Passes each batch of a file to `visit`, with those of the columns that the file has.
pub(super) fn read_columns(
    store: &dyn Store,
    file: &DataFile,
    names: &[&str],
    mut visit: impl FnMut(&RecordBatch),
) -> Result<()> {
    let damaged =
        |why: String| Error::Archive(format!("{} is damaged: {why}", store.locate(&file.path)));
    let reader = data::read(store, file)?;
    let indices = names.iter().filter_map(|name| reader.schema().index_of(name).ok());
    let mask = ProjectionMask::roots(reader.parquet_schema(), indices);
    let batches = reader.with_projection(mask).build();
    for batch in batches.map_err(|error| damaged(error.to_string()))? {
        visit(&batch.map_err(|error| damaged(error.to_string()))?);
    }
    Ok(())
}

pub(super) fn ints<'b>(batch: &'b RecordBatch, name: &str) -> Option<&'b Int64Array> {
    batch.column_by_name(name)?.as_primitive_opt()
}

pub(super) fn texts<'b>(batch: &'b RecordBatch, name: &str) -> Option<&'b StringArray> {
    batch.column_by_name(name)?.as_string_opt()
}

/// A column that is missing counts as null.
pub(super) fn value(column: Option<&Int64Array>, row: usize) -> Option<i64> {
    column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
}

pub(super) fn text(column: Option<&StringArray>, row: usize) -> Option<&str> {
    column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
}

/// The label columns of one batch, by name.
pub(super) struct LabelColumns<'b>(Vec<(&'b str, Option<&'b StringArray>)>);

impl<'b> LabelColumns<'b> {
    pub fn of(batch: &'b RecordBatch, names: &'b [String]) -> Self {
        Self(names.iter().map(|name| (name.as_str(), texts(batch, name))).collect())
    }

    pub fn at(&self, row: usize) -> LabelSet {
        let pairs = self.0.iter().filter_map(|&(name, column)| Some((name, text(column, row)?)));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub fn are_at(&self, row: usize, labels: &LabelSet) -> bool {
        let agrees = |name, column| text(column, row) == labels.get(name).map(String::as_str);
        self.0.iter().all(|&(name, column)| agrees(name, column))
    }
}
