"""The median of any stretch of a column, in a time that hardly depends on its length.

A size that never steps has all the history on the two sides of every other size's step, so sorting
each stretch would cost nights times steps. This is a wavelet matrix: for each bit of the values'
ranks, the highest first, the rows are parted into those without the bit and those with it. A
stretch stays a stretch in both parts, so the rank that is sought is found a bit at a time.
"""

import numpy as np

from polars_nccl._trend.levels import Floats, Integers


class Medians:
    """Of an array with the axes row and column. NaN is no value.

    Each method takes a stretch of rows for each column, from `starts` until before `stops`.
    """

    def __init__(self, values: Floats) -> None:
        self._columns = np.arange(values.shape[1])
        self._present = _running_counts(~np.isnan(values))
        # NaN sorts last, and so moves no value's rank.
        order = np.argsort(values, axis=0)
        self._sorted = np.take_along_axis(values, order, axis=0)
        ranks = np.argsort(order, axis=0)
        self._without_bit = []
        for bit in reversed(range(len(values).bit_length())):
            has_bit = (ranks >> bit) & 1 == 1
            self._without_bit.append(_running_counts(~has_bit))
            ranks = np.take_along_axis(ranks, np.argsort(has_bit, axis=0, kind="stable"), axis=0)

    def counts(self, starts: Integers, stops: Integers) -> Integers:
        return self._present[stops, self._columns] - self._present[starts, self._columns]

    def medians(self, starts: Integers, stops: Integers) -> Floats:
        """NaN for a stretch without a value."""
        counts = self.counts(starts, stops)
        # How many smaller values the stretch has, for each of the two in its middle.
        smaller = np.maximum([(counts - 1) // 2, counts // 2], 0)
        ends = np.array([[starts, starts], [stops, stops]])
        ranks = np.zeros_like(smaller)
        for without_bit in self._without_bit:
            ends_without = without_bit[ends, self._columns]
            lower = ends_without[1] - ends_without[0]
            has_bit = smaller >= lower
            smaller = np.where(has_bit, smaller - lower, smaller)
            ends = np.where(has_bit, without_bit[-1] + ends - ends_without, ends_without)
            ranks = np.where(has_bit, 2 * ranks + 1, 2 * ranks)
        middles = self._sorted[np.where(counts > 0, ranks, 0), self._columns]
        return np.where(counts > 0, middles.mean(axis=0), np.nan)


def _running_counts(marks: np.ndarray) -> Integers:
    """How many rows above each row are marked, and at last how many in all."""
    return np.pad(np.cumsum(marks, axis=0, dtype=np.int32), [(1, 0), (0, 0)])
