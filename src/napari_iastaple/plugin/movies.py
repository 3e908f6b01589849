"""A movie and its tracks, in the forms that napari's layers take."""

from collections.abc import Sequence
from functools import partial
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas as pd
from napari.utils.colormaps import CyclicLabelColormap, label_colormap

from napari_iastaple.errors import InputError
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.job import ImageSource
from napari_iastaple.plugin.styles import displayable

TRACK_COLOURS = label_colormap(49)
_MOST_COLOURS = 2**16 - 1
"""napari's limit for one colormap. Higher ids share the colours of lower ones."""


def lazy_movie(frames: Sequence[ImageSource], like: Array) -> da.Array:
    """Reads a frame only when it is shown. `like` is one of them, made `displayable`."""
    rgb = like.shape != frames[0].shape
    # Frames from separate files may differ in their type.
    shape, dtype, name = like.shape, np.uint8 if rgb else np.float32, f"movie-{uuid4()}"

    def read(frame: ImageSource) -> Array:
        try:
            picture = displayable(frame.load(), frame.shape)
        except InputError:  # The dock says why, once the frame is current.
            return np.zeros((1, *shape), dtype)
        if picture.shape != shape:
            picture = picture[..., None] if rgb else picture.max(axis=-1)
        return np.broadcast_to(picture, shape).astype(dtype)[None]

    tasks = {
        (name, at, *[0] * len(shape)): (partial(read, each),) for at, each in enumerate(frames)
    }
    return da.Array(tasks, name, ((1,) * len(frames), *((size,) for size in shape)), dtype)


def colours_by_track(rows: pd.DataFrame) -> CyclicLabelColormap:
    """For the cells of one frame's `rows` of the tracks, so that they need no other ids."""
    rows = rows[rows["cell"] <= _MOST_COLOURS]
    # The spare colours are for cells that are made before the tracks have caught up.
    size = min(rows["cell"].to_numpy().max(initial=0) + len(TRACK_COLOURS), _MOST_COLOURS)
    tracks = np.arange(size + 1)
    tracks[rows["cell"]] = rows["track"]
    return CyclicLabelColormap(colors=TRACK_COLOURS.map(tracks))


def lineage_graph(rows: pd.DataFrame) -> dict[int, list[int]]:
    """Each daughter's track with that of its parent."""
    daughters = rows[rows["parent"].isin(rows["track"])].drop_duplicates("track")
    return {int(own): [int(parent)] for own, parent in daughters[["track", "parent"]].to_numpy()}
