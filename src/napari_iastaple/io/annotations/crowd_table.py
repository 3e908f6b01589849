"""The crowd table, with one vertex a row: reading it and writing it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.composition import composed
from napari_iastaple.io.annotations.label_names import meaning
from napari_iastaple.io.annotations.planes import FLATTENED, in_volume
from napari_iastaple.io.annotations.reading import (
    BAD_VERTEX,
    OTHER_LABEL,
    TOO_FEW_POINTS,
    Reading,
    canvas_of,
    is_usable,
    pixels_of,
    platform_ids,
    without_closing_vertex,
)
from napari_iastaple.io.annotations.tiles import is_box
from napari_iastaple.io.names import frame_reference
from napari_iastaple.io.tables import OVERFLOW, Sheet, missing, read_numbers, texts, write_table
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import PLATFORM_IDS, Crowd, Outline, Task, Tile
from napari_iastaple.model.parameters import JOB_TARGETS

_TILE_BOX = ("tile_x", "tile_y", "tile_width", "tile_height")
_CANVAS = ("image_width", "image_height")
_NAMES = ("worker", "task", "image", "frame", "tile", "draft")
_USUAL = ("worker", "task", "polygon", "x", "y")
_PICTURE = ("image", *_CANVAS, "image_depth")
_FLAGS = ("incomplete", "complete", "draft")
_SECONDS, _TARGET = "task_seconds", "job_target"
_OF_JOB = (*PLATFORM_IDS, _SECONDS, _TARGET)
_ABOUT = ("worker", "task", *_PICTURE, "tile", *_TILE_BOX, *_FLAGS, *_OF_JOB)
"""The columns that are the same for all rows of a task."""
_FURTHER = ("z", "object", *_PICTURE, "painted", "tile", *_TILE_BOX, "label", "ignored", *_FLAGS)
_COLUMNS = dict.fromkeys((*_USUAL, *_FURTHER, *_OF_JOB, "frame", "hole"), ()) | {
    "worker": ("workerid", "workername", "annotator", "rater", "user", "username"),
    "task": ("taskid", "taskname"),
    "polygon": ("polygonid", "outline", "outlineid", "cell", "cellid", "roi"),
    "image": ("imagename", "imagefile"),
    "vertex": ("vertexindex",),
    "z": ("slice",),
}
"""Each column, with the other names that it may have."""
_DECIMALS = 6
# An edge this many times a polygon's usual one may be the way from one outline to another.
_JUMP = 8


def lacking_columns(headings: list[str]) -> list[str]:
    """The columns that a header would need to be that of a crowd table."""
    return missing(headings, _COLUMNS, ("worker", "polygon", "x", "y"))


class _Rows:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.frame = frame = sheet.read(sheet.find(_COLUMNS), numeric=("x", "y", "vertex"))
        self.numbers = self.frame.index.to_numpy()
        self.points = read_numbers(sheet, self.frame, ("x", "y"))
        blank = np.zeros(len(self.frame), np.int32), [""]
        self._texts = cache(lambda name: texts(frame[name]) if name in frame else blank)

    def codes(self, name: str) -> Array:
        """Equal for equal texts, and 0 for a blank cell."""
        return self._texts(name)[0]

    def distinct(self, name: str) -> list[str]:
        return self._texts(name)[1]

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
    polygon_of = _by_label(rows, _groups(task_of, rows.codes("polygon"), rows.codes("z")))
    order = _in_drawing_order(rows, np.flatnonzero(in_polygon), polygon_of)
    firsts, polygons = _outlines(rows, order, polygon_of[order], usable, reading)
    if not rows.codes("task").any():
        _refuse_joined_polygons(rows, firsts, polygons)
    if rows.codes("z").any():
        polygons = _on_slices(rows, firsts, polygons, reading)
    unread = in_polygon & ~usable
    unread[unread] = ~np.isin(polygon_of[unread], polygon_of[firsts])
    incomplete = set(task_of[unread | rows.flags("incomplete")].tolist())
    is_draft, complete = rows.flags("draft"), rows.flags("complete")
    is_painted, ignored = painted[firsts].tolist(), rows.flags("ignored")[firsts].tolist()
    members: dict[int, list[int]] = {task: [] for task in task_of[empty_mask].tolist()}
    for index, owner in enumerate(task_of[firsts].tolist()):
        members.setdefault(owner, []).append(index)

    kept = np.flatnonzero(~stray)
    heads = kept[~pd.Series(task_of[kept]).duplicated().to_numpy()]
    boxes, canvases = (rows.whole_numbers(names, heads) for names in (_TILE_BOX, _CANVAS))
    depths = rows.whole_numbers(("image_depth",), heads)[:, 0]
    objects = rows.codes("object")[firsts].tolist()
    numbered = [text.isdecimal() and text != "0" for text in rows.distinct("object")]
    if any(numbered):
        _refuse_object_zero(rows, np.array(firsts, int)[~painted[firsts]], task_of)
    object_of = {
        polygon: number
        for polygon, number, traces in zip(polygons, objects, is_painted, strict=True)
        if numbered[number] and not traces
    }
    plain = not object_of and {*map(meaning, rows.distinct("label"))} <= {"class", "instance"}
    given_ids = [name for name in PLATFORM_IDS if name in rows.frame]
    for row, box, canvas, depth in zip(heads.tolist(), boxes, canvases, depths, strict=True):
        if (drawn := members.get(task_of[row])) is not None:
            image, tile = _picture(rows, row, box)
            worker, name = rows.text("worker", row), rows.text("task", row)
            votes = [(polygons[i], is_painted[i], objects[i]) for i in drawn if not ignored[i]]
            plane = canvas_of(*canvas)
            unseen = [polygons[i] for i in drawn if ignored[i]]
            outlines: Sequence[Outline] = _as_drawn(votes, sheet.source)
            if not plain and all(o.runs is None or o.runs.shape[1] == 3 for o in outlines):
                outlines, aside = composed(outlines, object_of, sheet.source, reading.label)
                unseen += aside if reading.stack == "Z" else [replace(o, z=None) for o in aside]
            task = Task(
                worker,
                name,
                tuple(outlines),
                tile,
                image,
                painted=all(traces for _, traces, _ in votes),
                canvas=(int(depth), *plane) if plane and 1 < depth < limits.COORDINATE else plane,
                source=sheet.source,
                ignored=pixels_of(unseen, sheet.source),
                incomplete=task_of[row] in incomplete,
                complete=bool(complete[row]) if rows.codes("complete")[row] else None,
                ids=platform_ids(**{name: rows.text(name, row) for name in given_ids}),
                seconds=_seconds(rows.text(_SECONDS, row)),
                target=JOB_TARGETS.get(rows.text(_TARGET, row)),
            )
            (reading.drafts if is_draft[row] else reading.tasks).append(task)


def _seconds(text: str) -> float | None:
    seconds = float(pd.to_numeric(text.replace(",", "."), errors="coerce")) if text else 0
    return seconds if 0 < seconds < np.inf else None


def _on_slices(
    rows: _Rows, firsts: list[int], polygons: list[Outline], reading: Reading
) -> list[Outline]:
    slices = rows.whole_numbers(("z",), np.array(firsts, int))[:, 0]
    whole = (slices >= 0) & (slices < limits.COORDINATE) & (slices == np.rint(slices))
    for row in np.array(firsts, int)[~whole & (rows.codes("z")[firsts] > 0)]:
        raise InputError(
            f"{rows.sheet.source}, row {rows.numbers[row]}: z must be the number of a slice, "
            f"counted from 0, not {rows.text('z', row)}."
        )
    if reading.images and not reading.stack and len(set(slices[whole])) > 1:
        reading.repair("", FLATTENED)
    pairs = zip(polygons, slices.tolist(), whole, strict=True)
    return [replace(outline, z=int(z)) if given else outline for outline, z, given in pairs]


def _as_drawn(polygons: list[tuple[Outline, bool, int]], source: str) -> tuple[Outline, ...]:
    """Each polygon as it is, or as pixels if it only traces what was painted.

    Painted ones that share an object's number, other than 0, are the parts of one instance.
    """
    outlines: list[Outline] = []
    objects: dict[int, list[Outline]] = {}
    for (painted, number), group in groupby(polygons, key=itemgetter(1, 2)):
        alike = [outline for outline, _, _ in group]
        if painted and number:
            objects.setdefault(number, []).extend(alike)
        else:
            outlines += _pixels(alike, source) if painted else alike
    for traced in objects.values():
        if sections := _pixels(traced, source):
            runs = np.concatenate([each.runs for each in sections if each.runs is not None])
            outlines.append(replace(sections[0], runs=runs[np.lexsort(runs.T[::-1])]))
    return tuple(outlines)


def _pixels(polygons: list[Outline], source: str) -> tuple[Outline, ...]:
    if not polygons:
        return ()
    from napari_iastaple.geometry.outlines import as_painted  # Loads numba.

    width, height = np.concatenate([each.points for each in polygons]).max(axis=0).clip(1)
    limits.check_pixels(int(height), int(width), f"A mask in {source}")
    if len({each.z is None for each in polygons}) > 1:
        raise InputError(f"A mask in {source} has a z on some of its rows, and none on others.")
    return tuple(map(in_volume, as_painted(polygons)))


def _groups(*columns: Array) -> Array:
    """A number for each combination of values, in order of first appearance."""
    groups = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.any():
            groups = pd.factorize(groups * (int(column.max()) + 1) + column)[0]
    return groups


def _by_label(rows: _Rows, polygon_of: Array) -> Array:
    """Cell 1 and nucleus 1 are two polygons. A label may be given on the first row only."""
    if len(rows.distinct("label")) <= 2:
        return polygon_of
    labels = pd.Series(rows.codes("label")).where(rows.codes("label") > 0)
    part_of = _groups(polygon_of, labels.groupby(polygon_of).ffill().fillna(0).to_numpy(np.int64))
    # A label that differs on a row or two is a slip.
    slipped = np.isin(polygon_of, polygon_of[np.bincount(part_of)[part_of] < 3])
    return _groups(polygon_of, np.where(slipped, 0, part_of + 1))


def _in_drawing_order(rows: _Rows, chosen: Array, polygon_of: Array) -> Array:
    if "vertex" in rows.frame:
        vertex = read_numbers(rows.sheet, rows.frame, ("vertex",), whole=True)[chosen, 0]
        keys = pd.DataFrame({"polygon": polygon_of[chosen], "vertex": vertex}, index=chosen)
        again = keys[keys.duplicated() & keys["vertex"].notna()]["polygon"]
        # One repeated vertex only closes the ring.
        recurring = again.index[again.duplicated()].to_numpy()
        chosen = chosen[np.argsort(vertex, kind="stable")]
    else:
        starts = np.flatnonzero(np.diff(polygon_of[chosen], prepend=-1))
        whole = chosen[starts[np.diff(starts, append=len(chosen)) >= 3]]
        recurring = whole[pd.Series(polygon_of[whole]).duplicated().to_numpy()]
    # Within a task, the odd polygon may come in two pieces.
    if len(recurring) > (2 if rows.codes("task").any() else 0):
        raise _shared_number(rows, recurring[0])
    return chosen[np.argsort(polygon_of[chosen], kind="stable")]


def _refuse_joined_polygons(rows: _Rows, firsts: list[int], polygons: list[Outline]) -> None:
    """In a sorted table, outlines that share a number follow each other without a break."""
    import shapely

    def is_joined(ring: Array) -> bool:
        edges = np.hypot(*(ring - np.roll(ring, 1, axis=0)).T)
        return (edges > _JUMP * np.median(edges)).sum() > 1 and not shapely.LinearRing(
            ring
        ).is_simple

    painted = rows.flags("painted")
    sample = list(zip(firsts, polygons, strict=True))[:: len(firsts) // 200 + 1]
    joined = [row for row, o in sample if not (painted[row] or o.holes) and is_joined(o.points)]
    if len(joined) > max(2, len(sample) / 4):
        raise _shared_number(rows, joined[0])


def _shared_number(rows: _Rows, row: int) -> InputError:
    advice = "" if rows.codes("task").any() else "Add a column `task` that tells them apart, or "
    return InputError(
        f"{rows.sheet.source}, row {rows.numbers[row]}: several outlines of "
        f"{rows.text('worker', row)} share the polygon number {rows.text('polygon', row)}. "
        + f"{advice}give each outline its own number, and keep its rows together.".capitalize()
    )


def _outlines(
    rows: _Rows, order: Array, polygon_of: Array, usable: Array, reading: Reading
) -> tuple[list[int], list[Outline]]:
    """The polygons' first rows, and the polygons. Only unusual ones are looked at one by one."""
    if not len(order):
        return [], []
    points, usable, holes = rows.points[order], usable[order], rows.flags("hole")[order]
    starts = np.flatnonzero(np.diff(polygon_of, prepend=-1))
    ends = np.append(starts[1:], len(order))
    labelled = "label" in rows.frame
    classes, labels = rows.distinct("label"), rows.codes("label")[order[starts]]
    wanted = np.array([not labelled or reading.wants([text]) for text in classes])[labels]
    wanted |= np.array([meaning(text) in ("background", "ignore") for text in classes])[labels]
    wanted |= rows.flags("ignored")[order[starts]]
    ordinary = wanted & (ends - starts >= 3) & (points[starts] != points[ends - 1]).any(axis=1)
    ordinary &= np.logical_and.reduceat(usable & ~holes, starts)
    firsts, found = [], []
    columns = (order[starts], starts, ends, ordinary, wanted, labels)
    polygons = zip(*(column.tolist() for column in columns), strict=True)
    for row, start, end, is_ordinary, is_wanted, label in polygons:
        if is_ordinary:
            firsts.append(row)
            found.append(Outline(points[start:end], (), None, classes[label]))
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
        kept = tuple(ring for ring in rings if len(ring) >= 3)
        firsts.append(row)
        found.append(Outline(outer, kept, class_name=classes[label]))
    return firsts, found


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


