"""Turns outlines into votes.

For `cells`, pixels within half the membrane width of an outline vote membrane, the other enclosed
pixels vote cell, and the rest are not annotated. For `objects`, enclosed pixels vote foreground and
the rest of the task's tile votes background. A task casts at most one vote on a pixel.
"""

import numpy as np

from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Target
from napari_iastaple.parallel import in_pieces, kernel
from napari_iastaple.votes.painted import as_outlines
from napari_iastaple.votes.polygons import Polygons, first_centre, pack, starts_of
from napari_iastaple.votes.votes import CELL, MEMBRANE, NOT_ANNOTATED, Votes


def crowd_polygons(crowd: Crowd, shape: Shape, target: Target) -> Polygons:
    """The crowd's outlines, with painted masks read as the target asks."""
    return pack(as_outlines(crowd, shape, target), shape)


def cast_votes(crowd: Crowd, shape: Shape, target: Target, membrane_width: float) -> Votes:
    """Task i of the votes is `crowd.tasks[i]`."""
    return rasterize(crowd_polygons(crowd, shape, target), target, membrane_width)


def rasterize(polygons: Polygons, target: Target, membrane_width: float) -> Votes:
    span_starts, spans = polygons.spans
    tasks = len(polygons.task_worker)
    parts = in_pieces(
        _task_runs,
        tasks,
        polygons.points,
        polygons.successor,
        polygons.point_starts[polygons.task_starts],
        spans,
        span_starts[polygons.task_starts],
        polygons.task_box,
        float(membrane_width) / 2 if target == "cells" else 0.0,
        *polygons.shape,
        size=max(1, -(-tasks // 16)),
    )
    per_row = np.zeros(polygons.shape[0], np.int64)
    for part in parts:
        per_row += np.bincount(part[:, 0], minlength=len(per_row))
    row_starts = starts_of(per_row)
    runs, cursor = np.empty((row_starts[-1], 3), np.int32), row_starts.copy()
    for part in parts:
        _file_by_row(part, cursor, runs)
    return Votes(polygons.shape, row_starts, runs, polygons.task_worker, polygons.workers)


@kernel
def _file_by_row(part: Array, cursor: Array, runs: Array) -> None:
    for index in range(len(part)):
        place = cursor[part[index, 0]]
        cursor[part[index, 0]] += 1
        for field in range(3):
            runs[place, field] = part[index, field + 1]


@kernel
def _task_runs(
    first: int,
    last: int,
    points: Array,
    successor: Array,
    point_starts: Array,
    spans: Array,
    span_starts: Array,
    boxes: Array,
    radius: float,
    rows: int,
    columns: int,
) -> Array:
    """(row, start, stop, source) runs. A radius of 0 stands for the `objects` target."""
    runs, total = np.empty((4096, 4), np.int32), 0
    for task in range(first, last):
        top, left, bottom, right = boxes[task, 0], boxes[task, 1], boxes[task, 2], boxes[task, 3]
        if radius:
            top, left, bottom, right = rows, columns, 0, 0
        for point in range(point_starts[task], point_starts[task + 1]):
            x, y = points[point, 0], points[point, 1]
            top = min(top, first_centre(y - radius, rows))
            left = min(left, first_centre(x - radius, columns))
            bottom = max(bottom, first_centre(y + radius + 1, rows))
            right = max(right, first_centre(x + radius + 1, columns))
        if bottom <= top or right <= left:
            continue
        canvas = np.zeros((bottom - top, right - left + 1), np.uint8)
        if not radius:
            shown = canvas[boxes[task, 0] - top : boxes[task, 2] - top]
            shown[:, boxes[task, 1] - left : boxes[task, 3] - left] = CELL
        for span in range(span_starts[task], span_starts[task + 1]):
            line = canvas[spans[span, 0] - top]
            line[spans[span, 1] - left : spans[span, 2] - left] = CELL if radius else MEMBRANE
        for point in range(point_starts[task], point_starts[task + 1] if radius else 0):
            x, y, end = points[point, 0], points[point, 1], successor[point]
            _stroke(canvas, x - left, y - top, points[end, 0] - x, points[end, 1] - y, radius)
        for row in range(bottom - top):
            if total + right - left > len(runs):
                runs = np.concatenate((runs, np.empty((len(runs) + columns, 4), np.int32)))
            total = _encode(canvas[row], row + top, left, task, runs, total)
    return runs[:total].copy()


@kernel
def _encode(line: Array, row: int, left: int, task: int, runs: Array, total: int) -> int:
    """Append a row's runs; its last pixel is never annotated, which ends the last run."""
    start, vote = 0, NOT_ANNOTATED
    for column in range(len(line)):
        if line[column] != vote:
            if vote != NOT_ANNOTATED:
                runs[total, 0], runs[total, 1], runs[total, 2] = row, start + left, column + left
                runs[total, 3] = 2 * task + (vote == MEMBRANE)
                total += 1
            start, vote = column, line[column]
    return total


@kernel
def _stroke(canvas: Array, x: float, y: float, dx: float, dy: float, radius: float) -> None:
    """Mark as membrane the pixels whose centres are within `radius` of a segment."""
    rows, columns = canvas.shape[0], canvas.shape[1] - 1
    inverse = 1 / max(dx * dx + dy * dy, 1e-12)
    slope = dx / dy if abs(dy) > 1e-6 else 0.0
    half_chord = radius * np.sqrt(1 + slope * slope) + 1e-6 if abs(dy) > 1e-6 else np.inf
    top = first_centre(y + min(dy, 0) - radius, rows)
    for row in range(top, first_centre(y + max(dy, 0) + radius + 1e-6, rows)):
        down = row + 0.5 - y
        start = max(min(dx, 0) - radius, down * slope - half_chord)
        stop = min(max(dx, 0) + radius + 1e-6, down * slope + half_chord)
        for column in range(first_centre(x + start, columns), first_centre(x + stop, columns)):
            across = column + 0.5 - x
            along = min(max((across * dx + down * dy) * inverse, 0.0), 1.0)
            near = (across - along * dx) ** 2 + (down - along * dy) ** 2 <= radius * radius
            canvas[row, column] = max(canvas[row, column], MEMBRANE * near)
