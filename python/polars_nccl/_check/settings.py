"""Which of NCCL's settings the ranks of a job must agree on."""

import re
from enum import Enum, auto


class Agreement(Enum):
    REQUIRED = auto()
    """Ranks must agree. NCCL always reads these, so a rank that reports none has the default."""
    ADVISED = auto()
    """Jobs can run with these unequal, so they are a cause only of one that failed."""
    USUAL = auto()
    """A difference is odd, but not known to do harm."""
    NONE = auto()
    """These differ between ranks by design."""


_PER_RANK = re.compile(
    r"HOSTID|_FILES?$|_DIR$|IFNAME|_HCA$|DEBUG|GID_INDEX|_ADDR|COMM_ID|DUMP|RAS_"
)
_REQUIRED = re.compile(
    r"NCCL_(ALGO|PROTO|(LL_|LL128_)?BUFFSIZE|M(IN|AX)_N(CHANNELS|RINGS)|IB_DISABLE|NET)"
)
_ADVISED = re.compile(
    r"NCCL_((P2P|SHM|PXN)_DISABLE|P2P_LEVEL|(LL128_)?NTHREADS|CROSS_NIC|M(IN|AX)_CTAS|NET_PLUGIN"
    r"|(NVLS|MNNVL|COLLNET|CUMEM)_ENABLE|\w*CHUNKSIZE|IB_QPS_PER_CONNECTION|NSOCKS_PERTHREAD"
    r"|SOCKET_NTHREADS|RUNTIME_CONNECT|THREAD_THRESHOLDS)"
)


def agreement_on(setting: str) -> Agreement:
    if _PER_RANK.search(setting):
        return Agreement.NONE
    if _REQUIRED.fullmatch(setting):
        return Agreement.REQUIRED
    if _ADVISED.fullmatch(setting):
        return Agreement.ADVISED
    return Agreement.USUAL
