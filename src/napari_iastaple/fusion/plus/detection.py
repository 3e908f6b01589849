"""Finds objects in the image with two networks that the consensus taught.

One tells foreground from background. The other marks the core of each object, which parts those
that touch. The foreground is then flooded from the cores.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from napari_iastaple.arrays import Array, Labels, Mask
from napari_iastaple.fusion.models import PlusModel
from napari_iastaple.fusion.plus.classifier import WEIGHTS_SHAPE, Context, untrained
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.geometry.filters import blur, enlarge, local_mean, repeat, sample, shrink
from napari_iastaple.geometry.labels import BARRED, components, pieces, watershed

NETWORK_SHAPE = (2, *WEIGHTS_SHAPE)
_WIDTH = 12
"""The image is shrunk as long as objects stay this wide."""
_CORE = 0.45
"""An object's core is deeper inside it than this share of its greatest depth."""
_LEAST_SKILL = 0.5
_MOST_EXAMPLES = 400_000
_STEPS = 1200


@dataclass(frozen=True, eq=False)
class Detections:
    labels: Labels
    """Numbered from 1 without gaps."""
    confidence: Array
    """For each label from 1, the networks' own belief in it."""


class Detector:
    """Reads one image, on a grid that suits the size of its objects."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._step = max(1, int(problem.scales.cell_width / _WIDTH))
        gray = shrink(problem.gray, self._step)
        detail = gray - local_mean(gray, 2 * problem.scales.shading_scale / self._step)
        detail /= abs(detail).max() or 1
        self._context = Context(np.arcsinh(detail / (detail.std() or 1)))

    def learn(self, labels: Labels, known: Mask) -> Generator[Step, None, Array | None]:
        """The networks, from the `known` pixels; None if they cannot foretell held-out ones."""
        from scipy import ndimage

        context, seed = self._context, self._problem.parameters.seed
        labels, pixels = sample(labels, self._step), np.flatnonzero(sample(known, self._step))
        if len(pixels) > _MOST_EXAMPLES:
            pixels = np.sort(np.random.default_rng(seed).choice(pixels, _MOST_EXAMPLES))
        inside = labels > 0
        wanted = inside.reshape(-1)[pixels]
        block = max(4, round(self._problem.scales.cell_width / self._step))
        rows, columns = np.divmod(pixels, labels.shape[1])
        held = (rows // block + 2 * (columns // block)) % 5 == 0
        if min(np.bincount(2 * held + wanted, minlength=4)) < 10:
            return None
        front = context.train(untrained(seed), pixels[~held], wanted[~held], 300, seed, True)
        guess = context.chance(front).reshape(-1)[pixels[held]]
        if guess.std() < 0.01 or np.corrcoef(guess, wanted[held])[0, 1] < _LEAST_SKILL:
            return None
        yield Step("Learning the image", 0.2)
        if self._problem.stop.is_set():
            return None
        front = context.train(front, pixels, wanted, _STEPS // 2, seed + 1, True)
        yield Step("Learning the image", 0.35)
        if self._problem.stop.is_set():
            return None
        apart = ndimage.maximum_filter(labels, 2) == labels
        depth, deepest = ndimage.distance_transform_edt(inside & apart), np.zeros(labels.max() + 1)
        np.maximum.at(deepest, labels[inside], depth[inside])
        core = (depth > _CORE * deepest[labels]).reshape(-1)[pixels]
        # Small objects have few pixels, and would otherwise hardly be learned.
        area = np.bincount(labels.reshape(-1))
        share = np.where(
            wanted, np.sqrt(np.median(area[area > 0]) / area[labels.reshape(-1)[pixels]]), 0.5
        )
        drawn = np.random.default_rng(seed).choice(
            len(pixels), _MOST_EXAMPLES, p=share / share.sum()
        )
        cores = context.train(front, pixels[drawn], core[drawn], _STEPS, seed + 2, True)
        return np.stack([front, cores])

    def detect(self, networks: Array) -> Detections:
        step, shape = self._step, self._problem.shape
        front, core = (self._context.chance(np.array(each, np.float32)) for each in networks)
        core = blur(core, 0.7)
        seeds = repeat(components(core > 0.4), step, shape).astype(np.int32)
        front, core = enlarge(front, step, shape), enlarge(core, step, shape)
        seeds[(front < 0.5) & (seeds == 0)] = BARRED
        labels = pieces(watershed(seeds, (255 - 127 * (front + core)).astype(np.uint8)))
        confidence = np.zeros(labels.max() + 1, np.float32)
        np.maximum.at(confidence, labels[labels > 0], core[labels > 0])
        return Detections(labels, confidence[1:])


def borrowed_networks(problem: Problem) -> Array | None:
    """Those that the job's other images taught, if any."""
    pooled = problem.pooled
    if isinstance(pooled, PlusModel) and pooled.network is not None:
        return pooled.network if pooled.network.shape == NETWORK_SHAPE else None
    return None
