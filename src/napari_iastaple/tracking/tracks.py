"""Strings the links between frames into tracks."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from napari_iastaple.model.arrays import Array

Links = tuple[Array, Array]
"""A frame's cells in rising order, and for each the cell of the frame before that it comes from."""


def track_table(links: Iterable[Links]) -> pd.DataFrame:
    """A row for each `frame` and `cell`, with its `track`, and the track of its `parent` or 0.

    A track ends when its cell divides, and each daughter begins one.
    """
    rows, last = [np.zeros((0, 4), np.int64)], 0
    for frame, (cells, origin) in enumerate(links):
        _, earlier, track, parent = np.r_[np.zeros((1, 4), np.int64), rows[-1]].T
        source = np.searchsorted(earlier, origin)
        begins = (source == 0) | (np.bincount(source)[source] > 1)
        parent = np.where(begins, track[source], parent[source])
        track = np.where(begins, last + np.cumsum(begins), track[source])
        last += int(begins.sum())
        rows.append(np.c_[np.full(len(cells), frame), cells, track, parent])
    return pd.DataFrame(np.concatenate(rows), columns=["frame", "cell", "track", "parent"])
