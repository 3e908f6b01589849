"""iastaple-plus for separate objects.

STAPLE can explain any disagreement as a miss, and so drifts towards the union of the votes. Here a
worker's votes for and against weigh the same, the image votes too, and the result covers
as much as the trusted workers do on average.
"""

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.fusion.iastaple import prior_parts
from napari_iastaple.fusion.models import FieldPlusModel, known_counts
from napari_iastaple.fusion.plus.cells import sample_marginals
from napari_iastaple.fusion.plus.classifier import TOO_LITTLE, PixelClassifier, Tally
from napari_iastaple.fusion.plus.trust import originality, trust_by_peers
from napari_iastaple.fusion.problem import Estimate, Problem, Step, Steps
from napari_iastaple.geometry.filters import blur
from napari_iastaple.geometry.labels import components

_IMAGE_WEIGHT = 2.0
_LOWEST_LEVEL = 0.4


def fuse_objects(problem: Problem) -> Steps:
    yield Step("Weighing workers", 0.0)
    polygons = problem.polygons
    trust, counts = trust_by_peers(problem, known_counts(polygons.workers, problem.pooled))
    tally = Tally.of(problem.votes, trust * _independence(problem))
    yield Step("Learning the image", 0.1)
    looks = PixelClassifier(problem)
    chance = looks.learn_and_check(tally, 300)
    if chance is not None and not problem.stop.is_set():
        looks.learn(tally, 1000)
        chance = looks.chance()
    elif chance is None and looks.borrow():
        chance = looks.chance()

    if chance is None:
        share = tally.blended(np.zeros(problem.shape, np.float32), 1e-3)
        model = problem.model(confusion=counts)
        return Estimate(share.clip(0, 1), model, trust=trust[polygons.task], messages=(TOO_LITTLE,))
    # A light blur rounds off the corners where the workers' outlines cross.
    blend = blur(tally.blended(chance, _IMAGE_WEIGHT), 0.07 * problem.scales.cell_width)
    probability, prior = yield from sample_marginals(problem, _balanced(blend.clip(0, 1)), 0.6, 1)
    _fade_specks(probability, problem)
    model = problem.model(
        FieldPlusModel, confusion=counts, network=looks.weights, **prior_parts(prior)
    )
    return Estimate(probability, model, trust=trust[polygons.task])


def _fade_specks(probability: Array, problem: Problem) -> None:
    """Where loose outlines overlap by chance, they leave islands that nobody would have drawn."""
    drawn = problem.polygons.area[problem.polygons.area > 0]
    usual = np.quantile(drawn, 0.05) if len(drawn) else problem.scales.cell_width**2 / 4
    islands = components(probability > 0.5)
    specks = np.bincount(islands.reshape(-1)) < usual / 3
    specks[0] = False
    probability[specks[islands]] = 0.5


def _independence(problem: Problem) -> Array:
    """For each task: a worker's tasks over one place share one opinion, and copies count little."""
    polygons = problem.polygons
    share = np.ones(len(polygons.task_worker))
    for worker in np.flatnonzero(np.bincount(polygons.task_worker) > 1):
        own = np.flatnonzero(polygons.task_worker == worker)
        boxes = polygons.task_box[own]
        for task, box in zip(own, boxes, strict=True):
            sides = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
            share[task] = max(np.prod(box[2:] - box[:2]), 1) / max(
                sides.clip(min=0).prod(axis=1).sum(), 1
            )
    copied = np.bincount(polygons.task, 1 - originality(problem), len(share))
    return share * (1 - copied / np.diff(polygons.task_starts).clip(min=1))


def _balanced(chance: Array) -> Array:
    """Raise the odds a little, so that the pixels above a half number as many as expected."""
    expected = round(float(chance.sum(dtype=np.float64)))
    likely = np.sort(chance[chance > _LOWEST_LEVEL])[::-1]
    level = np.float32(min(likely[expected] if expected < len(likely) else _LOWEST_LEVEL, 0.5))
    return chance * (1 - level) / (chance * (1 - level) + (1 - chance) * level)
