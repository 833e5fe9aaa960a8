"""The public Polars expressions, which Rust computes: statistics, bus bandwidth and clocks."""

import math
from datetime import timedelta

import polars as pl
from polars.plugins import register_plugin_function

from polars_nccl import _native
from polars_nccl._base.errors import InputError


def _call_plugin(name: str, *args: pl.Expr) -> pl.Expr:
    return register_plugin_function(
        plugin_path=_native.__file__,
        function_name=name,
        args=args,
        is_elementwise=True,
        use_abs_path=True,
    )


def _as_expr(value: pl.Expr | str | float | timedelta) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    return pl.col(value) if isinstance(value, str) else pl.lit(value)


def _aggregate(name: str, values: pl.Expr | str) -> pl.Expr:
    # As lists, all groups reach the plugin in one call.
    return _call_plugin(name, _as_expr(values).implode())


def median(values: pl.Expr | str) -> pl.Expr:
    """The median of numbers or durations. Nulls are skipped; one NaN makes it NaN.

    Parameters
    ----------
    values
        A column's name, or an expression.

    Returns
    -------
    polars.Expr
        An aggregation, for `select`, `agg` or `over`.

    Examples
    --------
    >>> pl.DataFrame({"t": [1, 2, 3, 10, None]}).select(pn.median("t")).item()
    2.5
    """
    return _aggregate("list_median", values)


def p95(values: pl.Expr | str) -> pl.Expr:
    """The 95th percentile, interpolated linearly. Nulls and NaN count as for `median`.

    Parameters
    ----------
    values
        A column's name, or an expression.

    Returns
    -------
    polars.Expr
        An aggregation, for `select`, `agg` or `over`.

    Examples
    --------
    >>> pl.DataFrame({"t": [10, 20, 30]}).select(pn.p95("t")).item()
    29.0
    """
    return _aggregate("list_p95", values)


def cv(values: pl.Expr | str) -> pl.Expr:
    """The population deviation over the mean, in percent; null where the mean is zero.

    Parameters
    ----------
    values
        A column's name, or an expression.

    Returns
    -------
    polars.Expr
        An aggregation, for `select`, `agg` or `over`.

    Examples
    --------
    >>> pl.DataFrame({"t": [9, 11]}).select(pn.cv("t")).item()
    10.0
    """
    return _aggregate("list_cv", values)


def stats(values: pl.Expr | str) -> pl.Expr:
    """A struct of `median`, `p95`, `cv` and the `count` of values that are not null.

    Parameters
    ----------
    values
        A column's name, or an expression.

    Returns
    -------
    polars.Expr
        An aggregation, for `select`, `agg` or `over`.

    Examples
    --------
    >>> pl.DataFrame({"t": [9, 11]}).select(pn.stats("t")).item()
    {'median': 10.0, 'p95': 10.9, 'cv': 10.0, 'count': 2}
    """
    return _aggregate("list_stats", values)


def busbw(
    size_bytes: pl.Expr | str | int = "size_bytes",
    time_us: pl.Expr | str | float | timedelta = "time_us",
    collective: pl.Expr | str = "collective",
    nranks: pl.Expr | str | int = "nranks",
) -> pl.Expr:
    """Bus bandwidth in 10⁹ bytes a second, as nccl-tests defines it.

    It is null for an unknown collective, and without a positive time and rank count.

    Parameters
    ----------
    size_bytes
        The larger of one rank's send and receive buffers.
    time_us
        Microseconds, or a duration.
    collective
        A collective's name, such as `all_reduce`, or else a column of them.
    nranks
        The ranks in the communicator.

    Returns
    -------
    polars.Expr
        Named `busbw_gbs`.

    Examples
    --------
    >>> calls = pl.DataFrame({"size_bytes": [10**9], "time_us": [10_000.0]})
    >>> calls.select(pn.busbw(collective="all_reduce", nranks=4)).to_dict(as_series=False)
    {'busbw_gbs': [150.0]}
    """
    if isinstance(collective, str) and _native.collective_name(collective):
        collective = pl.lit(collective)
    names = _as_expr(collective).cast(pl.String)
    bandwidth = _call_plugin(
        "busbw", _as_expr(size_bytes), _as_expr(time_us), names, _as_expr(nranks)
    )
    return bandwidth.alias("busbw_gbs")


def align_clock(
    ticks: pl.Expr | str, sync_ns: pl.Expr | str, *, rate_hz: float | None = None
) -> pl.Expr:
    """A device's ticks as the host's time, in Int64 nanoseconds.

    The rows must be one writer's, in the order recorded; use `over` for several. Rows before the
    first sync are extrapolated backwards. All are null without a sync, or without any known rate.

    Parameters
    ----------
    ticks
        The device's clock, as integers.
    sync_ns
        The host's clock, on the rows where it was read too, and otherwise null.
    rate_hz
        The ticks in a second that the device claims. Needed only with fewer than two syncs.

    Returns
    -------
    polars.Expr
        Named `time_ns`.

    Raises
    ------
    InputError
        If `rate_hz` is not a positive number.

    Examples
    --------
    >>> rows = pl.DataFrame({"ticks": [100, 300, 2100], "host_ns": [5000, None, 6000]})
    >>> rows.select(pn.align_clock("ticks", "host_ns")).to_series().to_list()
    [5000, 5100, 6000]
    """
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"rate_hz must be positive, not {rate_hz}")
    return register_plugin_function(
        plugin_path=_native.__file__,
        function_name="align_clock",
        args=[ticks, sync_ns],
        kwargs={"rate_hz": None if rate_hz is None else float(rate_hz)},
        use_abs_path=True,
    ).alias("time_ns")
