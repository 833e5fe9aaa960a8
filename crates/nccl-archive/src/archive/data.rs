//! Writes and reads an archive's Parquet files.
//!
//! They are plain Parquet with zstd, so that any reader can take them. A writer holds only a few row
//! groups in memory; a reader holds its whole file.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use nccl_parse::Jobs;
use nccl_parse::arrow::array::{Array, AsArray, Int64Array, RecordBatch, StringArray};
use nccl_parse::arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
    compute_leaves,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use serde::{Deserialize, Serialize};

use super::names::data_path;
use crate::error::{Error, Result};
use crate::storage::{Store, Upload};

/// Bounds a writer's memory, and is the unit that a reader's filter can skip.
const ROW_GROUP_ROWS: usize = 1 << 16;
const READ_BATCH_ROWS: usize = 1 << 13;

/// A Parquet file of some table.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct DataFile {
    /// `TABLE/PART.parquet`
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

impl DataFile {
    pub fn table(&self) -> &str {
        self.path.split_once('/').unwrap_or_default().0
    }

    /// The name that it shares with the other files of its part.
    pub fn part(&self) -> &str {
        self.path.split_once('/').unwrap_or_default().1
    }
}

/// An encoded chunk for each column.
type RowGroup = Vec<ArrowColumnChunk>;

pub(crate) struct DataWriter {
    file: SerializedFileWriter<Box<dyn Upload>>,
    factory: Arc<ArrowRowGroupWriterFactory>,
    /// Whole row groups that are not in the file yet. Idle threads encode them.
    groups: Jobs<'static, Result<RowGroup, ParquetError>>,
    group_count: usize,
    /// The rows of the open row group.
    batches: Vec<RecordBatch>,
    group_rows: usize,
    path: String,
    /// The absolute path or URL, for messages.
    place: String,
    rows: u64,
}

impl DataWriter {
    pub fn new(store: &dyn Store, table: &str, part: &str, schema: SchemaRef) -> Result<Self> {
        let path = data_path(table, part);
        let place = store.locate(&path);
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_coerce_types(true);
        for field in schema.fields() {
            // Counters and clocks are smallest, and fastest to write, as differences.
            if *field.data_type() == DataType::Int64 && field.name() != "file_id" {
                let column = || field.name().as_str().into();
                properties = properties
                    .set_column_dictionary_enabled(column(), false)
                    .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        // Arrow's own schema would tell readers to use string views, which not all of them can.
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let (file, factory) =
            ArrowWriter::try_new_with_options(store.upload(&path)?, schema, options)
                .and_then(ArrowWriter::into_serialized_writer)
                .map_err(failed("write", &place))?;
        Ok(Self {
            file,
            factory: Arc::new(factory),
            groups: Jobs::default(),
            group_count: 0,
            batches: Vec::new(),
            group_rows: 0,
            path,
            place,
            rows: 0,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut offset = 0;
        while offset < batch.num_rows() {
            let length = (batch.num_rows() - offset).min(ROW_GROUP_ROWS - self.group_rows);
            self.batches.push(batch.slice(offset, length));
            self.group_rows += length;
            self.rows += length as u64;
            self.end_group_over(ROW_GROUP_ROWS - 1)?;
            offset += length;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<(), ParquetError> {
        let factory = Arc::clone(&self.factory);
        let index = self.group_count;
        let batches = std::mem::take(&mut self.batches);
        self.group_count += 1;
        self.group_rows = 0;
        self.groups.add(move || encode(factory.create_column_writers(index)?, &batches));
        self.groups.take_due().try_for_each(|group| append(group?, &mut self.file))
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Ends the row group if it has more than so many rows.
    pub fn end_group_over(&mut self, rows: usize) -> Result<()> {
        if self.group_rows > rows {
            self.end_group().map_err(failed("write", &self.place))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<DataFile> {
        self.end_group_over(0)?;
        for group in self.groups.take_all() {
            let appended = group.and_then(|group| append(group, &mut self.file));
            appended.map_err(failed("write", &self.place))?;
        }
        let upload = self.file.into_inner().map_err(failed("write", &self.place))?;
        let bytes = upload.finish().map_err(Error::io("write", &self.place))?;
        Ok(DataFile { path: self.path, rows: self.rows, bytes })
    }
}

/// Lists hold no structs, so each column has one leaf, and one writer.
fn encode(
    writers: Vec<ArrowColumnWriter>,
    batches: &[RecordBatch],
) -> Result<RowGroup, ParquetError> {
    let chunk = |(index, mut writer): (usize, ArrowColumnWriter)| {
        for batch in batches {
            let leaves = compute_leaves(batch.schema_ref().field(index), batch.column(index))?;
            leaves.iter().try_for_each(|leaf| writer.write(leaf))?;
        }
        writer.close()
    };
    writers.into_iter().enumerate().map(chunk).collect()
}

fn append(
    group: RowGroup,
    file: &mut SerializedFileWriter<Box<dyn Upload>>,
) -> Result<(), ParquetError> {
    let mut writer = file.next_row_group()?;
    for chunk in group {
        chunk.append_to_row_group(&mut writer)?;
    }
    writer.close().map(drop)
}

pub(super) type DataReader = ParquetRecordBatchReaderBuilder<Bytes>;

pub(super) fn read(store: &dyn Store, file: &DataFile) -> Result<DataReader> {
    let place = store.locate(&file.path);
    let content =
        store.read(&file.path)?.ok_or_else(|| Error::Archive(format!("{place} is missing")))?;
    let reader = DataReader::try_new(content).map_err(failed("read", &place))?;
    Ok(reader.with_batch_size(READ_BATCH_ROWS))
}

/// Passes each batch of a file to `visit`, with those of the columns that the file has.
pub(crate) fn read_columns(
    store: &dyn Store,
    file: &DataFile,
    names: &[&str],
    mut visit: impl FnMut(&RecordBatch),
) -> Result<()> {
    let place = store.locate(&file.path);
    let reader = read(store, file)?;
    let indices = names.iter().filter_map(|name| reader.schema().index_of(name).ok());
    let mask = ProjectionMask::roots(reader.parquet_schema(), indices);
    for batch in reader.with_projection(mask).build().map_err(Error::damaged(&place))? {
        visit(&batch.map_err(Error::damaged(&place))?);
    }
    Ok(())
}

pub(crate) fn ints<'b>(batch: &'b RecordBatch, name: &str) -> Option<&'b Int64Array> {
    batch.column_by_name(name)?.as_primitive_opt()
}

pub(crate) fn texts<'b>(batch: &'b RecordBatch, name: &str) -> Option<&'b StringArray> {
    batch.column_by_name(name)?.as_string_opt()
}

/// A column that is missing counts as null.
pub(crate) fn int_at(column: Option<&Int64Array>, row: usize) -> Option<i64> {
    column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
}

pub(crate) fn text_at(column: Option<&StringArray>, row: usize) -> Option<&str> {
    column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
}

/// Unwraps the storage's own error, so that a full disk is reported as one.
fn failed(verb: &str, place: &str) -> impl FnOnce(ParquetError) -> Error {
    move |error| {
        let cause = match error {
            ParquetError::External(inner) => match inner.downcast::<io::Error>() {
                Ok(cause) => *cause,
                Err(other) => io::Error::other(other),
            },
            other => io::Error::other(other),
        };
        Error::io(verb, place)(cause)
    }
}
