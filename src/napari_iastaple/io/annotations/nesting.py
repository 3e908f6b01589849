"""Telling the region that was annotated, which is drawn round many outlines, from an object.

It is a region only if it is an upright box, or its file says so. A tumour with foci is an object.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from napari_iastaple.geometry.runs import encode, moved_outline
from napari_iastaple.io.annotations.reading import describe_task
from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.crowd import Note, Outline, Task, Tile, class_key

IS_REGION = "a box or a named region round many outlines is what was annotated, and no object"
NO_REGION = "an outline lies round several others, and is taken as an object all the same"
INCOMPLETE = "a shape could not be read, so the task casts no vote away from its other outlines"

_RIM = 2
# A cell may have two nuclei.
_MANY = 3
# The whole name must say so, since "adipose tissue" and "necrotic area" are classes.
_REGION_NAME = re.compile(
    r"(?:(?:roi|region|area|tissue|field|annotat(?:ed|ion))s?|of(?:interest|view)|[\W\d_])+"
)
# The same object outlined again does not lie inside the first outline.
_LARGEST_SHARE = 0.4
# Only this many of the largest outlines are tried, which keeps the work linear.
_TRIED = 100
# A bounding box misses its outline by at most this share of its size on each side.
_SNUG = 0.15


def names_region(name: str) -> bool:
    return any(map(str.isalpha, name)) and bool(_REGION_NAME.fullmatch(class_key(name)))


def with_regions_named(outlines: Sequence[Outline], said: Collection[Outline]) -> list[Outline]:
    """Those that a file has `said` to be regions get that as their class, if they hold many."""
    holders = _holders(outlines) if said else {}
    return [
        replace(each, class_name="region") if index in holders and each in said else each
        for index, each in enumerate(outlines)
    ]


def settled(task: Task, shape: Shape, notes: list[Note]) -> Task:
    """The task with only its objects, and with no say on what its worker did not annotate."""
    task = _within_regions(_without_bounding_boxes(task, notes), shape, notes)
    if not task.incomplete or not task.outlines:
        return task
    # A thin rim shows the edge of the outlines that are left.
    notes.append(Note("repaired", task.source, describe_task(task), INCOMPLETE))
    return bounded(replace(task, incomplete=False), task.outlines, shape, _RIM)


def _within_regions(task: Task, shape: Shape, notes: list[Note]) -> Task:
    """The task less its regions. It then has no say on what lies beyond them and its outlines."""
    holds = _holders(task.outlines)
    regions = _regions(task.outlines, holds)
    for index in sorted(regions | holds.keys()):
        place = f"{describe_task(task)}, polygon {index + 1}"
        notes.append(Note("kept", task.source, place, IS_REGION if index in regions else NO_REGION))
    if not regions:
        return task
    outlines = tuple(each for index, each in enumerate(task.outlines) if index not in regions)
    # In a tissue with boxes in it, the boxes were annotated.
    innermost = [task.outlines[i] for i in regions if regions.isdisjoint(holds.get(i, ()))]
    return bounded(replace(task, outlines=outlines), [*innermost, *outlines], shape)


def _without_bounding_boxes(task: Task, notes: list[Note]) -> Task:
    """The task less each box round one outline, such as the prompt for an assisted tool."""
    boxed = [_is_box(each) for each in task.outlines]
    if all(boxed) or not any(boxed):
        return task
    others = np.array([o.bounds for o, box in zip(task.outlines, boxed, strict=True) if not box])
    kept = []
    for index, (outline, box) in enumerate(zip(task.outlines, boxed, strict=True)):
        low, high = outline.bounds
        if box and (np.abs(others - [low, high]) <= _SNUG * (high - low)).all(axis=(1, 2)).any():
            place = f"{describe_task(task)}, polygon {index + 1}"
            notes.append(Note("dropped", task.source, place, "the box only frames another outline"))
        else:
            kept.append(outline)
    return replace(task, outlines=tuple(kept))


def find_regions(outlines: Sequence[Outline]) -> set[int]:
    """The indices of those outlines of one task that are regions."""
    return _regions(outlines, _holders(outlines))


def _regions(outlines: Sequence[Outline], holds: dict[int, set[int]]) -> set[int]:
    boxes = {index for index in holds if _is_box(outlines[index])}
    regions = set(boxes)
    for index, held in holds.items():
        name = outlines[index].class_name
        # A name that the objects have too, such as "ROI", says nothing.
        if names_region(name) and any(outlines[each].class_name != name for each in held):
            regions.add(index)
    if boxes:
        # A box like the others, in which little or nothing was found.
        smallest = min(_box_area(outlines[index]) for index in boxes)
        regions |= {
            index
            for index, each in enumerate(outlines)
            if _is_box(each) and _box_area(each) >= smallest / 2
        }
    return regions


def _holders(outlines: Sequence[Outline]) -> dict[int, set[int]]:
    """For each polygon that lies round many much smaller outlines, those with a centre inside."""
    if len(outlines) <= _MANY or all(each.runs is not None for each in outlines):
        return {}
    corners = [each.points if each.runs is None else np.array(each.bounds) for each in outlines]
    starts, points = np.cumsum([0, *map(len, corners[:-1])]), np.concatenate(corners)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    centres, areas = (low + high) / 2, (high - low).prod(axis=1)
    tried = np.argsort(areas, kind="stable")[-_TRIED:]
    near = ((low[tried, None] < centres) & (centres < high[tried, None])).all(axis=2)
    near &= (areas > 0) & (areas <= _LARGEST_SHARE * areas[tried, None])
    full = near.sum(axis=1) >= _MANY
    holds = {}
    for index, row in zip(tried[full].tolist(), near[full], strict=True):
        others = np.flatnonzero(row)
        held = set(others[_encloses(outlines[index], centres[others])].tolist())
        if len(held) >= _MANY:
            holds[index] = held
    return holds


def _encloses(outline: Outline, points: Array) -> Array:
    """A scribble that loops over itself encloses nothing."""
    import shapely

    if outline.runs is None and len(outline.points) > 2:
        polygon = shapely.Polygon(outline.points, outline.holes)
        # A freehand outline often crosses itself a little where it closes.
        if polygon.is_valid or np.isclose(polygon.area, shapely.make_valid(polygon).area, 0.05):
            return np.asarray(shapely.contains_xy(polygon, *points.T))
    return np.zeros(len(points), np.bool_)


def _is_box(outline: Outline) -> bool:
    """Whether it is an upright rectangle, which no hand draws by chance."""
    if len(outline.points) != 4:
        return False
    corners = outline.points.tolist()
    sides = pairwise([*corners, corners[0]])
    return all(min(abs(x - u), abs(y - v)) < 1e-6 for (x, y), (u, v) in sides)


def _box_area(outline: Outline) -> float:
    return float(np.ptp(outline.points, axis=0).prod())


def bounded(task: Task, seen: Sequence[Outline], shape: Shape, rim: int = 0) -> Task:
    """The task with no say beyond what was `seen`, and a rim round that."""
    from napari_iastaple.geometry.outlines import paint_outlines

    bounds = np.array([each.bounds for each in seen])
    low, high = np.floor(bounds[:, 0].min(axis=0)) - rim, np.ceil(bounds[:, 1].max(axis=0)) + rim
    if tile := task.tile:
        low, high = np.array([(tile.x, tile.y), (tile.x + tile.width, tile.y + tile.height)])
    (left, top), (right, bottom) = np.clip([low, high], 0, shape[::-1]).astype(int).tolist()
    if right <= left or bottom <= top:
        return task
    moved = [moved_outline(each, (1, 1), (-left, -top)) for each in seen]
    window = bottom - top, right - left
    unseen = paint_outlines(moved, window) == 0
    if rim:
        from scipy.ndimage import minimum_filter

        unseen = minimum_filter(unseen, 2 * rim + 1)
    if task.ignored is not None:
        before = moved_outline(Outline(runs=task.ignored), (1, 1), (-left, -top))
        unseen |= paint_outlines([before], window) != 0
    return replace(
        task,
        tile=tile or Tile("region", left, top, right - left, bottom - top),
        ignored=encode(unseen)[0] + np.array([top, left, left], np.int32) if unseen.any() else None,
    )
