"""The lines of what starts a job and ends it: Slurm, torchrun, Ray, Kubernetes and nccl-tests."""

from polars_nccl._check.signatures import codes, facts
from polars_nccl._check.signatures.signature import (
    KUBERNETES,
    NCCL_TESTS,
    NOTE,
    NUMBER,
    RAY,
    SLURM,
    TORCHRUN,
    Blame,
    Signature,
)

SIGNATURES = [
    Signature(
        pattern=r"oom.?kill|Out Of Memory|Exceeded (?:job|step) memory limit|memory pressure",
        examples=[
            "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0",
            "srun: error: node1: task 1: Out Of Memory",
        ],
        origins=[SLURM, KUBERNETES, RAY],
        fails_job=True,
        rule=codes.OUT_OF_MEMORY,
        blames=Blame.HOST,
        advice=codes.HOST_MEMORY_ADVICE,
    ),
    Signature(
        pattern=r"Received 1 death signal",
        examples=["Received 1 death signal, shutting down workers"],
        origins=[TORCHRUN],
        rule=codes.JOB_KILLED,
        advice="Its terminal was closed, which is no fault of the job. Start it with setsid or in "
        "tmux; nohup is not enough for torchrun.",
    ),
    Signature(
        pattern=r"Received \S+ death signal",
        examples=["Received 15 death signal, shutting down workers"],
        origins=[TORCHRUN],
        fails_job=True,
        fact=facts.JobCancelled,
        rule=codes.JOB_KILLED,
    ),
    Signature(
        pattern=r"error: \*\*\* |^srun: error",
        examples=[
            "slurmstepd: error: *** JOB 7 ON node0 CANCELLED AT 2026-01-01T00:00:00 ***",
            "srun: error: node1: task 1: Exited with exit code 1",
        ],
        origins=[SLURM],
        fails_job=True,
        rule=codes.JOB_KILLED,
    ),
    Signature(
        pattern=rf"tasks? (?:(?P<task>{NUMBER})|[0-9,-]+): "
        r"(?:Killed|Out Of Memory|Segmentation|Bus error)",
        examples=["srun: error: node1: task 1: Killed", "srun: error: node1: tasks 4-7: Bus error"],
        origins=[SLURM],
        fails_job=True,
        fact=facts.TaskDied,
    ),
    Signature(
        pattern=r"CANCELLED",
        examples=["slurmstepd: error: *** STEP 7.0 ON node0 CANCELLED AT 2026-01-01T00:00:00 ***"],
        origins=[SLURM],
        fails_job=True,
        fact=facts.JobCancelled,
    ),
    Signature(
        pattern=r"\[repeated [0-9]+x across cluster\]",
        examples=["NCCL INFO Using network IB [repeated 7x across cluster]"],
        origins=[NOTE],
        fact=facts.Deduplicated,
    ),
    Signature(
        pattern=r"^(?P<host>\S+): Test (?:CUDA|HIP) failure",
        examples=["node1: Test CUDA failure common.cu:891 'out of memory'"],
        origins=[NCCL_TESTS],
        fails_job=True,
        fact=facts.DeviceFailed,
    ),
    Signature(
        pattern=r"^Avg bus",
        examples=["Avg bus bandwidth : 1.5 FAILED"],
        origins=[NCCL_TESTS],
        fails_job=True,
        fact=facts.TooSlow,
    ),
]
