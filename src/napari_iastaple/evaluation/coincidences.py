"""Counts where workers' annotations of one image coincide, in pixels and in whole objects.

The image is cut into blocks, which are also the units of resampling. Within a block the work is
done on segments: stretches of pixels along which nobody's annotation changes. A volume's blocks
lie on its sheet, and those that follow each other through a few slices are one unit.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from napari_iastaple.evaluation.counterparts import Counterparts
from napari_iastaple.geometry.bodies import bodies
from napari_iastaple.geometry.labels import areas, relabel
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.outlines import Outlines, owners_of, pack
from napari_iastaple.geometry.runs import encode
from napari_iastaple.geometry.slices import annotated_slices, as_sheet, sheet_shape, unrolled
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape, Window
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.model.parameters import TARGET_KINDS, Target

BOTH, ONLY_FIRST, ONLY_SECOND = 1, 2, 3
PIXEL_COUNTS = ["both", "only_first", "only_second", "neither"]
_PAIR_KEYS, _WORKER_KEYS = ["block", "first", "second"], ["block", "worker"]
_BLOCK_WIDTHS = 3
"""A block is at least this many typical objects wide, so that blocks are nearly independent."""
_MOST_BLOCKS, _MOST_BLOCKS_OF_A_SLICE = 256, 16
_WHOLE = 0.95
_SEGMENTS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class _Block:
    window: Window
    lengths: Array
    """Of each segment, in pixels."""
    workers: Array
    seen: Mask
    """(workers, segments): what each annotated."""
    marked: Mask
    """Likewise, what each called object or membrane."""
    outlines: Array
    bounds: sparse.csr_array
    """(outlines, segments + 1): -1 where each one's spans start, and 1 where they stop."""


