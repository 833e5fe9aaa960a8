"""The rules that known messages belong to. Detectors find some of them without a message too."""

from polars_nccl._check.rule import Impact, Rule, Tier

_NEEDS_WARNINGS = "`NCCL_DEBUG=WARN` or `INFO`, or PyTorch's exception, which quotes the warning."
_NEEDS_STDERR = "The job's standard error."

OUT_OF_MEMORY = Rule(
    code="out_of_memory",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="A rank ran out of memory, on its GPU or on its host, and is blamed.",
    needs="The job's standard error, or the kernel's log.",
    advice="Watch nvidia-smi --query-gpu=memory.used --format=csv -l 1 there, then use a smaller "
    "batch. NCCL allocates outside PyTorch's cache, so leave it room with "
    "torch.cuda.set_per_process_memory_fraction.",
)
NVSWITCH_FAILURE = Rule(
    code="nvswitch_failure",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="A host's NVSwitches cannot be used, mostly because Fabric Manager does not run or was "
    "restarted. That host is blamed.",
    needs="The job's standard error, or the kernel's log.",
    advice="See systemctl status nvidia-fabricmanager. Start it at the driver's version, then "
    "reset the GPUs or reboot. If only multicast fails, NCCL_NVLS_ENABLE=0 works round it.",
)
DRIVER_TOO_OLD = Rule(
    code="driver_too_old",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="NCCL or the application was built for a newer CUDA than the driver has, or not for this "
    "GPU. The host is blamed.",
    needs="The job's standard error. `NCCL_DEBUG=INFO` adds both versions.",
    advice="Compare the CUDA version in nvidia-smi with the +cuda in NCCL's version. Install a "
    "newer driver, or a build for this CUDA.",
)
CUMEM_HOST_FAILURE = Rule(
    code="cumem_host_failure",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="CUDA's host allocations fail for some or all ranks of a host, mostly in a container or "
    "virtual machine without NUMA. The host is blamed.",
    needs=_NEEDS_WARNINGS,
    advice="Set NCCL_CUMEM_HOST_ENABLE=0, or give the container NUMA (--cap-add SYS_NICE; numactl "
    "-H must work). A larger /dev/shm does not help.",
)
SHARED_MEMORY_EXHAUSTED = Rule(
    code="shared_memory_exhausted",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="A rank could not get shared memory, mostly because a container's `/dev/shm` is small. "
    "The writer is blamed.",
    needs=_NEEDS_WARNINGS,
    advice="See df -h /dev/shm, and remove stale nccl-* files. Enlarge it: --shm-size or "
    "--ipc=host for Docker, a memory emptyDir in Kubernetes.",
)
DUPLICATE_GPU = Rule(
    code="duplicate_gpu",
    tier=Tier.CAUSE,
    impact=Impact.FAILS,
    what="Two ranks of a communicator use one GPU, which NCCL refuses. The writer is blamed.",
    needs=_NEEDS_WARNINGS,
    advice="Compare nvidia-smi -L with the ranks on that host, and give each its own GPU: call "
    "torch.cuda.set_device or cudaSetDevice with the local rank first.",
)
DEVICE_ERROR = Rule(
    code="device_error",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="A GPU failed, or a kernel of the application broke its context. The rank that reports it "
    "is blamed, or the host whose kernel logged an Xid.",
    needs="The job's standard error, or the kernel's log.",
    advice="Run dmesg -T | grep Xid and nvidia-smi there. After an Xid, reset the GPU (nvidia-smi "
    "-r); without one, rerun with CUDA_LAUNCH_BLOCKING=1 to find the call.",
)
WRONG_INTERFACE = Rule(
    code="wrong_interface",
    tier=Tier.CAUSE,
    impact=Impact.FAILS,
    what="NCCL found no network interface, and that host is blamed. Or it chose one that other "
    "hosts cannot reach, such as `lo` or Docker's bridge.",
    needs=_NEEDS_WARNINGS,
    advice="Find an interface that all hosts share with ip -br addr, and name it in "
    "NCCL_SOCKET_IFNAME; ^docker0 alone lets lo in. Give containers --network=host.",
)
RANK_COUNT_MISMATCH = Rule(
    code="rank_count_mismatch",
    tier=Tier.CAUSE,
    impact=Impact.FAILS,
    what="The processes disagree on how many ranks there are, or two took the same rank. Where "
    "the logs show each one's claim, the minority is blamed.",
    needs="`NCCL_DEBUG=INFO` to name the processes; `WARN` shows only that it happened.",
    advice="Print RANK and WORLD_SIZE in each process. Give every host the same --nnodes and its "
    "own --node-rank, and end what an earlier run left behind.",
)
VERSIONS_DIFFER = Rule(
    code="versions_differ",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="The ranks run different versions of NCCL. The minority is blamed. From 2.22 every "
    "process prints its version, so in a job that failed to start, one that prints none is older.",
    needs="`NCCL_DEBUG=INFO`, and NCCL 2.22 or later on some host.",
    advice="See which library a rank loads with grep libnccl /proc/PID/maps. Give every host the "
    "same container image and LD_LIBRARY_PATH.",
)
NO_ALGORITHM = Rule(
    code="no_algorithm",
    tier=Tier.CAUSE,
    impact=Impact.FAILS,
    what="The settings leave no algorithm for a call on this hardware, so NCCL fails it.",
    needs=_NEEDS_WARNINGS,
    advice="Unset NCCL_ALGO and NCCL_PROTO, or choose from those that NCCL_DEBUG_SUBSYS=TUNING "
    "lists for this hardware.",
)
MEMORY_REGISTRATION = Rule(
    code="memory_registration",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="Memory could not be pinned for the network adapter. The writer is blamed.",
    needs=_NEEDS_WARNINGS,
    advice="Run ulimit -l under the launcher, and make it unlimited (--ulimit memlock=-1 for "
    "Docker). If NCCL_NET_GDR_LEVEL=0 helps instead, load nvidia-peermem.",
)
GPUDIRECT_FAILURE = Rule(
    code="gpudirect_failure",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="An adapter was refused access to memory on its own host, as when ACS stands between it "
    "and a GPU. The error is local, so the writer's host is blamed, not the peer that it names.",
    needs=_NEEDS_WARNINGS,
    advice="NCCL_NET_GDR_LEVEL=0 confirms it. Turn ACS off on that host: lspci -vvv | grep ACSCtl "
    "must show no SrcValid+.",
)
ADAPTER_EVENT = Rule(
    code="adapter_event",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="A network adapter reported a fault of its own or of its port. The writer is blamed. "
    "Routine events, such as a port that comes up, do not count.",
    needs=_NEEDS_WARNINGS,
    advice="Read ibstat, perfquery and dmesg on that host, and replace the cable or adapter. Until "
    "then, leave it out with NCCL_IB_HCA=^NAME.",
)
RDMA_FAILURE = Rule(
    code="rdma_failure",
    tier=Tier.SYMPTOM,
    impact=Impact.CAN_FAIL,
    what="A transfer over InfiniBand, RoCE or EFA failed, or its connection could not be set up. "
    "The fabric causes this, and so does a peer that has died.",
    needs=_NEEDS_WARNINGS,
    advice="Test the path between this host and its peer with ib_write_bw. Error 12 means that the "
    "peer or its link stopped answering; on a busy fabric raise NCCL_IB_TIMEOUT. Error 5 only "
    "follows another.",
)
PEER_UNREACHABLE = Rule(
    code="peer_unreachable",
    tier=Tier.SYMPTOM,
    impact=Impact.CAN_FAIL,
    what="A TCP connection to another rank could not be made.",
    needs=_NEEDS_WARNINGS,
    advice="Try nc -zv ADDRESS PORT while the job starts. If only ping works, open all TCP ports "
    "between the hosts, as NCCL picks any. Otherwise set NCCL_SOCKET_IFNAME to a shared interface.",
)
WATCHDOG_STUCK = Rule(
    code="watchdog_stuck",
    tier=Tier.SYMPTOM,
    impact=Impact.FAILS,
    what="PyTorch's heartbeat monitor ended a rank whose watchdog was blocked, mostly in a call to "
    "CUDA or by Python's global lock. That rank is blamed, unless it had timed out before.",
    needs=_NEEDS_STDERR,
    advice="See what blocks that rank with py-spy dump --native. If it is only slow, raise "
    "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC.",
)
SIZE_MISMATCH = Rule(
    code="size_mismatch",
    tier=Tier.EFFECT,
    impact=Impact.CAN_FAIL,
    what="A rank received more data than it expected.",
    needs=_NEEDS_WARNINGS,
    advice="The ranks disagree on a size, a setting or NCCL's version. Rerun with NCCL_DEBUG=INFO "
    "NCCL_DEBUG_SUBSYS=INIT,ENV,COLL to see which, and make them equal.",
)
PEER_CLOSED = Rule(
    code="peer_closed",
    tier=Tier.EFFECT,
    impact=Impact.CAN_FAIL,
    what="The other end of a connection went away. `rank_lost` says which rank, where the logs "
    "show it. From 2.30.3 NCCL logs no orderly end, so with no other sign of a failure this is "
    "only an `info`.",
    needs=_NEEDS_WARNINGS,
    advice="Another process ended, and the writer is a victim. Add every host's standard error and "
    "the output of dmesg -T, and check again.",
)
JOB_KILLED = Rule(
    code="job_killed",
    tier=Tier.EFFECT,
    impact=Impact.CAN_FAIL,
    what="Slurm, a signal or a user ended the job, or Slurm reports that a task ended badly.",
    needs=_NEEDS_STDERR,
    advice="Ask the scheduler why (sacct -j JOB -o State,ExitCode,Elapsed). Raise --time only if "
    "the job made progress to the end, as a time limit often ends a hang.",
)

