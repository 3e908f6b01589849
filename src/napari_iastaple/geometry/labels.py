"""Label images: connected regions, watershed, walls, neighbours and sizes.

Instances are int32 labels. Packed cells are parted by one-pixel walls of 0, which in a volume lie
within slices only.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Concatenate, ParamSpec

import numpy as np
import skimage
from scipy import ndimage

from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.runtime.memory import bands
from napari_iastaple.runtime.parallel import each, in_pieces, kernel, subroutine

BARRED = -1
"""The label of pixels that `watershed` must not enter."""

_QUEUED = -2
_PIECE = 2**18


_Rest = ParamSpec("_Rest")


def slice_by_slice(
    function: Callable[Concatenate[Array, _Rest], Array],
) -> Callable[Concatenate[Array, _Rest], Array]:
    """Let a function from image to image take a volume too."""

    @wraps(function)
    def lifted(array: Array, /, *rest: _Rest.args, **named: _Rest.kwargs) -> Array:
        if array.ndim == 2:
            return function(array, *rest, **named)
        return np.stack([function(plane, *rest, **named) for plane in array])

    return lifted


def components(mask: Mask) -> Labels:
    """Number the regions of a mask that hang together by faces, from 1 in reading order."""
    return _as_labels(ndimage.label(mask)[0])


def pieces(labels: Labels) -> Labels:
    """Number the 4-connected pieces of every label from 1, in reading order."""
    return _as_labels(skimage.measure.label(labels, connectivity=1))


def watershed(seeds: Labels, height: Array) -> Labels:
    """Grow seeds over the zeros, lowest `height` (uint8) first, leaving walls where they meet.

    Seeds must not touch. Cells stay 4-connected, and `BARRED` pixels come back as 0.
    """
    grown = np.pad(seeds.astype(np.int32, copy=False), 1, constant_values=BARRED)
    _watershed(grown.reshape(-1), np.pad(height, 1).reshape(-1), grown.shape[1])
    return np.maximum(grown[1:-1, 1:-1], 0)


@subroutine
def _root(parent: Array, node: int) -> int:
    """The representative of a node's set, in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def join_runs(line: Array, ends: Array, values: Array, strides: Array) -> Array:
    """For each run, the first one that it is joined to; see `runs.connected_parts`."""
    parent = np.arange(len(line))
    for stride in strides:
        behind = 0
        for run in range(len(line)):
            wanted = line[run] - stride
            while line[behind] < wanted or (
                line[behind] == wanted and ends[behind, 1] <= ends[run, 0]
            ):
                behind += 1
            other = behind
            while line[other] == wanted and ends[other, 0] < ends[run, 1]:
                if values[other] == values[run]:
                    first, second = _root(parent, other), _root(parent, run)
                    parent[max(first, second)] = min(first, second)
                other += 1
    for run in range(len(line)):
        parent[run] = parent[parent[run]]
    return parent


@kernel
def join_hills(first: Array, second: Array, saddle: Array, tops: Array, ratio: float) -> Array:
    """For each hill, the one that it joins. Saddles come highest first, and join two hills if they
    reach `ratio` of the lower top."""
    parent = np.arange(len(tops), dtype=np.int32)
    for wall in range(len(saddle)):
        low, high = _root(parent, first[wall]), _root(parent, second[wall])
        if tops[low] > tops[high]:
            low, high = high, low
        if saddle[wall] > ratio * tops[low]:
            parent[low] = high
    for hill in range(len(parent)):
        parent[hill] = _root(parent, hill)
    return parent


