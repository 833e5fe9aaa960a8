"""Reduces the logged calls, which may be hundreds of millions, as they stream past.

Of each rank it keeps a count, and a hash of each call. The hashes are stored in blocks, and equal
blocks only once, so ranks that agree cost little more than one of them. Only where they differ is
the source read again, for the calls themselves.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from polars_nccl._check.chunks import chunks
from polars_nccl._check.job import Mismatch, RankCall
from polars_nccl._check.records import Call
from polars_nccl._data.dataset import Dataset
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.records import Caller, Rank, Writer, records_of

# What all ranks must pass alike.
_ARGUMENTS = ["collective", "count", "dtype", "redop", "root"]
_CALLER = ["file_id", "test", "host", "pid", "comm"]
COLUMNS = ["file", *_CALLER, "line", "origin", "nranks", "op_count", *_ARGUMENTS]

_BLOCK_CALLS = 64
_HASH_TYPE = "Q"


class _RankKey(NamedTuple):
    file_id: int
    comm: int


@dataclass
class _Hashes:
    """The hashes of one rank's calls, in order."""

    full_blocks: list[bytes] = field(default_factory=list)
    rest: "array[int]" = field(default_factory=lambda: array(_HASH_TYPE))

    def __len__(self) -> int:
        return len(self.full_blocks) * _BLOCK_CALLS + len(self.rest)

    def __getitem__(self, position: int) -> int:
        block, offset = divmod(position, _BLOCK_CALLS)
        if block == len(self.full_blocks):
            return self.rest[offset]
        return array(_HASH_TYPE, self.full_blocks[block])[offset]

    def extend(self, hashes: Iterable[int], known_blocks: dict[bytes, bytes]) -> None:
        self.rest.extend(hashes)
        end = len(self.rest) - len(self.rest) % _BLOCK_CALLS
        for start in range(0, end, _BLOCK_CALLS):
            block = self.rest[start : start + _BLOCK_CALLS].tobytes()
            self.full_blocks.append(known_blocks.setdefault(block, block))
        self.rest = self.rest[end:]

    def first_difference(self, longer: "_Hashes") -> int | None:
        start = 0
        for block, other in zip(self.full_blocks, longer.full_blocks, strict=False):
            if block != other:
                break
            start += _BLOCK_CALLS
        positions = range(start, len(self))
        return next((at for at in positions if self[at] != longer[at]), None)


class CallTally:
    """Takes the rows of `calls` in any number of pieces, with each file's in order."""

    def __init__(self) -> None:
        self._callers: dict[tuple[Writer, int], Caller] = {}
        self._hashes: dict[_RankKey, _Hashes] = {}
        self._known_blocks: dict[bytes, bytes] = {}

    def add(self, rows: pl.DataFrame) -> None:
        calls = _collectives(rows)
        counts = calls.group_by(_CALLER).agg(
            pl.first("file"),
            pl.max("nranks", "op_count"),
            pl.min("line"),
            calls=pl.len(),
            last_call=pl.max("line"),
        )
        for caller in records_of(Caller, counts):
            key = caller.writer, caller.comm
            earlier = self._callers.get(key)
            self._callers[key] = caller if earlier is None else _combined(earlier, caller)
        hashed = calls.select("file_id", "comm", hash=pl.struct(_ARGUMENTS).hash())
        for file_id, comm, hashes in hashed.group_by("file_id", "comm").agg("hash").iter_rows():
            own = self._hashes.setdefault(_RankKey(file_id, comm), _Hashes())
            own.extend(hashes, self._known_blocks)

    def callers(self) -> list[Caller]:
        return sorted(self._callers.values(), key=lambda caller: (caller.file, caller.line))

    def counted(self, ranks: Iterable[Rank]) -> list[Rank]:
        """The ranks, each with the count of its calls."""
        totals: dict[_RankKey, Caller] = {}
        for caller in self._callers.values():
            key = _key(caller)
            totals[key] = _combined(totals[key], caller) if key in totals else caller
        counted = []
        for rank in ranks:
            if total := totals.get(_key(rank)):
                counted.append(
                    replace(
                        rank, calls=total.calls, last_call=total.last_call, op_count=total.op_count
                    )
                )
            else:
                counted.append(rank)
        return counted

    def mismatches(
        self, communicators: Iterable[Communicator], dataset: Dataset
    ) -> dict[Communicator, Mismatch]:
        positions = {
            communicator: position
            for communicator in communicators
            if (position := self._first_difference(communicator)) is not None
        }
        wanted = {
            (_key(rank), position)
            for communicator, position in positions.items()
            for rank in self._ranks_that_reached(communicator, position)
        }
        calls = _read_again(dataset, wanted) if wanted else {}
        mismatches = {}
        for communicator, position in positions.items():
            made = [
                RankCall(
                    rank=rank,
                    digest=self._hashes[_key(rank)][position],
                    call=calls.get((_key(rank), position)),
                )
                for rank in self._ranks_that_reached(communicator, position)
            ]
            mismatches[communicator] = Mismatch(
                communicator=communicator, position=position, calls=made
            )
        return mismatches

    def _ranks_that_reached(self, communicator: Communicator, position: int) -> list[Rank]:
        callers = (rank for rank in communicator.ranks if rank.calls)
        return [rank for rank in callers if len(self._hashes[_key(rank)]) > position]

    def _first_difference(self, communicator: Communicator) -> int | None:
        sequences = [self._hashes[_key(rank)] for rank in communicator.ranks if rank.calls]
        if len(sequences) < 2:
            return None
        longest = max(sequences, key=len)
        differences = (sequence.first_difference(longest) for sequence in sequences)
        return min((at for at in differences if at is not None), default=None)


