//! A Parquet row group that any thread may encode: an idle one, or its writer if none has come.

use std::sync::{Arc, Mutex, PoisonError};

use nccl_parse::arrow::array::RecordBatch;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::errors::{ParquetError, Result};

use crate::work::guarded;

#[derive(Default)]
struct State {
    /// A writer for each column, and the rows. Lists hold no structs, so a column has one leaf.
    input: Option<(Vec<ArrowColumnWriter>, Vec<RecordBatch>)>,
    output: Option<Result<Vec<ArrowColumnChunk>>>,
}

impl State {
    fn encode(&mut self) {
        if let Some((writers, batches)) = self.input.take() {
            self.output = Some(match guarded(|| Ok(chunks(writers, &batches))) {
                Ok(chunks) => chunks,
                Err(panic) => Err(ParquetError::External(Box::new(panic))),
            });
        }
    }
}

fn chunks(
    writers: Vec<ArrowColumnWriter>,
    batches: &[RecordBatch],
) -> Result<Vec<ArrowColumnChunk>> {
    let chunk = |(index, mut writer): (usize, ArrowColumnWriter)| {
        for batch in batches {
            let leaves = compute_leaves(batch.schema_ref().field(index), batch.column(index))?;
            leaves.iter().try_for_each(|leaf| writer.write(leaf))?;
        }
        writer.close()
    };
    writers.into_iter().enumerate().map(chunk).collect()
}

/// Whoever encodes it holds its lock meanwhile.
#[derive(Clone)]
pub(super) struct RowGroup(Arc<Mutex<State>>);

impl RowGroup {
    pub fn new(writers: Vec<ArrowColumnWriter>, batches: Vec<RecordBatch>) -> Self {
        Self(Arc::new(Mutex::new(State { input: Some((writers, batches)), output: None })))
    }

    /// Lets an idle thread of the current pool encode it.
    pub fn offer(&self) {
        let group = self.clone();
        rayon::spawn(move || _ = group.try_encode());
    }

    /// Encodes it, unless another thread is doing so. Says whether it is ready.
    pub fn try_encode(&self) -> bool {
        self.0.try_lock().map(|mut state| state.encode()).is_ok()
    }

    /// Encodes it, or waits for the thread that does.
    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.encode();
        state.output.take().expect("only its writer finishes a row group, and only once")
    }
}
