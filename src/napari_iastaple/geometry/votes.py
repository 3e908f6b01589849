"""Every task's votes as runs of pixels, and the sums that the methods take over them.

For `cells`, pixels within half the membrane width of an outline vote membrane, the other enclosed
pixels vote cell, and the rest are not annotated. For `objects`, enclosed pixels vote foreground and
the rest of the region seen votes background. A task casts at most one vote on a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_iastaple.geometry.labels import areas, relabel
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.outlines import Outlines, pack, starts_of
from napari_iastaple.geometry.slices import sheet_shape, unrolled
from napari_iastaple.model.arrays import Array, Shape, Window
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import TARGET_KINDS, Target
from napari_iastaple.runtime.memory import bands
from napari_iastaple.runtime.parallel import in_pieces, kernel, subroutine

NOT_ANNOTATED, CELL, MEMBRANE = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Votes:
    """Runs in row order, so that each row's sums stay in the processor's nearest cache.

    For the `objects` target, read foreground for membrane and background for cell.
    """

    shape: Shape
    row_starts: Array
    runs: Array
    """(n, 3) int32: first column, end column, and the source: 2 × task, plus 1 for membrane."""
    task_worker: Array
    workers: tuple[str, ...]
    say: Array | float = 1.0
    """(tasks, 1): the share of a whole vote that each task casts."""

    @property
    def task_count(self) -> int:
        return len(self.task_worker)

    def total(self, weights: Array, out: Array | None = None) -> Array:
        """For each pixel, the float32 sum of `weights[task, vote]` over the votes cast on it."""
        out = np.empty(self.shape, np.float32) if out is None else out
        flat = np.ascontiguousarray(weights, np.float64).reshape(-1)
        in_pieces(_total, self.shape[0], self.row_starts, self.runs, flat, out)
        return out

    def band(self, rows: slice) -> "Votes":
        """The votes on some rows, for `total`."""
        starts = self.row_starts[rows.start : rows.stop + 1]
        return replace(self, shape=(len(starts) - 1, self.shape[1]), row_starts=starts)

    def tally(self, values: Array) -> Array:
        """For each [task, vote], the sum of an image over the pixels that got that vote."""
        values = values.view(np.uint8) if values.dtype == np.bool_ else values
        arguments = self.row_starts, self.runs, values, 2 * self.task_count
        return sum(in_pieces(_tally, self.shape[0], *arguments), np.zeros(1)).reshape(-1, 2)

    def tally_posterior(self, weights: Array, prior: float, known: Array) -> Array:
        """`tally(sigmoid(prior + total(weights)))`, in one pass that stores no image.

        Where `known` is positive or negative, the probability is 1 or 0.
        """
        arguments = self.row_starts, self.runs, weights.reshape(-1), prior, known
        return np.sum(in_pieces(_tally_posterior, self.shape[0], *arguments), axis=0).reshape(-1, 2)

    def sizes(self) -> Array:
        """For each [task, vote], the number of pixels."""
        sizes = np.zeros(2 * self.task_count)
        for some in bands(self.runs.shape):
            start, stop, source = self.runs[some].T
            sizes += np.bincount(source, stop - start, len(sizes))
        return sizes.reshape(-1, 2)

    def by_worker(self, by_task: Array) -> Array:
        """Add up an array with a row for each task into one with a row for each worker."""
        sums = np.zeros((len(self.workers), *by_task.shape[1:]))
        np.add.at(sums, self.task_worker, by_task)
        return sums

    @cached_property
    def one_per_worker(self) -> "Votes":
        """Where n tasks of one worker vote on a pixel, each has 1/n of a vote.

        Each task is cut into a task for each n, so these no longer match the crowd's tasks.
        """
        row_starts, runs, repeats = self._cut_at_repeats
        if (most := int(repeats.max(initial=1)) + 1) == 2:
            return self
        kind = runs[:, 2] * most + repeats
        present = areas(kind, 2 * self.task_count * most).reshape(-1, 2, most).any(axis=1)
        task = np.cumsum(present).reshape(-1, 1, most) - 1
        runs = runs.copy()
        runs[:, 2] = relabel(kind, (2 * task + [[0], [1]]).reshape(-1))
        whole, parts = np.nonzero(present)
        return replace(
            self,
            row_starts=row_starts,
            runs=runs,
            task_worker=self.task_worker[whole],
            say=1 / parts[:, None],
        )

    def mean_say(self) -> Array:
        """For each task, the mean of its share of its worker's vote over the pixels."""
        _, runs, repeats = self._cut_at_repeats
        task, length, tasks = runs[:, 2] // 2, runs[:, 1] - runs[:, 0], self.task_count
        shared = np.bincount(task, length / repeats, tasks)
        return np.where(shared, shared / np.bincount(task, length, tasks).clip(min=1), 1.0)

    @cached_property
    def _cut_at_repeats(self) -> tuple[Array, Array, Array]:
        """`row_starts` and `runs`, cut into stretches, and how many of its worker lie on each."""
        if len(np.unique(self.task_worker)) == self.task_count:
            return self.row_starts, self.runs[:0], np.zeros(0, np.int32)
        layout = self.row_starts, self.runs, self.task_worker, self.shape[1]
        per_row, found = zip(*in_pieces(_cut, self.shape[0], *layout), strict=True)
        runs, repeats = (np.concatenate([each[:, at] for each in found]) for at in (np.s_[:3], 3))
        return starts_of(np.concatenate(per_row)), runs, repeats

    def coverage(self, counted: Array | None = None) -> Array:
        """How many tasks voted on each pixel, as uint8 up to 255: all, or those `counted`."""
        counts = np.empty(self.shape, np.uint8)
        weights = np.ones(2 * self.task_count) if counted is None else counted.repeat(2) * 1.0

        def count(top: int, bottom: int) -> None:
            band = np.empty((bottom - top, self.shape[1]), np.float32)
            _total(0, len(band), self.row_starts[top:], self.runs, weights, band)
            counts[top:bottom] = np.minimum(band, 255, out=band)

        in_pieces(count, len(counts))
        return counts

    def dense(self, tasks: Sequence[int] | Array, window: Window | None = None) -> Array:
        """The votes of some tasks as a uint8 image. Where they differ, membrane wins."""
        rows, columns = window or (slice(None), slice(None))
        top, bottom, _ = rows.indices(self.shape[0])
        left, right, _ = columns.indices(self.shape[1])
        chosen = np.zeros(self.task_count, np.bool_)
        chosen[np.asarray(tasks, np.int64)] = True
        image = np.zeros((max(bottom - top, 0), max(right - left, 0)), np.uint8)
        _dense(self.row_starts[top:], self.runs, chosen, left, image)
        return image


