"""Gathers the outlines that mean one object, and gives each such candidate a consensus shape.

Candidates that claim the same place, such as a clump and its nuclei, are rivals. All work is on
runs of pixels at full resolution, so that no object is too small.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.geometry.labels import BARRED, components, watershed
from napari_iastaple.geometry.outlines import Outlines, starts_of, with_room
from napari_iastaple.geometry.runs import connected_parts, encode
from napari_iastaple.parallel import in_pieces, kernel

SAME_OBJECT = 0.4
"""Outlines with a larger IoU than this mean the same object."""
_RIVALRY = 0.4
"""Candidates are rivals if they share more than this much of the smaller one."""
_INSIDE = 128
_USUAL_SIDE = 24
"""An object with the area of a square this many pixels wide is cut at half of its vote."""


def from_runs(shape: Shape, starts: Array, runs: Array) -> Outlines:
    """Painted outlines as one nameless task; outline i has the runs from `starts[i]` on."""
    return Outlines(
        shape=shape,
        points=np.zeros((0, 2)),
        ring_starts=np.zeros(1, np.int64),
        polygon_starts=np.zeros(len(starts), np.int64),
        task_starts=np.array([0, len(starts) - 1]),
        task_worker=np.zeros(1, np.int32),
        task_box=np.array([[0, 0, *shape]]),
        workers=("",),
        run_starts=starts,
        runs=np.ascontiguousarray(runs, np.int32),
        ignored_starts=np.zeros(2, np.int64),
        ignored=np.zeros((0, 3), np.int32),
    )


def from_labels(labels: Labels) -> Outlines:
    """Label i + 1 becomes outline i."""
    runs, values = encode(labels)
    starts = starts_of(np.bincount(values, minlength=1)[1:])
    return from_runs(labels.shape, starts, runs[np.argsort(values, kind="stable")])


def joined(*parts: Outlines) -> Outlines:
    """The pixels of all these outlines, in order, as one nameless task."""
    starts = starts_of(np.concatenate([np.diff(part.spans[0]) for part in parts]))
    return from_runs(parts[0].shape, starts, np.concatenate([part.spans[1] for part in parts]))


@dataclass(frozen=True, eq=False)
class Pairs:
    """Outlines that share pixels. Each pair stands in both orders, sorted by `own`."""

    own: Array
    other: Array
    shared: Array
    area: Array

    @classmethod
    def of(cls, outlines: Outlines) -> "Pairs":
        order = np.argsort(outlines.boxes[:, 0], kind="stable")
        arguments = order, outlines.boxes[order], *outlines.spans
        parts = in_pieces(_sweep, len(order), *arguments, size=2048)
        first, second, shared = np.concatenate([np.zeros((0, 3), np.int32), *parts]).T
        own, other = np.r_[first, second], np.r_[second, first]
        order = np.argsort(own, kind="stable")
        return cls(own[order], other[order], np.tile(shared, 2)[order], outlines.area)

    @cached_property
    def iou(self) -> Array:
        return self.shared / (self.area[self.own] + self.area[self.other] - self.shared)

    @cached_property
    def of_smaller(self) -> Array:
        return self.shared / np.minimum(self.area[self.own], self.area[self.other])

    @cached_property
    def starts(self) -> Array:
        return np.searchsorted(self.own, np.arange(len(self.area) + 1))

    def where(self, kept: Mask) -> "Pairs":
        return Pairs(self.own[kept], self.other[kept], self.shared[kept], self.area)

    def highest(self, values: Array) -> Array:
        """For each outline, the highest of its pairs' values, or 0."""
        best = np.zeros(len(self.area))
        np.maximum.at(best, self.own, values.astype(np.float64))
        return best