def _refuse_object_zero(rows: _Rows, firsts: Array, task_of: Array) -> None:
    """Some programs count objects from 0, and others write 0 for a polygon that is in none."""
    zeros = firsts[np.array(rows.distinct("object"))[rows.codes("object")[firsts]] == "0"]
    for row in zeros[pd.Series(task_of[zeros]).duplicated().to_numpy()]:
        raise InputError(
            f"{rows.sheet.source}, row {rows.numbers[row]}: several polygons have the object 0. "
            "If they are the parts of one object, give it another number. If each is an object "
            "by itself, leave those cells blank."
        )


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


def write_crowd(crowd: Crowd, path: str | Path) -> None:
    """Write the table. Columns beyond the usual five appear only where they are needed."""
    write_table(crowd_frame(crowd), path)


def crowd_frame(crowd: Crowd) -> pd.DataFrame:
    """One vertex a row. An empty mask, which is an answer too, has one row with no vertex."""
    tasks = [task for task in (*crowd.tasks, *crowd.drafts) if task.outlines or task.painted]
    drafts = set(crowd.drafts)
    rings, keys, classes = [np.empty((0, 2))], [(0,) * 8], {"": 0}
    for index, task in enumerate(tasks):
        polygons = _polygons(task)
        if not polygons:
            rings.append(np.full((1, 2), np.nan))
            keys.append((index, 0, 0, 1, 0, 0, -1, 0))
        for number, (outline, painted, ignored, whole) in enumerate(polygons, 1):
            label = classes.setdefault(outline.class_name, len(classes))
            for hole, ring in _path(outline):
                rings.append(ring)
                z = -1 if outline.z is None else outline.z
                keys.append((index, number, hole, painted, ignored, label, z, whole))
    sizes = [len(ring) for ring in rings]
    task_of, polygon, hole_of, painted_of, ignored_of, label_of, z_of, object_of = np.repeat(
        keys, sizes, axis=0
    ).T
    x, y = np.concatenate(rings).round(_DECIMALS).T

    def blank_at_zero(values: Array) -> pd.arrays.IntegerArray:
        return pd.arrays.IntegerArray(values, values == 0)

    described = [_describe(task, draft=task in drafts) for task in tasks]
    about = pd.DataFrame(described, columns=list(_ABOUT), dtype=object)
    columns = {name: about[name].astype("category").array.take(task_of) for name in _ABOUT}
    columns |= {"polygon": blank_at_zero(polygon), "x": x, "y": y}
    columns |= {"painted": blank_at_zero(painted_of), "ignored": blank_at_zero(ignored_of)}
    # QuPath puts all that is drawn on a still on slice 0.
    flat = z_of.max(initial=0) == 0 and not (object_of * painted_of).any()
    columns |= {
        "z": pd.arrays.IntegerArray(z_of, (z_of < 0) | flat),
        "object": blank_at_zero(object_of),
    }
    columns["label"] = pd.Categorical.from_codes(label_of - 1, pd.Index(list(classes)[1:]))
    frame = pd.DataFrame(columns)
    needed = [name for name in (*_FURTHER, *_OF_JOB) if frame[name].notna().any()]
    frame = frame[[*_USUAL, *needed]]
    return frame.assign(hole=hole_of) if hole_of.any() else frame