@kernel
def _watershed(labels: Array, height: Array, stride: int) -> None:
    """Meyer's flooding, with a first-in first-out queue for each of the 256 heights."""
    start = np.zeros(257, np.int64)
    for pixel in range(labels.size):
        if labels[pixel] == 0:
            start[height[pixel] + 1] += 1
    end = np.zeros(257, np.int64)
    for level in range(256):
        start[level + 1] += start[level]
        end[level] = start[level]
    # Pixels that are reached from above their own height wait in `late` for the current level.
    queue = np.empty(start[256], np.int32)
    late = np.empty(start[256], np.int32)
    steps = (-stride, -1, 1, stride)
    for pixel in range(stride, labels.size - stride):
        if labels[pixel] == 0:
            beside = max(labels[pixel - 1], labels[pixel + 1])
            if max(beside, labels[pixel - stride], labels[pixel + stride]) > 0:
                labels[pixel] = _QUEUED
                queue[end[height[pixel]]] = pixel
                end[height[pixel]] += 1
    for level in range(256):
        waiting = end[level] - start[level]
        for place in range(waiting):
            late[place] = queue[start[level] + place]
        taken = 0
        while taken < waiting:
            pixel = late[taken]
            taken += 1
            owner = 0
            for step in steps:
                owner = max(owner, labels[pixel + step])
            contested = False
            for step in steps:
                contested |= 0 < labels[pixel + step] < owner
            if contested:
                continue
            labels[pixel] = owner
            for step in steps:
                near = pixel + step
                if labels[near] == 0:
                    labels[near] = _QUEUED
                    if height[near] <= level:
                        late[waiting] = near
                        waiting += 1
                    else:
                        queue[end[height[near]]] = near
                        end[height[near]] += 1


_BAND = 128
_NO_CELL = 2**30


@dataclass(frozen=True, eq=False)
class Geometry:
    """One entry for each label present, in rising order of id."""

    ids: Array
    area: Array
    """Pixels that carry the label."""
    centroid: Array
    """(n, axes) in array order, with pixel centres on integers."""
    box: Array
    """(n, 2 × axes): the starts and then the stops, such as top, left, bottom and right."""
    perimeter: Array
    """In pixels: the count of exposed pixel edges times π/4, which is exact for a disc.

    In a volume, it is the sum over the slices."""

    @property
    def footprint(self) -> Array:
        """(n, 4): top, left, bottom and right, whatever the slices."""
        return self.box.reshape(len(self.ids), 2, self.centroid.shape[1])[..., -2:].reshape(-1, 4)


def _as_labels(labels: Array) -> Labels:
    return np.ascontiguousarray(labels, dtype=np.int32)


@slice_by_slice
def fill_walls(labels: Labels, reach: float | None = None) -> Labels:
    """Give each 0 to the nearest cell, if that is at most `reach` pixels away."""
    given = _as_labels(labels)
    filled, limit = given.copy(), np.inf if reach is None else float(reach) ** 2
    if limit >= 1:
        in_pieces(_fill_from_nearest, len(given), _rows_to_nearest(given), limit, given, filled)
    return filled.astype(labels.dtype, copy=False)


@slice_by_slice
def part_cells(labels: Labels) -> Labels:
    """Where two cells touch, turn the upper or left one's pixel into wall."""
    parted = labels.astype(np.int32)
    kept, empty = np.ones(labels.shape, np.bool_), labels == 0
    kept[:-1] = (labels[:-1] == labels[1:]) | empty[1:]
    kept[:, :-1] &= (labels[:, :-1] == labels[:, 1:]) | empty[:, 1:]
    parted *= kept
    return parted


def cells_from_membranes(mask: Mask, within: Mask | None = None) -> Labels:
    """The regions that membranes enclose, grown to meet in the middle of each membrane."""
    seeds = components(~mask if within is None else ~mask & within)
    if within is not None:
        seeds[~within] = BARRED
    return watershed(seeds, np.zeros(mask.shape, np.uint8))


@slice_by_slice
def wall_pixels(labels: Labels) -> Mask:
    """The centre lines of the membranes: walls between cells, and the rim around them."""
    walls = np.empty(labels.shape, np.bool_)
    in_pieces(_find_walls, len(labels), np.pad(_as_labels(labels), 1, mode="edge"), walls)
    return walls


@slice_by_slice
def draw_membranes(labels: Labels, width: float) -> Mask:
    """The walls and the rim, drawn `width` pixels wide."""
    return draw_lines(wall_pixels(labels).view(np.uint8), width) > 0


def target_mask(labels: Labels, packed: bool, width: float) -> Mask:
    """What probabilities and votes are about: the membranes of packed cells, or the objects."""
    return draw_membranes(labels, width) if packed else labels > 0