@dataclass(frozen=True, eq=False)
class Coincidences:
    """Sums for each `block` of an image. Workers are indices into the crowd's workers."""

    pairs: pd.DataFrame
    """For `first` < `second`: `PIXEL_COUNTS`, `objects`, `matched`, and the summed `iou`."""
    others: pd.DataFrame
    """A `worker` against the others' majority: `PIXEL_COUNTS`, `found`, `extra`, `missed`."""
    values: pd.DataFrame
    """Where several annotated: `pixels`, and the `votes`, `marks` and `conflicts` of alpha."""
    counts: pd.DataFrame
    """For the whole image: each worker's `count`, the share `annotated`, and if it is `whole`."""
    classes: pd.DataFrame
    """How many `objects` of a `worker`'s `class` an `other` saw, by what they `called` them."""


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """One image's tasks, as each worker's one annotation of it.

    For objects a worker annotated all that they were shown, and marked what they enclosed. For
    packed cells they annotated the cells that they drew, and marked the membranes. Where a
    worker's own tasks differ, the mark counts.
    """

    name: str
    crowd: Crowd
    shape: Shape
    target: Target
    membrane_width: float
    tissue: Mask | None = None
    inner: "dict[str, AnnotatedImage]" = field(default_factory=dict)
    """Each group of classes that lie inside these outlines, as nuclei do in cells."""

    @cached_property
    def _tasks(self) -> tuple[Task, ...]:
        """As they lie on the sheet."""
        return unrolled(self.crowd, self.shape).tasks

    @cached_property
    def partial_tasks(self) -> frozenset[Task]:
        """Tasks that hold only some of the objects in view, and so say nothing away from those."""
        if TARGET_KINDS[self.target].packed:
            return frozenset()
        free = [task for task in self._tasks if task.tile is None and not task.is_complete]
        each = Counter(task.worker for task in free)
        # Nobody is asked for all objects of one image again and again.
        in_parts = 2 * sum(tasks for tasks in each.values() if tasks > 1) > len(free)
        said = (task for task in self._tasks if task.incomplete or task.complete is False)
        return frozenset([*free * in_parts, *said])

    def difference(self, first: str, second: str) -> Array:
        """A uint8 image of `BOTH`, `ONLY_FIRST` and `ONLY_SECOND`, where both annotated."""
        picture = np.zeros(self.shape, np.uint8)
        if not {first, second} <= set(self.crowd.workers):
            return picture
        two = np.array([self.crowd.workers.index(name) for name in (first, second)])
        codes = np.array([0, ONLY_FIRST, ONLY_SECOND, BOTH], np.uint8)
        for _, block in self._blocks(two):
            if np.isin(two, block.workers).all():
                a, b = block.marked[np.searchsorted(block.workers, two)] & block.seen.all(axis=0)
                _expand_into(as_sheet(picture, self.shape), block, codes[a + 2 * b])
        return picture

    def annotation(self, worker: str) -> tuple[Labels, Mask]:
        """One worker's outlines as a label image, and the area that they annotated."""
        own, body = self._own(worker)
        labels, seen = own.painted(), np.zeros(own.shape, np.bool_)
        # An object that they drew twice leaves slivers of the first outline.
        slivers = 2 * areas(labels, len(own) + 1) <= np.r_[0, own.area]
        labels = relabel(labels, np.r_[0, body + 1] * ~slivers)
        for _, block in self._blocks(np.array([self.crowd.workers.index(worker)])):
            _expand_into(seen, block, block.seen[0])
        return labels.reshape(self.shape), seen.reshape(self.shape)

    def disagreement(self) -> Array:
        """A float32 image: 0 where all who annotated a pixel agree, and 1 for an even split."""
        picture = np.zeros(self.shape, np.float32)
        for _, block in self._blocks():
            votes, marks = block.seen.sum(axis=0), block.marked.sum(axis=0)
            split = 2 * np.minimum(marks, votes - marks) / votes.clip(min=1)
            _expand_into(as_sheet(picture, self.shape), block, split)
        return picture

    def coincidences(self) -> Coincidences:
        """Count, for a crowd that has tasks."""
        outlines, crowd_size = self._outlines, len(self.crowd.workers)
        pairs, others = [np.zeros((0, 7), np.int32)], [np.zeros((0, 6))]
        values, drawn = [np.zeros((0, 5))], [np.zeros(0, int)]
        within = [sparse.csr_array((0, crowd_size), dtype=np.int32)]
        annotated, anyone = np.zeros(crowd_size), 0
        body, first = self._instances
        units = self._units
        for place, block in self._blocks():
            index = units[place]
            pairs.append(np.insert(_pair_pixels(block), 0, index, axis=1))
            others.append(np.insert(_pixels_against_others(block), 0, index, axis=1))
            values.append(np.array([[index, *_pairable_values(block)]]))
            drawn.append(body[block.outlines])
            within.append(_pixels_within(block, crowd_size))
            annotated[block.workers] += block.seen @ block.lengths
            anyone += int(block.lengths[block.seen.any(axis=0)].sum())

        whole_views = not TARGET_KINDS[self.target].packed and not self.partial_tasks
        worker, seen = outlines.worker[first], _summed_rows(within, drawn, len(first))
        objects = Counterparts(outlines, body, worker, seen, self._in_view(), clipped=whole_views)
        pair_objects, other_objects, classes = self._object_sums(objects)
        kept = objects.kept
        del objects, seen
        whole_masks = {
            task.worker
            for task in self._tasks
            if task.is_complete
            and task.tile is None
            and task.ignored is None
            and not task.incomplete
        }
        counts = {
            "worker": self.crowd.workers,
            "count": np.bincount(worker[kept], minlength=crowd_size),
            "annotated": annotated / np.prod(self.shape),
            "whole": (annotated > _WHOLE * anyone) | [w in whole_masks for w in self.crowd.workers],
        }
        by_pair = _block_table(pairs, _PAIR_KEYS, pair_objects)
        if not whole_views:
            # Patches that only touch share a rim, which says nothing of their authors.
            by_pair = by_pair[by_pair.groupby(["first", "second"]).objects.transform("sum") > 0]
        return Coincidences(
            by_pair,
            _block_table(others, _WORKER_KEYS, other_objects),
            pd.DataFrame(
                np.concatenate(values), columns=["block", "pixels", "votes", "marks", "conflicts"]
            ).astype({"block": int}),
            pd.DataFrame(counts),
            classes,
        )

    def _object_sums(self, objects: Counterparts) -> tuple[pd.DataFrame, ...]:
        """The objects' part of the `pairs` and the `others` of `Coincidences`; its `classes`."""
        first = self._instances[1]
        block = self._units[self._block_of(self._outlines.centres[first])]
        crowd = interpret_masks(unrolled(self.crowd, self.shape), self._outlines.shape, self.target)
        names = np.array(
            [each.class_name for task in crowd.tasks for each in task.outlines], object
        )
        # An object without a partner has -1, which picks the last name.
        kind, names = pd.factorize(np.append(names[first], ""))
        pairs, others, classes = [], [], []
        for rows in objects.tables():
            judged = rows.assign(block=block[rows.outline])
            pairs.append(_summed(_pair_objects(judged), _PAIR_KEYS))
            others.append(_summed(_objects_against_others(judged), _WORKER_KEYS))
            called = {"class": kind[rows.outline], "called": kind[rows.partner]}
            classes.append(rows[["worker", "other"]].assign(**called).value_counts(sort=False))
        table = pd.concat(classes).reset_index(name="objects")
        table = table.assign(**{side: names[table[side]] for side in ("class", "called")})
        return pd.concat(pairs), pd.concat(others), table

    @cached_property
    def _outlines(self) -> Outlines:
        return crowd_outlines(self.crowd, self.shape, self.target)

    def _own(self, worker: str) -> tuple[Outlines, Array]:
        """One worker's outlines, and the instance that each belongs to."""
        crowd = self.crowd.by({worker})
        own = crowd_outlines(crowd, self.shape, self.target)
        return own, bodies(crowd, own, self.shape)

    @cached_property
    def _instances(self) -> tuple[Array, Array]:
        """Each outline's instance, numbered worker by worker, and each one's first outline."""
        count = len(self._outlines)
        body = np.arange(count) + self._outlines.worker.astype(np.int64) * count
        if len(self.shape) > 2:
            for index, worker in enumerate(self.crowd.workers):
                body[self._outlines.worker == index] = self._own(worker)[1] + index * count
        _, first, body = np.unique(body, return_index=True, return_inverse=True)
        return body, first

    def _in_view(self) -> Array:
        """(instances, workers): each one's pixels on the slices that each worker annotated."""
        outlines, workers = self._outlines, self.crowd.workers
        if len(self.shape) == 2:
            area = outlines.area[self._instances[1]]
            return np.broadcast_to(area[:, None], (len(outlines), len(workers)))
        (body, first), (depth, height, _) = self._instances, self.shape
        annotated = np.zeros((depth, len(workers)))
        for task in self.crowd.tasks:
            annotated[annotated_slices(task, depth), workers.index(task.worker)] = 1
        places = body, outlines.boxes[:, 0] // height
        return sparse.csr_array((outlines.area, places), shape=(len(first), depth)) @ annotated

    @cached_property
    def _object_width(self) -> float:
        area = self._outlines.area[self._outlines.area > 0]
        return float(np.sqrt(np.median(area))) if len(area) else 1.0

    @cached_property
    def _edges(self) -> list[Array]:
        """Of the blocks, along each axis of the sheet."""
        *depth, height, width = self.shape
        most = _MOST_BLOCKS_OF_A_SLICE if depth else _MOST_BLOCKS
        side = max(_BLOCK_WIDTHS * self._object_width, (height * width / most) ** 0.5)
        rows, columns = (
            np.linspace(0, n, max(int(n / side), 1) + 1).astype(int) for n in (height, width)
        )
        tops = np.arange(0, sheet_shape(self.shape)[0], height)
        return [np.unique(tops[:, None] + rows), columns]

    @cached_property
    def _units(self) -> Array:
        """For each block, the unit of resampling that it belongs to."""
        depth = prod(self.shape[:-2])
        on_a_slice = np.prod([len(edges) - 1 for edges in self._edges]) // depth
        thickness = np.median(np.bincount(self._instances[0], minlength=1).clip(min=1))
        slabs = max(int(depth / (_BLOCK_WIDTHS * thickness)), 1)
        slab = np.arange(depth) * slabs // depth
        return (slab[:, None] * on_a_slice + np.arange(on_a_slice)).reshape(-1)

    def _block_of(self, points: Array) -> Array:
        places = [
            np.searchsorted(edges[1:-1], along, side="right")
            for edges, along in zip(self._edges, points.T[::-1], strict=True)
        ]
        return np.ravel_multi_index(places, [len(edges) - 1 for edges in self._edges])

    @cached_property
    def _vote_runs(self) -> Array:
        """(row, start, stop, 2 × task + 1 if marked)."""
        runs = _runs_of(rasterize(self._outlines, self.target, self.membrane_width))
        if not self.partial_tasks:
            return runs
        partial = np.array([task in self.partial_tasks for task in self._tasks])
        # Their background is a margin round each outline, a quarter of an object wide.
        some = tuple(
            task if task in self.partial_tasks else replace(task, outlines=())
            for task in self._tasks
        )
        margin = max(self._object_width / 2, 4)
        near = _runs_of(rasterize(pack(Crowd(some), self._outlines.shape), "cells", margin))
        near[:, 3] &= ~1
        return np.concatenate([runs[~partial[runs[:, 3] >> 1] | (runs[:, 3] & 1 > 0)], near])

    def _blocks(self, only: Array | None = None) -> Iterator[tuple[int, _Block]]:
        """Each block that somebody annotated, with its number, of all workers or `only` some."""
        outlines = self._outlines
        votes = self._vote_runs
        starts, spans = outlines.spans
        spans = np.column_stack([spans, owners_of(starts)])
        if only is not None:
            votes, spans = votes[np.isin(outlines.task_worker, only)[votes[:, 3] >> 1]], spans[:0]
        tissue = np.ones(self.shape, np.bool_) if self.tissue is None else self.tissue
        layers = [runs[np.argsort(runs[:, 0], kind="stable")] for runs in (votes, spans)]
        layers.append(encode(as_sheet(tissue, self.shape))[0])
        rows, columns = self._edges
        bands = zip(
            *(np.split(runs, np.searchsorted(runs[:, 0], rows[1:-1])) for runs in layers),
            strict=True,
        )
        for row, ((top, bottom), band) in enumerate(zip(pairwise(rows), bands, strict=True)):
            for column, (left, right) in enumerate(pairwise(columns)):
                inside = [runs[(runs[:, 1] < right) & (runs[:, 2] > left)] for runs in band]
                if len(inside[0]):
                    block = _block(outlines, np.s_[top:bottom, left:right], inside)
                    yield row * (len(columns) - 1) + column, block


