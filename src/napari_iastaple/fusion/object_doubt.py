"""Says how likely each separate object is to be wrong, why, and what might mend it."""

import numpy as np

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.fusion.doubt import Findings
from napari_iastaple.fusion.error_features import ErrorFeatures
from napari_iastaple.fusion.problem import Beliefs, Estimate
from napari_iastaple.geometry.labels import overlaps
from napari_iastaple.result import DRAFT_ONLY, IMAGE_ONLY, JOINED_BY_SOME, SPLIT_BY_SOME

_MISSED_BY_SOME = "Workers disagree: some did not outline it."
_UNCONFIRMED = "One outline only: nobody confirmed it."
_FINE = "Nothing looks wrong."


def object_findings(
    cells: Labels, features: ErrorFeatures, estimate: Estimate, coverage: Array
) -> tuple[Findings, Array | None]:
    """The findings, and if the method knows it, who proposed each object. Both are by cell id."""
    if estimate.beliefs is None or estimate.cells is None:
        return _from_votes(features, coverage), None
    cell, label, _ = overlaps(cells, estimate.cells)
    origin = np.zeros(len(features.outlines), np.int64)
    origin[cell[label > 0]] = label[label > 0]
    origin[0] = 0
    return _from_posterior(estimate.beliefs, origin)


def _from_posterior(beliefs: Beliefs, origin: Array) -> tuple[Findings, Array]:
    """`origin` is each cell's candidate plus 1, or 0 for a cell that the user drew."""
    rivals, marginal, sound = beliefs.rivals, beliefs.marginal, beliefs.sound
    size, area = len(marginal), rivals.area
    cell = np.zeros(size + 1, np.int64)
    cell[origin] = np.arange(len(origin))
    cell = cell[1:]
    # Only a rival that is another object altogether makes this one wrong.
    rivals = rivals.where(rivals.iou < 0.5)
    # The sampler takes people as independent, and so all but rules out a minority's reading.
    votes = beliefs.votes
    minority = votes[rivals.other] / (votes[rivals.own] + votes[rivals.other]).clip(min=1)
    instead = np.maximum(marginal[rivals.other], minority.clip(max=0.5) ** 3)
    other_reading = rivals.highest(instead)
    split = rivals.highest(instead * (area[rivals.other] < area[rivals.own]))
    # On a very small object, a slip of one pixel is enough to miss it.
    slip = ((8 / area.clip(min=1)) ** 2).clip(max=0.2)
    suspicion = 1 - sound * (1 - other_reading) * (1 - slip)

    partner = np.zeros(size, np.int64)
    held = rivals.where((cell[rivals.other] > 0) & (area[rivals.own] > area[rivals.other]))
    first = np.flatnonzero(held.own[1:] == held.own[:-1])
    first = first[np.argsort(marginal[held.own[first]], kind="stable")]
    partner[held.other[first + 1]] = cell[held.other[first]]
    partner[held.other[first]] = cell[held.other[first + 1]]

    disputed = other_reading > np.maximum((1 - sound) / 4, 0.002)
    reasons = {
        IMAGE_ONLY: beliefs.source == "image",
        DRAFT_ONLY: beliefs.source == "draft",
        SPLIT_BY_SOME: disputed & (split == other_reading),
        JOINED_BY_SOME: disputed,
        _MISSED_BY_SOME: sound < np.where(beliefs.votes > 1.01, 0.95, 0.7),
        _UNCONFIRMED: beliefs.votes <= 1.01,
    }
    reason = np.select(list(reasons.values()), list(reasons), _FINE)
    fixes = [disputed & (split == other_reading), disputed & (partner > 0), sound < 0.7]
    fix = np.select(fixes, ["split", "merge", "delete"], "")
    more = marginal[~beliefs.chosen].sum() + beliefs.missed
    fewer = suspicion[cell > 0].sum()
    findings = Findings(
        np.r_[0, suspicion][origin],
        np.append(_FINE, reason)[origin],
        np.append("", fix)[origin],
        np.r_[0, partner * (fix == "merge")][origin],
        float(more),
        float(fewer),
    )
    return findings, np.append("workers", beliefs.source)[origin]


def _from_votes(features: ErrorFeatures, coverage: Array) -> Findings:
    """An object is in doubt as far as those who saw the place did not draw it."""
    ids, seen = features.geometry.ids, np.zeros(len(features.outlines))
    seen[ids] = coverage[tuple(np.rint(features.geometry.centroid).astype(int).T)]
    drawn = np.minimum(features.outlines, seen)
    suspicion = (1 - (drawn + 0.5) / (seen + 1)) ** 2
    split = features.cut > np.maximum(features.agree, 1.5)
    reasons = {IMAGE_ONLY: seen == 0, SPLIT_BY_SOME: split, _MISSED_BY_SOME: drawn < seen}
    reason = np.select(list(reasons.values()), list(reasons), _FINE)
    fix = np.select([split, drawn < seen / 2], ["split", "delete"], "")
    # The votes say nothing on which way the count errs.
    either = float(suspicion[ids].sum())
    return Findings(suspicion, reason, fix, np.zeros(len(seen), np.int64), either, either)