def _key(record: Rank | Caller) -> _RankKey:
    return _RankKey(record.file_id, record.comm)


def _combined(earlier: Caller, later: Caller) -> Caller:
    return replace(
        earlier,
        calls=earlier.calls + later.calls,
        last_call=max(earlier.last_call, later.last_call),
        nranks=_highest(earlier.nranks, later.nranks),
        op_count=_highest(earlier.op_count, later.op_count),
    )


def _highest(*numbers: int | None) -> int | None:
    return max((number for number in numbers if number is not None), default=None)


def _collectives(rows: pl.DataFrame) -> pl.DataFrame:
    """The logged calls that all ranks of a communicator must make alike."""
    may_differ = pl.col("collective").is_in(
        ["send", "recv", "alltoallv", "put_signal", "signal", "wait_signal"]
    )
    calls = rows.filter(~may_differ, origin="log")
    if not calls["comm"].has_nulls():
        return calls
    # Without the INIT lines a communicator has no number, and only its size tells it from others.
    made_up = -1 - (pl.struct("host", "pid", "nranks").hash() // 4).cast(pl.Int64)
    return calls.with_columns(pl.col("comm").fill_null(made_up))


def _read_again(
    dataset: Dataset, wanted: Iterable[tuple[_RankKey, int]]
) -> Mapping[tuple[_RankKey, int], Call]:
    """The calls that these ranks made at these positions."""
    positions: dict[_RankKey, list[int]] = {}
    for key, position in wanted:
        positions.setdefault(key, []).append(position)
    file_ids = pl.Series([key.file_id for key in positions], dtype=pl.Int64).unique()
    keep = {"calls": pl.col("file_id").is_in(file_ids.implode())}
    passed = dict.fromkeys(positions, 0)
    found: dict[tuple[_RankKey, int], Call] = {}
    for _, rows in chunks(dataset.batches({"calls": COLUMNS}, keep)):
        calls = _collectives(rows)
        by_rank = calls.with_row_index().group_by("file_id", "comm").agg("index")
        chosen: dict[tuple[_RankKey, int], int] = {}
        for file_id, comm, indices in by_rank.iter_rows():
            key = _RankKey(file_id, comm)
            if key not in positions:
                continue
            for position in positions[key]:
                if 0 <= position - passed[key] < len(indices):
                    chosen[key, position] = indices[position - passed[key]]
            passed[key] += len(indices)
        found.update(zip(chosen, _calls_at(calls, list(chosen.values())), strict=True))
    return found


def _calls_at(calls: pl.DataFrame, indices: Sequence[int]) -> list[Call]:
    return records_of(Call, calls[list(indices)]) if indices else []
