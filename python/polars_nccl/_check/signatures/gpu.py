"""The errors of CUDA and HIP, which NCCL, PyTorch and nccl-tests all pass on in the same words."""

from polars_nccl._check.signatures import codes, facts
from polars_nccl._check.signatures.signature import (
    CUDA,
    NCCL,
    NCCL_TESTS,
    PYTHON,
    RANKS,
    TORCH,
    Blame,
    Signature,
)

_ANY_CALLER = (*RANKS, NCCL_TESTS)

SIGNATURES = [
    Signature(
        pattern=r"driver shutting down",
        examples=["RuntimeError: CUDA error: driver shutting down"],
        origins=[PYTHON, *RANKS],
        is_harmless=True,
    ),
    # More than 1EB is a size that was read from a collective that failed or did not match.
    Signature(
        pattern=r"(?:CUDA|HIP) out of memory(?!.*more than 1EB)"
        r"|(?:CUDA|HIP) (?:error|failure).{0,80}out of memory|_STATUS_ALLOC_FAILED",
        examples=[
            "Cuda failure 'out of memory'",
            "Cuda failure 2 'out of memory'",
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
        ],
        origins=_ANY_CALLER,
        fails_job=True,
        rule=codes.OUT_OF_MEMORY,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"system not yet initialized|Failed to bind NVLink SHARP",
        examples=[
            "Cuda failure 802 'system not yet initialized'",
            "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 401",
        ],
        origins=_ANY_CALLER,
        fails_job=True,
        rule=codes.NVSWITCH_FAILURE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"Cuda failure",
        examples=["Cuda failure 1 'invalid argument'"],
        origins=[NCCL],
        place="transport/nvls.cc",
        fails_job=True,
        rule=codes.NVSWITCH_FAILURE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"Cuda failure",
        examples=["Cuda failure 1 'invalid argument'"],
        origins=[NCCL],
        place="transport/shm.cc",
        fails_job=True,
        rule=codes.CUMEM_HOST_FAILURE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"driver version is insufficient|NVIDIA driver on your system is too old",
        examples=["Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"],
        origins=_ANY_CALLER,
        fails_job=True,
        rule=codes.DRIVER_TOO_OLD,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=r"named symbol not found|no kernel image is available",
        examples=["Cuda failure 500 'named symbol not found'"],
        origins=_ANY_CALLER,
        fails_job=True,
        rule=codes.DRIVER_TOO_OLD,
        blames=Blame.HOST,
        advice="The build lacks this GPU's architecture. Compare nvidia-smi "
        "--query-gpu=compute_cap --format=csv with cuobjdump --list-elf, and install one that has "
        "it.",
    ),
    Signature(
        pattern=r"uncorrectable (?:ECC|NVLink) error|Invalid access of peer GPU memory",
        examples=[
            "Cuda failure 'uncorrectable ECC error encountered'",
            "CUDA error: uncorrectable NVLink error detected during the execution",
            "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
        ],
        origins=_ANY_CALLER,
        fails_job=True,
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
        advice=codes.GPU_HARDWARE_ADVICE,
    ),
    Signature(
        pattern=r"an illegal memory access|device-side assert triggered|misaligned address"
        r"|Memory access fault by GPU|thread: \[[0-9,]+\] Assertion",
        examples=[
            "CUDA error: an illegal memory access was encountered",
            "CUDA error: device-side assert triggered",
        ],
        origins=RANKS,
        fails_job=True,
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
        advice=codes.GPU_PROGRAM_ADVICE,
    ),
    Signature(
        pattern=r"hipIpcGetMemHandle failed|failed to open CUDA IPC handle",
        examples=["hipIpcGetMemHandle failed : invalid argument"],
        fails_job=True,
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
        advice="NCCL_P2P_DISABLE=1 confirms that the ranks cannot share GPU memory. Give the "
        "container --ipc=host; on ROCm, try the other value of HSA_ENABLE_IPC_MODE_LEGACY.",
    ),
    Signature(
        pattern=r"Failed to (?:CUDA|HIP) (?:\w+ )?\w*alloc",
        examples=["Failed to CUDA calloc 10485760 bytes"],
        fails_job=True,
        fact=facts.AllocationFailed,
        rule=codes.OUT_OF_MEMORY,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"(?:cuda|hip) failure",
        examples=["Cuda failure 'unspecified launch failure'"],
        origins=[NCCL, TORCH, CUDA],
        fails_job=True,
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"cuDriverGetVersion failed",
        examples=["cuDriverGetVersion failed with 34"],
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"(?:CUDA|HIP) (?:driver )?error: ",
        examples=["CUDA error: unspecified launch failure"],
        origins=RANKS,
        fails_job=True,
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
    ),
]
