"""The warnings of NCCL and its plugins, and those of its other lines that explain them."""

from polars_nccl._check.signatures import codes, facts
from polars_nccl._check.signatures.signature import NCCL, NOTE, NUMBER, Blame, Signature

# Up to 2.19 `with error 12`, then `with status=12`, and from 2.29 `with status=NAME(12)`.
_STATUS = r"Got completion.*?with (?:error |status=(?:\w+\()?)"

_HARMLESS = [
    Signature(
        pattern=r"recv_close with outstanding|Missing \"iommu=pt\"|NUMA auto balancing"
        r"|Failed to (?:open libibverbs|initialize NET plugin|find nccl\w+ symbol)"
        r"|Could not find:? libnccl|cuMem host allocations do not|\b(?:retrying|will retry)\b"
        r"|GID table change|async (?:error )?event.*(?:reregistration|port active|established"
        r"|(?:LID|SM|P_Key) change|last WQE|drained|path migrated)",
        examples=[
            "NET/OFI Attempt to call recv_close with outstanding requests!",
            'Missing "iommu=pt" from kernel command line',
            "Failed to open libibverbs.so[.1]",
            "socketPollConnect: connect returned Connection refused, retrying (1/34)",
            "NET/IB : mlx5_0:1 Got non-fatal async event: port active(9)",
        ],
        origins=[NCCL],
        is_harmless=True,
    ),
]

