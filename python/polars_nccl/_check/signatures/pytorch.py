"""The lines of PyTorch's watchdog and heartbeat monitor, and the exceptions that end a rank."""

from polars_nccl._check.signatures import codes, facts
from polars_nccl._check.signatures.signature import (
    CPP,
    EXCEPTIONS,
    NUMBER,
    PYTHON,
    TORCH,
    Blame,
    Signature,
)

_LOGGED_OR_RAISED = (TORCH, *EXCEPTIONS)

_WATCHDOG = [
    Signature(
        pattern=r"watchdog got stuck for|Terminating the process.*watchdog hang"
        r"|Heartbeat monitor timed out",
        examples=[
            "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress",
            "Terminating the process after attempting to dump debug info, due to ProcessGroupNCCL "
            "watchdog hang.",
        ],
        origins=[TORCH],
        fails_job=True,
        rule=codes.WATCHDOG_STUCK,
        blames=Blame.WRITER,
    ),
    # What lacks the head of PyTorch's log is an exception's quotation, which may be any text.
    Signature(
        pattern=r"^(?!\[[EF])",
        examples=["Socket recv failed while polling for opId=0x7f00"],
        origins=[TORCH],
        fails_job=True,
    ),
    # Not every line at the level of an error is one: a dump can be asked for, and a port retried.
    Signature(
        pattern=r"^\[[EF]",
        examples=["[E ProcessGroupNCCL.cpp:1] ProcessGroupNCCL preparing to dump debug info."],
        origins=[TORCH],
        is_symptom=True,
    ),
    Signature(
        pattern=r"^\[F|detected by watchdog|terminated with exception|dump signal"
        r"|operations have failed or timed out|taking the entire process down",
        examples=["Process group watchdog thread terminated with exception: Broken promise"],
        origins=[TORCH],
        fails_job=True,
        is_symptom=True,
    ),
    Signature(
        pattern=r"raised the following async exception|communicator was aborted",
        examples=["Collective WorkNCCL(SeqNum=9) raised the following async exception: NCCL error"],
        origins=_LOGGED_OR_RAISED,
        fails_job=True,
        is_symptom=True,
        fact=facts.Interrupted,
    ),
    Signature(
        pattern=rf"WorkNCCL\((?!.*async exception)(?:SeqNum=(?P<number>{NUMBER}), )?"
        rf"OpType=(?P<operation>\w+)(?:, NumelIn=(?P<elements>{NUMBER}))?",
        examples=[
            "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=256, NumelOut=256, Timeout(ms)=600000)",
            "WorkNCCL(OpType=BROADCAST, Timeout(ms)=1800000)",
        ],
        origins=_LOGGED_OR_RAISED,
        fails_job=True,
        is_symptom=True,
        fact=facts.TimedOut,
    ),
    Signature(
        pattern=rf"PG GUID (?P<group>\w+)(?:\([^\]]*\))? Rank (?P<rank>{NUMBER})\]"
        rf"[^\[]*detected by watchdog at work(?: sequence id)?: (?P<number>{NUMBER})",
        examples=[
            "[PG ID 2 PG GUID 3(dp) Rank 1]  failure detected by watchdog at work sequence id: 6",
            "[PG ID 1 PG GUID 1 Rank 1] Exception (either an error or timeout) detected by "
            "watchdog at work: 6, last enqueued NCCL work: 6",
        ],
        origins=[TORCH],
        fact=facts.FailedWork,
    ),
    Signature(
        pattern=rf"last enqueued NCCL work: (?P<number>-?{NUMBER})",
        examples=["Last enqueued NCCL work: 8, last completed NCCL work: 8"],
        origins=[TORCH],
        fails_job=True,
        is_symptom=True,
        fact=facts.Enqueued,
    ),
    Signature(
        pattern=rf"\[Rank (?P<rank>{NUMBER})\]",
        examples=["[Rank 2] Watchdog caught collective operation timeout"],
        origins=_LOGGED_OR_RAISED,
        fact=facts.GroupRank,
    ),
]