@slice_by_slice
def draw_lines(levels: Array, width: float) -> Array:
    """One-pixel lines of uint8 levels, drawn `width` pixels wide. The higher level wins."""
    # A wall is a staircase, which a pen would draw too wide. So the pen is moved to the mean of
    # the wall pixels around it, in thirds of a pixel. The nudge lets an even width come out even.
    reach = int(width / 2) + 1
    shifts, steps = np.arange(-1, 2)[:, None] / 3 + 0.01, np.arange(-reach, reach + 1)
    squares = (steps - shifts) ** 2
    pens = squares[:, None, :, None] + squares[None, :, None, :] < (width / 2) ** 2
    pens[:, :, reach, reach] = True
    drawn: Array = np.zeros(np.add(levels.shape, 2 * reach), np.uint8)
    # Each pen is a list of flat offsets, made up to one length with its centre.
    offsets = (steps[:, None] + reach) * drawn.shape[1] + steps + reach
    lists = np.where(pens, offsets, offsets[reach, reach]).reshape(3, 3, -1)
    order = np.argsort(~pens.reshape(3, 3, -1), kind="stable")[..., : pens.sum(axis=(2, 3)).max()]
    arguments = np.pad(levels, 1), np.take_along_axis(lists, order, 2).astype(np.uint64), drawn
    # A band draws on its neighbours' rows too, so neighbours take turns.
    for turn in range(2):
        each(partial(_draw, *arguments), range(turn * _BAND, len(levels), 2 * _BAND))
    return drawn[reach:-reach, reach:-reach]


def wall_contacts(labels: Labels) -> tuple[Array, Array, Array]:
    """Each place where two cells meet, as the lower id, the higher id and a flat pixel index."""
    labels = _as_labels(labels)

    def band(top: int, bottom: int) -> Array:
        padded = np.zeros((bottom - top + 2, labels.shape[1] + 2), np.int32)
        rows, start = labels[max(top - 1, 0) : bottom + 1], int(top == 0)
        padded[start : start + len(rows), 1:-1] = rows
        return _contacts(top, bottom, padded)

    found = np.concatenate(in_pieces(band, len(labels)))
    return found[:, 0], found[:, 1], found[:, 2]


def unique_pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs in rising order, and for each input the index of its pair."""
    keys, index = np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)
    return keys >> 32, keys & 0xFFFFFFFF, index


def wall_index(lower: Array, higher: Array, first: Array, second: Array) -> Array:
    """The index of the wall between each `first` and `second`, or -1.

    The walls, `lower` and `higher`, are in rising order of pair.
    """
    keys = np.append(lower << 32 | higher, np.iinfo(np.int64).max)
    wanted = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
    place = np.searchsorted(keys, wanted)
    return np.where(keys[place] == wanted, place, -1)


def neighbours(labels: Labels) -> tuple[Array, Array, Array]:
    """Pairs of cells that touch or share a wall: lower id, higher id, and length in pixels."""
    lower, higher, index = unique_pairs(*wall_contacts(labels)[:2])
    return lower, higher, np.bincount(index, minlength=len(lower))


def overlaps(first: Labels, second: Labels) -> tuple[Array, Array, Array]:
    """The sparse overlap table, 0 included: id in `first`, id in `second`, and pixels shared."""
    first, second = (_as_labels(each).reshape(-1) for each in (first, second))
    if len(some := bands(first.shape)) > 1:
        tables = [overlaps(first[each], second[each]) for each in some]
        a, b, shared = map(np.concatenate, zip(*tables, strict=True))
        a, b, index = unique_pairs(a, b)
        return a, b, np.bincount(index, shared).astype(np.int64)
    # Pairs are sorted once for each run of like pixels, of which there are few.
    begins = np.ones(len(first), np.bool_)
    begins[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    starts = np.flatnonzero(begins)
    a, b, index = unique_pairs(first[starts], second[starts])
    return a, b, np.bincount(index, np.diff(starts, append=len(first)), len(a)).astype(np.int64)


def totals(ids: Array, shared: Array) -> Array:
    """For each row of an overlap table, the pixels in all rows with its id."""
    index = np.unique(ids, return_inverse=True)[1]
    return np.bincount(index, shared)[index]


def most_overlapped(first: Labels, second: Labels) -> dict[int, int]:
    """For each label of `first` that meets one of `second`, the one that it overlaps most."""
    ours, theirs, shared = overlaps(first, second)
    order = np.argsort(shared, kind="stable")
    order = order[(ours[order] > 0) & (theirs[order] > 0)]
    return dict(zip(ours[order].tolist(), theirs[order].tolist(), strict=True))


def origins(labels: Labels, earlier: Labels) -> Array:
    """`most_overlapped` as an array by label, with 0 for none."""
    pairs = most_overlapped(labels, earlier)
    origin = np.zeros(labels.max(initial=0) + 1, np.int64)
    origin[list(pairs)] = list(pairs.values())
    return origin


def areas(labels: Labels, least: int = 1) -> Array:
    """The pixels of each id, 0 included, for at least so many ids."""
    flat = _as_labels(labels).reshape(-1)
    if flat.min(initial=0) < 0:
        raise ValueError("A label is below 0.")
    counts = np.zeros(max(int(flat.max(initial=0)) + 1, least), np.int64)
    _count(flat, counts)
    return counts


@kernel
def _count(labels: Labels, counts: Array) -> None:
    """By runs, since adding to one count again and again waits on memory."""
    start = 0
    for at in range(1, len(labels) + 1):
        if at == len(labels) or labels[at] != labels[start]:
            counts[labels[start]] += at - start
            start = at


def relabel(labels: Labels, ids: Array, out: Labels | None = None) -> Labels:
    """`ids[labels]` as int32."""
    return look_up(labels, _as_labels(ids), out)


def look_up(labels: Labels, values: Array, out: Array | None = None) -> Array:
    """`values[labels]`, without NumPy's 64-bit copy of the labels."""
    flat, values = _as_labels(labels).reshape(-1), np.ascontiguousarray(values)
    new = np.empty(labels.shape, values.dtype) if out is None else out
    # Only the size of a value matters, so that few kernels need compiling.
    bits = f"u{values.itemsize}"
    arguments = flat, values.view(bits), new.reshape(-1).view(bits)
    if not all(in_pieces(_look_up, len(flat), *arguments, size=_PIECE)):
        raise IndexError("A label has no value.")
    return new


