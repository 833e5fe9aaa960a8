"""Writes the choices as the configuration of NCCL's example tuner plugin.

The plugin rejects nothing, and runs on one channel whatever no rule covers or a rule leaves at -1.
So every rule says 0 channels, which leaves them to NCCL, and the file ends with rules that cover
everything. No rule can say "NCCL's own choice": where the default is kept, the rule names a
variant that was measured to be as fast.
"""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from typing_extensions import Unpack

from polars_nccl._base.errors import InputError, storage_error
from polars_nccl._base.files import replacing
from polars_nccl._base.text import listed, size
from polars_nccl._data.dataset import ScanOptions
from polars_nccl._data.labels import as_list
from polars_nccl._perf.results import Perf
from polars_nccl._perf.tune.choice import Range, cover
from polars_nccl._perf.tune.methods import METHODS, Method, allowed_methods, settings_of_variant
from polars_nccl._perf.tune.run import Curve, Question, Tuning, read_tuning
from polars_nccl._perf.tune.words import job_shape, sizes

_MOST_BYTES = 2**64 - 1
_ANY = -1
_CHANNELS_OF_NCCL = 0
# The plugin reads what follows a line's 255th byte as a rule, so no comment holds users' text.
_HEADER = """\
# For NCCL's example tuner plugin as it ships, built from NCCL 2.30.3 or later: older ones crash.
# Set NCCL_TUNER_PLUGIN to the library and NCCL_TUNER_CONFIG_FILE to this file on every host.
# Leave NCCL_ALGO and NCCL_PROTO unset. Loading the plugin changes NCCL's model: confirm with a run.
# Fields: collective; least and most bytes; algorithm; protocol; channels (0 leaves them to NCCL);
# nodes; ranks; pipelined operations; registered buffers. The first rule that can apply wins.
"""
_CATCH_ALL_HEADER = """\
# Not measured. Keep these rules: without one the plugin runs an operation on a single channel.
# The first of each collective applies unless NCCL has ruled it out.
"""


@dataclass(frozen=True, kw_only=True)
class Rule:
    collective: str
    method: Method
    min_bytes: int = 0
    max_bytes: int = _MOST_BYTES
    nnodes: int = _ANY
    nranks: int = _ANY

    def line(self) -> str:
        bounds = [self.min_bytes, self.max_bytes]
        scope = [self.nnodes, self.nranks, _ANY, _ANY]
        fields = [self.collective, *bounds, *self.method, _CHANNELS_OF_NCCL, *scope]
        return ",".join(map(str, fields)) + "\n"


class _InexpressibleError(InputError):
    """Says why no rule can stand for a variant."""


