"""A second look, which needs no training: whatever stands out from the noise at an object's size.

The networks find what resembles the outlines, and cannot know what they miss. Blobs tell that.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_iastaple.fusion.plus.separate.detection import Detector
from napari_iastaple.fusion.plus.separate.machines import Machine, compared
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.bodies import bodies
from napari_iastaple.geometry.labels import areas, relabel
from napari_iastaple.geometry.outlines import cover, from_labels
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd

_ALIKE = 2.0
"""Areas or heights within this factor are alike."""


def with_blobs(
    problem: Problem,
    detector: Detector,
    machines: Sequence[Machine],
    consensus: Labels,
    empty: Mask,
    refused: Mask,
) -> list[Machine]:
    """The machines, of which the last is the image's, and then the blobs that they all lack.

    A blob is at most as likely as not, unless it is dim and workers outlined its like. Where they
    did, blobs in `empty` space speak against it. Those in `refused` space always do.
    """
    *drafts, image = machines
    found = _believed(image)
    outlined = areas(consensus)[1:]
    outlined, seen = outlined[outlined > 0], from_labels(found)
    sizes = outlined if len(outlined) else seen.area
    if not len(sizes):
        return list(machines)
    low, high = np.quantile(sizes, [0.1, 0.9])
    labels, height = detector.blobs(low / _ALIKE, high * _ALIKE)
    if not len(height):
        return list(machines)
    blobs = from_labels(labels)
    drawn, on_drawn = compared(blobs, consensus)
    detected, on_detected = compared(blobs, found)
    # The share of the known objects that are blobs tells how far this look suits the image.
    known = len(outlined) + np.count_nonzero(~compared(seen, consensus)[1])
    suits = min(np.count_nonzero(drawn | detected), known) / (known + 1)

    x, y = blobs.centres.astype(int).T
    dim = height < 1 / _ALIKE
    examples = _count_alike(height, drawn & dim) * dim
    against = np.where(
        examples > 0,
        _count_alike(height, empty[y, x] & ~on_drawn),
        _count_alike(height, refused[y, x] & ~on_drawn),
    )
    chance = (examples + suits) / (examples + against + 2)

    # The networks see only shreds of a dim object, which give way to a blob that is believed.
    under = cover(image.outlines, labels)
    inside = 2 * under.pixels > image.outlines.area[under.outline]
    within = np.zeros(len(image.outlines), np.int64)
    within[under.outline[inside]] = under.cell[inside]
    shredded = np.bincount(within, minlength=len(blobs) + 1)[1:] > 0
    new = ~on_drawn & ~detected & (~on_detected | shredded & (chance > 0.5))
    # What a worker drew is for the votes to decide.
    new &= ~compared(blobs, problem.outlines.painted())[1]
    for draft in drafts:
        new &= ~compared(blobs, _believed(draft))[1]
    precision = image.precision.copy()
    precision[image.body[np.r_[False, new][within]]] = 0
    # The networks miss an object no more often than the two looks disagree.
    image = replace(image, precision=precision, recall=max(image.recall, suits))
    if not new.any():
        return [*drafts, image]
    blobs = from_labels(_only(labels, new))
    body = bodies(Crowd(), blobs, problem.image_shape)
    chance = np.bincount(body, chance[new]) / np.bincount(body)
    return [*drafts, image, Machine("blobs", blobs, body, chance, recall=0.0)]


def _believed(machine: Machine) -> Labels:
    """The labels of the outlines that are more likely than not."""
    return _only(machine.outlines.painted(), machine.precision[machine.body] > 0.5)


def _only(labels: Labels, kept: Mask) -> Labels:
    return relabel(labels, np.r_[0, np.cumsum(kept) * kept])


def _count_alike(height: Array, chosen: Mask) -> Array:
    """For each blob, how many of the chosen ones are about as high."""
    heights = np.sort(height[chosen])
    return np.searchsorted(heights, height * _ALIKE) - np.searchsorted(heights, height / _ALIKE)
