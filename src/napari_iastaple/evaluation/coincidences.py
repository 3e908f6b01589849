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

import numpy as np
import pandas as pd
from scipy import sparse

from napari_iastaple.evaluation.matching import MATCHING_IOU
from napari_iastaple.geometry.bodies import bodies
from napari_iastaple.geometry.labels import areas, relabel
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.outlines import Outlines, owners_of, pack, starts_of
from napari_iastaple.geometry.runs import encode
from napari_iastaple.geometry.slices import annotated_slices, as_sheet, sheet_shape, unrolled
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape, Window
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.model.parameters import TARGET_KINDS, Target

BOTH, ONLY_FIRST, ONLY_SECOND = 1, 2, 3
PIXEL_COUNTS = ["both", "only_first", "only_second", "neither"]
_BLOCK_WIDTHS = 3
"""A block is at least this many typical objects wide, so that blocks are nearly independent."""
_MOST_BLOCKS, _MOST_BLOCKS_OF_A_SLICE = 256, 16
_WHOLE = 0.95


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
    enclosed: sparse.csr_array
    """(outlines, segments)."""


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
    """Each object of a `worker` that an `other` saw: its `class`, and what they `called` it."""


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
        pairs, others = [np.zeros((0, 7))], [np.zeros((0, 6))]
        values, shared, within = [np.zeros((0, 5))], [np.zeros((0, 3))], [np.zeros((0, 3))]
        annotated, anyone = np.zeros(crowd_size), 0
        body, first = self._instances
        units = self._units
        for place, block in self._blocks():
            index, drawn = units[place], body[block.outlines]
            pairs.append(np.insert(_pair_pixels(block), 0, index, axis=1))
            others.append(np.insert(_pixels_against_others(block), 0, index, axis=1))
            values.append(np.array([[index, *_pairable_values(block)]]))
            weighted = block.enclosed.multiply(block.lengths).tocsr()
            shared.append(_entries(weighted @ block.enclosed.T, drawn, drawn))
            within.append(_entries(weighted @ block.seen.T, drawn, block.workers))
            annotated[block.workers] += block.seen @ block.lengths
            anyone += int(block.lengths[block.seen.any(axis=0)].sum())

        whole_views = not TARGET_KINDS[self.target].packed and not self.partial_tasks
        kept, judged = _judge_objects(
            outlines.worker[first],
            _summed(shared, (len(first), len(first))),
            _summed(within, (len(first), crowd_size)),
            self._in_view(),
            clipped=whole_views,
        )
        judged["block"] = units[self._block_of(outlines.centres[first])][judged.outline]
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
            "count": np.bincount(outlines.worker[first][kept], minlength=crowd_size),
            "annotated": annotated / np.prod(self.shape),
            "whole": (annotated > _WHOLE * anyone) | [w in whole_masks for w in self.crowd.workers],
        }
        by_pair = _block_table(pairs, ["block", "first", "second"], _pair_objects(judged))
        if not whole_views:
            # Patches that only touch share a rim, which says nothing of their authors.
            by_pair = by_pair[by_pair.groupby(["first", "second"]).objects.transform("sum") > 0]
        return Coincidences(
            by_pair,
            _block_table(others, ["block", "worker"], _objects_against_others(judged)),
            pd.DataFrame(
                np.concatenate(values), columns=["block", "pixels", "votes", "marks", "conflicts"]
            ).astype({"block": int}),
            pd.DataFrame(counts),
            self._classes_of(judged),
        )

    def _classes_of(self, judged: pd.DataFrame) -> pd.DataFrame:
        crowd = interpret_masks(unrolled(self.crowd, self.shape), self._outlines.shape, self.target)
        names = np.array(
            [each.class_name for task in crowd.tasks for each in task.outlines], object
        )
        # An object without a partner has -1, which picks the last name.
        names = np.append(names[self._instances[1]], "")
        return judged[["worker", "other"]].assign(
            **{"class": names[judged.outline], "called": names[judged.partner]}
        )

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
        """Each outline's instance, and each instance's first outline."""
        body = np.arange(len(self._outlines))
        if len(self.shape) > 2:
            for index, worker in enumerate(self.crowd.workers):
                body[self._outlines.worker == index] = self._own(worker)[1] + index * len(body)
        _, first, body = np.unique(body, return_index=True, return_inverse=True)
        return body, first

    def _in_view(self) -> Array:
        """(instances, workers): each one's pixels on the slices that each worker annotated."""
        outlines, workers = self._outlines, self.crowd.workers
        if len(self.shape) == 2:
            return np.broadcast_to(outlines.area[:, None], (len(outlines), len(workers)))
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
        depth = self.shape[0] if len(self.shape) > 2 else 1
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
    (voted, vote_sizes), (spanned, span_sizes), (tissue, _) = (
        _ranges(*segment_at[each].T) for each in ends
    )
    sources = layers[0][:, 3]
    workers, voter = np.unique(outlines.task_worker[sources >> 1], return_inverse=True)
    cast = np.zeros((len(workers), 2, len(lengths)), np.bool_)
    cast.put(np.repeat((2 * voter + (sources & 1)) * len(lengths), vote_sizes) + voted, True)
    cast &= np.bincount(tissue, minlength=len(lengths)) > 0
    present, owner = np.unique(layers[1][:, 3], return_inverse=True)
    enclosed = sparse.csr_array(
        (np.ones(len(spanned)), (np.repeat(owner, span_sizes), spanned)),
        shape=(len(present), len(lengths)),
    )
    return _Block(window, lengths, workers, cast[:, 0] | cast[:, 1], cast[:, 1], present, enclosed)


