//! Arrow batches on their way to and from Polars, through the Arrow PyCapsule interface.

use nccl_parse::arrow::array::{RecordBatch, RecordBatchIterator};
use nccl_parse::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::internal_error;

const CAPSULE: &std::ffi::CStr = c"arrow_array_stream";

/// One or more finished batches of one schema. The stream only hands them over, so no parser can
/// panic across the C boundary.
#[pyclass(frozen)]
pub(crate) struct Batches(Vec<RecordBatch>);

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self(vec![batch])
    }
}

impl Batches {
    pub fn push(&mut self, batch: RecordBatch) {
        self.0.push(batch);
    }
}

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer ignore the request.
        drop(requested_schema);
        let reader =
            RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, CAPSULE)
    }
}

/// The batches of a Polars frame, or one of our own.
pub(crate) fn import(frame: &Bound<PyAny>) -> PyResult<Vec<RecordBatch>> {
    if let Ok(own) = frame.cast::<Batches>() {
        return Ok(own.get().0.clone());
    }
    let capsule = frame.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(CAPSULE))?.cast::<FFI_ArrowArrayStream>();
    // SAFETY: a capsule of this name holds a stream. `from_raw` takes it and leaves a released one.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) };
    reader.and_then(Iterator::collect).map_err(internal_error)
}