_FINDINGS = [
    Signature(
        pattern=r"attaching to shared memory segment .*\(size 0\)",
        examples=["Error while attaching to shared memory segment /dev/shm/nccl- (size 0)"],
        fails_job=True,
        rule=codes.CUMEM_HOST_FAILURE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"shared memory segment|failed to extend /dev/shm|posix_fallocate failed",
        examples=[
            "Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes",
            "Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888)",
            "Call to posix_fallocate failed : No space left on device",
        ],
        fails_job=True,
        rule=codes.SHARED_MEMORY_EXHAUSTED,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"MNNVL .*is available but not (?:working|supported)",
        examples=["MNNVL (cliqueSize 72) is available but not working on this system."],
        fails_job=True,
        rule=codes.NVSWITCH_FAILURE,
        blames=Blame.HOST,
        advice="See nvidia-imex-ctl -N, and give the job a channel in "
        "/dev/nvidia-caps-imex-channels. NCCL_MNNVL_ENABLE=0 works round it.",
    ),
    Signature(
        pattern=r"Duplicate GPU detected|Multiple Ranks are using the same GPU",
        examples=[
            "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000",
            "Multiple Ranks are using the same GPU/Partition.",
        ],
        fails_job=True,
        rule=codes.DUPLICATE_GPU,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"no socket interface found|No usable listening interface"
        r"|SocketInit: .*neither AF_INET",
        examples=[
            "Bootstrap : no socket interface found",
            "NET/Socket : No usable listening interface found",
            "ncclSocketInit: connecting to address  with family 0 is neither AF_INET(2) nor "
            "AF_INET6(10)",
        ],
        fails_job=True,
        rule=codes.WRONG_INTERFACE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"mismatch in (?:rank count|info from procs)|has already checked in",
        examples=[
            "Bootstrap Root : mismatch in rank count from procs 4 : 8",
            "Bootstrap Root : rank 2 of 4 ranks has already checked in",
        ],
        fails_job=True,
        rule=codes.RANK_COUNT_MISMATCH,
    ),
    Signature(
        pattern=r"Mismatched NCCL version",
        examples=["Mismatched NCCL version detected : rank 1 version 22707 rank 0 version 22809"],
        fails_job=True,
        rule=codes.VERSIONS_DIFFER,
    ),
    Signature(
        pattern=r"no algorithm/protocol (?:nor \w+ )?available",
        examples=[
            "Error : no algorithm/protocol available for function AllReduce",
            "No algorithm/protocol nor symKernelId available for function AllReduce",
        ],
        fails_job=True,
        rule=codes.NO_ALGORITHM,
    ),
    Signature(
        pattern=r"Unable to register memory|ibv_reg_(?:dmabuf_)?mr\w* failed"
        r"|ibv_create_(?:cq|qp) failed",
        examples=[
            "Call to ibv_reg_mr failed with error Cannot allocate memory",
            "Call to ibv_reg_dmabuf_mr failed with error Cannot allocate memory",
            "Call to ibv_create_cq failed with error Cannot allocate memory",
        ],
        rule=codes.MEMORY_REGISTRATION,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"Got (?:non-fatal )?async (?:error )?event|async fatal event",
        examples=[
            "NET/IB : mlx5_0:1 Got async event : port error",
            "NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)",
            "NET/IB : mlx5_0:1 async fatal event: local catastrophic error",
        ],
        origins=[NCCL],
        rule=codes.ADAPTER_EVENT,
        blames=Blame.WRITER,
    ),
    # A routine event may be the last warning, and so be quoted, whatever went wrong afterwards.
    Signature(
        pattern=r"async (?:error )?event.*(?:error|fatal)|async fatal event",
        examples=["NET/IB : Got async event : local catastrophic error"],
        rule=codes.ADAPTER_EVENT,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=rf"{_STATUS}4\b",
        examples=[
            "NET/IB : Got completion from peer 10.0.0.9<4711> with error 4, vendor err 81",
            "NET/IB: Got completion from peer 10.0.0.9<4711> with status=IBV_WC_LOC_PROT_ERR(4)",
        ],
        rule=codes.GPUDIRECT_FAILURE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"Got completion.*(?:error|status=)",
        examples=[
            "NET/IB : Got completion from peer 10.0.0.9<4711> with error 12, opcode 0, len 0"
        ],
        fails_job=True,
        fact=facts.TransferFailed,
        rule=codes.RDMA_FAILURE,
    ),
    Signature(
        pattern=r"NET/OFI .*(?:completed with error|Unable to insert remote address)",
        examples=[
            "NET/OFI Request 0x7f00 completed with error. RC: 21. Error: unknown error.",
            "NET/OFI Unable to insert remote address into address vector for device 0.",
        ],
        fails_job=True,
        fact=facts.TransferFailed,
        rule=codes.RDMA_FAILURE,
        advice="Test the path with fi_pingpong -p PROVIDER. On EFA, the security group must allow "
        "all traffic from and to itself. Late in a job, look for a peer that died.",
    ),
    Signature(
        pattern=r"ibv_modify_qp failed",
        examples=["Call to ibv_modify_qp failed with error Connection timed out"],
        rule=codes.RDMA_FAILURE,
    ),
    Signature(
        pattern=r"socket(?:Start|Poll)Connect|Connect to \S+ failed"
        r"|Call to connect (?:failed|timeout)",
        examples=[
            "socketStartConnect: Connect to 10.0.0.9<4711> failed : No route to host",
            "ncclOsSocketPollConnect: connect to 10.0.0.9<4711> returned Connection refused, "
            "exceeded error retry count after 35 attempts",
            "Net : Connect to 10.0.0.9<4711> failed : Connection refused",
            "Call to connect failed : Connection refused",
        ],
        fails_job=True,
        rule=codes.PEER_UNREACHABLE,
    ),
    Signature(
        pattern=r"message truncated|collective mismatch",
        examples=["Message truncated : received 1024 bytes instead of 512"],
        fails_job=True,
        rule=codes.SIZE_MISMATCH,
    ),
    Signature(
        pattern=r"Connection closed by remote peer|Connection reset by peer",
        examples=["socketProgress: Connection closed by remote peer 10.0.0.9<4711>"],
        fails_job=True,
        is_symptom=True,
        fact=facts.ConnectionClosed,
        rule=codes.PEER_CLOSED,
    ),
]

