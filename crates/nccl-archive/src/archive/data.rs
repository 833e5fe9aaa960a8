//! Writes and reads an archive's Parquet files.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::log::DataFile;
use super::row_group::RowGroup;
use crate::storage::{Store, Upload};
use crate::{Error, Result};

/// Bounds a writer's memory, and is the unit that a reader's filter can skip.
const ROW_GROUP_ROWS: usize = 1 << 16;

pub(super) struct DataWriter {
    /// How many idle threads of the current pool may encode row groups, while this one reads on.
    pub helpers: usize,
    file: SerializedFileWriter<Box<dyn Upload>>,
    factory: ArrowRowGroupWriterFactory,
    /// Whole row groups that are not in the file yet.
    queue: VecDeque<RowGroup>,
    /// The rows of the open row group.
    batches: Vec<RecordBatch>,
    group_rows: usize,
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
        let (queue, batches) = Default::default();
        Ok(Self { helpers: 0, file, factory, queue, batches, group_rows: 0, path, place, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut done = 0;
        while done < batch.num_rows() {
            let more = (batch.num_rows() - done).min(ROW_GROUP_ROWS - self.group_rows);
            self.batches.push(batch.slice(done, more));
            self.group_rows += more;
            self.rows += more as u64;
            self.end_group_over(ROW_GROUP_ROWS - 1)?;
            done += more;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<(), ParquetError> {
        let index = self.file.flushed_row_groups().len() + self.queue.len();
        let writers = self.factory.create_column_writers(index)?;
        let group = RowGroup::new(writers, std::mem::take(&mut self.batches));
        self.group_rows = 0;
        if self.helpers > 0 {
            group.offer();
        }
        self.queue.push_back(group);
        // Two for each, so that a helper finds the next one waiting.
        self.shorten_queue(2 * self.helpers)
    }

    fn shorten_queue(&mut self, most: usize) -> Result<(), ParquetError> {
        while self.queue.len() > most
            && let Some(first) = self.queue.pop_front()
        {
            // Encoding a later one is better than waiting for a helper to finish the first.
            for later in &self.queue {
                if first.try_encode() {
                    break;
                }
                later.try_encode();
            }
            let mut group = self.file.next_row_group()?;
            for chunk in first.finish()? {
                chunk.append_to_row_group(&mut group)?;
            }
            group.close()?;
        }
        Ok(())
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Ends the row group if it has more than so many rows.
    pub fn end_group_over(&mut self, rows: usize) -> Result<()> {
        let over = self.group_rows > rows;
        if over { self.end_group().map_err(failed("write", &self.place)) } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<DataFile> {
        self.end_group_over(0)?;
        self.shorten_queue(0).map_err(failed("write", &self.place))?;
        let upload = self.file.into_inner().map_err(failed("write", &self.place))?;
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
