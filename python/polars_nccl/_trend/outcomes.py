"""How many of a test's launches failed each night, and since when they do."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_nccl._trend import cuts
from polars_nccl._trend.levels import Integers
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
    # A key such as `hosts` holds a list, which cannot be looked up.
    keys = [
        tuple(None if key is None else repr(key) for key in row) for row in calendar.tests.rows()
    ]
    vague = {keys[test_id]: test_id for test_id in never_passed if None in keys[test_id]}
    gaps = {tuple(value is None for value in own) for own in vague}
    members = set()
    for test_id, own in enumerate(keys):
        members.add((test_id, test_id))
        for gap in gaps:
            blurred = tuple(None if lacks else value for value, lacks in zip(own, gap, strict=True))
            members.add((test_id, vague.get(blurred, test_id)))
    nightly = (
        pl.DataFrame(list(members), {"of": pl.Int64, "test_id": pl.Int64}, orient="row")
        .join(counts, "test_id")
        .group_by("of", "night")
        .agg(pl.sum("launches", "failed").cast(pl.Int64))
        .sort("of", "night")
    )
    return {
        own["of"][0]: Outcomes(
            nights=own["night"].to_numpy(),
            launches=own["launches"].to_numpy(),
            failed=own["failed"].to_numpy(),
        )
        for own in nightly.partition_by("of")
    }