@subroutine
def _spread_row(runs: Array, weights: Array, steps: Array) -> None:
    """Fill `steps` so that its running sum is the total weight of the runs over each column."""
    steps[:] = 0
    for run in range(len(runs)):
        weight = weights[np.uint32(runs[run, 2])]
        steps[np.uint32(runs[run, 0])] += weight
        steps[np.uint32(runs[run, 1])] -= weight


@subroutine
def _gather_row(runs: Array, running: Array, sums: Array) -> None:
    """Add to each source the values under its runs, given the values' running sum from 0."""
    for run in range(len(runs)):
        start, stop = np.uint32(runs[run, 0]), np.uint32(runs[run, 1])
        sums[np.uint32(runs[run, 2])] += running[stop] - running[start]


@kernel
def _total(
    top: int, bottom: int, row_starts: Array, runs: Array, weights: Array, out: Array
) -> None:
    steps = np.empty(out.shape[1] + 1)
    for row in range(top, bottom):
        _spread_row(runs[row_starts[row] : row_starts[row + 1]], weights, steps)
        line, level = out[row], 0.0
        for column in range(len(line)):
            level += steps[column]
            line[column] = level


@kernel
def _tally(
    top: int, bottom: int, row_starts: Array, runs: Array, values: Array, sources: int
) -> Array:
    sums, running = np.zeros(sources), np.zeros(values.shape[1] + 1)
    for row in range(top, bottom):
        line, level = values[row], 0.0
        for column in range(len(line)):
            level += line[column]
            running[column + 1] = level
        _gather_row(runs[row_starts[row] : row_starts[row + 1]], running, sums)
    return sums


