//! PyTorch's words for operations and element types, which its traces and dumps share.

use nccl_analysis::Collective;

/// How the names of calls begin, without their underscores. The first that fits counts.
const NAMES: [(&str, Collective); 12] = [
    ("allreduce", Collective::AllReduce),
    ("barrier", Collective::AllReduce),
    ("allgather", Collective::AllGather),
    ("reducescatter", Collective::ReduceScatter),
    ("reduce", Collective::Reduce),
    ("alltoallv", Collective::Alltoallv),
    ("alltoall", Collective::Alltoall),
    ("broadcast", Collective::Broadcast),
    ("gather", Collective::Gather),
    ("scatter", Collective::Scatter),
    ("send", Collective::Send),
    ("recv", Collective::Recv),
];

/// An element type as NCCL gets it.
#[derive(Clone, Copy)]
pub(super) struct Dtype {
    /// Spelt as in `perf`.
    pub name: &'static str,
    pub bytes: i64,
}

/// Reads a name like `allreduce`, `all_reduce` or `_allgather_base`.
pub(super) fn collective(name: &str) -> Option<Collective> {
    let letters = name.replace('_', "");
    let known = NAMES.iter().find(|(start, _)| letters.starts_with(start));
    known.map(|&(_, collective)| collective)
}

/// Reads a name like `Float`.
pub(super) fn dtype(name: &str) -> Option<Dtype> {
    let (name, bytes) = match name {
        "Float" => ("float", 4),
        "BFloat16" => ("bfloat16", 2),
        "Half" => ("half", 2),
        "Double" => ("double", 8),
        "Long" => ("int64", 8),
        "Int" => ("int32", 4),
        "Char" => ("int8", 1),
        "Byte" | "Bool" | "Float8_e4m3fnuz" | "Float8_e5m2fnuz" => ("uint8", 1),
        "Float8_e4m3fn" => ("f8e4m3", 1),
        "Float8_e5m2" => ("f8e5m2", 1),
        _ => return None,
    };
    Some(Dtype { name, bytes })
}
