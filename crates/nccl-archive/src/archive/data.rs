//! Writes and reads an archive's Parquet files.

use std::io;

use bytes::Bytes;
use nccl_parse::arrow::array::RecordBatch;
use nccl_parse::arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::log::DataFile;
use crate::storage::{Store, Upload};
use crate::{Error, Result};

/// Bounds a writer's memory, and is the unit that a reader's filter can skip.
const ROW_GROUP_ROWS: usize = 1 << 16;

/// Smaller batches are not worth another thread's while.
const SHARED_FROM_ROWS: usize = 1 << 12;

/// Encodes its columns side by side, so that one huge file does not leave the other cores idle.
pub(super) struct DataWriter {
    file: SerializedFileWriter<Box<dyn Upload>>,
    factory: ArrowRowGroupWriterFactory,
    /// One for each column of the open row group. Lists hold no structs, so each has one leaf.
    columns: Vec<ArrowColumnWriter>,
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
        Ok(Self { file, factory, columns: Vec::new(), group_rows: 0, path, place, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut done = 0;
        while done < batch.num_rows() {
            let more = (batch.num_rows() - done).min(ROW_GROUP_ROWS - self.group_rows);
            self.encode(&batch.slice(done, more)).map_err(failed("write", &self.place))?;
            self.end_group_over(ROW_GROUP_ROWS - 1)?;
            done += more;
        }
        Ok(())
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        if self.group_rows == 0 {
            self.columns =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        self.group_rows += batch.num_rows();
        self.rows += batch.num_rows() as u64;
        let columns = self.columns.iter_mut().enumerate().collect();
        let write = |(index, writer): (usize, &mut ArrowColumnWriter)| {
            let leaves = compute_leaves(batch.schema_ref().field(index), batch.column(index))?;
            leaves.iter().try_for_each(|leaf| writer.write(leaf))
        };
        each(columns, batch.num_rows(), write).map(drop)
    }

    fn end_group(&mut self) -> Result<(), ParquetError> {
        let (columns, rows) =
            (std::mem::take(&mut self.columns), std::mem::take(&mut self.group_rows));
        let mut group = self.file.next_row_group()?;
        for chunk in each(columns, rows, ArrowColumnWriter::close)? {
            chunk.append_to_row_group(&mut group)?;
        }
        group.close().map(drop)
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
        let upload = self.file.into_inner().map_err(failed("write", &self.place))?;
        let bytes = upload.finish().map_err(Error::io("write", &self.place))?;
        Ok(DataFile { path: self.path, rows: self.rows, bytes })
    }
}

fn each<C: Send, T: Send>(
    columns: Vec<C>,
    rows: usize,
    work: impl Fn(C) -> Result<T, ParquetError> + Send + Sync,
) -> Result<Vec<T>, ParquetError> {
    // Outside a pool, rayon would start a global one, which a forked child could not use.
    if rows >= SHARED_FROM_ROWS && rayon::current_thread_index().is_some() {
        columns.into_par_iter().with_max_len(1).map(work).collect()
    } else {
        columns.into_iter().map(work).collect()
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
