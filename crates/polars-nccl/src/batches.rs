//! Arrow batches on their way to Polars, through the Arrow PyCapsule interface.

use nccl_parse::arrow::array::{RecordBatch, RecordBatchIterator};
use nccl_parse::arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// A finished batch. The stream only hands it over, so no parser can panic across the C boundary.
#[pyclass(frozen)]
pub(crate) struct Batches(pub RecordBatch);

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
        let reader = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}
