"""Finds neighbour exchanges (T1): a wall vanishes, and the two cells at its ends meet."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import pandas as pd

from napari_iastaple.model.arrays import Array

_Pair = tuple[int, int]
_Walls = dict[_Pair, int]
"""The row of each wall of one frame, by its two tracks in rising order."""


def find_exchanges(walls: pd.DataFrame) -> tuple[Array, Array]:
    """For each row, the exchange in which the wall is last seen, and that in which it is new.

    `walls` has `image`, `track_a`, `track_b` and `length_px`, with the frames in order. Exchanges
    are numbered from 1, and 0 is none. All four tracks must last, which rules out divisions and
    losses. The four cells may meet in a point for any number of frames in between.
    """
    lost, gained = np.zeros((2, len(walls)), np.int64)
    walls = walls.reset_index(drop=True).query("length_px > 0").dropna(subset="track_a")
    earlier: _Walls = {}
    waiting: list[tuple[int, _Pair, _Pair]] = []
    total = 0
    for _, rows in walls.groupby("image", sort=False):
        pairs = np.sort(rows[["track_a", "track_b"]].to_numpy(np.int64)).tolist()
        now = {(a, b): row for (a, b), row in zip(pairs, rows.index, strict=True)}
        begun, waiting = [*waiting, *_vanished(earlier, now)], []
        for row, old, new in begun:
            ring = all((min(side), max(side)) in now for side in product(old, new))
            if not ring or old in now:
                continue
            if new not in now:
                waiting.append((row, old, new))
            elif not lost[row] and not gained[now[new]]:
                total += 1
                lost[row] = gained[now[new]] = total
        earlier = now
    return lost, gained


def _vanished(earlier: _Walls, now: _Walls) -> Iterator[tuple[int, _Pair, _Pair]]:
    """The row and the tracks of each wall that is gone, and the tracks that were at its ends."""
    beside = defaultdict(set)
    for a, b in earlier:
        beside[a].add(b)
        beside[b].add(a)
    for a, b in sorted(earlier.keys() - now.keys()):
        for ends in combinations(sorted(beside[a] & beside[b]), 2):
            if ends not in earlier:
                yield earlier[a, b], (a, b), ends
