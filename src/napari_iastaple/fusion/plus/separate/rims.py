"""Hollow objects, such as vesicles, which only a rim tells from the background.

The networks see a small neighbourhood, so they take the ground between such objects for more.
"""

import numpy as np
import scipy

from napari_iastaple.fusion.plus.separate.detection import Detections, ring_around
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.model.arrays import Array, Labels

_RIM, _GROUND = 0.07, 0.4
"""In object widths, how far the rim and the ground reach beyond an object."""


def without_rimless(problem: Problem, found: Detections, examples: Labels) -> Detections:
    """If the examples are hollow, only the detections that a rim like theirs mostly encloses."""
    on_examples = found.labels[(examples > 0) & (found.labels > 0)]
    if not len(on_examples):
        return found
    gray, width = problem.gray, problem.scales.cell_width
    rims = ring_around(examples, _RIM * width)
    beyond = (ring_around(examples, _GROUND * width) > 0) & (rims == 0)
    if not beyond.any():
        return found
    inside = np.median(gray[examples > 0])
    rim, ground = (np.median(gray[each]) - inside for each in (rims > 0, beyond))
    if abs(ground) >= abs(rim) / 2:
        return found
    count = len(found.confidence)
    own = _medians(gray, ring_around(found.labels, _RIM * width), count)
    strength = (own - _medians(gray, found.labels, count)) * np.sign(rim)
    # Detections end elsewhere on a rim than outlines do, so like is compared with like.
    kept = strength > np.median(strength[on_examples - 1]) / 2
    numbers = np.r_[0, np.cumsum(kept) * kept].astype(np.int32)
    return Detections(numbers[found.labels], found.confidence[kept], found.looks[kept])


def _medians(gray: Array, labels: Labels, count: int) -> Array:
    marked = labels > 0
    return np.asarray(scipy.ndimage.median(gray[marked], labels[marked], np.arange(count) + 1))