def _runs_of(votes: Votes) -> Array:
    return np.column_stack([owners_of(votes.row_starts), votes.runs])


def _block(outlines: Outlines, window: Window, layers: list[Array]) -> _Block:
    """From the runs of the votes, of the outlines and of the tissue that reach into a window."""
    rows, columns = window
    width = columns.stop - columns.start
    ends = [
        (runs[:, :1] - rows.start) * width + (runs[:, 1:3] - columns.start).clip(0, width)
        for runs in layers
    ]
    is_edge = np.zeros((rows.stop - rows.start) * width + 1, np.bool_)
    is_edge[[0, -1]] = True
    for each in ends:
        is_edge[each] = True
    lengths, segment_at = np.diff(np.flatnonzero(is_edge)), np.cumsum(is_edge) - 1
    voted, spanned, tissue = (segment_at[each] for each in ends)
    sources, segments = layers[0][:, 3], len(lengths)
    workers, voter = np.unique(outlines.task_worker[sources >> 1], return_inverse=True)
    cast = _covered(voted, 2 * voter + (sources & 1), (2 * len(workers), segments))
    cast &= _covered(tissue, np.zeros(len(tissue), int), (1, segments))
    present, owner = np.unique(layers[1][:, 3], return_inverse=True)
    bounds = sparse.csr_array(
        (np.tile(np.array([-1, 1], np.int32), len(owner)), (owner.repeat(2), spanned.reshape(-1))),
        shape=(len(present), segments + 1),
    )
    return _Block(window, lengths, workers, cast[::2] | cast[1::2], cast[1::2], present, bounds)


