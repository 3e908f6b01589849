"""Every task's votes as runs of pixels, and the sums that the methods take over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_iastaple.model.arrays import Array, Shape, Window
from napari_iastaple.parallel import in_pieces, kernel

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

    @property
    def task_count(self) -> int:
        return len(self.task_worker)

    def total(self, weights: Array, out: Array | None = None) -> Array:
        """For each pixel, the float32 sum of `weights[task, vote]` over the votes cast on it."""
        out = np.empty(self.shape, np.float32) if out is None else out
        flat = np.ascontiguousarray(weights, np.float64).reshape(-1)
        in_pieces(_total, self.shape[0], self.row_starts, self.runs, flat, out)
        return out

    def tally(self, values: Array) -> Array:
        """For each [task, vote], the sum of an image over the pixels that got that vote."""
        values = values.view(np.uint8) if values.dtype == np.bool_ else values
        arguments = self.row_starts, self.runs, values, 2 * self.task_count
        return sum(in_pieces(_tally, self.shape[0], *arguments), np.zeros(1)).reshape(-1, 2)

    def sizes(self) -> Array:
        """For each [task, vote], the number of pixels."""
        lengths = self.runs[:, 1] - self.runs[:, 0]
        return np.bincount(self.runs[:, 2], lengths, 2 * self.task_count).reshape(-1, 2)

    def by_worker(self, by_task: Array) -> Array:
        """Add up an array with a row for each task into one with a row for each worker."""
        sums = np.zeros((len(self.workers), *by_task.shape[1:]))
        np.add.at(sums, self.task_worker, by_task)
        return sums

    def only(self, kept: Array) -> "Votes":
        """The votes of the tasks that a boolean array keeps, and of their workers alone."""
        renumbered = np.where(kept, np.cumsum(kept) - 1, -1)
        row_starts, runs = _only(self.row_starts, self.runs, renumbered)
        active, task_worker = np.unique(self.task_worker[kept], return_inverse=True)
        workers = tuple(self.workers[index] for index in active)
        return Votes(self.shape, row_starts, runs, task_worker.astype(np.int32), workers)

    def coverage(self) -> Array:
        """How many tasks voted on each pixel, as uint8 up to 255."""
        counts = self.total(np.ones((self.task_count, 2)))
        return np.minimum(counts, 255, out=counts).astype(np.uint8)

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


@kernel
def spread_row(runs: Array, weights: Array, steps: Array) -> None:
    """Fill `steps` so that its running sum is the total weight of the runs over each column."""
    steps[:] = 0
    for run in range(len(runs)):
        weight = weights[np.uint32(runs[run, 2])]
        steps[np.uint32(runs[run, 0])] += weight
        steps[np.uint32(runs[run, 1])] -= weight


@kernel
def gather_row(runs: Array, running: Array, sums: Array) -> None:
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
        spread_row(runs[row_starts[row] : row_starts[row + 1]], weights, steps)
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
        gather_row(runs[row_starts[row] : row_starts[row + 1]], running, sums)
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
def _only(row_starts: Array, runs: Array, renumbered: Array) -> tuple[Array, Array]:
    starts, kept, total = np.zeros_like(row_starts), np.empty_like(runs), 0
    for row in range(len(row_starts) - 1):
        for run in range(row_starts[row], row_starts[row + 1]):
            task = renumbered[runs[run, 2] >> 1]
            kept[total, 0], kept[total, 1] = runs[run, 0], runs[run, 1]
            kept[total, 2] = 2 * task + (runs[run, 2] & 1)
            total += task >= 0
        starts[row + 1] = total
    return starts, kept[:total]
