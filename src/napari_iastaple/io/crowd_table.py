"""The crowd table, with one vertex a row: reading it and writing it."""

from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.errors import InputError
from napari_iastaple.io.names import frame_reference
from napari_iastaple.io.reading import (
    BAD_VERTEX,
    OTHER_LABEL,
    TOO_FEW_POINTS,
    Reading,
    canvas_of,
    is_usable,
    without_closing_vertex,
)
from napari_iastaple.io.tables import OVERFLOW, Sheet, missing, read_numbers, texts, write_table
from napari_iastaple.io.tiles import is_box

_COLUMNS = {
    "worker": ("workerid", "workername", "annotator", "rater", "user", "username"),
    "task": ("taskid", "taskname"),
    "polygon": ("polygonid", "outline", "outlineid", "cell", "cellid", "roi"),
    "image": ("imagename", "imagefile"),
    "vertex": ("vertexindex",),
    **dict.fromkeys(("frame", "label", "hole", "painted", "image_width", "image_height"), ()),
    **dict.fromkeys(("tile", "tile_x", "tile_y", "tile_width", "tile_height", "x", "y"), ()),
}
_TILE_BOX = ("tile_x", "tile_y", "tile_width", "tile_height")
_CANVAS = ("image_width", "image_height")
_NAMES = ("worker", "task", "image", "frame", "tile")


def lacking_columns(headings: list[str]) -> list[str]:
    """The columns that a header would need to be that of a crowd table."""
    return missing(headings, _COLUMNS, ("worker", "polygon", "x", "y"))


class _Rows:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.frame = sheet.read(sheet.find(_COLUMNS), numeric=("x", "y", "vertex"))
        self.numbers = self.frame.index.to_numpy()
        self.points = read_numbers(sheet, self.frame, ("x", "y"))
        blank = np.zeros(len(self.frame), np.int32), [""]
        self._texts = {
            name: texts(self.frame[name]) if name in self.frame else blank
            for name in (*_NAMES, "polygon", "hole", "painted", "label", OVERFLOW)
        }

    def codes(self, name: str) -> Array:
        """Equal for equal texts, and 0 for a blank cell."""
        return self._texts[name][0]

    def distinct(self, name: str) -> list[str]:
        return self._texts[name][1]

    def text(self, name: str, row: int) -> str:
        return self.distinct(name)[self.codes(name)[row]]

    def flags(self, name: str) -> Array:
        no = ("", "0", "0,0", "false", "no")
        return np.array([text.casefold() not in no for text in self.distinct(name)])[
            self.codes(name)
        ]

    def whole_numbers(self, names: tuple[str, ...], rows: Array) -> Array:
        if not set(names) <= set(self.frame):
            return np.full((len(rows), len(names)), np.nan)
        return read_numbers(self.sheet, self.frame.iloc[rows], names, whole=True)


def read_crowd_table(sheet: Sheet, reading: Reading) -> None:
    rows = _Rows(sheet)
    _refuse_shifted_cells(rows)
    usable = is_usable(rows.points)
    named = rows.codes("worker") > 0
    in_polygon = named & (rows.codes("polygon") > 0) & (rows.codes(OVERFLOW) == 0)
    if "task" in rows.frame and rows.codes("task").any():
        in_polygon &= rows.codes("task") > 0
    painted = rows.flags("painted")
    empty_mask = named & painted & (rows.codes("polygon") == 0) & ~usable
    stray = ~in_polygon & ~empty_mask
    _refuse_ditto_rows(rows, stray & usable)
    for row in np.flatnonzero(stray).tolist():
        if rows.codes(OVERFLOW)[row]:
            reading.drop(f"row {rows.numbers[row]}", "the row has more cells than the header")
        else:
            reading.drop(f"row {rows.numbers[row]}", "the row lacks a worker, task or polygon")

    task_of = _groups(*(rows.codes(name) for name in _NAMES))
    polygon_of = _groups(task_of, rows.codes("polygon"))
    order = _in_drawing_order(rows, np.flatnonzero(in_polygon), polygon_of)
    outlines: dict[int, list[Outline]] = {task: [] for task in task_of[empty_mask].tolist()}
    for row, outline in _outlines(rows, order, polygon_of[order], usable, reading):
        outlines.setdefault(task_of[row], []).append(outline)

    kept = np.flatnonzero(~stray)
    heads = kept[~pd.Series(task_of[kept]).duplicated().to_numpy()]
    boxes, canvases = (rows.whole_numbers(names, heads) for names in (_TILE_BOX, _CANVAS))
    for row, box, canvas in zip(heads.tolist(), boxes, canvases, strict=True):
        if (drawn := outlines.get(task_of[row])) is not None:
            image, tile = _picture(rows, row, box)
            worker, name = rows.text("worker", row), rows.text("task", row)
            size = canvas_of(*canvas)
            reading.tasks.append(
                Task(
                    worker, name, tuple(drawn), tile, image, bool(painted[row]), size, sheet.source
                )
            )