def _polygons(task: Task) -> list[tuple[Outline, bool, bool, int]]:
    """Each polygon, whether it traces paint or what is ignored, and the object that it is of."""
    if task.ignored is None and all(outline.runs is None for outline in task.outlines):
        return [(outline, task.painted, False, 0) for outline in task.outlines]
    from napari_iastaple.geometry.trace import as_polygons  # Loads numba.

    unseen = [] if task.ignored is None else as_polygons([Outline(runs=task.ignored)])
    traced = [as_polygons([outline]) for outline in task.outlines]
    in_parts = any(len(polygons) > 1 for polygons in traced)
    votes = []
    for number, (outline, polygons) in enumerate(zip(task.outlines, traced, strict=True), 1):
        pixels = task.painted or outline.runs is not None
        # Polygons in parts are held as pixels, but must not come back as a mask or a volume.
        flat = outline.runs is not None and outline.runs.shape[1] == 3
        drawn = flat and not task.painted and (len(polygons) > 1 or outline.z is not None)
        for polygon in polygons:
            numbered = pixels and (in_parts or polygon.z is not None)
            votes.append((polygon, pixels and not drawn, False, number * numbered))
    return votes + [(polygon, True, True, 0) for polygon in unseen]


def _describe(task: Task, *, draft: bool) -> tuple[object, ...]:
    sized = task.canvas is not None and (task.image is not None or task.painted)
    size = (*task.canvas[::-1], None)[:3] if task.canvas and sized else (None,) * 3
    tile = task.tile
    box = (tile.name, tile.x, tile.y, tile.width, tile.height) if tile else (None,) * 5
    ids = map(dict(task.ids).get, PLATFORM_IDS)
    complete = None if task.complete is None else int(task.complete)
    flags = int(task.incomplete) or None, complete, int(draft) or None
    return task.worker, task.name, task.image, *size, *box, *flags, *ids, task.seconds, task.target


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
