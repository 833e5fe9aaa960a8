//! Writes and reads an archive's Parquet files.

use std::io;

use bytes::Bytes;
use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::log::DataFile;
use crate::storage::{Store, Upload};
use crate::{Error, Result};

/// Bounds a writer's memory, and is the unit that a reader's filter can skip.
const ROW_GROUP_ROWS: usize = 1 << 16;

pub(super) struct DataWriter {
    writer: ArrowWriter<Box<dyn Upload>>,
    path: String,
    place: String,
    rows: u64,
}

impl DataWriter {
    pub fn new(store: &dyn Store, table: &str, part: &str, schema: SchemaRef) -> Result<Self> {
        let path = format!("{table}/{part}.parquet");
        let place = store.locate(&path);
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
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
        let writer = ArrowWriter::try_new_with_options(store.upload(&path)?, schema, options)
            .map_err(failed("write", &place))?;
        Ok(Self { writer, path, place, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.writer.write(batch).map_err(failed("write", &self.place))
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Ends the row group if it has more than so many rows.
    pub fn end_group_over(&mut self, rows: usize) -> Result<()> {
        let over = self.writer.in_progress_rows() > rows;
        if over { self.writer.flush().map_err(failed("write", &self.place)) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<DataFile> {
        let upload = self.writer.into_inner().map_err(failed("write", &self.place))?;
        let bytes = upload.finish().map_err(Error::io("write", &self.place))?;
        Ok(DataFile { path: self.path, rows: self.rows, bytes })
    }
}

pub(super) fn read(
    store: &dyn Store,
    file: &DataFile,
) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
    let place = store.locate(&file.path);
    let content =
        store.read(&file.path)?.ok_or_else(|| Error::Archive(format!("{place} is missing")))?;
    let reader =
        ParquetRecordBatchReaderBuilder::try_new(content).map_err(failed("read", &place))?;
    Ok(reader.with_batch_size(1 << 13))
}

/// Unwraps the storage's own error, so that a full disk is reported as one.
fn failed(verb: &str, place: &str) -> impl FnOnce(ParquetError) -> Error {
    move |error| {
        Error::io(verb, place)(match error {
            ParquetError::External(inner) => {
                inner.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error)
            }
            other => io::Error::other(other),
        })
    }
}