_FACTS = [
    Signature(
        pattern=r"Connection (?:closed|reset)|truncated|mismatch|Got completion|failure",
        examples=["Net : Connection closed"],
        origins=[NCCL],
        fails_job=True,
    ),
    Signature(
        pattern=r"Socket recv failed while polling|Failed to execute operation|Broken pipe"
        r"|Got CQE with error|communicator encountered a fatal error",
        examples=[
            "Socket recv failed while polling for opId=0x7f00",
            "[Proxy Service 3] Failed to execute operation Setup from rank 3, retcode 1",
        ],
        is_symptom=True,
    ),
    Signature(
        pattern=rf"{_STATUS}5\b",
        examples=["NET/IB : Got completion from peer 10.0.0.9<4711> with error 5, opcode 0"],
        fact=facts.TransferFlushed,
    ),
    Signature(
        pattern=rf"{_STATUS}12\b",
        examples=["NET/IB: Got completion from peer n1<1> with status=IBV_WC_RETRY_EXC_ERR(12)"],
        fact=facts.TransferUnanswered,
    ),
    Signature(
        pattern=r"ibv_modify_qp failed.*(?:timed out|unreachable|No data available)",
        examples=["Call to ibv_modify_qp failed with 101 Network is unreachable, on dev mlx5_0:1"],
        fact=facts.NoRoute,
    ),
    Signature(
        pattern=r"local ?GID fe80:",
        examples=["local GID index 1, local GID fe80::1, remote GID fe80::2"],
        fact=facts.LinkLocalGid,
    ),
    Signature(
        pattern=r"peer (?!localhost(?![\w-]))(?P<host>[a-z][\w-]*|[0-9]+(?:\.[0-9]+){3})",
        examples=["Connection closed by remote peer node2<4711>"],
        fact=facts.NamedPeer,
    ),
    Signature(
        pattern=r"Connect to (?P<address>[^\s<%]+)\S* (?:failed|returned)",
        examples=["socketStartConnect: Connect to fe80::1%eth0<4711> failed : No route to host"],
        fact=facts.ConnectFailed,
    ),
    Signature(
        pattern=r"FinalizeAccept: wrong type",
        examples=["socketFinalizeAccept: wrong type 3 != 4"],
        fact=facts.ProtocolsClash,
    ),
    Signature(
        pattern=r"Unable to open device|ibv_open_device failed",
        examples=["NET/IB : Unable to open device mlx5_0"],
        origins=[NCCL],
        fact=facts.AdapterUnusable,
    ),
    Signature(
        pattern=r"aws-ofi-nccl initialization failed",
        examples=["NET/OFI aws-ofi-nccl initialization failed"],
        origins=[NCCL],
        fact=facts.PluginFailed,
    ),
]

# Polars picks the rows of `notes` with these patterns too, so they cannot look ahead or behind.
_NOTES = [
    Signature(
        pattern=r"Bootstrap ?: Using (?:\[0\])?(?P<interface>[^\s:]+):(?P<address>[^\s<%]+)",
        examples=["Bootstrap : Using [0]eth0:10.0.0.9<0>", "Bootstrap: Using ib0:fe80::1%ib0<0>"],
        origins=[NOTE],
        fact=facts.Listens,
    ),
    Signature(
        pattern=rf"cudaDriverVersion (?P<number>{NUMBER})",
        examples=["cudaDriverVersion 12080"],
        origins=[NOTE],
        fact=facts.DriverVersion,
    ),
    Signature(
        pattern=r"NET/\w+ ?: Using \[0\]",
        examples=["NET/Socket : Using [0]eth0:10.0.0.9<0>"],
        origins=[NOTE],
        fact=facts.ListedDevices,
    ),
    Signature(
        pattern=r"NET/IB ?: Using \[0\]\S+/IB\b",
        examples=["NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.9<0>"],
        origins=[NOTE],
        fact=facts.NativeInfiniBand,
    ),
    Signature(
        pattern=r"NET/OFI Selected provider is efa",
        examples=["NET/OFI Selected Provider is efa (found 4 nics)"],
        origins=[NOTE],
        fact=facts.PluginFoundAdapters,
    ),
    Signature(
        pattern=r"transport/net\w*\.cc\S* .*-> [0-9]|-> [0-9]+ \[Progress Thread\]",
        examples=["transport/net.cc:1134 -> 6", "proxy.cc:858 -> 6 [Progress Thread]"],
        origins=[NOTE],
        fact=facts.TransferStopped,
    ),
]

SIGNATURES = [*_HARMLESS, *_FINDINGS, *_FACTS, *_NOTES]