@dataclass(frozen=True, eq=False)
class Candidates:
    """The objects that the outlines propose."""

    of_outline: Array
    """Each outline's candidate; -1 for one without pixels or weight."""
    seed: Array
    """Each candidate's best-supported outline."""
    shapes: Outlines
    rivals: Pairs
    boxes: Array
    patch_starts: Array
    patches: Array
    """The vote within each box as uint8, scaled so that the shape is where it reaches 128."""

    def __len__(self) -> int:
        return len(self.seed)

    def total(self, by_outline: Array) -> Array:
        """For each candidate, the sum over its outlines."""
        return np.bincount(self.of_outline + 1, by_outline, len(self) + 1)[1:].astype(np.float64)

    def winners(self, strength: Array, eligible: Mask) -> Mask:
        """Take the strongest first, and each further one unless a rival is taken."""
        order = np.argsort(-strength, kind="stable")
        return _winners(order[eligible[order]], self.rivals.starts, self.rivals.other)

    def paint(self, chosen: Mask, chance: Array) -> tuple[Labels, Array]:
        """The chosen candidates as labels (index + 1), and the probability of foreground.

        That is above a half on the labels and on the walls between them, and nowhere else.
        """
        labels = np.zeros(self.shapes.shape, np.int32)
        probability = np.zeros(self.shapes.shape, np.float32)
        layout = self.boxes, self.patch_starts, self.patches
        arguments = *layout, self.shapes.centres, self.shapes.area, chosen, chance
        in_pieces(_paint, len(labels), *arguments, labels, probability, size=256)
        _part(labels, np.r_[0, self.shapes.area])
        for row, start, stop in _broken_off(labels).tolist():
            labels[row, start:stop], probability[row, start:stop] = 0, 0.49
        return labels, probability


def _broken_off(labels: Labels) -> Array:
    """The runs that are not in their label's largest connected part."""
    runs, values = encode(labels)
    part = connected_parts(runs, values)
    parts = np.flatnonzero(part == np.arange(len(part)))
    parts = parts[np.argsort(np.bincount(part, runs[:, 2] - runs[:, 1])[parts], kind="stable")]
    largest = np.zeros(values.max(initial=0) + 1, np.int64)
    largest[values[parts]] = parts
    return runs[largest[values] != part]


