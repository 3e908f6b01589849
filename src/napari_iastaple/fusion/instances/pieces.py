"""Cuts an image into pieces: sets of pixels on which every task said the same.

All that workers said is then one small table, with a row for each piece and a column for each task.
It is the same for images and volumes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from napari_iastaple.geometry.labels import measure, relabel
from napari_iastaple.geometry.outlines import Outlines, owners_of, starts_of
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.runtime.parallel import kernel, subroutine

BLANK = -1
"""In `Pieces.said`: the task saw the piece, and left it empty."""

_INSIDE = 0.8
"""An outline lies inside the larger ones of its task if they hold this share of it."""
_REDRAWN = 0.75
"""If it also fills this share of one, it is the same object outlined again."""
_PARENT, _LAYER, _LAST_LAYER, _LAST_CHILD = range(4)
"""The columns of the tree of pieces, in which each is split off its parent by a layer of runs."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece 0 is all that nobody painted. An instance is an outline, or the sections of a body."""

    of_pixel: Labels
    area: Array
    centre: Array
    """(pieces, axes), in array order."""
    said: csr_array
    """(pieces, tasks): 1 + the instance that holds the piece, or `BLANK`, or else 0."""
    sees_all: Mask
    """For each task, whether it saw the whole image. Then a 0 in `said` is a blank too."""
    task: Array
    """Of each instance."""
    worker_tasks: int
    """How many of the tasks are workers'. The rest are machines'."""

    @cached_property
    def inside(self) -> csr_array:
        """(pieces, instances): 1 where the instance holds the piece."""
        said = self.said.tocoo()
        held = said.data > 0
        places = said.row[held], said.data[held] - 1
        return csr_array((np.ones(held.sum()), places), (len(self.area), len(self.task)))

    @cached_property
    def pixels(self) -> csr_array:
        """(pieces, instances): the pixels that they share."""
        return csr_array(diags_array(self.area, dtype=float) @ self.inside)

    @cached_property
    def size(self) -> Array:
        """The pixels of each instance."""
        return self.area @ self.inside

    def saw(self, piece: Array, task: Array) -> Mask:
        """For each pair, whether the task saw the piece."""
        return self.sees_all[task] | (entries(self.said, piece, task) != 0)

    def seen_by(self, weight: Array) -> Array:
        """For each piece, the summed weight of the tasks that saw it."""
        return weight[self.sees_all].sum() + (self.said != 0) @ (weight * ~self.sees_all)

    def painted_by(self, weight: Array) -> Array:
        """For each piece, the summed weight of the tasks that painted it."""
        return self.inside @ weight[self.task]


def entries(table: csr_array, rows: Array, columns: Array) -> Array:
    """The values at some places. For no places at all, SciPy would give a sparse array."""
    return table[rows, columns] if len(rows) else np.zeros(0, table.dtype)


def cut_into_pieces(
    shape: Shape, drawn: Outlines, machines: Sequence[Outlines], bodies: Sequence[Array]
) -> Pieces:
    """The pieces of an image or volume, on whose sheet the outlines lie.

    Each machine is one further task, whose blanks say nothing. `bodies` has, for the workers and
    then for each machine, the number of each outline's instance, rising from task to task.
    """
    width, tasks = drawn.shape[1], len(drawn.task_worker)
    layers, owners, instances = [], [], 0
    for source, (outlines, body) in enumerate(zip((drawn, *machines), bodies, strict=True)):
        outline, runs = _without_overlaps(outlines)
        layers.append((instances + body[outline], runs))
        owner = np.zeros(body.max(initial=-1) + 1, np.int64)
        owner[body] = tasks + source - 1 if source else outlines.task
        owners.append(owner)
        instances += len(owner)

    # Two more layers for each task that saw only a part: its tile, and what it ignored.
    sees_all = drawn.sees_all
    for limited in np.flatnonzero(~sees_all):
        top, left, bottom, right = drawn.task_box[limited]
        rows = np.arange(top, bottom)
        tile = np.c_[rows, np.tile([left, right], (len(rows), 1))]
        layers.append((np.full(len(rows), instances + limited), tile))
    layers.append((instances + tasks + owners_of(drawn.ignored_starts), drawn.ignored))

    layer, runs = map(np.concatenate, zip(*layers, strict=True))
    order = np.argsort(layer, kind="stable")
    ends = runs[order, :1].astype(np.int64) * width + runs[order, 1:]
    of_pixel = np.zeros(shape, np.int32)
    tree = _split(of_pixel.reshape(-1), layer[order].astype(np.int64), ends, instances)
    found = measure(of_pixel)
    number = np.zeros(len(tree), np.int32)
    number[found.ids] = np.arange(1, len(found.ids) + 1)

    piece, layer = _ancestry(tree, np.r_[0, found.ids])
    task = np.concatenate(owners)
    size = len(found.ids) + 1, tasks + len(machines)

    def table(rows: Mask, values: Array | int, columns: Array) -> csr_array:
        return csr_array((np.broadcast_to(values, rows.sum()), (piece[rows], columns)), size)

    is_instance, is_ignored = layer < instances, layer >= instances + tasks
    is_tile = ~is_instance & ~is_ignored
    held = table(is_instance, layer[is_instance] + 1, task[layer[is_instance]])
    shown = table(is_tile, 1, layer[is_tile] - instances)
    unseen = table(is_ignored, 1, layer[is_ignored] - instances - tasks)
    said = csr_array(held + BLANK * (shown > unseen + held))
    said.sort_indices()
    return Pieces(
        relabel(of_pixel, number, out=of_pixel),
        np.r_[0, found.area],
        np.r_[np.zeros((1, len(shape))), found.centroid],
        said,
        np.r_[sees_all, np.zeros(len(machines), np.bool_)],
        task,
        tasks,
    )


