"""`scan`: one table of a source, as a lazy frame."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_nccl._base.credentials import ProviderChoice
from polars_nccl._base.storage import Location, StorageOptions
from polars_nccl._data.dataset import Dataset, Source
from polars_nccl._data.later_columns import shown
from polars_nccl._data.schemas import empty_table
from polars_nccl._data.selection import Where


def scan(  # noqa: PLR0913
    source: Source,
    table: str = "perf",
    *,
    labels: str | Sequence[str] | None = None,
    tags: Mapping[str, object] | None = None,
    where: Where | None = None,
    strict: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: ProviderChoice = "auto",
    npkit_events: Location | None = None,
) -> pl.LazyFrame:
    """Reads one table of some result files, lazily and in parallel.

    The files are listed now, and parsed each time the frame is collected. The frame can be
    pickled, and collected in another process.

    Parameters
    ----------
    source
        A file, folder, glob, archive or object-store URL, or a list of them.
    table
        The table's name, such as `perf`, `tests` or `problems`.
    labels
        Patterns for the end of each path. `{name}` takes a label, and `*` is anything.
    tags
        Labels with the same value for every file.
    where
        Keep only the runs with these values of labels, or of the columns of `results`. A list
        gives alternatives. If nothing has them, that is an error.
    strict
        Raise `ProblemError`, instead of warning, if anything cannot be read.
    storage_options
        Settings for `s3://`, `gs://` and `az://`, spelt as in Polars.
    credential_provider
        As in Polars: a function that returns credentials and their expiry, such as
        `pl.CredentialProviderAWS()`. Keys in `storage_options` come first. With `None`, only a
        profile that `storage_options` names is read.
    npkit_events
        For NPKit dumps that leave their event names in doubt: the producer, such as `rccl` or
        `mscclpp@v0.7`, or the path of the build's `npkit_event.h`.

    Examples
    --------
    >>> perf = pn.scan("examples/runs", "perf", labels="{program}_{ranks}r.txt")
    >>> perf.filter(program="all_gather").select("ranks", "size_bytes").collect().row(-1)
    ('4', 16777216)
    """
    dataset = Dataset.open(
        source,
        labels=labels,
        tags=tags,
        where=where,
        strict=strict,
        storage_options=storage_options,
        credential_provider=credential_provider,
        npkit_events=npkit_events,
    )
    # Asking the frame for its columns would start threads of Polars', which a forked child lacks.
    columns = empty_table(table, dataset.labels).columns
    return shown(dataset.lazy(table), columns)
