"""Checking that outlines fit their image, and mending the few that cannot be votes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from napari_iastaple.errors import InputError, mid_sentence
from napari_iastaple.io.annotations.reading import describe_task
from napari_iastaple.io.images.sources import Slide
from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.crowd import Note, Outline, Task
from napari_iastaple.model.job import ImageSource

# Fewer stray outlines than this, or a smaller share, are a worker's slips.
_FEW = 3
_STRAY_SHARE = 0.15
_TINY = 1.5

_FEWEST_OUTLINES = 30

# Real crowds score 1.4 to 3.3, and misplaced outlines about 0.1.
_UNALIGNED = 0.35
_ALIGNED = 0.9
_SAMPLE = 200
_SCALES_TRIED = 300


class _Drawn:
    """The outer rings of some tasks, end to end. A painted outline counts as its box."""

    def __init__(self, tasks: list[Task]) -> None:
        rings = [_outer_ring(outline) for task in tasks for outline in task.outlines]
        self.rings = rings
        self.painted = np.array(
            [t.painted or o.runs is not None for t in tasks for o in t.outlines]
        )
        self.sizes = np.array([len(ring) for ring in rings])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.points = np.concatenate(rings)
        self.low = np.minimum.reduceat(self.points, self.starts)
        self.high = np.maximum.reduceat(self.points, self.starts)
        self.task = np.repeat(np.arange(len(tasks)), [len(task.outlines) for task in tasks])

    def following(self, values: Array) -> Array:
        """For each vertex, the value at the next vertex of its ring."""
        shifted = np.roll(values, -1, axis=0)
        shifted[self.starts + self.sizes - 1] = values[self.starts]
        return shifted

    def any_in_ring(self, flags: Array) -> Array:
        return np.logical_or.reduceat(flags, self.starts)


def _outer_ring(outline: Outline) -> Array:
    if outline.runs is None:
        return outline.points
    (left, top), (right, bottom) = outline.bounds
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def fit_to_image(tasks: list[Task], image: ImageSource, notes: list[Note]) -> list[Task]:
    """Refuse outlines that were plainly drawn for other axes or another scale; mend the rest."""
    # What has a `paint` or a `label` was read from a whole mask, whose size has been checked.
    whole = ((o.paint or (o.label and t.canvas)) and not t.tile for t in tasks for o in t.outlines)
    if all(whole):
        return tasks
    drawn = _Drawn(tasks)
    outside = _outside(drawn.low, drawn.high, image.shape[-2:])
    sources, source_of = np.unique([task.source for task in tasks], return_inverse=True)
    source_of = source_of[drawn.task]
    pixels = cache(image.load)
    flat = len(image.shape) == 2 and not isinstance(image, Slide)
    order = np.argsort(source_of, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(source_of[order])) + 1):
        source = sources[source_of[group[0]]] or "the annotations"
        group = group[~drawn.painted[group]]
        if len(group):
            _check_bounds(drawn.low[group], drawn.high[group], outside[group], source, image)
        # Swapped or shrunken outlines may stay in bounds. Then the image has to tell.
        rings = [drawn.rings[i] for i in group[~outside[group]].tolist()]
        if flat and len(rings) >= _FEWEST_OUTLINES and (mistake := _find_mistake(rings, pixels())):
            cause = f"They follow nothing in it, but they would {mistake}."
            raise _misfit(source, drawn.high[group], image, cause)
    if outside.all():
        raise _misfit(sources[0], drawn.high, image, "They all lie outside it.")
    return _mended(tasks, drawn, outside, image.shape[-2:], notes)


def _outside(low: Array, high: Array, shape: Shape) -> Array:
    beyond = (low >= shape[::-1]) | (high <= 0)
    return beyond[:, 0] | beyond[:, 1]


def _check_bounds(low: Array, high: Array, outside: Array, source: str, image: ImageSource) -> None:
    if len(low) >= _FEW and min(image.shape[-2:]) > 16 and np.percentile(high - low, 90) < _TINY:
        raise _misfit(source, high, image, "They are about a pixel wide: the scale is wrong.")
    if outside.sum() < _FEW:
        return
    swapped = _outside(low[:, ::-1], high[:, ::-1], image.shape[-2:])
    if outside.mean() > _STRAY_SHARE / 5 and swapped.sum() <= outside.sum() / 10:
        raise _misfit(source, high, image, "They would fit with x and y swapped.")
    if outside.mean() > _STRAY_SHARE and (outside.sum() >= 10 or outside.mean() > 0.5):
        cause = f"{outside.mean():.0%} lie outside it: the scale is wrong, or the image."
        raise _misfit(source, high, image, cause)


def _misfit(source: str, high: Array, image: ImageSource, cause: str) -> InputError:
    x, y = high.max(axis=0)
    return InputError(
        f"The outlines in {mid_sentence(source)} reach x = {x:.4g} and y = {y:.4g}, and do not "
        f"fit {image.name}, which is {image.shape[-1]} px wide and {image.shape[-2]} px high. "
        f"{cause}"
    )


def _mended(
    tasks: list[Task], drawn: _Drawn, outside: Array, shape: Shape, notes: list[Note]
) -> list[Task]:
    step = drawn.following(drawn.points) - drawn.points
    dx, dy = step.T
    next_dx, next_dy = drawn.following(step).T
    folds = (np.abs(dx * next_dy - dy * next_dx) < 1e-9) & (dx * next_dx + dy * next_dy <= 0)
    suspect = outside | drawn.any_in_ring(folds)
    crossing = ((drawn.low < 0) | (drawn.high > shape[::-1])).any(axis=1) & ~outside
    for index, number in zip(*np.unique(drawn.task[crossing], return_counts=True), strict=True):
        place = f"{describe_task(tasks[index])}, {number} of its polygons"
        reason = "what lies beyond the edge of the image is clipped"
        notes.append(Note("repaired", tasks[index].source, place, reason))

    mended: list[Task | None] = list(tasks)
    for index in np.unique(drawn.task[suspect]):
        task, first = tasks[index], np.searchsorted(drawn.task, index)
        kept = []
        for number, outline in enumerate(task.outlines):
            given = drawn.rings[first + number]
            ring = _without_spikes(given) if suspect[first + number] else given
            place = f"{describe_task(task)}, polygon {number + 1}"
            if outside[first + number] or len(ring) < 3:
                reason = "it has no area" if len(ring) < 3 else "it lies wholly outside the image"
                notes.append(Note("dropped", task.source, place, reason))
            elif ring is given:
                kept.append(outline)
            else:
                notes.append(Note("repaired", task.source, place, "a spike was cut off"))
                kept.append(replace(outline, points=ring))
        mended[index] = replace(task, outlines=tuple(kept)) if kept else None
    return [task for task in mended if task is not None]


def _without_spikes(ring: Array) -> Array:
    """The ring less each stretch that goes out and straight back; the same array if it has none."""
    points = [complex(x, y) for x, y in ring.tolist()]
    path: list[complex] = []
    spiked = False

    def folds(before: complex, tip: complex, after: complex) -> bool:
        turn = (tip - before).conjugate() * (after - tip)
        return abs(turn.imag) < 1e-9 and turn.real < 0

    for point in points:
        while len(path) > 1 and folds(path[-2], path[-1], point):
            path.pop()
            spiked = True
        if not path or point != path[-1]:
            path.append(point)
    # The ring's two ends meet, and may fold there too.
    first = 0
    while len(path) - first > 2:
        if path[-1] == path[first]:
            path.pop()
            continue
        if folds(path[-2], path[-1], path[first]):
            path.pop()
        elif folds(path[-1], path[first], path[first + 1]):
            first += 1
        else:
            break
        spiked = True
    if not spiked and len(path) > 2:
        return ring
    return np.array([(point.real, point.imag) for point in path[first:]])


class _Probes:
    """Points on some outlines, each paired with one halfway to its outline's centre."""

    def __init__(self, rings: Sequence[Array]) -> None:
        rings = [ring[:: len(ring) // 32 + 1] for ring in rings]
        self.sizes = np.array([len(ring) for ring in rings])
        self.starts = np.cumsum(self.sizes) - self.sizes
        on = np.concatenate(rings)
        centres = np.add.reduceat(on, self.starts) / self.sizes[:, None]
        self.points = np.stack([on, (on + np.repeat(centres, self.sizes, axis=0)) / 2])

    def alignment(self, pixels: Array, points: Array) -> float:
        """How consistently outline and inside differ in brightness, were the probes at `points`."""
        x, y = np.clip(points, 0, np.array(pixels.shape[1::-1]) - 1).astype(int).transpose(2, 0, 1)
        on, inside = np.nan_to_num(pixels[y, x].reshape(*x.shape, -1).astype(float))
        contrast = np.add.reduceat(np.sign(on - inside), self.starts) / self.sizes[:, None]
        return float(np.max(np.abs(contrast.mean(axis=0)) / (contrast.std(axis=0) + 0.05)))


def _find_mistake(rings: Sequence[Array], pixels: Array) -> str | None:
    """The change, in words, that would make outlines follow an image that they now ignore.

    Outlines that follow nothing whatever is tried get None: they are a bad worker's, not a mistake.
    """
    spread = _Probes(rings[:: len(rings) // _SAMPLE + 1])
    if spread.alignment(pixels, spread.points) > _UNALIGNED:
        return None
    convincing = max(_ALIGNED, 6 / np.sqrt(len(spread.sizes)))
    size = np.array(pixels.shape[1::-1])
    mirrored = spread.points * (1, -1) + (0, size[1])
    for change, points in (
        ("with x and y swapped", spread.points[..., ::-1]),
        ("with y counted from the bottom", mirrored),
        ("if read as per cent, which is the wrong scale", spread.points * size / 100),
    ):
        if spread.alignment(pixels, points) > convincing:
            return change
    # Near the origin a rough scale is near enough.
    nearest = _Probes(sorted(rings, key=lambda ring: ring[0].max())[:_SAMPLE])
    filling = (size / np.maximum(spread.points.max(axis=(0, 1)), 1e-6)).min()
    scores = {
        scale: nearest.alignment(pixels, nearest.points * scale) for scale in _scales(filling)
    }
    best = max(scores, key=scores.__getitem__, default=1)
    if scores.get(best, 0) > convincing:
        return f"at another scale, about {best:.2g} times as large"
    return None


def _scales(filling: float) -> Iterator[float]:
    """From a third of the scale that fills the image up to that one."""
    for scale in np.geomspace(filling / 3, filling * 1.05, _SCALES_TRIED).tolist():
        # A slight change of scale would also undo a sloppy worker's shift.
        if not 0.87 < scale < 1.15:
            yield scale
