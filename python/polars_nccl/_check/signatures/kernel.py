"""The kernel's log. A line that fails no job by itself counts only if something ties it to one."""

from polars_nccl._check.signatures import codes
from polars_nccl._check.signatures.signature import KERNEL, Blame, Signature

_XID = r"\bXid \([^)]*\): "

SIGNATURES = [
    Signature(
        pattern=r"\bNon-?fatal|caused by previous Xid",
        examples=[
            "NVRM: Xid (PCI:0000:3b:00): 145, RLW_SRC_TRACK Nonfatal XC0 i0 Link 07",
            "NVRM: Xid (PCI:0000:3b:00): 45, pid=7, Ch 00000002 caused by previous Xid 145",
        ],
        origins=[KERNEL],
        is_harmless=True,
    ),
    Signature(
        pattern=rf"{_XID}(?:48|64|74|79|94|95|119|120|140|14[4-9]|150),|has fallen off the bus",
        examples=[
            "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.",
            "NVRM: Xid (PCI:0000:3b:00): 145, RLW_SRC_TRACK Fatal XC1 i0 Link 07",
        ],
        origins=[KERNEL],
        fails_job=True,
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
        advice=codes.GPU_HARDWARE_ADVICE,
    ),
    Signature(
        pattern=r"SXid \([^)]*\): [0-9]+, Fatal",
        examples=["nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault"],
        origins=[KERNEL],
        fails_job=True,
        rule=codes.NVSWITCH_FAILURE,
        blames=Blame.HOST,
    ),
    Signature(
        pattern=rf"{_XID}(?:13|31|43),",
        examples=["NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, Ch 00000008, MMU Fault"],
        origins=[KERNEL],
        rule=codes.DEVICE_ERROR,
        blames=Blame.WRITER,
        advice=codes.GPU_PROGRAM_ADVICE,
    ),
    Signature(
        pattern=r"out of memory: Kill(?:ed)? process",
        examples=["Out of memory: Killed process 7 (python) total-vm:1024kB"],
        origins=[KERNEL],
        rule=codes.OUT_OF_MEMORY,
        blames=Blame.WRITER,
        advice=codes.HOST_MEMORY_ADVICE,
    ),
]
