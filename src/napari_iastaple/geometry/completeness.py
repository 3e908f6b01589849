"""Notices masks whose blank parts may be work that was left undone."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise, permutations, product
from typing import TypeVar

import numpy as np

from napari_iastaple.errors import OptionError, Remedy
from napari_iastaple.geometry.runs import PaintIndex, pixel_count
from napari_iastaple.geometry.slices import annotated_slices, drawn_slices
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Task

T = TypeVar("T")

_MOST_COMPARED = 12
"""Of images, and of masks on each."""
_NEAR = np.array([*product((-2, 0, 2), repeat=2), *product((-1, 0, 1), repeat=2)])
"""Steps within which paint is on the same thing. Thin lines seldom coincide exactly."""


def completeness_question(
    placed: Sequence[tuple[Shape, Crowd]], *, movie: bool = False
) -> OptionError | None:
    """What to ask, if masks that nobody has declared complete do not look it."""
    masks = [[t for t in crowd.tasks if t.painted and t.complete is None] for _, crowd in placed]
    sparse = (
        task.source or task.worker
        for (shape, _), tasks in zip(placed, masks, strict=True)
        for task in tasks
        if len(shape) == 3 and _skips_slices(task, shape[0])
    )
    if name := next(sparse, None):
        cause = f"{name} is painted on only some slices, whose objects line up across the gaps."
    elif _shared_out(masks):
        cause = "Workers' masks hold mostly different objects, as if the work was shared out."
    elif movie and _skips_frames(masks):
        cause = "The masks are painted on only some frames, and blank on the others."
    else:
        return None
    return OptionError(
        cause,
        Remedy("If workers marked only a part of what is there,", "complete", False),
        Remedy("If blank means that nothing is there,", "complete", True),
    )


def _skips_slices(task: Task, depth: int) -> bool:
    """Whether most painted slices stand alone, and continue each other across blank ones."""
    drawn, seen = drawn_slices(task, depth), annotated_slices(task, depth)
    if not _stand_alone(drawn):
        return False
    paint = PaintIndex.of(task)
    pixels, shares = paint.sample(), []
    for below, above in pairwise(np.flatnonzero(drawn)):
        if seen[below + 1 : above].any():
            moved = (
                pixels[pixels[:, 0] == start] + (end - start, 0, 0)
                for start, end in ((below, above), (above, below))
            )
            shares.append(max((_near(paint, e).mean() for e in moved if len(e)), default=0))
    return bool(shares and np.median(shares) > 0.5)


def _stand_alone(drawn: Mask) -> bool:
    padded = np.pad(drawn, 1)
    alone = np.count_nonzero(drawn & ~padded[2:] & ~padded[:-2])
    return bool(alone > max(1, drawn.sum() / 2))


def _skips_frames(masks: Sequence[Sequence[Task]]) -> bool:
    drawn = np.array([any(task.outlines for task in tasks) for tasks in masks if tasks], np.bool_)
    return bool(_stand_alone(drawn) or 0 < drawn.sum() < len(drawn) / 2)


def _shared_out(masks: Sequence[Sequence[Task]]) -> bool:
    """Whether most workers painted other things than most of the others did.

    Two workers painted the same if half of either's paint lies on the other's. So neither a
    worker who missed much, nor one who invented much, makes the work look shared out.
    """
    everyone = {task.worker for tasks in masks for task in tasks}
    painters = {task.worker for tasks in masks for task in tasks if task.outlines}
    # Where most found nothing at all, the rest may be inventing.
    if 2 * len(painters) <= len(everyone):
        return False
    in_view: Counter[tuple[str, str]] = Counter()
    shared: Counter[tuple[str, str]] = Counter()
    for tasks in _some([own for own in masks if any(task.outlines for task in own)]):
        paint = {task: PaintIndex.of(task) for task in _some(tasks) if task.worker in painters}
        samples = {task: index.sample() for task, index in paint.items()}
        for own, other in permutations(paint, 2):
            if own.outlines and own.worker != other.worker:
                pixels = samples[own][saw(other, samples[own])]
                weight, pair = paint[own].area // len(samples[own]), (own.worker, other.worker)
                in_view[pair] += weight * len(pixels)
                shared[pair] += weight * int(_near(paint[other], pixels).sum())
    balance: Counter[str] = Counter()
    for a, b in combinations(painters, 2):
        if in_view[a, b] and in_view[b, a]:
            same = any(2 * shared[pair] >= in_view[pair] for pair in ((a, b), (b, a)))
            balance.update(dict.fromkeys((a, b), 1 if same else -1))
    return 2 * sum(each < 0 for each in balance.values()) > len(balance)


def _some(items: Sequence[T]) -> list[T]:
    """A few, evenly spread."""
    places = np.linspace(0, len(items) - 1, min(len(items), _MOST_COMPARED)).round().astype(int)
    return [items[place] for place in places]


def _near(paint: PaintIndex, pixels: Array) -> Mask:
    """Those on the paint; and those beside it too, unless most are on it anyway."""
    steps = np.pad(_NEAR, ((0, 0), (pixels.shape[1] - 2, 0)))
    near = paint.at(pixels) >= 0
    if 2 * near.sum() <= len(near):
        near[~near] = (paint.at(pixels[~near] + steps[:, None]) >= 0).any(axis=0)
    return near


def saw(task: Task, pixels: Array) -> Mask:
    """Which of the pixels, given by their indices, lie in the region that a task saw."""
    seen = np.ones(len(pixels), np.bool_)
    if tile := task.tile:
        within = pixels[:, -2:] - (tile.y, tile.x)
        seen &= ((within >= 0) & (within < (tile.height, tile.width))).all(axis=1)
    if task.ignored is not None and pixel_count(task.ignored):
        seen &= PaintIndex([task.ignored]).at(pixels) < 0
    return seen
