"""Keeps a segmentation that nobody disputes, whether a program made it or a lone worker.

The image can only guess, so it never overrules one. It ranks the cells for review instead.
"""

from collections.abc import Callable, Generator
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from napari_iastaple.fusion.draft.labels import draft_labels
from napari_iastaple.fusion.draft.review import review_draft
from napari_iastaple.fusion.finish.corrected import make_room
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.labels import areas, origins, overlaps
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.result import (
    DRAFT_ONLY,
    DRAFT_UNUSED,
    UNCONFIRMED,
    Corrections,
    Progress,
    Result,
)
from napari_iastaple.runtime.progress import relayed

_SAME = 0.65
"""The IoU from which two cells are the same. At 0.5 a cell would match its larger half."""
_ALIKE = 0.8
"""The IoU from which what is left of either could not be a cell."""
_USUAL_MISSES = 0.06
"""The share of outlined cells that a clear image lacks: half by its fault, half by the workers'."""
_LUCK = 0.05
"""If a good draft would lack so many less often, the method weighs this one against the image."""
_STANDS = (
    "The draft stands wherever nobody drew, since the outlines do not show that it errs more than "
    "the image alone. The review cannot list the cells that it missed."
)


def is_undisputed(crowd: Crowd) -> bool:
    """Whether all there is to go by is one complete segmentation of the whole image."""
    if len(crowd.tasks) != 1 or crowd.drafts:
        return False
    (task,) = crowd.tasks
    whole = task.tile is None and task.ignored is None and not task.incomplete
    return whole and task.is_complete and bool(task.outlines)


def ranked_as_draft(fused: Result, problem: Problem) -> Generator[Progress, None, Result]:
    """The lone worker's own cells, with what their fusion learned for other images."""
    drafted = draft_labels(problem.as_drawn, problem.image_shape, problem.packed)
    ranked = yield from _reviewed(fused, problem, drafted)
    table = ranked.cell_table.assign(outlines=1)
    table["support"] = table.support.replace("draft", "workers")
    table["reason"] = table.reason.replace(DRAFT_ONLY, UNCONFIRMED)
    return replace(ranked, cell_table=table)


def with_standing_draft(
    fused: Result, problem: Problem, alone: Callable[[], Problem]
) -> Generator[Progress, None, Result]:
    """The fused cells where workers drew, and the draft's elsewhere, unless it proves poor.

    `alone` prepares the draft as the only worker.
    """
    shape, packed, table = problem.image_shape, problem.packed, fused.cell_table
    drafted = draft_labels(problem.as_drawn.draft, shape, packed)
    twin = _twins(fused.cells, drafted)
    corrected = np.unique(problem.corrections.cells) if problem.corrections else np.zeros(0, int)
    ids, checked = table.cell.to_numpy(), table.cell.isin(corrected).to_numpy()
    outlined = (table.support == "workers").to_numpy() & ~checked
    checks = np.array([np.count_nonzero(twin[ids[outlined]]), np.count_nonzero(outlined)])
    fused = replace(fused, model=replace(fused.model, draft_checks=checks))
    if problem.pooled is not None and problem.pooled.draft_checks is not None:
        checks = problem.pooled.draft_checks
    # The review picks the wrong cells, so only those that it confirmed are evidence.
    found, tested = checks + np.count_nonzero(twin[ids[checked]])
    chance = bdtrc(tested - found - 1, tested, _USUAL_MISSES)
    if problem.for_model or (found < tested and chance < _LUCK):
        return fused

    # A blank is a worker's word too, if their work is complete or another looked there as well.
    searched = (problem.votes.coverage(problem.complete) > 0) | (problem.coverage > 1)
    kept = np.zeros(len(twin), np.bool_)
    kept[ids[(outlined | _mostly(fused.cells, searched)[ids]) & ~checked]] = True
    replaced = _mostly(drafted, searched)
    if kept[ids[~checked]].all() and replaced[np.unique(drafted[drafted > 0])].all():
        return fused
    twin = _twins(fused.cells, drafted, _ALIKE)
    # Packed cells share their walls, so swapping one for its twin would only fray the neighbours.
    replaced[twin[kept]] = not packed
    ours = np.where(kept[fused.cells] & ~(packed & (twin > 0))[fused.cells], fused.cells, 0)
    rest = make_room(drafted * ~replaced[drafted], Corrections(ours, ours < 0), None, packed)
    cells = np.where(ours > 0, ours + rest.max(), rest)

    ranked = yield from _reviewed(fused, alone(), cells, drafted)
    origin = origins(ranked.cells, fused.cells * kept[fused.cells])[ranked.cell_table.cell]
    drawn = (origin > 0) & (_twins(ranked.cells, fused.cells)[ranked.cell_table.cell] == origin)
    rows = table.set_index("cell").loc[origin[drawn]]
    judged = ranked.cell_table.copy()
    for column in ("suspicion", "reason", "support", "outlines", "fix"):
        judged.loc[drawn, column] = rows[column].to_numpy()
    partner = origins(fused.cells, ranked.cells)[rows.fix_with.to_numpy()]
    judged.loc[drawn, "fix_with"] = partner
    judged.loc[(judged.fix == "merge") & (judged.fix_with == 0), "fix"] = ""
    messages = *(each for each in fused.messages if each != DRAFT_UNUSED), _STANDS
    return replace(ranked, cell_table=judged, messages=messages)


def _reviewed(
    fused: Result, problem: Problem, cells: Labels, named: Labels | None = None
) -> Generator[Progress, None, Result]:
    """The review of other cells than the fused ones. What is known of the workers stays."""
    # The fusion has used up the rest of the bar.
    ranked = yield from relayed(
        review_draft(problem, cells, named),
        lambda report: replace(report, fraction=0.92 + 0.08 * report.fraction),
    )
    return replace(
        ranked,
        coverage=fused.coverage,
        workers=fused.workers,
        tasks=fused.tasks,
        model=fused.model,
        messages=fused.messages,
        stopped=fused.stopped,
    )


def _twins(cells: Labels, others: Labels, iou: float = _SAME) -> Array:
    """By label, the same cell among the others, or 0. One that holds two of them has none."""
    own, other, shared = overlaps(cells, others)
    union = np.bincount(own, shared)[own] + np.bincount(other, shared)[other] - shared
    twin, same = np.zeros(own.max() + 1, np.int64), (own > 0) & (shared > iou * union)
    twin[own[same]] = other[same]
    held = (other > 0) & (2 * shared > np.bincount(other, shared)[other])
    twin[np.bincount(own, held) > 1] = 0
    return twin


def _mostly(cells: Labels, within: Mask) -> Mask:
    """By label, whether most of the cell lies within a mask on the sheet."""
    size = cells.max() + 1
    return 2 * areas(as_sheet(cells, cells.shape) * within, size) > areas(cells, size)