def _without_overlaps(outlines: Outlines) -> tuple[Array, Array]:
    """Runs, and the outline of each, such that a task gives each pixel to one outline."""
    starts, runs = outlines.spans
    order = np.lexsort((-outlines.area, outlines.task))
    boxes = outlines.boxes
    middles = (boxes[:, :2] + boxes[:, 2:] - 1) / 2
    firsts = starts_of(np.bincount(outlines.task))
    claimed = _claim(order, firsts, starts, runs, outlines.area, middles, *outlines.shape)
    return claimed[:, 0], claimed[:, 1:]


@kernel
def _claim(
    order: Array,
    firsts: Array,
    starts: Array,
    runs: Array,
    area: Array,
    middles: Array,
    rows: int,
    columns: int,
) -> Array:
    """An outline inside another makes a hole in it. Two that cross are parted along their chord."""
    owner = np.zeros((rows, columns), np.int32)
    claimed, total = np.empty((len(runs) + 1, 4), np.int32), 0
    for task in range(len(firsts) - 1):
        own = order[firsts[task] : firsts[task + 1]]
        for outline in own:
            covered = smallest = 0
            for run in range(starts[outline], starts[outline + 1]):
                for other in owner[runs[run, 0], runs[run, 1] : runs[run, 2]]:
                    if other:
                        smallest = min(smallest, area[other - 1]) if covered else area[other - 1]
                        covered += 1
            inside = covered > _INSIDE * area[outline]
            if inside and area[outline] > _REDRAWN * smallest:
                continue
            for run in range(starts[outline], starts[outline + 1]):
                row = runs[run, 0]
                for column in range(runs[run, 1], runs[run, 2]):
                    other = owner[row, column] - 1
                    if (
                        other < 0
                        or inside
                        or _power(row, column, middles[outline], area[outline])
                        < _power(row, column, middles[other], area[other])
                    ):
                        owner[row, column] = outline + 1
        for outline in own:
            for run in range(starts[outline], starts[outline + 1]):
                line, column, stop = owner[runs[run, 0]], runs[run, 1], runs[run, 2]
                while column < stop:
                    start = column
                    while column < stop and line[column] == outline + 1:
                        line[column] = 0
                        column += 1
                    if column == start:
                        column += 1
                        continue
                    if total == len(claimed):
                        claimed = np.concatenate((claimed, claimed))
                    claimed[total, 0], claimed[total, 1] = outline, runs[run, 0]
                    claimed[total, 2], claimed[total, 3] = start, column
                    total += 1
    return claimed[:total]


@subroutine
def _power(row: int, column: int, middle: Array, area: int) -> float:
    """The power of a point with respect to a disc. Two are equal on the chord of their discs."""
    return (row - middle[0]) ** 2 + (column - middle[1]) ** 2 - area / np.pi


@kernel
def _split(of_pixel: Array, layer: Array, ends: Array, instances: int) -> Array:
    """Let each layer split the pieces under its runs. Those after the instances begin no piece."""
    tree, total = np.zeros((1024, 4), np.int32), 1
    for run in range(len(layer)):
        while total + ends[run, 1] - ends[run, 0] > len(tree):
            tree = np.concatenate((tree, tree))
        total = _split_run(
            of_pixel[ends[run, 0] : ends[run, 1]], tree, total, layer[run], instances
        )
    return tree[:total]


@subroutine
def _split_run(line: Array, tree: Array, total: int, layer: int, instances: int) -> int:
    last = child = -1
    for pixel in range(len(line)):
        piece = line[pixel]
        if piece == last:
            line[pixel] = child
            continue
        last = child = piece
        if tree[piece, _LAYER] == layer if piece else layer >= instances:
            continue
        if tree[piece, _LAST_LAYER] != layer + 1:
            tree[total, _PARENT], tree[total, _LAYER], tree[total, _LAST_LAYER] = piece, layer, 0
            tree[piece, _LAST_LAYER], tree[piece, _LAST_CHILD] = layer + 1, total
            total += 1
        line[pixel] = child = tree[piece, _LAST_CHILD]
    return total


def _ancestry(tree: Array, nodes: Array) -> tuple[Array, Array]:
    """Pairs of a place in `nodes` and a layer that holds that piece."""
    place, pairs = np.arange(len(nodes)), [np.zeros((2, 0), np.int64)]
    while nodes.any():
        place, nodes = place[nodes > 0], nodes[nodes > 0]
        pairs.append(np.stack([place, tree[nodes, _LAYER]]))
        nodes = tree[nodes, _PARENT]
    piece, layer = np.concatenate(pairs, axis=1)
    return piece, layer