def _covered(ranges: Array, row: Array, shape: tuple[int, int]) -> Mask:
    """True within each (start, stop) range of columns, on its row."""
    steps = np.zeros(shape[0] * shape[1] + 1, np.int32)
    np.add.at(steps, row * shape[1] + ranges[:, 0], np.int32(1))
    np.add.at(steps, row * shape[1] + ranges[:, 1], np.int32(-1))
    return (np.cumsum(steps, out=steps)[:-1] > 0).reshape(shape)


def _expand_into(picture: Array, block: _Block, values: Array) -> None:
    """Write a value for each of a block's segments into its pixels."""
    part = picture[block.window]
    part[...] = np.repeat(values, block.lengths).reshape(part.shape)


def _pair_pixels(block: _Block) -> Array:
    """A row of first, second and `PIXEL_COUNTS` for each pair that shares some of the block."""
    states = np.concatenate([block.marked, block.seen & ~block.marked])
    crowd_size, table = len(block.workers), np.zeros((len(states), len(states)))
    for start in range(0, len(block.lengths), _SEGMENTS_AT_ONCE):
        some = slice(start, start + _SEGMENTS_AT_ONCE)
        weighted = states[:, some] * np.sqrt(block.lengths[some])
        table += weighted @ weighted.T
    first, second = np.triu_indices(crowd_size, 1)
    pixels = (
        np.rint(table).reshape(2, crowd_size, 2, crowd_size)[:, first, :, second].reshape(-1, 4)
    )
    rows = np.c_[block.workers[first], block.workers[second], pixels]
    return rows[pixels.any(axis=1)].astype(np.int32)