_EXCEPTIONS = [
    Signature(
        pattern=r"DataLoader worker.*signal: Bus error|unable to (?:write to file|allocate shared)"
        r".{0,20}</torch_",
        examples=["RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error."],
        origins=[PYTHON],
        fails_job=True,
        rule=codes.SHARED_MEMORY_EXHAUSTED,
        blames=Blame.WRITER,
    ),
    Signature(
        pattern=r"^MemoryError|std::bad_alloc|DefaultCPUAllocator: (?:can't|not enough)"
        r"|DataLoader worker.*signal: Killed|killed due to the node running low on memory",
        examples=["RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed."],
        origins=EXCEPTIONS,
        fails_job=True,
        rule=codes.OUT_OF_MEMORY,
        blames=Blame.WRITER,
        advice=codes.HOST_MEMORY_ADVICE,
    ),
    Signature(
        pattern=r"^KeyboardInterrupt",
        examples=["KeyboardInterrupt"],
        origins=[PYTHON],
        fails_job=True,
        is_symptom=True,
        fact=facts.JobCancelled,
        rule=codes.JOB_KILLED,
        advice="Somebody pressed Ctrl-C. If the job hung, run ncclras and py-spy dump first next "
        "time.",
    ),
    # A key such as `2:3` is of a pair that sends and receives, whose rank 0 is another.
    Signature(
        pattern=rf"\[(?P<rank>{NUMBER})\] is setting up NCCL communicator and retr\w+ ncclUniqueId"
        r".{0,60} by key '[0-9]+'.*time(?:d )?out",
        examples=[
            "RuntimeError: [2] is setting up NCCL communicator and retreiving ncclUniqueId from "
            "[0] via c10d key-value store by key '0', but store->get('0') got error: Socket Timeout"
        ],
        origins=EXCEPTIONS,
        fact=facts.AwaitedId,
    ),
    Signature(
        pattern=r"NCCL (?:error|communicator|watchdog)|nccl\w+Error"
        r"|Dist(?:Backend|Network|Store)Error"
        r"|/gloo/|ChildFailedError|SignalException|Process(?:Exited|Raised)Exception"
        r"|Rendezvous\w*Error|Ray(?:Actor|Task)Error|ActorDiedError|EngineDeadError"
        r"|Engine core initialization failed|more than 1EB|Broken promise"
        r"|DataLoader worker.*(?:exited unexpectedly|signal: (?:Terminated|Aborted))"
        r"|Fatal Python error: Aborted|terminate called without an active exception",
        examples=[
            "RuntimeError: NCCL error: unhandled system error",
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.",
        ],
        origins=EXCEPTIONS,
        fails_job=True,
        is_symptom=True,
    ),
    # The application's own connections fail in the same words, so the place decides.
    Signature(
        pattern=r"Connection (?:closed|reset|refused)|Broken pipe|time(?:d )?out|monitoredBarrier",
        examples=["RuntimeError: Socket Timeout"],
        origins=[PYTHON],
        place="torch/distributed/",
        fails_job=True,
        is_symptom=True,
    ),
    Signature(
        pattern=r"CalledProcessError",
        examples=["subprocess.CalledProcessError: Command 'train.py' returned exit status 1."],
        origins=[PYTHON],
        place="accelerate/commands/",
        fails_job=True,
        is_symptom=True,
    ),
    Signature(pattern=r"^", examples=["std::out_of_range: at"], origins=[CPP], fails_job=True),
    Signature(
        pattern=r"Segmentation fault|Bus error|Illegal instruction|Floating.point exception",
        examples=["Fatal Python error: Segmentation fault"],
        origins=[CPP],
        fact=facts.Crashed,
    ),
]

SIGNATURES = [*_WATCHDOG, *_EXCEPTIONS]
