//! The registry of formats. A new one is a module and an entry in [`FORMATS`].

use std::io::{self, BufRead};

use crate::problem::Problems;
use crate::table::Sink;
use crate::{perf, text, xml};

/// What a file turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Text that holds nccl-tests or rccl-tests output.
    NcclTests,
    /// The file that nccl-tests writes for `-J`.
    NcclTestsJson,
    /// The file that rccl-tests writes for `-Z json`.
    RcclTestsJson,
    /// The file that rccl-tests writes for `-Z csv`.
    RcclTestsCsv,
    /// A folder of NPKit's files.
    NpkitDump,
    /// A topology, as `NCCL_TOPO_DUMP_FILE` writes and `NCCL_TOPO_FILE` reads it.
    TopologyXml,
    /// The same for graphs.
    GraphXml,
    /// Text with NCCL's debug records, but without nccl-tests output.
    NcclLog,
    /// The JSON lines of NCCL Inspector.
    NcclInspector,
}

impl Kind {
    /// The value of `files.kind`.
    pub fn name(self) -> &'static str {
        match self {
            Kind::NcclTests => "nccl_tests",
            Kind::NcclTestsJson => "nccl_tests_json",
            Kind::RcclTestsJson => "rccl_tests_json",
            Kind::RcclTestsCsv => "rccl_tests_csv",
            Kind::NpkitDump => "npkit_dump",
            Kind::TopologyXml => "topology_xml",
            Kind::GraphXml => "graph_xml",
            Kind::NcclLog => "nccl_log",
            Kind::NcclInspector => "nccl_inspector",
        }
    }
}

/// Where a reader puts what it finds in one file.
pub(crate) struct Output<'s, 'a> {
    pub sink: &'s mut Sink<'a>,
    pub problems: Problems,
    /// Set as soon as it is known, so that it survives a failure to read the rest.
    pub kind: Option<Kind>,
}

pub(crate) struct Format {
    /// Looks at the first bytes of a file, which are already UTF-8.
    pub recognises: fn(&[u8]) -> bool,
    pub read: fn(&mut dyn BufRead, &mut Output) -> io::Result<()>,
}

/// The first match wins. Logs come last: their content can begin anywhere in a file.
pub(crate) const FORMATS: &[Format] =
    &[perf::json::FORMAT, perf::rccl::JSON, perf::rccl::CSV, xml::FORMAT, text::FORMAT];