def _groups(*columns: Array) -> Array:
    """A number for each combination of values, in order of first appearance."""
    groups = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.any():
            groups = pd.factorize(groups * (int(column.max()) + 1) + column)[0]
    return groups


def _in_drawing_order(rows: _Rows, chosen: Array, polygon_of: Array) -> Array:
    if "vertex" in rows.frame:
        vertex = read_numbers(rows.sheet, rows.frame, ("vertex",), whole=True)[chosen, 0]
        chosen = chosen[np.argsort(vertex, kind="stable")]
    return chosen[np.argsort(polygon_of[chosen], kind="stable")]


def _outlines(
    rows: _Rows, order: Array, polygon_of: Array, usable: Array, reading: Reading
) -> list[tuple[int, Outline]]:
    """Each polygon with its first row. Only the unusual ones are looked at one by one."""
    if not len(order):
        return []
    points, usable, holes = rows.points[order], usable[order], rows.flags("hole")[order]
    starts = np.flatnonzero(np.diff(polygon_of, prepend=-1))
    ends = np.append(starts[1:], len(order))
    labelled = "label" in rows.frame
    wanted = np.array([not labelled or reading.wants([text]) for text in rows.distinct("label")])
    wanted = wanted[rows.codes("label")[order[starts]]]
    ordinary = wanted & (ends - starts >= 3) & (points[starts] != points[ends - 1]).any(axis=1)
    ordinary &= np.logical_and.reduceat(usable & ~holes, starts)
    found = []
    columns = (order[starts], starts, ends, ordinary, wanted)
    for row, start, end, is_ordinary, is_wanted in zip(*(c.tolist() for c in columns), strict=True):
        if is_ordinary:
            found.append((row, Outline(points[start:end])))
            continue
        good = start + np.flatnonzero(usable[start:end])
        outer = without_closing_vertex(points[good[~holes[good]]])
        if not is_wanted or len(outer) < 3:
            reading.drop(f"row {rows.numbers[row]}", TOO_FEW_POINTS if is_wanted else OTHER_LABEL)
            continue
        for bad in order[start:end][~usable[start:end]]:
            reading.repair(f"row {rows.numbers[bad]}", BAD_VERTEX)
        inner = good[holes[good]]
        breaks = np.flatnonzero(np.diff(rows.codes("hole")[order[inner]])) + 1
        rings = (without_closing_vertex(ring) for ring in np.split(points[inner], breaks))
        found.append((row, Outline(outer, tuple(ring for ring in rings if len(ring) >= 3))))
    return found


def _picture(rows: _Rows, row: int, box: Array) -> tuple[str | None, Tile | None]:
    image, frame, tile = (rows.text(name, row) or None for name in ("image", "frame", "tile"))
    place = f"{rows.sheet.source}, row {rows.numbers[row]}"
    if frame is not None:
        if not frame.isdecimal() or len(frame) > 9:
            raise InputError(f"{place}: the frame must be a whole number from 0, not {frame}.")
        image = frame_reference(image, int(frame))
    if np.isnan(box).all():
        # Without its box, a tile is a picture that the manifest has yet to place.
        return tile or image, None
    if not is_box(box):
        raise InputError(f"{place}: the tile's box needs four whole numbers of pixels.")
    x, y, width, height = box.astype(int).tolist()
    return image, Tile(tile or "", x, y, width, height, image)


def _refuse_shifted_cells(rows: _Rows) -> None:
    long = rows.numbers[rows.codes(OVERFLOW) > 0]
    if len(long) > max(2, len(rows.numbers) / 10):
        raise InputError(
            f"{rows.sheet.source}, row {long[0]}: this and {len(long) - 1} more rows have more "
            "cells than the header. Decimal commas need semicolons between the columns."
        )


def _refuse_ditto_rows(rows: _Rows, unnamed: Array) -> None:
    if unnamed.sum() > max(1, len(unnamed) / 2):
        raise InputError(
            f"{rows.sheet.source}, row {rows.numbers[unnamed][0]}: most rows lack a worker, task "
            "or polygon. Fill in these cells on every row."
        )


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