def gather(
    outlines: Outlines,
    pairs: Pairs,
    task: Array,
    weight: Array,
    shape_weight: Array,
    correct_size_bias: bool = True,
) -> Candidates:
    """Group the outlines, best-supported first and one for each task, and vote on each shape.

    `weight` is each outline's say in the grouping, and `shape_weight` its say in the shape.
    `correct_size_bias` makes up for how people draw small and large objects, but not sections.
    """
    alike = pairs.where((pairs.iou > SAME_OBJECT) & (task[pairs.own] != task[pairs.other]))
    support = weight + np.bincount(alike.own, weight[alike.other] * alike.iou, len(weight))
    order = np.argsort(-support, kind="stable")
    order = order[((outlines.area > 0) & (weight > 0))[order]]
    group, seed = _group(order, alike.starts, alike.other, alike.iou, task, weight)
    members = np.argsort(group, kind="stable")[np.count_nonzero(group < 0) :]
    starts = starts_of(np.bincount(group[members], minlength=len(seed)))
    own = outlines.boxes[members]
    boxes = np.c_[
        np.minimum.reduceat(own[:, :2], starts[:-1]), np.maximum.reduceat(own[:, 2:], starts[:-1])
    ]
    patch_starts = starts_of((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    patches = np.zeros(patch_starts[-1], np.uint8)
    arguments = (
        starts,
        members,
        shape_weight,
        correct_size_bias,
        *outlines.spans,
        boxes,
        patch_starts,
        patches,
    )
    in_pieces(_vote, len(seed), *arguments, size=512)
    inside = patches >= _INSIDE
    # Growing the array of runs within the loop would slow every step of it.
    most = np.count_nonzero(inside[1:] > inside[:-1]) + (boxes[:, 2] - boxes[:, 0]).sum()
    shapes = from_runs(outlines.shape, *_patch_runs(boxes, patch_starts, inside, int(most)))
    touching = Pairs.of(shapes)
    rivals = touching.where(touching.of_smaller > _RIVALRY)
    return Candidates(group, seed, shapes, rivals, boxes, patch_starts, patches)


def split_mask(mask: Mask, outlines: Outlines, coverage: Array) -> Labels:
    """The objects in a mask of foreground, parted where most outlines part them.

    An object that all tasks drew is put back if the mask lacks it.
    """
    ones = np.ones(len(outlines))
    found = gather(outlines, Pairs.of(outlines), outlines.task, ones, ones)
    votes, area = found.total(ones), found.shapes.area
    # Of a whole and its parts with equal votes, the parts are taken.
    chosen = found.winners(votes + 0.5 / area, np.ones(len(found), np.bool_))
    labels = found.paint(chosen, np.ones(len(found)))[0]
    # Most of the image is empty, so the sums run over the objects' pixels alone.
    pixels = np.flatnonzero(labels != 0)
    ids, marked = labels.take(pixels), mask.take(pixels)
    size, kept = (np.bincount(each, minlength=len(found) + 1) for each in (ids, ids[marked]))
    seen = np.zeros(len(size), coverage.dtype)
    np.maximum.at(seen, ids, coverage.take(pixels))
    by_all = np.r_[0, votes] >= np.maximum(seen, min(2, max(len(outlines.task_worker), 1)))
    marked |= (by_all & (kept == 0))[ids]
    mask = mask.copy()
    mask.put(pixels, marked)
    seeded = marked & (by_all | (kept > size / 4))[ids]
    regions = components(mask)
    has_seed = np.bincount(regions.take(pixels[seeded]), minlength=regions.max() + 1) > 0
    seeds = np.where(mask, np.int32(0), np.int32(BARRED))
    seeds.put(pixels[seeded], ids[seeded])
    parted = watershed(seeds, np.zeros(mask.shape, np.uint8))
    mask[mask] = (parted[mask] > 0) | ~has_seed[regions[mask]]
    return components(mask)


@kernel
def _sweep(first: int, last: int, order: Array, boxes: Array, starts: Array, runs: Array) -> Array:
    """`boxes` are in `order`, which is by their top."""
    found, total = np.empty((1024, 3), np.int32), 0
    for place in range(first, last):
        for later in range(place + 1, len(order)):
            if boxes[later, 0] >= boxes[place, 2]:
                break
            if boxes[later, 1] >= boxes[place, 3] or boxes[later, 3] <= boxes[place, 1]:
                continue
            own, other = order[place], order[later]
            a, b, shared = starts[own], starts[other], 0
            while a < starts[own + 1] and b < starts[other + 1]:
                if runs[a, 0] == runs[b, 0]:
                    shared += max(min(runs[a, 2], runs[b, 2]) - max(runs[a, 1], runs[b, 1]), 0)
                if (runs[a, 0], runs[a, 2]) < (runs[b, 0], runs[b, 2]):
                    a += 1
                else:
                    b += 1
            if shared:
                if total == len(found):
                    found = with_room(found, total, 1)
                found[total, 0], found[total, 1], found[total, 2] = own, other, shared
                total += 1
    return found[:total]


@kernel
def _group(
    order: Array, starts: Array, other: Array, iou: Array, task: Array, weight: Array
) -> tuple[Array, Array]:
    group, seeds = np.empty(len(task), np.int64), np.empty(len(order), np.int64)
    tasks = count = 0
    for outline in range(len(task)):
        tasks = max(tasks, task[outline] + 1)
    best = np.empty(tasks, np.int64)
    group[:] = best[:] = -1
    for seed in order:
        if group[seed] >= 0:
            continue
        group[seed], seeds[count] = count, seed
        for pair in range(starts[seed], starts[seed + 1]):
            near = other[pair]
            free = group[near] < 0 and weight[near] > 0
            if free and (best[task[near]] < 0 or iou[pair] > iou[best[task[near]]]):
                best[task[near]] = pair
        for pair in range(starts[seed], starts[seed + 1]):
            if best[task[other[pair]]] == pair:
                group[other[pair]], best[task[other[pair]]] = count, -1
        count += 1
    return group, seeds[:count]


@kernel
def _vote(
    first: int,
    last: int,
    starts: Array,
    members: Array,
    weight: Array,
    correct_size_bias: bool,
    run_starts: Array,
    runs: Array,
    boxes: Array,
    patch_starts: Array,
    patches: Array,
) -> None:
    """A vote on pixels in which outlines that stray from the result count less."""
    for group in range(first, last):
        own = members[starts[group] : starts[group + 1]]
        top, left, bottom, right = boxes[group]
        vote, say, voters = np.zeros((bottom - top, right - left)), np.empty(len(own)), 0
        share, loudest = np.empty(len(own)), 0.0
        for index in range(len(own)):
            say[index] = weight[own[index]]
            loudest = max(loudest, say[index])
        for each in say:
            voters += 1 if each > 0.05 * loudest else 0
        flat, area, alike = vote.reshape(-1), 0, 0.0
        for turn in range(3):
            vote[:] = 0
            _normalise(say, share)
            for index in range(len(own)):
                for run in range(run_starts[own[index]], run_starts[own[index] + 1]):
                    line = (runs[run, 0] - top) * (right - left) - left
                    for pixel in range(line + runs[run, 1], line + runs[run, 2]):
                        flat[np.uint64(pixel)] += share[index]
            area = 0
            for pixel in range(len(flat)):
                area += flat[pixel] >= 0.499
            if turn == 2 or voters < 3:
                break
            alike = 0.0
            for index in range(len(own)):
                size = shared = 0
                for run in range(run_starts[own[index]], run_starts[own[index] + 1]):
                    line = (runs[run, 0] - top) * (right - left) - left
                    size += runs[run, 2] - runs[run, 1]
                    for pixel in range(line + runs[run, 1], line + runs[run, 2]):
                        shared += flat[np.uint64(pixel)] >= 0.499
                alike += share[index] * (shared == size == area)
                say[index] = weight[own[index]] * ((shared + 0.1) / (size + area - shared)) ** 1.5
        smooth, cut = flat, 0.5
        # Where most drew exactly the same, that is the shape.
        if voters > 1 and alike < 0.6:
            # People draw loosely round large objects, and cut the corners of small ones.
            lean = min(max(np.log(np.sqrt(area + 1) / _USUAL_SIDE) * 0.3, -0.4), 0.16)
            majority = 0.5 + correct_size_bias * lean * (1 - 1 / voters)
            sigma = max(0.02 * np.sqrt(area), 1.5)
            smooth = _blurred_across(_blurred_across(vote, sigma), sigma).reshape(-1)
            # The blur rounds the shape. It neither changes its area nor undoes what all agree on.
            wanted = 0.0
            for pixel in range(len(flat)):
                wanted += min(max((flat[pixel] - majority) * voters + 0.5, 0.0), 1.0)
                if abs(flat[pixel] - 0.5) > 0.499:
                    smooth[pixel] = flat[pixel]
            low, high = 0.002, 0.998
            for _ in range(12):
                cut, inside = (low + high) / 2, 0
                for pixel in range(len(smooth)):
                    inside += smooth[pixel] >= cut
                low, high = (cut, high) if inside >= max(wanted - 0.5, 1) else (low, cut)
            cut = low
        for pixel in range(len(flat)):
            above = smooth[pixel] - cut
            level = _INSIDE + above * (127.4 / (1 - cut) if above >= 0 else _INSIDE / cut)
            patches[patch_starts[group] + pixel] = int(level)


@kernel
def _normalise(values: Array, shares: Array) -> None:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    for index in range(len(values)):
        shares[index] = values[index] / total


@kernel
def _blurred_across(image: Array, sigma: float) -> Array:
    """Blurs along the rows, with zeros beyond them, and transposes."""
    reach = int(2.5 * sigma + 0.5)
    taps = np.empty(2 * reach + 1)
    for tap in range(len(taps)):
        taps[tap] = np.exp(-0.5 * ((tap - reach) / sigma) ** 2)
    _normalise(taps, taps)
    turned = image.T.copy()
    blurred = np.zeros(turned.shape)
    source, out, stride = turned.reshape(-1), blurred.reshape(-1), turned.shape[1]
    for tap in range(len(taps)):
        shift = (tap - reach) * stride
        for pixel in range(max(-shift, 0), min(len(out) - shift, len(out))):
            out[np.uint64(pixel)] += source[np.uint64(pixel + shift)] * taps[tap]
    return blurred


@kernel
def _patch_runs(boxes: Array, patch_starts: Array, inside: Array, most: int) -> tuple[Array, Array]:
    starts, runs, total = np.zeros(len(boxes) + 1, np.int64), np.empty((most, 3), np.int32), 0
    for group in range(len(boxes)):
        top, left, bottom, right = boxes[group]
        pixel = patch_starts[group]
        for row in range(top, bottom):
            for column in range(left, right):
                if inside[pixel]:
                    if column == left or not inside[pixel - 1]:
                        runs[total, 0], runs[total, 1] = row, column
                        total += 1
                    runs[total - 1, 2] = column + 1
                pixel += 1
        starts[group + 1] = total
    return starts, runs[:total]


@kernel
def _winners(order: Array, starts: Array, rival: Array) -> Array:
    taken = np.zeros(len(starts) - 1, np.bool_)
    for own in order:
        taken[own] = True
        for pair in range(starts[own], starts[own + 1]):
            taken[own] &= not taken[rival[pair]]
    return taken


@kernel
def _paint(
    first: int,
    last: int,
    boxes: Array,
    patch_starts: Array,
    patches: Array,
    centres: Array,
    area: Array,
    chosen: Array,
    chance: Array,
    labels: Labels,
    probability: Array,
) -> None:
    claim = np.zeros((last - first, labels.shape[1]), np.float32)
    for group in range(len(boxes)):
        top, left, bottom, right = (
            boxes[group, 0],
            boxes[group, 1],
            boxes[group, 2],
            boxes[group, 3],
        )
        pixel = patch_starts[group] + max(first - top, 0) * (right - left)
        for row in range(max(top, first), min(bottom, last)):
            for column in range(left, right):
                vote = patches[pixel] / 255
                pixel += 1
                level = min(vote * chance[group], 0.49)
                if chosen[group] and vote > 0.5:
                    level = max(0.5 + (chance[group] - 0.5) * (2 * vote - 1), 0.501)
                    x, y = column + 0.5 - centres[group, 0], row + 0.5 - centres[group, 1]
                    # Where two shapes overlap, the wall runs about midway.
                    own = vote + 1 / (1 + (x * x + y * y) / area[group])
                    if own > claim[row - first, column]:
                        claim[row - first, column], labels[row, column] = own, group + 1
                probability[row, column] = max(probability[row, column], level)


@kernel
def _part(labels: Labels, area: Array) -> None:
    """Where two objects touch, the larger gives up a pixel for the wall."""
    rows, columns = labels.shape
    for row in range(rows):
        for column in range(columns):
            if not labels[row, column]:
                continue
            for y, x in ((row, column + 1), (row + 1, column)):
                own = labels[row, column]
                if own and y < rows and x < columns and labels[y, x] and labels[y, x] != own:
                    if area[own] >= area[labels[y, x]]:
                        labels[row, column] = 0
                    else:
                        labels[y, x] = 0