@kernel
def _look_up(start: int, stop: int, labels: Labels, values: Array, found: Array) -> bool:
    own, out = labels[start:stop], found[start:stop]
    for at in range(len(own)):
        label = np.uint32(own[at])
        if label >= len(values):
            return False
        out[at] = values[label]
    return True


def largest_pieces(labels: Labels, *, walled: bool = False) -> Labels:
    """Each label's largest connected part. The labels themselves, if each is in one piece.

    Labels that are `walled` touch no others, and their parts are found with less memory.
    """
    parts = components(labels > 0) if walled else pieces(labels)
    if parts.max(initial=0) == np.count_nonzero(areas(labels)[1:]):
        return labels
    part, label, area = overlaps(parts, labels)
    order = np.argsort(area, kind="stable")
    largest, kept = np.zeros(label.max() + 1, np.int32), np.zeros(part.max() + 1, np.int32)
    largest[label[order]] = part[order]
    kept[part] = label * (largest[label] == part)
    return relabel(parts, kept)


def measure(labels: Labels) -> Geometry:
    axes, labels = labels.ndim, _as_labels(labels if labels.ndim > 2 else labels[None])
    highest = int(labels.max(initial=0))
    ids: Array
    if highest > max(labels.size, 2**16):
        ids = np.union1d(labels, [0])
        sums, box = _measure(_as_labels(np.searchsorted(ids, labels)), len(ids))
    else:
        ids = np.arange(highest + 1)
        sums, box = _measure(labels, highest + 1)
    present = sums[:, 0] > 0
    sums, box = sums[present], box[present][..., -axes:].reshape(-1, 2 * axes)
    centroid = sums[:, 4 - axes : 4] / sums[:, :1]
    return Geometry(ids[present], sums[:, 0], centroid, box, sums[:, 4] * np.pi / 4)


@kernel
def _find_walls(top: int, bottom: int, padded: Labels, walls: Mask) -> None:
    for row in range(top, bottom):
        above, here, below = padded[row], padded[row + 1], padded[row + 2]
        for column in range(walls.shape[1]):
            own, right, down = here[column + 1], here[column + 2], below[column + 1]
            touching = ((right != 0) & (right != own)) | ((down != 0) & (down != own))
            beside = (right | down | here[column] | above[column + 1]) != 0
            # The middle of a crossing touches cells at its corners only.
            rising = (below[column] != 0) & (above[column + 2] != 0)
            falling = (above[column] != 0) & (below[column + 2] != 0)
            walls[row, column] = touching if own else beside | rising | falling


