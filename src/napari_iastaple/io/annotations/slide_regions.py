"""The regions of a slide that were annotated, and the part of each task that lies in each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_iastaple.geometry.runs import moved_outline
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.nesting import bounded, find_regions
from napari_iastaple.io.annotations.reading import describe_task
from napari_iastaple.io.images.sources import Slide, SlideRegion
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Note, Outline, Task
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.slide import OnSlide, on_slide_of

MARGIN = 64
"""Pixels round what was annotated, so that the models see past a cell at its edge."""
_OUTWARDS = MARGIN * np.array([-1, -1, 1, 1])
_PIXELS_FOR_AN_ID = 10
"""No cells are so small that a region has more than one for so many of its pixels."""
_BEYOND = "it lies outside the regions of the slide that this job holds"


def annotated_regions(
    slide: Slide, tasks: Sequence[Task], kept: Sequence[ImageSource] = ()
) -> list[SlideRegion]:
    """The boxes round the tiles and outlines, from the top down. Those that overlap are joined.

    A region that is `kept` stays as it is, unless further annotations make it grow.
    """
    size = np.tile(slide.shape[::-1], 2)
    boxes = boxes_beyond(slide, tasks, kept)
    grown = (_whole_pixels(boxes) + _OUTWARDS).clip(0, size)
    joined = _joined(np.vstack([grown, *map(_box, kept)]).astype(int))
    regions, taken = [], 0
    for left, top, right, bottom in joined[np.lexsort(joined.T[:2])].tolist():
        height, width = bottom - top, right - left
        limits.check_pixels(
            height,
            width,
            f"The annotated region of {slide.name} at x = {left}, y = {top}",
            advice="Boxes, tiles and outlines that nearly touch are one region. Leave out any that "
            "goes round the whole tissue, or fuse the annotations in parts.",
        )
        # With a power of ten, an id on the slide ends in the id that the dock shows.
        room = 10 ** len(str(height * width // _PIXELS_FOR_AN_ID))
        offset = -(-taken // room) * room
        taken = offset + room
        place = OnSlide(slide.name, slide.shape, left, top, offset)
        regions.append(slide.region(place, (height, width)))
    return regions


def boxes_beyond(slide: Slide, tasks: Sequence[Task], regions: Sequence[ImageSource]) -> Array:
    """The boxes of those tiles and outlines on the slide that no region holds whole."""
    size = np.tile(slide.shape[::-1], 2)
    boxes = np.vstack([np.empty((0, 4)), *map(_boxes, tasks)]).clip(0, size)
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    for box in map(_box, regions):
        boxes = boxes[~((boxes[:, :2] >= box[:2]) & (boxes[:, 2:] <= box[2:])).all(axis=1)]
    return boxes


def annotated_pixels(tasks: Sequence[Task], shape: Shape) -> Mask:
    """On a region: the tasks' boxes and tiles, and the extent of each cluster of other outlines."""
    from napari_iastaple.geometry.outlines import paint_outlines

    found = np.zeros(shape, np.bool_)
    loose = np.vstack([np.empty((0, 4)), *(_boxes(task) for task in tasks if not task.tile)])
    for box in _joined(_whole_pixels(loose) + _OUTWARDS) - _OUTWARDS:
        found[_window(box)] = True
    for task in tasks:
        if task.tile:
            rows, columns = window = _window(_boxes(task)[-1])
            seen, corner = found[window], (-columns.start, -rows.start)
            if task.ignored is None:
                seen[:] = True
            elif seen.size:
                ignored = moved_outline(Outline(runs=task.ignored), (1, 1), corner)
                seen |= paint_outlines([ignored], seen.shape) == 0
    return found


