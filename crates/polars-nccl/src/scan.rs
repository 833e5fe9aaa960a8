//! Hands a running scan's batches to Python.

use std::sync::{Mutex, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use nccl_archive::{Progress, Result};
use nccl_parse::Table;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::exception;
use crate::watch::inform;

/// How long a scan may keep Python from its signals and its progress bar.
const PATIENCE: Duration = Duration::from_millis(100);
/// A call into Python and Polars costs as much as parsing a small batch, so neighbouring batches of
/// one table go together, up to this size.
const PARCEL_BYTES: usize = 1 << 23;

/// Batches that go to Python together.
struct Parcel {
    table: Table,
    batches: Batches,
    bytes: usize,
}

struct Packer {
    scan: nccl_archive::Scan,
    full_bytes: usize,
    open: Option<Parcel>,
}

impl Packer {
    /// Takes one batch. It is `Pending` until a parcel is complete.
    fn step(&mut self) -> Result<Poll<Option<Parcel>>> {
        if self.open.as_ref().is_some_and(|parcel| parcel.bytes >= self.full_bytes) {
            return Ok(Poll::Ready(self.open.take()));
        }
        let Poll::Ready(item) = self.scan.next_within(PATIENCE) else { return Ok(Poll::Pending) };
        let Some((table, batch)) = item.transpose()? else {
            return Ok(Poll::Ready(self.open.take()));
        };
        // A problem must not wait, because a strict scan ends with it.
        let bytes = match table {
            Table::Problems => self.full_bytes,
            _ => batch.get_array_memory_size(),
        };
        if let Some(parcel) = self.open.as_mut().filter(|parcel| parcel.table == table) {
            parcel.batches.push(batch);
            parcel.bytes += bytes;
            return Ok(Poll::Pending);
        }
        let earlier = self.open.replace(Parcel { table, batches: batch.into(), bytes });
        Ok(earlier.map_or(Poll::Pending, |parcel| Poll::Ready(Some(parcel))))
    }

    /// Goes on until a parcel is complete, or the caller should get its turn.
    fn poll(&mut self) -> (Result<Poll<Option<Parcel>>>, Progress) {
        let start = Instant::now();
        let mut outcome = self.step();
        while matches!(outcome, Ok(Poll::Pending)) && start.elapsed() < PATIENCE {
            outcome = self.step();
        }
        (outcome, self.scan.progress())
    }
}

#[pyclass(frozen)]
pub(crate) struct Scan(Mutex<Packer>);

impl Scan {
    /// For a caller who wants all rows.
    pub fn whole(scan: nccl_archive::Scan) -> Self {
        Self(Mutex::new(Packer { scan, full_bytes: PARCEL_BYTES, open: None }))
    }

    /// For a caller who may stop after any batch.
    pub fn head(scan: nccl_archive::Scan) -> Self {
        Self(Mutex::new(Packer { scan, full_bytes: 0, open: None }))
    }
}

#[pymethods]
impl Scan {
    /// The next rows with their table's name, or `None` at the end. `watch` hears the progress.
    fn next(&self, py: Python, watch: Bound<PyAny>) -> PyResult<Option<(&'static str, Batches)>> {
        loop {
            let (outcome, progress) =
                py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).poll());
            inform(&watch, progress)?;
            if let Poll::Ready(parcel) = outcome.map_err(exception)? {
                return Ok(parcel.map(|parcel| (parcel.table.name(), parcel.batches)));
            }
        }
    }
}