@kernel
def _tally_posterior(
    top: int,
    bottom: int,
    row_starts: Array,
    runs: Array,
    weights: Array,
    prior: float,
    known: Array,
) -> Array:
    columns = known.shape[1]
    sums, steps, running = np.zeros(len(weights)), np.empty(columns + 1), np.zeros(columns + 1)
    for row in range(top, bottom):
        own = runs[row_starts[row] : row_starts[row + 1]]
        _spread_row(own, weights, steps)
        log_odds, chance, total, fixed = prior, 0.0, 0.0, known[row]
        for column in range(columns):
            if steps[column] or not column:
                log_odds += steps[column]
                chance = 1 / (1 + np.exp(-log_odds))
            total += (fixed[column] > 0) if fixed[column] else chance
            running[column + 1] = total
        _gather_row(own, running, sums)
    return sums


@kernel
def _dense(row_starts: Array, runs: Array, chosen: Array, left: int, image: Array) -> None:
    for row in range(image.shape[0]):
        for run in range(row_starts[row], row_starts[row + 1]):
            if chosen[runs[run, 2] >> 1]:
                vote = CELL + (runs[run, 2] & 1)
                stop = min(runs[run, 1] - left, image.shape[1])
                for column in range(max(runs[run, 0] - left, 0), stop):
                    image[row, column] = max(image[row, column], vote)


