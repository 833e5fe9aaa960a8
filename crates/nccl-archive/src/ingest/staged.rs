//! A task's result, in a form that can travel back from another machine.

use nccl_parse::arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::archive::data::DataFile;
use crate::archive::ledger::Record;

/// A task's result: Parquet files that no commit names yet.
#[derive(Deserialize, Serialize)]
pub struct Staged {
    /// The task's place among those of its ingest.
    pub(super) number: usize,
    pub(super) part: String,
    pub(super) files: Vec<DataFile>,
    /// One for each of the task's source files.
    pub(super) records: Vec<Record>,
    /// A copy of its rows of `problems`, since a compaction may take the files at any time.
    #[serde(with = "as_parquet")]
    pub(super) problems: Vec<RecordBatch>,
}

impl Staged {
    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().map(|file| &file.path)
    }

    pub(super) fn has_problems(&self) -> bool {
        self.problems.iter().any(|batch| batch.num_rows() > 0)
    }
}

/// Batches travel as the bytes of a Parquet file, which brings its own schema.
mod as_parquet {
    use bytes::Bytes;
    use nccl_parse::arrow::array::RecordBatch;
    use parquet::arrow::ArrowWriter;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
    use parquet::errors::ParquetError;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(batches: &[RecordBatch], target: S) -> Result<S::Ok, S::Error> {
        encode(batches).map_err(ser::Error::custom)?.serialize(target)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<RecordBatch>, D::Error> {
        decode(Vec::deserialize(source)?).map_err(de::Error::custom)
    }

    fn encode(batches: &[RecordBatch]) -> Result<Vec<u8>, ParquetError> {
        let Some(first) = batches.first() else { return Ok(Vec::new()) };
        let mut writer = ArrowWriter::try_new(Vec::new(), first.schema(), None)?;
        for batch in batches {
            writer.write(batch)?;
        }
        writer.into_inner()
    }

    fn decode(bytes: Vec<u8>) -> Result<Vec<RecordBatch>, ParquetError> {
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes))?.build()?;
        Ok(reader.collect::<Result<_, _>>()?)
    }
}
