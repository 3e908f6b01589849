"""Says how likely each instance that was voted on is to be wrong, why, and what might mend it."""

import numpy as np
import pandas as pd

from napari_iastaple.fusion.finish.cell_table import cell_table
from napari_iastaple.fusion.finish.suspicion import count_interval
from napari_iastaple.fusion.problem import Beliefs
from napari_iastaple.geometry.labels import areas, relabel
from napari_iastaple.geometry.runs import encode
from napari_iastaple.geometry.slices import volume_neighbours
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.result import (
    DRAFT_ONLY,
    IMAGE_ONLY,
    JOINED_BY_SOME,
    SPLIT_BY_SOME,
    UNCONFIRMED,
)

_MISSED_BY_SOME = "Workers disagree: some did not outline it."
_FINE = "Nothing looks wrong."
_DISSENT = 0.5
"""Votes against an object from this weight on are worth naming."""
_WORTH_A_LOOK = 0.15
"""An object that was left out goes to the review if it is this likely."""


def object_tables(
    cells: Labels, label: Array, beliefs: Beliefs, *, packed: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of `suspicion.cell_tables`, for objects.

    `label` is each id's object plus 1, 0 for one that the user drew, and beyond all objects
    for one that only the image shows.
    """
    objects, tasks, size = beliefs.objects, beliefs.objects.pieces.worker_tasks, len(label)

    def by_id(of_object: Array, users: float = 0.0, image: float = 0.0) -> Array:
        return np.r_[users, of_object, image][label.clip(max=len(objects) + 1)]

    drew, split = objects.drew[:, :tasks], objects.split[:, :tasks]
    votes, exists = by_id(drew.sum(axis=1)), by_id(beliefs.exists, 1, 0.5)
    silent, cut_up = by_id(beliefs.silent), by_id((drew * split).sum(axis=1))

    a, b, length = volume_neighbours(cells)
    together, shows = np.zeros(len(a)), objects.shows > 0
    proposed = (label > 0) & (label <= len(objects))
    fused = np.flatnonzero(proposed[a] & proposed[b])
    say = objects.weight * (objects.pieces.task < tasks)
    together[fused] = (shows[label[a[fused]] - 1] * shows[label[b[fused]] - 1]) @ say
    ends, others, both = np.r_[a, b], np.r_[b, a], np.tile(together, 2)
    order = np.argsort(both, kind="stable")
    joined, partner = np.zeros(size), np.zeros(size, np.int64)
    joined[ends[order]], partner[ends[order]] = both[order], others[order]

    drawn, against = votes > 0, silent + cut_up + joined
    suspicion = np.where(drawn, _minority(against, votes - cut_up), 1 - exists)
    by_draft = np.zeros(size, np.bool_)
    if "draft" in beliefs.machines:
        by_draft = by_id(objects.drew[:, [tasks]].sum(axis=1)) > 0
    support = np.select([drawn | (label == 0), by_draft], ["workers", "draft"], "image")
    worst = np.argmax([np.full(size, _DISSENT), silent, cut_up, joined], axis=0) * drawn
    lone = drawn & (votes <= 1)
    reason = np.select(
        [support == "image", support == "draft", worst == 1, worst == 2, worst == 3, lone],
        [IMAGE_ONLY, DRAFT_ONLY, _MISSED_BY_SOME, SPLIT_BY_SOME, JOINED_BY_SOME, UNCONFIRMED],
        _FINE,
    )
    suspect = (exists < 0.7) | (silent >= votes) & drawn
    fix = np.select([worst == 2, worst == 3, suspect], ["split", "merge", "delete"], "")

    ids, outlines = np.flatnonzero(areas(cells)[1:]) + 1, by_id((drew > 0).sum(axis=1))
    columns = suspicion, reason, support, outlines, fix, partner
    table = cell_table(cells, packed, *(each[ids] for each in columns))
    false = _minority(together, np.minimum(votes[a], votes[b]).clip(min=1))
    walls = {"a": a, "b": b, "length": length, "probability": 1 - false}
    return table, pd.DataFrame(walls)


def missed_objects(beliefs: Beliefs, taken: Mask) -> tuple[float, pd.DataFrame | None]:
    """`Result.missed` and `Result.likely_missed`. No further object may lie on what is `taken`."""
    objects, of_pixel = beliefs.objects, beliefs.objects.pieces.of_pixel
    votes = objects.drew[:, : objects.pieces.worker_tasks].sum(axis=1)
    # The votes may be as wrong about an object that they left out as about one that they kept.
    chance = np.maximum(beliefs.exists, _minority(votes, beliefs.silent) * (votes > _DISSENT))
    chance = np.r_[0, chance * ((chance >= _WORTH_A_LOOK) & (beliefs.exists <= 0.5))]
    # An image that was read at another size has its pieces at that size.
    if not chance.any() or of_pixel.size != taken.size:
        return beliefs.missed, None
    owner, share = objects.shapes(beliefs.exists > 0.5)
    label = (owner + 1) * (share >= 0.5)
    proposed = relabel(of_pixel, label * (chance[label] > 0)).reshape(taken.shape)
    whole = np.bincount(label, objects.pieces.area, len(chance))
    runs, of_run = encode(proposed * ~taken)
    chance *= 2 * np.bincount(of_run, runs[:, -1] - runs[:, -2], len(chance)) > whole
    missed, likely = max(beliefs.missed, float(chance.sum())), chance[of_run] > 0
    if not likely.any():
        return missed, None
    return missed, missed_table(runs[likely], of_run[likely], chance[of_run[likely]])


def missed_table(runs: Array, owner: Array, chance: Array) -> pd.DataFrame:
    """`Result.likely_missed`, from the object of each run and its chance."""
    table = pd.DataFrame(runs, columns=["z", "row", "start", "stop"][-runs.shape[1] :])
    return table.assign(object=np.unique(owner, return_inverse=True)[1] + 1, probability=chance)


def object_interval(beliefs: Beliefs, suspicion: Array, missed: float) -> tuple[int, int]:
    """The interval for the count. The blobs that were left out may be real all together."""
    cells, extra = len(suspicion), float(suspicion.sum())
    low, high = count_interval(cells, missed, extra)
    if "blobs" in beliefs.machines:
        chance = beliefs.exists[beliefs.objects.drew[:, [-1]].sum(axis=1) > 0]
        chance = chance[(chance >= _WORTH_A_LOOK) & (chance <= 0.5)]
        others = max(missed - chance.sum(), 0)
        high = max(high, count_interval(cells + len(chance), others, extra)[1])
    return low, high


def _minority(against: Array, support: Array) -> Array:
    """The chance that two further workers would both vote against, by the votes so far."""
    return ((against + 0.5) / (against + support + 1)) ** 2
