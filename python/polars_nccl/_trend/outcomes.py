"""How many of a test's launches failed each night, and since when they do."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_nccl._trend import cuts
from polars_nccl._trend.cuts import Integers
from polars_nccl._trend.nights import Calendar

# The rise in the share of failed launches that matters.
_MARGIN = 0.03
_NEAR_NIGHTS = 7


@dataclass(frozen=True, kw_only=True)
class Tally:
    failed: int
    launches: int

    def __str__(self) -> str:
        return f"{self.failed} of {self.launches}"


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """The counts of one test, for each night on which it ran."""

    nights: Integers
    launches: Integers
    failed: Integers

    def before(self, night: int) -> Tally:
        """Of the week before this night."""
        place = int(np.searchsorted(self.nights, night))
        return self._tally(slice(max(place - _NEAR_NIGHTS, 0), place))

    def after(self, night: int) -> Tally:
        """Of the week that begins with this night."""
        place = int(np.searchsorted(self.nights, night))
        return self._tally(slice(place, place + _NEAR_NIGHTS))

    def _tally(self, places: slice) -> Tally:
        failed, launches = self.failed[places].sum(), self.launches[places].sum()
        return Tally(failed=int(failed), launches=int(launches))

    def began_to_fail(self, night: int) -> bool:
        """Whether several launches failed from this night on, three times as often as before."""
        before, after = self.before(night), self.after(night)
        is_more_often = after.failed * before.launches > 3 * before.failed * after.launches
        return after.failed > 1 and is_more_often

    def failing_since(self, alpha: float) -> int | None:
        """The place in `nights` from which launches have failed more often to this day."""
        if not self.failed.any():
            return None
        track = cuts.track_of(self.failed / self.launches, _MARGIN)
        found = cuts.find_cuts(track, [], _MARGIN, alpha)
        if not found:
            return None
        places = track.places(found)
        return found[-1] if cuts.jumps_at(track, places)[places[-1]].shift > 0 else None


def outcomes_of(calendar: Calendar) -> dict[int, Outcomes]:
    """For each `test_id`.

    A launch that died before it named its GPU or its ranks counts for each test that it may be of.
    """
    counts = calendar.launches.group_by("test_id", "night").agg(
        launches=pl.len(), failed=pl.sum("has_failed")
    )
    totals = counts.group_by("test_id").agg(pl.sum("launches", "failed"))
    never_passed = set(totals.filter(pl.col("failed") == pl.col("launches"))["test_id"])
    keys = calendar.tests.rows()
    vague = [test_id for test_id in never_passed if None in keys[test_id]]
    outcomes = {}
    for test_id, own in enumerate(keys):
        members = [test_id]
        for other in vague:
            pairs = zip(keys[other], own, strict=True)
            if all(theirs is None or theirs == ours for theirs, ours in pairs):
                members.append(other)
        nightly = counts.filter(pl.col("test_id").is_in(members)).group_by("night").sum()
        nightly = nightly.sort("night").cast(pl.Int64)
        outcomes[test_id] = Outcomes(
            nights=nightly["night"].to_numpy(),
            launches=nightly["launches"].to_numpy(),
            failed=nightly["failed"].to_numpy(),
        )
    return outcomes