def cut_tasks(
    tasks: Sequence[Task], regions: Sequence[ImageSource], notes: list[Note]
) -> list[Task]:
    """Each task of a slide on each region that its worker saw, in that region's coordinates."""
    places, parts = np.array([_box(region) for region in regions]), []
    for task in tasks:
        boxes, framed = _boxes(task), find_regions(task.outlines)
        beyond = np.ones(len(task.outlines), np.bool_)
        whole_mask = task.painted and not task.tile
        hull = np.r_[boxes[:, :2].min(axis=0, initial=np.inf), boxes[:, 2:].max(axis=0, initial=0)]
        for at in np.flatnonzero(_overlapping(places, hull) | whole_mask).tolist():
            inside = _overlapping(boxes, places[at])
            if inside.any() or whole_mask:
                own = np.flatnonzero(inside[: len(beyond)]).tolist()
                parts.append(_part(task, own, framed, regions[at]))
                beyond[own] = False
        if beyond.any():
            place = f"{describe_task(task)}, {beyond.sum():,} of its outlines"
            notes.append(Note("dropped", task.source, place, _BEYOND))
    return parts


def _part(task: Task, own: list[int], framed: set[int], region: ImageSource) -> Task:
    """`own` are the outlines in the region, and `framed` those that say what was annotated."""
    left, top, *_ = box = _box(region).tolist()
    moved = {}
    for at in own:
        if (outline := task.outlines[at]).runs is None:
            moved[at] = moved_outline(outline, (1, 1), (-left, -top))
        elif (runs := _within(outline.runs, box)) is not None:
            moved[at] = replace(outline, runs=runs)
    outlines, tile = tuple(moved.values()), task.tile
    part = replace(
        task,
        outlines=outlines,
        image=region.name,
        canvas=task.canvas and region.shape,
        tile=tile and replace(tile, x=tile.x - left, y=tile.y - top, image=region.name),
        ignored=None if task.ignored is None else _within(task.ignored, box),
    )
    if framed and outlines and not find_regions(outlines):
        # Away from the worker's other boxes, one with little in it would pass for an object.
        cells = tuple(outline for at, outline in moved.items() if at not in framed)
        return bounded(replace(part, outlines=cells), outlines, region.shape)
    return part


def _boxes(task: Task) -> Array:
    """The left, top, right and bottom of each outline, and then of the tile."""
    corners = [each.bounds for each in task.outlines]
    if tile := task.tile:
        corner = np.array([tile.x, tile.y])
        corners.append((corner, np.add(corner, (tile.width, tile.height))))
    return np.array(corners, float).reshape(-1, 4)


def _box(region: ImageSource) -> Array:
    place, (height, width) = on_slide_of(region), region.shape
    assert place is not None
    return np.array([place.x, place.y, place.x + width, place.y + height])


def _whole_pixels(boxes: Array) -> Array:
    return np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])


def _window(box: Array) -> tuple[slice, slice]:
    left, top, right, bottom = box.clip(min=0).astype(int)
    return slice(top, bottom), slice(left, right)


def _overlapping(boxes: Array, box: Array) -> Array:
    return np.asarray(((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1))


def _joined(boxes: Array) -> Array:
    """Grows each box until it overlaps no other. Those that are done go to the end."""
    waiting = len(boxes)
    while waiting:
        box, taken = boxes[0], np.zeros(len(boxes), np.bool_)
        while ((near := _overlapping(boxes, box)) != taken).any():
            box, taken = np.r_[boxes[near, :2].min(axis=0), boxes[near, 2:].max(axis=0)], near
        waiting -= int(taken[:waiting].sum())
        boxes = np.vstack([boxes[~taken], box])
    return boxes


def _within(runs: Array, box: list[int]) -> Array | None:
    """The runs in a box, counted from its corner."""
    left, top, right, bottom = box
    runs = runs[(runs[:, 0] >= top) & (runs[:, 0] < bottom)]
    runs = np.c_[runs[:, 0] - top, runs[:, 1:].clip(left, right) - left].astype(np.int32)
    return runs[long] if (long := runs[:, 2] > runs[:, 1]).any() else None
