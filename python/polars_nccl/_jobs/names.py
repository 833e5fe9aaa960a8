"""What jobs are called, and the `job` label, with which users say themselves what a job is.

Files with one value of the label are one job, and go by it. Files without the label are sorted
among themselves, by what they hold and where they lie.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from polars_nccl._base.lazy import pl
from polars_nccl._data.dataset import Dataset

JOB_LABEL = "job"

JobLabels = Mapping[int, str]
"""The value of the `job` label, by the `file_id` of each file that has one."""


def label_columns(dataset: Dataset) -> list[str]:
    """What `labels_in` needs beside `file_id`."""
    return [JOB_LABEL] if JOB_LABEL in dataset.labels else []


def labels_in(rows: pl.DataFrame) -> JobLabels:
    """The labels of the files that these rows of a table come from."""
    if JOB_LABEL not in rows.columns:
        return {}
    labelled = rows.select("file_id", JOB_LABEL).drop_nulls().unique(maintain_order=True)
    return dict(labelled.iter_rows())


def read_labels(dataset: Dataset) -> JobLabels:
    """For a caller that holds no frame. Without the label, this does not load Polars."""
    if JOB_LABEL not in dataset.labels:
        return {}
    return labels_in(dataset.collect({"files": ["file_id", JOB_LABEL]})["files"])


def numbered(names: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    """Adds `#1`, `#2` and so on to the names that repeat or are taken."""
    totals = Counter(names)
    so_far: Counter[str] = Counter()
    distinct = []
    for name in names:
        so_far[name] += 1
        is_ambiguous = totals[name] > 1 or name in taken
        distinct.append(f"{name} #{so_far[name]}" if is_ambiguous else name)
    return distinct
