//! Python bindings and Polars expression plugins. They convert arguments, results and errors; the
//! work is done in the other crates.

mod archive;
mod batches;
mod error;
mod expressions;
mod ingest;
mod logging;
mod model;
mod relay;
mod scan;
mod secrets;
mod sources;
mod storage;
mod table;
mod topology;
mod trace;
mod watch;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::archive::{Archive, compact};
    #[pymodule_export]
    use crate::batches::Batches;
    #[pymodule_export]
    use crate::expressions::collective_name;
    #[pymodule_export]
    use crate::ingest::{Ingest, ingest, merge, run_task};
    #[pymodule_export]
    use crate::model::{Search, predict};
    #[pymodule_export]
    use crate::scan::Scan;
    #[pymodule_export]
    use crate::secrets::mask_launch;
    #[pymodule_export]
    use crate::sources::{Options, Sources};
    #[pymodule_export]
    use crate::storage::{Access, Storage};
    #[pymodule_export]
    use crate::table::{empty_table, table_names};
    #[pymodule_export]
    use crate::topology::Topology;
    #[pymodule_export]
    use crate::trace::{TraceSurvey, TraceWriter};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
