"""Tells masks whose values are classes from those whose values number their objects."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from napari_iastaple.arrays import Array, Shape
from napari_iastaple.crowd import Crowd, Task
from napari_iastaple.geometry.crowd_classes import classed_by_paint
from napari_iastaple.geometry.labels import overlaps, relabel
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.slices import sheet_shape, unrolled

_FEW_VALUES = 16
_TASKS = 6
_SPECK = 0.1
"""A patch below this share of its value's largest may be a stray bit of one object."""
_AGREEMENT = 0.4
"""Cohen's kappa, which is 0 where each worker numbers the objects in their own way."""


def are_class_masks(placed: Sequence[tuple[Shape, Crowd]]) -> bool:
    """Whether few values each cover many patches, and the workers agree on the values.

    Masks that were read as classes need only have several.
    """
    tasks = [task for _, crowd in placed for task in crowd.tasks if task.outlines]
    if not all(task.outlines[0].paint for task in tasks):
        return False
    named = {(each.paint, each.class_name) for task in tasks for each in task.outlines}
    if all(paint == name for paint, name in named):
        return len(named) > 1
    if any(name for _, name in named) or not 1 < len(named) <= _FEW_VALUES:
        return False
    if 2 * sum(map(_repeats_values, tasks)) < len(tasks):
        return False
    kappas = [kappa for shape, crowd in placed for kappa in _agreements(crowd, shape)]
    return not kappas or bool(np.median(kappas) > _AGREEMENT)


def _repeats_values(task: Task) -> bool:
    """Whether it has several values, and over twice as many patches."""
    patches = [(each.paint, each.runs) for each in task.outlines if each.runs is not None]
    if patches[0][1].shape[1] > 3:
        # An object that was painted on every few slices is many patches, but one on each.
        slices = [range(runs[0, 0], runs[-1, 0] + 1) for _, runs in patches]
        busiest = Counter(z for each in slices for z in each).most_common(1)[0][0]
        if 2 * sum(len(each) == 1 for each in slices) > len(slices):
            patches = [each for each, own in zip(patches, slices, strict=True) if busiest in own]
    sizes: dict[str, list[int]] = {}
    for paint, runs in patches:
        sizes.setdefault(paint, []).append(int((runs[:, -1] - runs[:, -2]).sum()))
    large = sum(np.count_nonzero(np.array(each) > _SPECK * max(each)) for each in sizes.values())
    return len(sizes) > 1 and int(large) > 2 * len(sizes)


def _agreements(crowd: Crowd, shape: Shape) -> list[float]:
    """Between some pairs of tasks, on the pixels that both painted."""
    tasks = [task for task in crowd.tasks if task.outlines]
    tasks = sorted(tasks, key=lambda task: (task.tile.y, task.tile.x) if task.tile else ())[:_TASKS]
    values = sorted({each.paint for task in tasks for each in task.outlines})

    def painted(task: Task) -> Array:
        outlines = unrolled(classed_by_paint(Crowd((task,))), shape).tasks[0].outlines
        codes = np.array([0, *(values.index(each.class_name) + 1 for each in outlines)])
        return relabel(paint_outlines(outlines, sheet_shape(shape)), codes)

    kappas = []
    for first, second in pairwise(map(painted, tasks)):
        table = np.zeros((len(values) + 1,) * 2)
        *pairs, shared = overlaps(first, second)
        table[tuple(pairs)] = shared
        if (both := table[1:, 1:]).any():
            both /= both.sum()
            chance = both.sum(axis=0) @ both.sum(axis=1)
            kappas += [(both.trace() - chance) / (1 - chance)] if chance < 1 else []
    return kappas
