"""Joins the tiles that a worker finished on a page into one complete annotation.

A cell across a seam is drawn on both tiles. It must count once, and as one whole cell.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import scipy
import shapely

from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.runs import encode, moved_outline, moved_runs
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Box, Outline, Task, Tile

_SAME = 0.5
"""Above this IoU an outline can match only one outline of another tile."""


def join_tiles(tasks: Iterable[Task]) -> list[Task]:
    """The votes in the answers to pages: one for each tile, with the finished ones joined."""
    finished: dict[object, list[Task]] = defaultdict(list)
    partial = []
    for task in sorted(_counting(tasks).values(), key=lambda task: task.key):
        if task.core:
            finished[task.image, task.worker, joined_name(task)].append(task)
        elif task.outlines:
            partial.append(replace(task, saved=()))
    return [*map(_joined, finished.values()), *partial]


def precedence(task: Task) -> tuple[object, ...]:
    """Of a tile's versions the highest counts: finished work, then any work, then the latest."""
    # Jobs from before `final` show finished work by its core.
    final = task.final or bool(task.core and task.outlines)
    return final, bool(final or task.core or task.outlines), task.saved


def outranked(tasks: Sequence[Task]) -> list[Task]:
    """The versions of tiles that are later than the one that counts, but unfinished or empty."""
    counting = _counting(tasks)
    return [task for task in tasks if task.saved[:1] > counting[task.image, task.key].saved[:1]]


def _counting(tasks: Iterable[Task]) -> dict[object, Task]:
    return {(task.image, task.key): task for task in sorted(tasks, key=precedence)}


def joined_name(task: Task) -> str:
    """The name of the task that this answer becomes, or becomes a part of."""
    return dict(task.ids)["job_id"] if task.core else task.name


def _joined(tasks: Sequence[Task]) -> Task:
    boxes = np.array([_corners(task.tile.box) for task in tasks if task.tile])
    cores = np.array([_corners(task.core) for task in tasks if task.core])
    drawn = [outline for task in tasks for outline in task.outlines]
    owner = np.repeat(np.arange(len(tasks)), [len(task.outlines) for task in tasks])
    outlines = _whole(drawn, owner, shapely.box(*boxes.T), shapely.box(*cores.T)) if drawn else []

    # The worker has a say on the cores, and beyond them only on what they outlined.
    start = boxes[:, :2].min(axis=0)
    width, height = (boxes[:, 2:].max(axis=0) - start).tolist()
    moved = [moved_outline(each, (1, 1), -start) for each in outlines]
    unseen = paint_outlines(moved, (height, width)) == 0
    for left, top, right, bottom in (cores - np.tile(start, 2)).clip(0):
        unseen[top:bottom, left:right] = False
    x, y = start.tolist()
    # What was drawn twice counts once, so the time for an outline stays what it was.
    seconds = sum(task.seconds or 0 for task in tasks) * (len(outlines) or 1) / (len(drawn) or 1)
    name = joined_name(tasks[0])
    return replace(
        tasks[0],
        name=name,
        outlines=tuple(outlines),
        tile=Tile(name, x, y, width, height, tasks[0].image),
        # With no outlines it says what an empty mask says.
        painted=not outlines,
        ignored=moved_runs(encode(unseen)[0], (1, 1), (x, y)) if unseen.any() else None,
        seconds=seconds or None,
        core=None,
        saved=(),
    )


def _corners(box: Box) -> Box:
    x, y, width, height = box
    return x, y, x + width, y + height


def _whole(drawn: Sequence[Outline], owner: Array, boxes: Array, cores: Array) -> list[Outline]:
    """One outline for each thing. Within a core it runs as it was drawn on that core's tile."""
    shapes = shapely.buffer(shapely.make_valid([shapely.Polygon(o.points) for o in drawn]), 0)
    pairs = [
        (a, b)
        for a, b in shapely.STRtree(shapes).query(shapes, "intersects").T
        if owner[a] < owner[b]
        and drawn[a].class_name == drawn[b].class_name
        and _match(shapes[a], shapes[b], boxes[owner[a]] & boxes[owner[b]])
    ]
    links = scipy.sparse.coo_array(
        (np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), (len(drawn),) * 2
    )
    groups = defaultdict(list)
    for index, group in enumerate(scipy.sparse.csgraph.connected_components(links, False)[1]):
        groups[group].append(index)
    outlines = []
    for members in groups.values():
        outline = drawn[members[0]]
        if len(members) > 1:
            everywhere = shapely.union_all(cores[owner[members]])
            parts = shapely.difference(shapes[members], everywhere - cores[owner[members]])
            whole = max(shapely.get_parts(shapely.union_all(parts)), key=shapely.area, default=None)
            if not shapely.area(whole) > 0:
                continue
            rings = shapely.get_rings(shapely.simplify(whole, 0))
            points, *holes = (shapely.get_coordinates(ring)[:-1] for ring in rings)
            outline = replace(outline, points=points, holes=tuple(holes))
        outlines.append(outline)
    return outlines


def _match(one: shapely.Geometry, other: shapely.Geometry, shown: shapely.Geometry) -> bool:
    """Whether two outlines are alike where both tiles show them. That may be in several parts."""
    first, second = shapely.get_parts(one & shown)[:, None], shapely.get_parts(other & shown)
    shared = shapely.area(shapely.intersection(first, second))
    return bool((shared > _SAME * (shapely.area(first) + shapely.area(second) - shared)).any())