@kernel
def _draw(walls: Array, pens: Array, drawn: Array, top: int) -> None:
    flat = drawn.reshape(-1)
    for row in range(top, min(top + _BAND, len(walls) - 2)):
        above, here, below = walls[row], walls[row + 1], walls[row + 2]
        for column in range(walls.shape[1] - 2):
            if here[column + 1]:
                down = right = 0
                for step in range(3):
                    down += np.int64(below[column + step] > 0) - (above[column + step] > 0)
                    line = walls[row + step]
                    right += np.int64(line[column + 2] > 0) - (line[column] > 0)
                y, x = 1 + np.sign(down), 1 + np.sign(right)
                corner, level = np.uint64(row * drawn.shape[1] + column), here[column + 1]
                for dot in range(pens.shape[2]):
                    place = corner + pens[y, x, dot]
                    flat[place] = max(flat[place], level)


@kernel
def _rows_to_nearest(labels: Labels) -> Array:
    """How many rows up (negative) or down the nearest cell in each pixel's column is."""
    rows, columns = labels.shape
    steps = np.empty((rows, columns), np.int32)
    run = np.empty(columns, np.int32)
    run[:] = _NO_CELL
    for row in range(rows):
        here, line = labels[row], steps[row]
        for column in range(columns):
            run[column] = line[column] = np.int32(run[column] + 1) * (here[column] == 0)
    run[:] = _NO_CELL
    for row in range(rows - 1, -1, -1):
        line = steps[row]
        for column in range(columns):
            up = line[column]
            run[column] = down = np.int32(np.int32(run[column] + 1) * (up != 0))
            line[column] = np.int32(-up) if up <= down else down
    return steps


@kernel
def _fill_from_nearest(
    top: int, bottom: int, steps: Array, limit: float, labels: Labels, filled: Labels
) -> None:
    """Fill zeros up to a squared distance. Ties go to the leftmost pixel, then to the upper one."""
    rows, columns = labels.shape
    sites, costs = np.empty(columns, np.int64), np.empty(columns, np.int64)
    for row in range(top, bottom):
        here, line, out = labels[row], steps[row], filled[row]
        above, below = labels[max(row - 1, 0)], labels[min(row + 1, rows - 1)]
        # Most zeros are walls with a cell beside them. These loops have no branch to mispredict.
        for column in range(columns - 1):
            out[column] = here[column + 1]
        for column in range(columns):
            up, down, right = above[column], below[column], out[column]
            out[column] = up if up else down if down else right
        for column in range(columns - 1):
            left, other = here[column], out[column + 1]
            out[column + 1] = left if left else other
        for column in range(columns):
            own, other = here[column], out[column]
            out[column] = own if own else other
        stop = 0
        while stop < columns:
            start = stop
            while start < columns and out[np.uint64(start)]:
                start += 1
            if start == columns:
                break
            stop = start
            while start and not here[start - 1]:
                start -= 1
            while stop < columns and not here[np.uint64(stop)]:
                stop += 1
            # Felzenszwalb's lower envelope of parabolas, over this run of zeros and its two ends.
            count = 0
            for column in range(max(start - 1, 0), min(stop + 1, columns)):
                square = np.int64(line[column]) * line[column]
                if square > limit or square >= _NO_CELL * _NO_CELL:
                    continue
                cost = square + column * column
                while count > 1:
                    last, site = costs[count - 1], sites[count - 1]
                    before = (last - costs[count - 2]) * (column - site)
                    if before <= (cost - last) * (site - sites[count - 2]):
                        break
                    count -= 1
                sites[count], costs[count] = column, cost
                count += 1
            at = 0
            for column in range(start, stop if count else start):
                while at + 1 < count and (
                    costs[at + 1] - costs[at] < 2 * column * (sites[at + 1] - sites[at])
                ):
                    at += 1
                site = sites[at]
                if costs[at] + column * (column - 2 * site) <= limit:
                    out[column] = labels[row + line[site], site]


