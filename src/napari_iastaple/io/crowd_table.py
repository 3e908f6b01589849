"""Writing the crowd table. Columns beyond the usual five appear only where they are needed."""

from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd, Outline, Task
from napari_iastaple.io.tables import write_table

_DECIMALS = 6


def write_crowd(crowd: Crowd, path: str | Path) -> None:
    write_table(crowd_frame(crowd), path)


def crowd_frame(crowd: Crowd) -> pd.DataFrame:
    """One vertex a row. An empty mask, which is an answer too, has one row with no vertex."""
    tasks = [task for task in crowd.tasks if task.outlines or task.painted]
    rings, keys = [np.empty((0, 2))], [(0, 0, 0)]
    for index, task in enumerate(tasks):
        if not task.outlines:
            rings.append(np.full((1, 2), np.nan))
            keys.append((index, 0, 0))
        for number, outline in enumerate(task.outlines, 1):
            for hole, ring in _path(outline):
                rings.append(ring)
                keys.append((index, number, hole))
    task_of, polygon, hole_of = np.repeat(keys, [len(ring) for ring in rings], axis=0).T
    x, y = np.concatenate(rings).round(_DECIMALS).T

    about = pd.DataFrame([_describe(task) for task in tasks], columns=list(_ABOUT), dtype=object)
    frame = about[["worker", "task"]].astype("category").iloc[task_of].reset_index(drop=True)
    frame = frame.assign(polygon=pd.arrays.IntegerArray(polygon, polygon == 0), x=x, y=y)
    for name in _ABOUT[2:]:
        if about[name].notna().any():
            frame[name] = about[name].astype("category").array.take(task_of)
    return frame.assign(hole=hole_of) if hole_of.any() else frame


_ABOUT = (
    *("worker", "task", "image", "image_width", "image_height", "painted"),
    *("tile", "tile_x", "tile_y", "tile_width", "tile_height"),
)


def _describe(task: Task) -> tuple[object, ...]:
    sized = task.canvas is not None and (task.image is not None or task.painted)
    size = task.canvas[::-1] if task.canvas and sized else (None, None)
    tile = task.tile
    box = (tile.name, tile.x, tile.y, tile.width, tile.height) if tile else (None,) * 5
    return task.worker, task.name, task.image, *size, 1 if task.painted else None, *box


def _path(outline: Outline) -> list[tuple[int, Array]]:
    """The rings as one path, so that a program that ignores `hole` still fills the right area."""
    path = [(0, outline.points)]
    for number, hole in enumerate(outline.holes, 1):
        against = hole[::-1] if _turning(hole) * _turning(outline.points) > 0 else hole
        path += [(0, outline.points[:1]), (number, against), (number, against[:1])]
    return path


def _turning(ring: Array) -> float:
    x, y = ring.T
    return float(y @ np.roll(x, 1) - x @ np.roll(y, 1))
