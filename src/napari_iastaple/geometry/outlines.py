"""All outlines of a crowd in flat arrays, their pixels, and the cells that lie under them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_iastaple.geometry.labels import unique_pairs
from napari_iastaple.geometry.runs import instance_outlines
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.runtime.parallel import in_pieces, kernel, subroutine

_POINTS_AT_ONCE = 2_000_000


def starts_of(counts: Sequence[int] | Array) -> Array:
    """Where each group begins in a flat array, followed by the total."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners_of(starts: Array) -> Array:
    """The group of each item; the inverse of `starts_of`."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def lengths_of(steps: Array) -> Array:
    """Of (n, 2) vectors. `np.hypot` takes five times as long."""
    return np.sqrt(steps[:, 0] ** 2 + steps[:, 1] ** 2)


@dataclass(frozen=True, eq=False)
class Outlines:
    """Tasks hold outlines. A drawn one holds rings of points, and a painted one holds runs.

    Each `..._starts` array says where each group begins in the next flat array.
    """

    shape: Shape
    points: Array
    """(n, 2) float64, as (x, y)."""
    ring_starts: Array
    polygon_starts: Array
    task_starts: Array
    task_worker: Array
    task_box: Array
    """(tasks, 4): top, left, bottom and right of what each worker was shown."""
    workers: tuple[str, ...]
    run_starts: Array
    runs: Array
    """(n, 3) int32, within the image."""
    ignored_starts: Array
    ignored: Array
    """The runs that each task did not annotate."""

    def __len__(self) -> int:
        return len(self.polygon_starts) - 1

    @cached_property
    def task(self) -> Array:
        return owners_of(self.task_starts)

    @cached_property
    def worker(self) -> Array:
        return self.task_worker[self.task]

    @property
    def sees_all(self) -> Mask:
        """For each task, whether it saw the whole image and ignored none of it."""
        whole = (self.task_box == [0, 0, *self.shape]).all(axis=1)
        return whole & (np.diff(self.ignored_starts) == 0)

    @cached_property
    def drawn(self) -> Mask:
        """For each outline, whether it is a polygon."""
        return np.diff(self.polygon_starts) > 0

    @cached_property
    def spans(self) -> tuple[Array, Array]:
        """Where each outline's spans begin, and the (row, start, stop) spans that it encloses.

        A polygon encloses a pixel if it encloses its centre, by the even-odd rule.
        """
        if not len(self.points):
            return self.run_starts, self.runs
        layout = self.points, self.ring_starts, self.polygon_starts
        parts = in_pieces(_spans, len(self), *layout, *self.shape, size=2048)
        counts = np.concatenate([np.zeros(0, np.int64), *(part[0] for part in parts)])
        spans = np.concatenate([np.zeros((0, 3), np.int32), *(part[1] for part in parts)])
        if len(self.runs):
            owners = np.r_[owners_of(starts_of(counts)), owners_of(self.run_starts)]
            spans = np.concatenate([spans, self.runs])[np.argsort(owners, kind="stable")]
            counts += np.diff(self.run_starts)
        return starts_of(counts), spans

    @cached_property
    def area(self) -> Array:
        """Enclosed pixels that lie in the image."""
        starts, spans = self.spans
        return np.diff(starts_of(spans[:, 2] - spans[:, 1])[starts])

    @cached_property
    def successor(self) -> Array:
        """For each point, the index of the next one in its ring."""
        following = np.arange(1, len(self.points) + 1)
        following[self.ring_starts[1:] - 1] = self.ring_starts[:-1]
        return following

    @cached_property
    def point_starts(self) -> Array:
        return self.ring_starts[self.polygon_starts]

    @cached_property
    def centres(self) -> Array:
        """(n, 2) as (x, y): the mean of each polygon's points, or of the painted pixels."""
        return np.concatenate([batch._centres() for batch in self.batches()])

    def _centres(self) -> Array:
        row, start, stop = self.runs.T
        owners = np.r_[owners_of(self.point_starts), owners_of(self.run_starts)]
        weight = np.r_[np.ones(len(self.points)), stop - start]
        x, y = np.r_[self.points[:, 0], (start + stop) / 2], np.r_[self.points[:, 1], row + 0.5]
        total, *sums = (np.bincount(owners, weight * each, len(self)) for each in (1, x, y))
        return np.transpose(sums / total.clip(min=1))

    @cached_property
    def boxes(self) -> Array:
        """(n, 4): top, left, bottom and right of each outline's pixels; 0 if it has none."""
        (starts, spans), boxes = self.spans, np.zeros((len(self), 4), np.int64)
        filled = np.diff(starts) > 0
        boxes[filled, :2] = np.minimum.reduceat(spans[:, :2], starts[:-1][filled])
        boxes[filled, 2:] = np.maximum.reduceat(spans[:, ::2], starts[:-1][filled]) + np.array(
            [1, 0]
        )
        return boxes

    @cached_property
    def perimeter(self) -> Array:
        """Along a polygon's rings; or exposed pixel edges times π/4, which is exact for a disc."""
        drawn = np.bincount(owners_of(self.point_starts), lengths_of(self.edges()), len(self))
        if not len(self.runs):
            return drawn
        return drawn + _exposed_edges(self.run_starts, self.runs) * np.pi / 4

    def edges(self) -> Array:
        """For each point, the step (x, y) to its successor."""
        following = self.points.take(self.successor, axis=0)
        return np.subtract(following, self.points, out=following)

    def winding(self) -> Array:
        """For each point, twice the signed area of its polygon, which tells inside from outside."""
        (x, y), (right, down) = self.points.T, self.edges().T
        owner = owners_of(self.point_starts)
        return np.bincount(owner, x * down - y * right).repeat(np.bincount(owner))

    def painted(self, top: int = 0, bottom: int | None = None) -> Labels:
        """Polygon i paints i + 1 over those before it; on all rows, or on some."""
        labels = np.zeros((len(range(self.shape[0])[top:bottom]), self.shape[1]), np.int32)
        _paint(*self.spans, top, labels)
        return labels

    def shrunk(self, step: int) -> "Outlines":
        """The same outlines on a grid whose pixels are `step` times as wide."""
        if step == 1:
            return self
        shape = -(-self.shape[0] // step), -(-self.shape[1] // step)
        box = -(-self.task_box // step)
        run_starts, runs = _sampled(self.run_starts, self.runs, step)
        ignored_starts, ignored = _sampled(self.ignored_starts, self.ignored, step)
        return replace(
            self,
            shape=shape,
            points=self.points / step,
            task_box=box,
            run_starts=run_starts,
            runs=runs,
            ignored_starts=ignored_starts,
            ignored=ignored,
        )

    def where(self, kept: Mask) -> "Outlines":
        """Some of the outlines, in the same tasks."""
        points, rings, runs = map(
            np.diff, (self.point_starts, self.polygon_starts, self.run_starts)
        )
        return replace(
            self,
            points=self.points.compress(kept.repeat(points), axis=0),
            ring_starts=starts_of(np.diff(self.ring_starts)[kept.repeat(rings)]),
            polygon_starts=starts_of(rings[kept]),
            task_starts=starts_of(kept)[self.task_starts],
            run_starts=starts_of(runs[kept]),
            runs=self.runs.compress(kept.repeat(runs), axis=0),
        )

    def batches(self) -> Iterator["Outlines"]:
        """All outlines in order, so few at a time that work on their points takes little memory."""
        batch = (self.point_starts + self.run_starts)[:-1] // _POINTS_AT_ONCE
        if not batch.any():
            yield self
        else:
            yield from (self.where(batch == number) for number in np.unique(batch))

    def reaching(self, top: float, bottom: float) -> Mask:
        """For each outline, whether any of it may lie between two heights."""
        above, below = np.zeros((2, len(self)), np.bool_)
        for starts, y in (self.point_starts, self.points[:, 1]), (self.run_starts, self.runs[:, 0]):
            filled = np.diff(starts) > 0
            above[filled] = np.minimum.reduceat(y, starts[:-1][filled]) <= bottom
            below[filled] = np.maximum.reduceat(y, starts[:-1][filled]) + 1 >= top
        return above & below

    def apart(self) -> "Outlines":
        """The same outlines, each as a task of its own."""
        apart = replace(
            self,
            task_starts=np.arange(len(self) + 1),
            task_worker=self.worker,
            task_box=self.task_box[self.task],
            ignored_starts=np.zeros(len(self) + 1, np.int64),
            ignored=self.ignored[:0],
        )
        # The pixels are the same, and are worked out only once.
        vars(apart)["spans"] = self.spans
        return apart


def pack(crowd: Crowd, shape: Shape) -> Outlines:
    """A crowd's outlines on an image of this shape, in the order of its tasks."""
    outlines = [outline for task in crowd.tasks for outline in task.outlines]
    rings = [ring for outline in outlines for ring in outline.rings]
    run_starts, runs = _packed_runs([outline.runs for outline in outlines], shape)
    ignored_starts, ignored = _packed_runs([task.ignored for task in crowd.tasks], shape)
    worker_index = {name: index for index, name in enumerate(crowd.workers)}
    boxes = np.array([_box(task, shape) for task in crowd.tasks], np.int64).reshape(-1, 4)
    return Outlines(
        shape=(int(shape[0]), int(shape[1])),
        points=np.ascontiguousarray(np.concatenate([np.zeros((0, 2)), *rings])),
        ring_starts=starts_of([len(ring) for ring in rings]),
        polygon_starts=starts_of([len(outline.rings) for outline in outlines]),
        task_starts=starts_of([len(task.outlines) for task in crowd.tasks]),
        task_worker=np.array([worker_index[task.worker] for task in crowd.tasks], np.int32),
        task_box=np.clip(boxes, 0, [*shape, *shape]),
        workers=crowd.workers,
        run_starts=run_starts,
        runs=runs,
        ignored_starts=ignored_starts,
        ignored=ignored,
    )


def from_labels(labels: Labels) -> Outlines:
    """An outline for each label that is present, in rising order, as one nameless task."""
    return pack(Crowd((Task("", "", instance_outlines(labels)),)), labels.shape)


def _packed_runs(groups: Sequence[Array | None], shape: Shape) -> tuple[Array, Array]:
    starts = starts_of([0 if each is None else len(each) for each in groups])
    runs = np.concatenate([np.zeros((0, 3), np.int32), *(g for g in groups if g is not None)])
    for ends in runs.T[1:]:
        ends.clip(0, shape[1], out=ends)
    return _kept_runs(starts, runs, (runs[:, 0] >= 0) & (runs[:, 0] < shape[0]))


def _sampled(starts: Array, runs: Array, step: int) -> tuple[Array, Array]:
    """The blocks whose middle pixel lies in the runs."""
    return _kept_runs(starts, -((step // 2 - runs) // step), runs[:, 0] % step == step // 2)


def _kept_runs(starts: Array, runs: Array, kept: Mask) -> tuple[Array, Array]:
    kept &= runs[:, 2] > runs[:, 1]
    if not kept.all():
        starts, runs = starts_of(kept)[starts], runs.compress(kept, axis=0)
    return starts, runs.astype(np.int32, copy=False)


def paint_outlines(outlines: Sequence[Outline], shape: Shape) -> Labels:
    """Outline i paints i + 1 over those before it."""
    return pack(Crowd((Task("", "", tuple(outlines)),)), shape).painted()


def _box(task: Task, shape: Shape) -> tuple[int, ...]:
    if task.tile is None:
        return 0, 0, shape[0], shape[1]
    tile = task.tile
    return tile.y, tile.x, tile.y + tile.height, tile.x + tile.width


@kernel
def _paint(starts: Array, spans: Array, top: int, labels: Labels) -> None:
    for outline in range(len(starts) - 1):
        for span in range(starts[outline], starts[outline + 1]):
            if 0 <= spans[span, 0] - top < len(labels):
                labels[spans[span, 0] - top, spans[span, 1] : spans[span, 2]] = outline + 1


@kernel
def _exposed_edges(starts: Array, runs: Array) -> Array:
    edges = np.zeros(len(starts) - 1, np.int64)
    for outline in range(len(edges)):
        for run in range(starts[outline], starts[outline + 1]):
            row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
            edges[outline] += 2 + 2 * (stop - start)
            above = run - 1
            while above >= starts[outline] and runs[above, 0] >= row - 1:
                shared = min(stop, runs[above, 2]) - max(start, runs[above, 1])
                edges[outline] -= 2 * max(shared, 0) * (runs[above, 0] < row)
                above -= 1
    return edges


@subroutine
def _first_centre(position: float, size: int) -> int:
    """The first pixel whose centre is at or after a position, within 0 to `size`."""
    return int(np.ceil(min(max(position - 0.5, 0.0), size)))


@kernel
def _spans(
    first: int,
    last: int,
    points: Array,
    ring_starts: Array,
    polygon_starts: Array,
    rows: int,
    columns: int,
) -> tuple[Array, Array]:
    most = 0
    for ring in range(polygon_starts[first], polygon_starts[last]):
        before = _first_centre(points[ring_starts[ring + 1] - 1, 1], rows)
        for point in range(ring_starts[ring], ring_starts[ring + 1]):
            row = _first_centre(points[point, 1], rows)
            most += abs(row - before)
            before = row
    counts = np.zeros(last - first, np.int64)
    spans = np.empty((most // 2, 3), np.int32)
    # The crossings of each row form a linked list, kept in rising order of column.
    head = np.empty(rows, np.int64)
    head[:] = -1
    link, crossing = np.empty(most, np.int64), np.empty(most, np.int32)
    total = 0
    for polygon in range(first, last):
        top, bottom, used = rows, 0, 0
        for ring in range(polygon_starts[polygon], polygon_starts[polygon + 1]):
            for point in range(ring_starts[ring], ring_starts[ring + 1]):
                other = point - 1 if point > ring_starts[ring] else ring_starts[ring + 1] - 1
                x, y = points[point, 0], points[point, 1]
                start = _first_centre(min(y, points[other, 1]), rows)
                stop = _first_centre(max(y, points[other, 1]), rows)
                top, bottom = min(top, start), max(bottom, stop)
                slope = (points[other, 0] - x) / (points[other, 1] - y)
                for row in range(start, stop):
                    crossing[used] = _first_centre(x + (row + 0.5 - y) * slope, columns)
                    before, after = -1, head[row]
                    while after >= 0 and crossing[after] < crossing[used]:
                        before, after = after, link[after]
                    link[used] = after
                    if before < 0:
                        head[row] = used
                    else:
                        link[before] = used
                    used += 1
        for row in range(top, bottom):
            enter, head[row] = head[row], -1
            while enter >= 0:
                leave = link[enter]
                if crossing[leave] > crossing[enter]:
                    spans[total, 0] = row
                    spans[total, 1], spans[total, 2] = crossing[enter], crossing[leave]
                    counts[polygon - first] += 1
                    total += 1
                enter = link[leave]
    return counts, spans[:total]


@dataclass(frozen=True, eq=False)
class Cover:
    """A sparse table of the pixels that outlines and cells share, in order of outline."""

    outline: Array
    cell: Array
    pixels: Array

    def over(self, region: Array) -> "Cover":
        """After each cell has become part of a region."""
        polygon, cell, index = unique_pairs(self.outline, region[self.cell])
        pixels = np.bincount(index, self.pixels, len(polygon))
        return Cover(*(each.astype(np.int32) for each in (polygon, cell, pixels)))

    def iou(self, outline_count: int, cell_area: Array) -> Array:
        """Intersection over union for each row, leaving walls out of both."""
        enclosed = np.bincount(self.outline, self.pixels, outline_count)
        return self.pixels / (enclosed[self.outline] + cell_area[self.cell] - self.pixels)

    def best_iou(self, outline_count: int, cell_area: Array) -> Array:
        """For each outline, its IoU with the cell that it fits best."""
        best = np.zeros(outline_count)
        np.maximum.at(best, self.outline, self.iou(outline_count, cell_area))
        return best


def cover(outlines: Outlines, cells: Labels) -> Cover:
    cells = np.ascontiguousarray(cells, np.int32)
    arguments = *outlines.spans, cells, int(cells.max(initial=0))
    parts = in_pieces(_cover, len(outlines), *arguments, size=4096)
    return Cover(*np.concatenate([np.zeros((0, 3), np.int32), *parts]).T.copy())


def copies(outlines: Outlines) -> tuple[Array, Array]:
    """For each polygon, whether it repeats another worker's, and the first one like it."""
    original = originals(outlines)
    # Masks of a crisp image can agree pixel for pixel without any copying.
    return (outlines.worker[original] != outlines.worker) & outlines.drawn, original


def originals(outlines: Outlines) -> Array:
    """For each polygon, the first one of the same shape in the same place; most often itself.

    Two workers never click the same vertices, so a match is a copy or a preloaded outline.
    """
    x, y = outlines.centres.T.copy()
    order = np.lexsort((x, np.round(y / 8), np.diff(outlines.point_starts)))
    leader, original = np.arange(len(order)), np.arange(len(order))
    _match_shapes(order, x, outlines.points, outlines.point_starts, leader, original)
    return original[leader]


@kernel
def _match_shapes(
    order: Array, centre_x: Array, points: Array, starts: Array, leader: Array, original: Array
) -> None:
    """Give like polygons one `leader`, and each leader the first of them as its `original`."""
    tolerance = 0.3  # Pixels; covers rounding by a platform that showed the tile enlarged.
    for place in range(len(order)):
        own = order[place]
        corners = starts[own + 1] - starts[own]
        for earlier in range(place - 1, max(place - 64, -1), -1):
            other = order[earlier]
            if abs(centre_x[own] - centre_x[other]) > tolerance:
                break
            same = starts[other + 1] - starts[other] == corners
            for corner in range(corners if same else 0):
                first, second = points[starts[own] + corner], points[starts[other] + corner]
                if max(abs(first[0] - second[0]), abs(first[1] - second[1])) > tolerance:
                    same = False
                    break
            if same:
                leader[own] = leader[other]
                original[leader[own]] = min(original[leader[own]], own)
                break


@kernel
def _cover(
    first: int, last: int, starts: Array, spans: Array, cells: Labels, highest: int
) -> Array:
    # Room for a cell at every pixel; memory that is never written to is not taken.
    most = 0
    for polygon in range(first, last):
        pixels = 0
        for span in range(starts[polygon], starts[polygon + 1]):
            pixels += spans[span, 2] - spans[span, 1]
        most += min(pixels, highest)
    rows, total = np.empty((most, 3), np.int32), 0
    shared, seen = np.zeros(highest + 1, np.int32), np.empty(highest + 1, np.int32)
    for polygon in range(first, last):
        count = 0
        for span in range(starts[polygon], starts[polygon + 1]):
            line, column, stop = cells[spans[span, 0]], spans[span, 1], spans[span, 2]
            while column < stop:
                cell, start = line[column], column
                while column < stop and line[column] == cell:
                    column += 1
                if cell > 0:
                    seen[count] = cell
                    count += shared[cell] == 0
                    shared[cell] += column - start
        for index in range(count):
            cell = seen[index]
            rows[total, 0], rows[total, 1], rows[total, 2] = polygon, cell, shared[cell]
            shared[cell] = 0
            total += 1
    return rows[:total]


def as_painted(outlines: Sequence[Outline]) -> tuple[Outline, ...]:
    """The pixels that polygons enclose, for files that store a mask as its traced edges."""
    reach = np.max([np.zeros(2), *(outline.bounds[1] for outline in outlines)], axis=0)
    shape = int(reach[1]) + 1, int(reach[0]) + 1
    starts, spans = pack(Crowd((Task("", "", tuple(outlines)),)), shape).spans
    return tuple(
        Outline(runs=spans[start:stop], class_name=outline.class_name, z=outline.z)
        for outline, start, stop in zip(outlines, starts, starts[1:], strict=False)
        if stop > start
    )