@kernel
def _contacts(top: int, bottom: int, padded: Labels) -> Array:
    columns = padded.shape[1] - 2
    found = np.empty(((bottom - top) * columns * 6, 3), np.int32)
    total = 0
    for row in range(top, bottom):
        above, here, below = padded[row - top], padded[row - top + 1], padded[row - top + 2]
        for column in range(columns):
            own, right, down = here[column + 1], here[column + 2], below[column + 1]
            if own == 0:
                if not right | down | here[column]:
                    continue
                around = (right, down, here[column], above[column + 1])
            elif right != own or down != own:
                around = (own, right, down, own)
            else:
                continue
            for i in range(3):
                for j in range(i + 1, 4):
                    lower, higher = min(around[i], around[j]), max(around[i], around[j])
                    repeated = (i > 0 and around[0] == around[i]) or (i > 1 and down == around[i])
                    for k in range(j):
                        repeated |= around[k] == around[j]
                    if lower and not repeated and not (own and i):
                        found[total, 0], found[total, 1] = lower, higher
                        found[total, 2] = row * columns + column
                        total += 1
    return found[:total].copy()


@kernel
def _measure(labels: Labels, count: int) -> tuple[Array, Array]:
    """Sums of area, the three indices and exposed edges, and boxes, for each id below `count`."""
    depth, rows, columns = labels.shape
    sums = np.zeros((count, 5), np.int64)
    box = np.zeros((count, 2, 3), np.int64)
    for z, row in np.ndindex(depth, rows):
        line, above, start = labels[z, row], labels[z, row - 1], 0
        while start < columns:
            cell, stop, covered = line[start], start + 1, 0
            while stop < columns and line[np.uint64(stop)] == cell:
                stop += 1
            if cell > 0:
                length = stop - start
                for column in range(start, stop if row else start):
                    covered += above[np.uint64(column)] == cell
                if sums[cell, 0] == 0:
                    box[cell, 0, 0], box[cell, 0, 1], box[cell, 0, 2] = z, row, start
                sums[cell, 0] += length
                sums[cell, 1] += length * z
                sums[cell, 2] += length * row
                sums[cell, 3] += length * (start + stop - 1) // 2
                sums[cell, 4] += 2 + 2 * (length - covered)
                box[cell, 0, 1] = min(box[cell, 0, 1], row)
                box[cell, 0, 2] = min(box[cell, 0, 2], start)
                box[cell, 1, 0], box[cell, 1, 1] = z + 1, max(box[cell, 1, 1], row + 1)
                box[cell, 1, 2] = max(box[cell, 1, 2], stop)
            start = stop
    return sums, box


def moments(labels: Labels, first: Array, second: Array) -> Array:
    """(ids, 8) for an image: by label, the sums of 1, y, x, y², x², xy, and two images."""
    first, second = (np.ascontiguousarray(each, np.float32) for each in (first, second))
    return _moments(_as_labels(labels), first, second, int(labels.max()) + 1)


@kernel
def _moments(labels: Labels, first: Array, second: Array, count: int) -> Array:
    sums = np.zeros((count, 8))
    for y in range(labels.shape[0]):
        line, stop = labels[y], 0
        while stop < len(line):
            start, region, one, other = stop, line[stop], 0.0, 0.0
            while stop < len(line) and line[stop] == region:
                one += first[y, stop]
                other += second[y, stop]
                stop += 1
            length, x = stop - start, (start + stop - 1) / 2
            squares = x * x + (length * length - 1) / 12
            for column, mean in enumerate((1.0, 1.0 * y, x, 1.0 * y * y, squares, x * y)):
                sums[region, column] += mean * length
            sums[region, 6] += one
            sums[region, 7] += other
    return sums


def label_sums(labels: Labels, planes: Callable[[slice], Sequence[Array]], ids: int) -> Array:
    """(planes, ids): by label, the sums of the images that `planes` gives for some rows.

    They must be of an even number.
    """
    labels = _as_labels(labels)

    def band(rows: slice) -> Array:
        images = [np.ascontiguousarray(each, np.float32) for each in planes(rows)]
        pairs = zip(images[::2], images[1::2], strict=True)
        return np.hstack([_moments(labels[rows], a, b, ids)[:, -2:] for a, b in pairs]).T

    return np.asarray(sum(map(band, bands(labels.shape))))