def _ranges(first: Array, stop: Array) -> tuple[Array, Array]:
    """Several ranges one after another, and the length of each."""
    sizes = stop - first
    starts = starts_of(sizes)
    return np.arange(starts[-1]) + np.repeat(first - starts[:-1], sizes), sizes


def _expand_into(picture: Array, block: _Block, values: Array) -> None:
    """Write a value for each of a block's segments into its pixels."""
    part = picture[block.window]
    part[...] = np.repeat(values, block.lengths).reshape(part.shape)


def _pair_pixels(block: _Block) -> Array:
    """A row of first, second and `PIXEL_COUNTS` for each pair that shares some of the block."""
    states = np.concatenate([block.marked, block.seen & ~block.marked]) * np.sqrt(block.lengths)
    crowd_size = len(block.workers)
    table = np.rint(states @ states.T).reshape(2, crowd_size, 2, crowd_size)
    first, second = np.triu_indices(crowd_size, 1)
    pixels = table[:, first, :, second].reshape(-1, 4)
    return np.c_[block.workers[first], block.workers[second], pixels][pixels.any(axis=1)]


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


def _entries(matrix: Array | sparse.csr_array, rows: Array, columns: Array) -> Array:
    found = sparse.coo_array(matrix)
    return np.c_[rows[found.row], columns[found.col], found.data]


def _summed(entries: list[Array], shape: tuple[int, int]) -> sparse.csr_array:
    row, column, value = np.concatenate(entries).T
    return sparse.csr_array((value, (row.astype(int), column.astype(int))), shape=shape)


def _judge_objects(
    worker: Array,
    shared: sparse.csr_array,
    within: sparse.csr_array,
    in_view: Array,
    clipped: bool,
) -> tuple[Mask, pd.DataFrame]:
    """Which outlines count, and a row for each of them and each `other` worker who could see it.

    Parameters
    ----------
    worker
        Who drew each outline.
    shared, within
        The pixels that each outline shares with each other, and with what each worker annotated.
    in_view
        For each outline and worker, its pixels on the slices that the worker annotated.
    clipped
        Whether to compare outlines only within what both workers annotated, as tiles cut objects.
    """
    area, overlap, inside = shared.diagonal(), shared.tocoo(), within.tocoo()
    kept = np.zeros(len(worker), np.bool_)
    kept[inside.row[inside.col == worker[inside.row]]] = True
    a, b, pixels = (each[overlap.row < overlap.col] for each in (*overlap.coords, overlap.data))
    iou = pixels / (area[a] + area[b] - pixels)
    # Somebody whose tasks overlap may have drawn an object twice.
    kept[b[(worker[a] == worker[b]) & (iou > MATCHING_IOU)]] = False

    crowd_size = within.shape[1]
    rows = pd.DataFrame(
        {"outline": inside.row, "worker": worker[inside.row], "other": inside.col},
        inside.row.astype(np.int64) * crowd_size + inside.col,
    ).assign(pixels=inside.data, iou=0.0, partner=-1)
    key_a, key_b = (x.astype(np.int64) * crowd_size + worker[y] for x, y in ((a, b), (b, a)))
    in_a, in_b = (rows.pixels.reindex(key, fill_value=0).to_numpy() for key in (key_a, key_b))
    area_a, area_b = in_view[a, worker[b]], in_view[b, worker[a]]
    iou = pixels / np.maximum((in_a + in_b if clipped else area_a + area_b) - pixels, pixels)
    fits = (iou > MATCHING_IOU) & kept[a] & kept[b] & (worker[a] != worker[b]) & (in_a * in_b > 0)
    fits &= (2 * in_a > area_a) | (2 * in_b > area_b)
    matches = pd.DataFrame({"a": key_a, "b": key_b, "iou": iou})[fits]
    matches = matches.sort_values("iou", ascending=False, kind="stable")
    matches = matches.drop_duplicates("a").drop_duplicates("b")
    for side, other in ("a", "b"), ("b", "a"):
        rows.loc[matches[side], "iou"] = matches.iou.to_numpy()
        rows.loc[matches[side], "partner"] = matches[other].to_numpy() // crowd_size
    rows["matched"] = rows.iou > 0
    seen = rows.matched | (2 * rows.pixels > in_view[rows.outline, rows.other])
    return kept, rows[seen & kept[rows.outline] & (rows.worker != rows.other)].copy()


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


def _block_table(pixels: list[Array], keys: list[str], objects: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(np.concatenate(pixels), columns=[*keys, *PIXEL_COUNTS])
    sums = (
        each.astype(float).astype(dict.fromkeys(keys, int)).groupby(keys).sum()
        for each in (table, objects)
    )
    return pd.concat(sums, axis=1).fillna(0).reset_index()
