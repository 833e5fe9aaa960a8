"""Sorts NPKit dumps into jobs."""

from collections.abc import Iterable


def job_numbers(ranks: Iterable[tuple[str, int, int]]) -> dict[int, int]:
    """The dumps below a folder are the hosts of one job, if no rank occurs twice among them.

    Takes each rank's `file`, `file_id` and number, and gives each `file_id` its job's number.
    """
    below: dict[tuple[object, ...], list[int]] = {}
    folders = {}
    for file, file_id, rank in sorted(ranks):
        # The id sets apart dumps of one name, and ends every path in a place without repeats.
        parts = (*file.split("/"), file_id)
        folders[file_id] = [parts[:depth] for depth in range(len(parts) + 1)]
        for folder in folders[file_id]:
            below.setdefault(folder, []).append(rank)
    whole = {folder for folder, held in below.items() if len(set(held)) == len(held)}
    numbers: dict[tuple[object, ...], int] = {}
    return {
        file_id: numbers.setdefault(next(f for f in above if f in whole), len(numbers))
        for file_id, above in folders.items()
    }