IN_ORDER = [
    OUT_OF_MEMORY,
    NVSWITCH_FAILURE,
    DRIVER_TOO_OLD,
    CUMEM_HOST_FAILURE,
    SHARED_MEMORY_EXHAUSTED,
    DUPLICATE_GPU,
    DEVICE_ERROR,
    WRONG_INTERFACE,
    RANK_COUNT_MISMATCH,
    VERSIONS_DIFFER,
    NO_ALGORITHM,
    MEMORY_REGISTRATION,
    GPUDIRECT_FAILURE,
    ADAPTER_EVENT,
    RDMA_FAILURE,
    PEER_UNREACHABLE,
    WATCHDOG_STUCK,
    SIZE_MISMATCH,
    PEER_CLOSED,
    JOB_KILLED,
]
"""Within a tier, findings come in this order."""

HOST_MEMORY_ADVICE = (
    "The host's memory ran out, as dmesg -T | grep -i 'killed process' shows. Raise the job's "
    "limit (--mem, the pod's memory), or use fewer data-loader workers."
)
GPU_HARDWARE_ADVICE = (
    "Confirm with nvidia-smi -q -d ECC,ROW_REMAPPER, nvidia-smi nvlink -e and dcgmi diag -r 3. "
    "Reset that GPU (nvidia-smi -r), and replace it if this recurs."
)
GPU_PROGRAM_ADVICE = (
    "A kernel of the application is mostly at fault. Rerun with CUDA_LAUNCH_BLOCKING=1 or "
    "compute-sanitizer to find it, and check the indices and shapes that it gets."
)