@kernel
def _cut(
    top: int, bottom: int, row_starts: Array, runs: Array, worker: Array, width: int
) -> tuple[Array, Array]:
    """See `Votes._cut_at_repeats`. Each worker in a row borrows a line of counts."""
    line, lines = np.zeros(len(worker), np.int64) - 1, 0
    for row in range(top, bottom):
        lines = max(lines, row_starts[row + 1] - row_starts[row])
    counts = np.zeros((min(lines, worker.max() + 1), width), np.int32)
    found, total = np.empty((2 * (row_starts[bottom] - row_starts[top]) + 1, 4), np.int32), 0
    per_row = np.zeros(bottom - top, np.int64)
    for row in range(top, bottom):
        own, lines, before = range(row_starts[row], row_starts[row + 1]), 0, total
        for run in own:
            who = worker[runs[run, 2] // 2]
            if line[who] < 0:
                line[who], lines = lines, lines + 1
            for column in range(runs[run, 0], runs[run, 1]):
                counts[np.uint32(line[who]), np.uint32(column)] += 1
        for run in own:
            while total + runs[run, 1] - runs[run, 0] > len(found):
                found = np.concatenate((found, found))
            total = _cut_run(runs[run], counts[line[worker[runs[run, 2] // 2]]], found, total)
        for run in own:
            used = np.uint32(line[worker[runs[run, 2] // 2]])
            for column in range(runs[run, 0], runs[run, 1]):
                counts[used, np.uint32(column)] = 0
        for run in own:
            line[worker[runs[run, 2] // 2]] = -1
        per_row[row - top] = total - before
    return per_row, found[:total]


@subroutine
def _cut_run(run: Array, depth: Array, found: Array, total: int) -> int:
    start = run[0]
    for stop in range(start + 1, run[1] + 1):
        if stop == run[1] or depth[np.uint32(stop)] != depth[np.uint32(start)]:
            found[total, 0], found[total, 1] = start, stop
            found[total, 2], found[total, 3] = run[2], depth[start]
            total, start = total + 1, stop
    return total


def crowd_outlines(crowd: Crowd, shape: Shape, target: Target) -> Outlines:
    """The crowd's outlines, with painted masks read as the target asks; a volume's on its sheet."""
    sheet = sheet_shape(shape)
    return pack(interpret_masks(unrolled(crowd, shape), sheet, target), sheet)


def cast_votes(crowd: Crowd, shape: Shape, target: Target, membrane_width: float) -> Votes:
    """Task i of the votes is `crowd.tasks[i]`."""
    return rasterize(crowd_outlines(crowd, shape, target), target, membrane_width)


def rasterize(outlines: Outlines, target: Target, membrane_width: float) -> Votes:
    span_starts, spans = outlines.spans
    tasks = len(outlines.task_worker)
    parts = in_pieces(
        _task_runs,
        tasks,
        outlines.points,
        outlines.successor,
        outlines.point_starts[outlines.task_starts],
        spans,
        span_starts,
        outlines.task_starts,
        outlines.drawn,
        outlines.ignored,
        outlines.ignored_starts,
        outlines.task_box,
        float(membrane_width) / 2 if TARGET_KINDS[target].packed else 0.0,
        *outlines.shape,
        size=max(1, -(-tasks // 16)),
    )
    per_row = np.zeros(outlines.shape[0], np.int64)
    for part in parts:
        per_row += np.bincount(part[:, 0], minlength=len(per_row))
    row_starts = starts_of(per_row)
    runs, cursor = np.empty((row_starts[-1], 3), np.int32), row_starts.copy()
    for part in parts:
        _file_by_row(part, cursor, runs)
    return Votes(outlines.shape, row_starts, runs, outlines.task_worker, outlines.workers)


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
    task_starts: Array,
    drawn: Array,
    ignored: Array,
    ignored_starts: Array,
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
            above, below = _centres(y - radius, y + radius + 1, rows)
            before, after = _centres(x - radius, x + radius + 1, columns)
            top, bottom = min(top, above), max(bottom, below)
            left, right = min(left, before), max(right, after)
        own, reach = range(task_starts[task], task_starts[task + 1]), int(radius) + 2
        painted = False
        for outline in own:
            for span in range(
                span_starts[outline], 0 if drawn[outline] else span_starts[outline + 1]
            ):
                painted = True
                top = min(top, max(spans[span, 0] - reach, 0))
                left = min(left, max(spans[span, 1] - reach, 0))
                bottom = max(bottom, min(spans[span, 0] + 1 + reach, rows))
                right = max(right, min(spans[span, 2] + reach, columns))
        if bottom <= top or right <= left:
            continue
        canvas = np.zeros((bottom - top, right - left), np.uint8)
        if not radius:
            shown = canvas[boxes[task, 0] - top : boxes[task, 2] - top]
            shown[:, boxes[task, 1] - left : boxes[task, 3] - left] = CELL
        for span in range(span_starts[task_starts[task]], span_starts[task_starts[task + 1]]):
            line = canvas[spans[span, 0] - top]
            line[spans[span, 1] - left : spans[span, 2] - left] = CELL if radius else MEMBRANE
        for point in range(point_starts[task], point_starts[task + 1] if radius else 0):
            x, y, end = points[point, 0], points[point, 1], successor[point]
            dx, dy = points[end, 0] - x, points[end, 1] - y
            _stroke(canvas, x - left, y - top, dx, dy, radius)
        unseen = ignored[ignored_starts[task] : ignored_starts[task + 1]]
        if painted and radius:
            owners = np.zeros((bottom - top, right - left), np.int32)
            for outline in own:
                if not drawn[outline]:
                    pixels = spans[span_starts[outline] : span_starts[outline + 1]]
                    _fill(owners, pixels, top, left, outline + 1)
            _fill(owners, unseen, top, left, -1)
            _stroke_walls(canvas, owners, radius)
        _fill(canvas, unseen, top, left, NOT_ANNOTATED)
        for row in range(bottom - top):
            if total + columns > len(runs):
                full, runs = runs, np.empty((2 * (total + columns), 4), np.int32)
                for run in range(total):
                    for field in range(4):
                        runs[run, field] = full[run, field]
            total = _encode(canvas[row], row + top, left, task, runs, total)
    return runs[:total]


@subroutine
def _centres(low: float, high: float, size: int) -> tuple[int, int]:
    """The start and stop of the pixels whose centres lie between two positions."""
    start, stop = np.ceil(low - 0.5), np.floor(high + 0.5 + 1e-6)
    return int(min(max(start, 0), size)), int(min(max(stop, 0), size))


@subroutine
def _stroke(canvas: Array, x: float, y: float, dx: float, dy: float, radius: float) -> None:
    """Draw membrane on the pixels whose centres are within `radius` of a segment."""
    inverse = 1 / max(dx * dx + dy * dy, 1e-12)
    slope = dx / dy if abs(dy) > 1e-6 else 0.0
    half_chord = radius * np.sqrt(1 + slope * slope) + 1e-6 if abs(dy) > 1e-6 else np.inf
    top, bottom = _centres(y + min(dy, 0) - radius, y + max(dy, 0) + radius, len(canvas))
    for row in range(top, bottom):
        down = row + 0.5 - y
        low = max(min(dx, 0) - radius, down * slope - half_chord)
        high = min(max(dx, 0) + radius, down * slope + half_chord)
        start, stop = _centres(x + low, x + high, canvas.shape[1])
        for column in range(start, stop):
            if canvas[row, column] == MEMBRANE:
                continue
            across = column + 0.5 - x
            along = min(max((across * dx + down * dy) * inverse, 0), 1)
            if (across - along * dx) ** 2 + (down - along * dy) ** 2 <= radius * radius:
                canvas[row, column] = MEMBRANE


@subroutine
def _fill(canvas: Array, runs: Array, top: int, left: int, value: int) -> None:
    for run in range(len(runs)):
        if 0 <= runs[run, 0] - top < len(canvas):
            stop = min(runs[run, 2] - left, canvas.shape[1])
            for column in range(max(runs[run, 1] - left, 0), stop):
                canvas[runs[run, 0] - top, column] = value


@subroutine
def _stroke_walls(canvas: Array, owners: Array, radius: float) -> None:
    """Draw membrane round painted cells, but not along what is unseen, whose owner is -1."""
    rows, columns = owners.shape
    reach = int(radius) + 1
    stride = columns + 2 * reach
    # Flat and with a margin, so that each dot of the pen is one shifted pass without branches.
    walls = np.zeros(rows * stride, np.uint8)
    drawn = np.zeros((rows + 2 * reach + 1) * stride, np.uint8)
    for row in range(rows):
        above, here, below = owners[max(row - 1, 0)], owners[row], owners[min(row + 1, rows - 1)]
        line = walls[row * stride :]
        for column in range(columns):
            own, down = here[column], below[column]
            left = here[np.uint64(max(column - 1, 0))]
            right = here[np.uint64(min(column + 1, columns - 1))]
            touching = ((right > 0) & (right != own)) | ((down > 0) & (down != own))
            beside = (own == 0) & ((left > 0) | (above[column] > 0))
            line[column] = MEMBRANE * (((own >= 0) & touching) | beside)
    for y in range(-reach, reach + 1):
        for x in range(-reach, reach + 1):
            # The nudge lets an even width come out even.
            if (y - 0.01) ** 2 + (x - 0.01) ** 2 <= radius * radius:
                line = drawn[(y + reach) * stride + x + reach :]
                for pixel in range(len(walls)):
                    line[pixel] |= walls[pixel]
    for row in range(rows):
        line, votes = drawn[(row + reach) * stride + reach :], canvas[row]
        for column in range(columns):
            votes[column] = max(votes[column], line[column])


@subroutine
def _encode(line: Array, row: int, left: int, task: int, runs: Array, total: int) -> int:
    """Append a row's runs, and return their new total."""
    start, vote = 0, NOT_ANNOTATED
    for column in range(len(line) + 1):
        here = line[column] if column < len(line) else NOT_ANNOTATED
        if here != vote:
            if vote != NOT_ANNOTATED:
                runs[total, 0], runs[total, 1], runs[total, 2] = row, start + left, column + left
                runs[total, 3] = 2 * task + (vote == MEMBRANE)
                total += 1
            start, vote = column, here
    return total