def write_tuner_file(
    source: Perf,
    path: str | os.PathLike[str],
    *,
    by: str | Sequence[str] | None = None,
    baseline: Mapping[str, object] | None = None,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> None:
    """Writes what `tune` chooses as the configuration of NCCL's example tuner plugin.

    The file is for the unchanged plugin of NCCL 2.30.3 or later. Collectives and job shapes that
    were not measured get Ring with Simple, since that plugin would run them on one channel.
    `InputError` gives the reason if the file cannot express a choice, or if the default is best
    everywhere. The other arguments are those of `tune`.

    Examples
    --------
    >>> pn.write_tuner_file("examples/tuning", "tuner.conf")
    >>> from pathlib import Path
    >>> Path("tuner.conf").read_text().splitlines()[5]
    'allreduce,0,4194304,tree,ll,0,2,2,-1,-1'
    """
    question = Question(by=as_list(by), baseline=baseline, in_place=in_place)
    tuning = read_tuning(source, question, **options)
    write_rules(rules_of(tuning), path)
    for remark in tuning.remarks:
        warnings.warn(remark, stacklevel=2)


def write_rules(rules: Sequence[Rule], path: str | os.PathLike[str]) -> None:
    catch_all = [
        Rule(collective=collective, method=method)
        for collective, methods in METHODS.items()
        for method in methods
    ]
    lines = [_HEADER, *map(Rule.line, rules), _CATCH_ALL_HEADER, *map(Rule.line, catch_all)]
    with replacing(path) as draft:
        try:
            draft.write_text("".join(lines))
        except OSError as error:
            raise storage_error(error, f"could not write {path}: {error.strerror}") from None


def rules_of(tuning: Tuning) -> list[Rule]:
    """The rules for what was measured."""
    if tuning.default is not None and not tuning.has_change:
        raise InputError("wrote no tuner file: nothing beats the default, so load no plugin")
    by_scope: dict[tuple[object, ...], Curve] = {}
    rules: dict[tuple[object, ...], list[Rule]] = {}
    for curve in tuning.curves:
        test = f"{curve.keys['collective'] or 'the test'} with {job_shape(curve.keys)}"
        scope = (curve.keys["collective"], curve.keys["nnodes"], curve.keys["nranks"])
        try:
            own = _rules_of_curve(tuning, curve)
            other = by_scope.setdefault(scope, curve)
            if rules.setdefault(scope, own) != own:
                keys = listed(key for key in tuning.keys if curve.keys[key] != other.keys[key])
                raise _InexpressibleError(
                    f"the rules depend on {keys}, which a rule cannot name; select one value"
                )
        except _InexpressibleError as error:
            raise InputError(f"a tuner file cannot express {test}: {error}") from None
    return [rule for own in rules.values() for rule in own]


def _rules_of_curve(tuning: Tuning, curve: Curve) -> list[Rule]:
    collective = (curve.keys["collective"] or "").replace("_", "")
    if curve.keys["collective"] is None or None in (curve.keys["nranks"], curve.keys["nnodes"]):
        raise _InexpressibleError("the output does not show its collective, ranks and nodes")
    if collective not in METHODS:
        if all(span.variant == tuning.judge.default for span in curve.ranges):
            return []
        raise _InexpressibleError("NCCL does not ask a tuner about it; select the other tests")

    # A winner's obstacle is the better reason, so the default's ranges are looked at last.
    for span in curve.ranges:
        if span.variant != tuning.judge.default:
            _named(tuning, span, collective)
    spans = [named for span in curve.ranges for named in _named(tuning, span, collective)]
    # NCCL sums the operations of a group before it asks the tuner.
    factor = curve.keys.get("agg_iters", 1)
    ends = [
        math.isqrt(lower.cases[-1].size_bytes * upper.cases[0].size_bytes * factor**2)
        for lower, upper in pairwise(spans)
    ]
    # LL and LL128 give up bandwidth for latency, so they are not carried beyond what was measured.
    is_open = _method(tuning, spans[-1].variant, collective).protocol == "simple"
    ends.append(_MOST_BYTES if is_open else spans[-1].cases[-1].size_bytes * factor)

    rules: list[Rule] = []
    for span, end in zip(spans, ends, strict=True):
        method = _method(tuning, span.variant, collective)
        if rules and rules[-1].method == method:
            rules[-1] = replace(rules[-1], max_bytes=end)
            continue
        rule = Rule(
            collective=collective,
            method=method,
            min_bytes=rules[-1].max_bytes + 1 if rules else 0,
            max_bytes=end,
            nnodes=curve.keys["nnodes"],
            nranks=curve.keys["nranks"],
        )
        rules.append(rule)
    return rules


def _named(tuning: Tuning, span: Range, collective: str) -> list[Range]:
    """The same sizes, served by variants that a rule can name."""
    judge = tuning.judge
    is_default = span.variant == judge.default
    obstacle = _obstacle(tuning, span.variant, collective)
    if obstacle is None:
        return [span]
    candidates = []
    for case in span.cases:
        equals = (
            judge.equals(case, span.variant, case.cells) if is_default else judge.candidates(case)
        )
        nameable = [each for each in equals if _obstacle(tuning, each, collective) is None]
        if nameable:
            candidates.append(nameable)
        elif is_default:
            raise _InexpressibleError(
                f"at {size(case.size_bytes)} the default is best, and a rule must name an "
                "algorithm and a protocol; no variant that sets both is as fast, so sweep more"
            )
        else:
            name = tuning.field.variants[span.variant].name
            raise _InexpressibleError(f"{name} is best {sizes(span)}, but {obstacle}")
    return cover(span.cases, candidates)


def _obstacle(tuning: Tuning, variant: int, collective: str) -> str | None:
    """Why no rule can stand for a variant."""
    try:
        _method(tuning, variant, collective)
    except _InexpressibleError as error:
        return str(error)
    return None


def _method(tuning: Tuning, variant: int, collective: str) -> Method:
    """The one method that a variant ran, if that is all that sets it apart."""
    settings = settings_of_variant(tuning.field.variants[variant])
    others = [tuning.default] if tuning.default else tuning.field.variants.values()
    differing = {
        name
        for theirs in map(settings_of_variant, others)
        for name in {*settings, *theirs} - {"NCCL_ALGO", "NCCL_PROTO"}
        if settings.get(name) != theirs.get(name)
    }
    if differing:
        raise _InexpressibleError(
            f"it depends on {listed(sorted(differing))}, which only the environment can set"
        )
    if "NCCL_ALGO" not in settings and "NCCL_PROTO" not in settings:
        raise _InexpressibleError("its runs show neither NCCL_ALGO nor NCCL_PROTO")
    methods = allowed_methods(settings, collective)
    if not methods:
        raise _InexpressibleError("this collective cannot run what its settings ask for")
    if len(methods) > 1:
        is_one_algorithm = len({method.algorithm for method in methods}) == 1
        setting = "NCCL_PROTO" if is_one_algorithm else "NCCL_ALGO"
        raise _InexpressibleError(
            f"it leaves NCCL a choice that a rule must make; sweep with one name in {setting}"
        )
    return methods[0]