def _pixels_against_others(block: _Block) -> Array:
    """A row of worker and `PIXEL_COUNTS` for each. Their own vote is taken off the sum."""
    others, marks = block.seen.sum(axis=0) - 1, block.marked.sum(axis=0)
    lengths = block.lengths * (others > 0)
    sums = [
        own @ np.c_[lengths * majority, lengths * (1 - majority)]
        for own, majority in (
            (block.marked, _majority(marks - 1, others)),
            (block.seen & ~block.marked, _majority(marks, others)),
        )
    ]
    return np.column_stack([block.workers, *sums])


def _majority(votes_for: Array, votes: Array) -> Array:
    """1 or 0, and a half for a tie, so that an even number of voters favours neither side."""
    return np.heaviside(2 * votes_for - votes, 0.5)


def _pairable_values(block: _Block) -> list[float]:
    votes, marks = block.seen.sum(axis=0), block.marked.sum(axis=0)
    lengths = block.lengths * (votes > 1)
    conflicts = marks * (votes - marks) / (votes - 1).clip(min=1)
    return [lengths.sum(), lengths @ votes, lengths @ marks, lengths @ conflicts]


def _pixels_within(block: _Block, crowd_size: int) -> sparse.csr_array:
    """(the block's outlines, all workers): each one's pixels that each worker annotated."""
    running = np.zeros((len(block.lengths) + 1, len(block.workers)), np.int32)
    np.multiply(block.seen.T, block.lengths[:, None], out=running[1:])
    found = sparse.csr_array(block.bounds @ np.cumsum(running, axis=0, out=running))
    return sparse.csr_array(
        (found.data, block.workers[found.indices], found.indptr), (len(block.outlines), crowd_size)
    )


def _summed_rows(parts: list[sparse.csr_array], groups: list[Array], size: int) -> sparse.csr_array:
    """Each group's sum of the rows of all `parts`. That list is emptied, to free its memory."""
    rows, group = sparse.vstack(parts, "csr"), np.concatenate(groups, dtype=np.int32)
    parts.clear()
    places = group, np.arange(len(group), dtype=np.int32)
    sums = sparse.csr_array((np.ones_like(group), places), (size, len(group))) @ rows
    sums.sort_indices()
    return sums


def _pair_objects(judged: pd.DataFrame) -> pd.DataFrame:
    return judged[["block", "matched", "iou"]].assign(
        first=np.minimum(judged.worker, judged.other),
        second=np.maximum(judged.worker, judged.other),
        objects=1,
    )


def _objects_against_others(judged: pd.DataFrame) -> pd.DataFrame:
    """The others' objects are those that over half of the others who could see them outlined."""
    by_outline = judged.groupby("outline").matched
    matches, viewers = by_outline.transform("sum"), by_outline.transform("size")
    found = _majority(matches, viewers)
    own = judged[["block", "worker"]].assign(found=found, extra=1 - found, missed=0)
    # For the worker who missed it, its author takes their place among the viewers. Each of its
    # outlines stands for an equal share of it.
    missed = ~judged.matched * _majority(matches + 1, viewers) / (matches + 1)
    theirs = judged[["block"]].assign(worker=judged.other, found=0, extra=0, missed=missed)
    return pd.concat([own[~judged.outline.duplicated()], theirs])


def _summed(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """With one row for each key. Counts stay narrow, as there may be millions of rows."""
    sums = table.groupby(keys, as_index=False).sum()
    return sums.astype(dict.fromkeys(sums.select_dtypes(exclude=float), np.int32))


def _block_table(pixels: list[Array], keys: list[str], objects: pd.DataFrame) -> pd.DataFrame:
    """The sums of both for each key. A join in pandas would take several times the memory."""
    parts = pd.DataFrame(np.concatenate(pixels), columns=[*keys, *PIXEL_COUNTS]), objects
    sizes = [1 + int(max(part[key].to_numpy().max(initial=0) for part in parts)) for key in keys]
    codes = [np.ravel_multi_index([part[key].astype(int) for key in keys], sizes) for part in parts]
    known = np.concatenate(codes)
    known.sort()
    known = known[np.diff(known, prepend=-1) > 0]
    table = dict(zip(keys, np.array(np.unravel_index(known, sizes), np.int32), strict=True))
    for part, code in zip(parts, codes, strict=True):
        row = np.searchsorted(known, code)
        for name in part.columns.drop(keys):
            table[name] = np.bincount(row, part[name], len(known)).astype(part[name].dtype)
    return pd.DataFrame(table, copy=False)
