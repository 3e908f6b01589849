"""A draft and the image as further tasks, judged by the workers' consensus."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.fusion.logistic import fit_logistic, sigmoid
from napari_iastaple.fusion.plus.separate.detection import Detections
from napari_iastaple.fusion.plus.separate.workers import OVERLAP
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.bodies import bodies, bodies_by_task
from napari_iastaple.geometry.labels import areas
from napari_iastaple.geometry.outlines import Outlines, cover, from_labels
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd

_MATCH = 0.45
"""An IoU a little under the usual half, since the consensus is itself inexact."""
_SUREST = 0.98
_SIZE_SLACK = 2.0
"""In log area, how far others may differ from one example. It shrinks as examples are added."""
_PRIOR_OBJECTS = 10
"""Workers pick the plainest objects first, so a good recall on fewer than these says little."""
_PRIOR_WEIGHTS = 0.7, 6, -2
"""Before the job has taught any: the log odds of a usual detection, and their slopes with the
networks' confidence and with a size beyond those that workers drew."""
_STIFFNESS = 1, 0.2, 0.5, 4
"""How firmly each of those is held, and then the weight of each further trait at 0."""


@dataclass(frozen=True, eq=False)
class Machine:
    """The instances of a draft or of the image's model."""

    name: str
    outlines: Outlines
    body: Array
    """For each outline, the number of its instance."""
    precision: Array
    """For each instance, the chance that it is right."""
    recall: float
    thoroughness: float = 1.0
    """Of the objects that it shows where workers searched, the share that they drew."""


def judged_draft(problem: Problem, consensus: Labels) -> Machine:
    """All instances are as likely to be right as are those that the workers' objects overlap."""
    draft = problem.draft
    assert draft is not None
    matched, tested = compared(draft, consensus)
    recall = _share(matched.sum(), int(np.count_nonzero(areas(consensus)[1:])))
    precision = min((matched.sum() + min(2 * recall, 0.9)) / (tested.sum() + 1), _SUREST)
    body = bodies_by_task(problem.as_drawn.draft, draft, problem.image_shape)
    return Machine("draft", draft, body, np.full(body.max(initial=-1) + 1, precision), recall)


def judged_detections(
    problem: Problem, detections: Detections, consensus: Labels, empty: Mask, gappy: bool
) -> Machine:
    """Learn by logistic regression which detections are real, from objects and `empty` space."""
    found = from_labels(detections.labels)
    matched, overlapping = compared(found, consensus)
    drawn = areas(consensus)[1:]
    drawn = drawn[drawn > 0]
    sizes = np.log(drawn if len(drawn) else np.append(found.area, 1))
    low, high = np.quantile(sizes, [0.03, 0.97] if len(drawn) else [0.3, 0.9])
    size = np.log(found.area.clip(min=1))
    slack = _SIZE_SLACK / np.sqrt(len(sizes))
    odd = (np.maximum(low - size - 0.7 * gappy, size - high) - slack).clip(min=0)
    ragged = np.log(found.perimeter**2 / (4 * np.pi * found.area))
    looks = np.c_[detections.looks, size, ragged]
    if len(looks):
        looks = (looks - looks.mean(axis=0)) / (looks.std(axis=0) + 0.05)
    features = np.c_[np.ones(len(found)), detections.confidence - 0.7, odd, looks]
    prior = np.r_[_PRIOR_WEIGHTS, np.zeros(looks.shape[1])]
    stiffness = np.r_[_STIFFNESS[:-1], np.full(looks.shape[1], _STIFFNESS[-1])]
    x, y = found.centres.astype(int).T
    rows = overlapping | empty[y, x]
    weights = fit_logistic(features[rows], matched[rows], prior, stiffness)
    # A gappy crowd's outlines are themselves a poor check, which fails many real detections.
    precision = sigmoid(features @ weights + gappy).clip(1 - _SUREST, _SUREST)
    recall = _share((matched & (precision > 0.5)).sum(), len(drawn), _PRIOR_OBJECTS)
    body = bodies(Crowd(), found, problem.image_shape)
    precision = np.bincount(body, precision * found.area) / np.bincount(body, found.area)
    return Machine("image", found, body, precision, recall)


def compared(outlines: Outlines, consensus: Labels) -> tuple[Mask, Mask]:
    """For each outline, whether it matches an object of the consensus, and overlaps one."""
    under = cover(outlines, consensus)
    own, theirs = outlines.area[under.outline], areas(consensus)[under.cell]
    matched = under.pixels > _MATCH * (own + theirs - under.pixels)
    touched = under.pixels > OVERLAP * np.minimum(own, theirs)
    index = np.arange(len(outlines))
    return np.isin(index, under.outline[matched]), np.isin(index, under.outline[touched])


def _share(found: int, objects: int, further: int = 1) -> float:
    """With some `further` objects, which a machine is expected to find four times in five."""
    return min((found + 0.8 * further) / (objects + further), 1.0)
