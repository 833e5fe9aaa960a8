"""Says in a few sentences what `tune` found."""

from polars_nccl._base.text import counted, size
from polars_nccl._perf.tune.choice import MARGIN, Overall, Range
from polars_nccl._perf.tune.run import Keys, Tuning

MOST_SHAPES = 4
"""So many job shapes get a sentence."""


def sentences(tuning: Tuning) -> list[str]:
    """The largest gain, and then the best single variant of the first few job shapes."""
    if tuning.default is not None and not tuning.has_change:
        return [f"Keep the default: no variant is shown to save {MARGIN:.0%} at any size."]
    said = [_largest_gain(tuning)] if tuning.has_change else []
    shapes = {curve.shape: curve.keys for curve in tuning.curves}
    for shape, keys in list(shapes.items())[:MOST_SHAPES]:
        said.append(_single_variant(tuning, tuning.overall[shape], keys))
    if len(shapes) > MOST_SHAPES:
        others = counted(len(shapes) - MOST_SHAPES, "more job shape")
        said.append(f"The column `overall` has the best single variant for {others}.")
    return said


def sizes(span: Range) -> str:
    """`at 1 MiB`, or `from 1 MiB to 8 MiB`."""
    least, most = size(span.cases[0].size_bytes), size(span.cases[-1].size_bytes)
    return f"at {least}" if least == most else f"from {least} to {most}"


def job_shape(keys: Keys) -> str:
    """`16 ranks on 2 nodes`, as far as that is known."""
    ranks = "these ranks" if keys["nranks"] is None else counted(keys["nranks"], "rank")
    return ranks if keys["nnodes"] is None else f"{ranks} on {counted(keys['nnodes'], 'node')}"


def _largest_gain(tuning: Tuning) -> str:
    # With `baseline`, a variant that is merely named `default` can be the winner.
    has_namesake = any(
        variant.name == "default" and number != tuning.judge.default
        for number, variant in tuning.field.variants.items()
    )
    reference = "baseline" if has_namesake else "default"
    said = {}
    for curve in tuning.curves:
        for span in curve.ranges:
            if gain := tuning.judge.gain(span):
                said[gain.percent] = (
                    f"{tuning.field.variants[span.variant].name} saves {gain.percent:.0f}% "
                    f"({gain.low:.0f}% to {gain.high:.0f}%) of the {reference}'s time for "
                    f"{curve.keys['collective'] or 'the test'} {sizes(span)}, "
                    f"with {job_shape(curve.keys)}."
                )
    return said[max(said)]


def _single_variant(tuning: Tuning, overall: Overall | None, keys: Keys) -> str:
    shape = job_shape(keys)
    if keys["gpu"] and len({curve.keys["gpu"] for curve in tuning.curves}) > 1:
        shape += f" ({keys['gpu']})"
    if overall is None:
        return f"For {shape}, no single variant was measured at every size."
    is_default = overall.variant == tuning.judge.default
    name = "the default" if is_default else tuning.field.variants[overall.variant].name
    sentence = f"The best single variant for {shape} is {name}"
    if overall.gain_percent is not None:
        sentence += f", which saves {overall.gain_percent:.0f}% over all sizes"
    if overall.worst_bytes is None:
        return f"{sentence}; it costs nothing at any size."
    return (
        f"{sentence}; at its worst size, {size(overall.worst_bytes)}, it takes "
        f"{overall.cost_percent:.0f}% longer than the best there."
    )
