//! PyTorch's names for operations and element types, and how the tables spell them.

use nccl_analysis::Collective;

/// The collective that NCCL runs for an operation, as the flight recorder or the profiler names it.
pub(super) fn collective(operation: &str) -> Option<Collective> {
    let name = operation.strip_prefix('_').unwrap_or(operation);
    let name = name.strip_suffix("_coalesced").unwrap_or(name);
    Some(match name {
        "all_reduce" | "allreduce" | "all_reduce_barrier" | "barrier" => Collective::AllReduce,
        "all_gather" | "all_gather_base" | "all_gather_into_tensor" => Collective::AllGather,
        "allgather" | "allgather_base" | "allgather_into_tensor" => Collective::AllGather,
        "reduce_scatter" | "reduce_scatter_base" | "reduce_scatter_tensor" => {
            Collective::ReduceScatter
        }
        "all_to_all" | "alltoall" | "alltoall_base" => Collective::Alltoall,
        "all_to_allv" => Collective::Alltoallv,
        "broadcast" | "broadcast_oop" => Collective::Broadcast,
        "reduce" | "reduce_oop" => Collective::Reduce,
        "gather" => Collective::Gather,
        "scatter" => Collective::Scatter,
        "send" => Collective::Send,
        "recv" => Collective::Recv,
        _ => return None,
    })
}

/// An element type.
#[derive(Clone, Copy)]
pub(super) struct Dtype {
    /// As in `perf`, if NCCL has the type.
    pub name: &'static str,
    pub bytes: i64,
}

/// The type that PyTorch's C++ code calls `name`.
pub(super) fn dtype(name: &str) -> Option<Dtype> {
    let (name, bytes) = match name {
        "Float" => ("float", 4),
        "BFloat16" => ("bfloat16", 2),
        "Half" => ("half", 2),
        "Double" => ("double", 8),
        "Char" => ("int8", 1),
        "Short" => ("int16", 2),
        "Int" => ("int32", 4),
        "Long" => ("int64", 8),
        "Byte" => ("uint8", 1),
        "UInt16" => ("uint16", 2),
        "UInt32" => ("uint32", 4),
        "UInt64" => ("uint64", 8),
        "Bool" => ("bool", 1),
        "Float8_e4m3fn" => ("f8e4m3", 1),
        "Float8_e5m2" => ("f8e5m2", 1),
        "Float8_e4m3fnuz" => ("f8e4m3fnuz", 1),
        "Float8_e5m2fnuz" => ("f8e5m2fnuz", 1),
        "ComplexHalf" => ("complex32", 4),
        "ComplexFloat" => ("complex64", 8),
        "ComplexDouble" => ("complex128", 16),
        _ => return None,
    };
    Some(Dtype { name, bytes })
}
