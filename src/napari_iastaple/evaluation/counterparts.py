"""Finds each worker's objects again among every other worker's.

There is a row for each object and each other worker who could see it. A large crowd has millions,
so they come a few workers at a time. Objects are numbered in the order of their workers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from napari_iastaple.evaluation.matching import MATCHING_IOU
from napari_iastaple.geometry.outlines import Outlines, owners_of, starts_of
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.runtime.parallel import kernel

_ROWS_AT_ONCE = 200_000


class _Overlaps:
    """Of objects that are given as stretches of one line, each with its `owner`."""

    def __init__(self, ends: Array, owner: Array, objects: int) -> None:
        order = np.argsort(ends[:, 0], kind="stable")
        self._ends, self._owner = ends[order], owner[order]
        self._by_owner = np.argsort(self._owner, kind="stable")
        self._starts = starts_of(np.bincount(owner, minlength=objects))
        reach = np.maximum.accumulate(self._ends[:, 1])
        self._earliest = np.searchsorted(reach, self._ends[:, 0], side="right")

    def of(self, first: int, last: int) -> tuple[Array, Array, Array]:
        """One of a range of objects, one of all, and the pixels that they share; rising."""
        stretches = self._by_owner, self._ends, self._owner, self._earliest
        shared = _shared_pixels(first, last, self._starts, *stretches)
        table = sparse.csr_array(shared, shape=(last - first, len(self._starts) - 1))
        table.sort_indices()
        return first + owners_of(table.indptr).astype(np.int64), table.indices, table.data


@dataclass(frozen=True, eq=False)
class Counterparts:
    outlines: Outlines
    body: Array
    """The object that each outline belongs to."""
    worker: Array
    """Who drew each object."""
    within: sparse.csr_array
    """The pixels that each object shares with what each worker annotated, with sorted indices."""
    in_view: Array
    """For each object and worker, its pixels on the slices that the worker annotated."""
    clipped: bool
    """Whether to compare objects only within what both workers annotated, as tiles cut them."""

    @cached_property
    def kept(self) -> Mask:
        """Which objects count. Somebody whose tasks overlap may have drawn one twice."""
        objects = np.arange(len(self.worker))
        kept = self._find(objects, self.worker)[1] > 0
        area = np.bincount(self.body, self.outlines.area, len(objects))
        a, b, pixels = self._overlaps(self.outlines.worker).of(0, len(objects))
        kept[b[(a < b) & (pixels > MATCHING_IOU * (area[a] + area[b] - pixels))]] = False
        return kept

    def tables(self) -> Iterator[pd.DataFrame]:
        """`outline`, `worker`, `other`, if it is `matched`, and its `partner` or -1, with `iou`."""
        overlaps = self._overlaps(np.zeros(len(self.outlines), int))
        firsts = np.flatnonzero(np.diff(self.worker, prepend=-1))
        _, chosen = np.unique(self.within.indptr[firsts] // _ROWS_AT_ONCE, return_index=True)
        for first, last in pairwise([0, *firsts[chosen[1:]].tolist(), len(self.worker)]):
            start, stop = self.within.indptr[[first, last]]
            outline, other = np.divmod(self._keys[start:stop], self.within.shape[1])
            iou, partner = np.zeros(len(outline)), np.full(len(outline), -1)
            matches = self._matches(*overlaps.of(first, last))
            place = matches.place.to_numpy() - start
            iou[place], partner[place] = matches.iou, matches.partner
            worker, matched = self.worker[outline], partner >= 0
            seen = matched | (self.within.data[start:stop] > self.in_view[outline, other] / 2)
            rows = {"outline": outline, "worker": worker, "other": other}
            rows |= {"matched": matched, "partner": partner, "iou": iou}
            yield pd.DataFrame(rows)[seen & self.kept[outline] & (worker != other)]

    def _matches(self, a: Array, b: Array, pixels: Array) -> pd.DataFrame:
        """For entries of `within`, by their `place` there: the `partner`, and the `iou` with it."""
        worker = self.worker
        rivals = self.kept[a] & self.kept[b] & (worker[a] != worker[b])
        a, b, pixels = a[rivals], b[rivals], pixels[rivals]
        (place, in_a), (back, in_b) = self._find(a, worker[b]), self._find(b, worker[a])
        area_a, area_b = self.in_view[a, worker[b]], self.in_view[b, worker[a]]
        union = (in_a + in_b if self.clipped else area_a + area_b) - pixels
        iou = pixels / np.maximum(union, pixels)
        fits = (iou > MATCHING_IOU) & (in_a > 0) & (in_b > 0)
        fits &= (2 * in_a > area_a) | (2 * in_b > area_b)
        # Each pair is met from both sides, and both must settle it alike.
        lower, higher = (2 * end(place, back) + (a > b) for end in (np.minimum, np.maximum))
        columns = {"place": place, "partner": b, "iou": iou, "lower": lower, "higher": higher}
        matches = pd.DataFrame(columns)[fits].sort_values("iou", ascending=False, kind="stable")
        return matches.drop_duplicates("lower").drop_duplicates("higher")

    @cached_property
    def _keys(self) -> Array:
        """Of the entries of `within`, in rising order."""
        objects, workers = self.within.shape
        keys = np.repeat(np.arange(objects) * workers, np.diff(self.within.indptr))
        keys += self.within.indices
        return keys

    def _find(self, objects: Array, workers: Array) -> tuple[Array, Array]:
        """Where some entries of `within` are stored, and their values; 0 if they are not."""
        wanted = objects.astype(np.int64) * self.within.shape[1] + workers
        if not self.within.nnz:
            return wanted, np.zeros_like(wanted)
        place = np.searchsorted(self._keys, wanted).clip(max=self.within.nnz - 1)
        return place, self.within.data[place].astype(np.int64) * (self._keys[place] == wanted)

    def _overlaps(self, layer: Array) -> _Overlaps:
        """Among outlines that lie on the same `layer`."""
        (starts, spans), (height, width) = self.outlines.spans, self.outlines.shape
        outline = owners_of(starts)
        line = layer[outline].astype(np.int64) * height + spans[:, 0]
        return _Overlaps(line[:, None] * width + spans[:, 1:], self.body[outline], len(self.worker))


@kernel
def _shared_pixels(
    first: int,
    last: int,
    starts: Array,
    by_owner: Array,
    ends: Array,
    owner: Array,
    earliest: Array,
) -> tuple[Array, Array, Array]:
    """The data, indices and row starts of a sparse table, with a row for each object of a range."""
    total, row_starts = np.zeros(len(starts), np.int64), np.zeros(last - first + 1, np.int64)
    met, pixels = [0][:0], [0][:0]
    for row in range(last - first):
        for own in by_owner[starts[first + row] : starts[first + row + 1]]:
            start, stop, other = ends[own, 0], ends[own, 1], earliest[own]
            while other < len(ends) and ends[other, 0] < stop:
                shared = min(stop, ends[other, 1]) - max(start, ends[other, 0])
                if shared > 0:
                    if not total[owner[other]]:
                        met.append(owner[other])
                    total[owner[other]] += shared
                other += 1
        for index in range(len(pixels), len(met)):
            pixels.append(total[met[index]])
            total[met[index]] = 0
        row_starts[row + 1] = len(met)
    return np.array(pixels), np.array(met), row_starts
