"""Writes the small synthetic dumps of the rules' examples, as JSON."""

import json
from collections.abc import Sequence

Entry = dict[str, object]


def call(name: str, state: str = "scheduled", count: int = 256) -> Entry:
    """`name` is like `all_reduce` or `recv 0<-1`."""
    return {"input_sizes": [[count]], "profiling_name": f"nccl:{name}", "state": state}


def dumps(*ranks: Sequence[Entry], size: int | None = None) -> dict[str, str]:
    """A file for each rank, with its calls. A larger `size` leaves ranks without one."""
    members = str(list(range(size or len(ranks))))
    return {f"trace_{rank}.json": _dump(calls, members) for rank, calls in enumerate(ranks)}


def _dump(calls: Sequence[Entry], members: str) -> str:
    entries = []
    for record, own in enumerate(calls):
        is_transfer = str(own["profiling_name"]).startswith(("nccl:send", "nccl:recv"))
        entry = {
            **own,
            "collective_seq_id": 0 if is_transfer else record + 1,
            "p2p_seq_id": record + 1 if is_transfer else 0,
            "input_dtypes": ["Float"],
            "process_group": ["0", "default_pg"],
            "record_id": record,
            "retired": own["state"] == "completed",
        }
        entries.append(entry)
    groups = {"0": {"name": "0", "ranks": members}}
    dump = {"entries": entries, "pg_config": groups, "version": "2.10"}
    return json.dumps(dump, sort_keys=True) + "\n"
