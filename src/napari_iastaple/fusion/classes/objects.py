"""Gives fused objects their class, weighing the workers as Dawid and Skene (1979) do."""

from dataclasses import replace

import numpy as np
import pandas as pd

from napari_iastaple.fusion.models import known_class_counts
from napari_iastaple.geometry.crowd_classes import Classes
from napari_iastaple.geometry.labels import areas, relabel
from napari_iastaple.geometry.outlines import Outlines, cover, pack
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.geometry.slices import as_sheet, unrolled
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.result import (
    Corrections,
    LearnedModel,
    Result,
    class_dtype,
    class_values,
)

_RIGHT, _WRONG = 3.0, 1.0
"""Pseudo-counts: until shown otherwise, a worker is right three times in four."""
_ITERATIONS = 50
_EASED_IN = 8
"""The pseudo-counts grow over so many steps, or they would hide who always gives one class."""


def classify_objects(
    result: Result,
    crowd: Crowd,
    classes: Classes,
    corrections: Corrections | None,
    pooled: LearnedModel | None,
) -> Result:
    """The result with a class for each object that a worker or the user gave one."""
    given = {} if corrections is None else corrections.classes
    shape, taught = result.cells.shape, len(classes.names)
    classes = classes.including(given.values())
    if not (names := classes.names):
        return result
    crowd = unrolled(shifted_crowd(crowd, result.model.crowd_shift), shape)
    sheet, ids = as_sheet(result.cells, shape), result.cell_table["cell"].to_numpy()
    votes = class_votes(pack(crowd, sheet.shape), classes.indices(crowd), sheet, ids)
    known = np.array([classes.index(n) if (n := given.get(i)) else -1 for i in ids])
    elsewhere = np.zeros((len(crowd.workers), len(names), len(names)))
    elsewhere[:, :taught, :taught] = known_class_counts(crowd.workers, pooled, taught)
    belief, counts = _weighed(votes, known.astype(np.int64), elsewhere)
    best = np.where(np.isin(np.arange(len(ids)), votes.row) | (known >= 0), belief.argmax(1), -1)
    values = np.zeros(ids.max(initial=0) + 1, np.int32)
    values[ids] = np.array([*class_values(names).values(), 0])[best]
    chance = np.where(best >= 0, belief.max(axis=1), np.nan)
    return replace(
        result,
        class_names=names,
        classes=relabel(result.cells, values).astype(class_dtype(names)),
        cell_table=result.cell_table.assign(**class_columns(names, best, chance, votes)),
        class_confusion=confusion_table(crowd.workers, names, counts),
        model=replace(result.model, class_counts=counts[:, :taught, :taught]),
    )


def class_votes(outlines: Outlines, called: Array, cells: Labels, ids: Array) -> pd.DataFrame:
    """A row for each `worker` who gave a class to an object: its `row` in `ids`, and `called`.

    Where a worker's outlines of it differ in class, the one that covers most counts.
    """
    under = cover(outlines, cells)
    outline, cell, pixels = under.outline, under.cell, under.pixels
    counts = (pixels > areas(cells)[cell] / 4) | (pixels > outlines.area[outline] / 2)
    votes = pd.DataFrame(
        {
            "row": pd.Index(ids).get_indexer(cell),
            "worker": outlines.worker[outline],
            "called": called[outline],
            "pixels": pixels,
        }
    )[counts & (called[outline] >= 0)]
    summed = votes.groupby(["row", "worker", "called"], as_index=False).sum()
    return summed.sort_values("pixels", kind="stable").drop_duplicates(
        ["row", "worker"], keep="last"
    )


def class_columns(
    names: tuple[str, ...], best: Array, chance: Array, votes: pd.DataFrame
) -> dict[str, object]:
    """The cell table's columns, given each object's place in `names`, or -1."""
    tally = np.zeros((len(best), len(names)), np.int64)
    np.add.at(tally, (votes.row, votes.called), 1)
    kinds, kind = np.unique(tally, axis=0, return_inverse=True)
    texts = [
        "; ".join(f"{names[at]}: {row[at]}" for at in np.argsort(-row, kind="stable") if row[at])
        for row in kinds
    ]
    return {
        "class": pd.array(np.array([*names, ""])[best], dtype="str"),
        "class_probability": chance,
        "class_votes": pd.array(np.array(texts, str)[kind.ravel()], dtype="str"),
    }


def confusion_table(
    workers: tuple[str, ...], names: tuple[str, ...], counts: Array
) -> pd.DataFrame:
    """`Result.class_confusion` from counts that are indexed [worker, true class, vote]."""
    index = pd.MultiIndex.from_product([workers, names, names], names=["worker", "class", "called"])
    with np.errstate(invalid="ignore"):
        share = counts / counts.sum(axis=2, keepdims=True)
    table = pd.DataFrame({"count": counts.ravel().round(3), "share": share.ravel()}, index)
    return table.reset_index().astype(dict.fromkeys(index.names, "str"))


def _weighed(votes: pd.DataFrame, known: Array, elsewhere: Array) -> tuple[Array, Array]:
    """Each object's chance of each class, and each worker's counts, by EM from the vote shares."""
    size = elsewhere.shape[1]
    row, worker, called = (votes[name].to_numpy() for name in ("row", "worker", "called"))
    usual = np.where(np.eye(size), _RIGHT, _WRONG / max(size - 1, 1))
    belief = np.full((len(known), size), 1e-9)
    np.add.at(belief, (row, called), 1)
    voted = np.unique(row)
    for iteration in range(_ITERATIONS + 1):
        belief[known >= 0] = np.eye(size)[known[known >= 0]]
        belief /= belief.sum(axis=1, keepdims=True)
        counts = np.zeros(elsewhere.shape)
        np.add.at(counts.transpose(0, 2, 1), (worker, called), belief[row])
        if iteration < _ITERATIONS:
            rates = counts + elsewhere + usual * min((iteration + 1) / _EASED_IN, 1)
            rates /= rates.sum(axis=2, keepdims=True)
            prior = belief[voted].sum(axis=0) + elsewhere.sum(axis=2).max(axis=0, initial=0) + 2
            score = np.tile(np.log(prior), (len(known), 1))
            np.add.at(score, row, np.log(rates)[worker, :, called])
            belief = np.exp(score - score.max(axis=1, keepdims=True))
    return belief, counts
