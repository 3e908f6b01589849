"""The result of a draft alone: its cells, each with its suspicion, a reason and a fix."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.ranking import pixel_table, with_outlines, worker_table
from napari_iastaple.fusion.draft.errors import UNSEEN_RATE, background_chances, error_chances
from napari_iastaple.fusion.draft.labels import draft_labels
from napari_iastaple.fusion.draft.pairs import Regions
from napari_iastaple.fusion.finish.cell_table import cell_table
from napari_iastaple.fusion.finish.corrected import annotated_tissue, make_room, number_cells
from napari_iastaple.fusion.finish.suspicion import count_interval
from napari_iastaple.fusion.plus.classifier import PixelClassifier, Tally, normalised
from napari_iastaple.fusion.plus.packed.oversegmentation import WIDEST_LINE
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.filters import enlarge, sample
from napari_iastaple.geometry.labels import (
    areas,
    draw_membranes,
    fill_walls,
    relabel,
    target_mask,
    wall_index,
)
from napari_iastaple.geometry.outlines import pack
from napari_iastaple.geometry.slices import as_sheet, volume_neighbours
from napari_iastaple.geometry.votes import rasterize
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.result import DRAFT_ONLY, Progress, Result

_REASONS = {
    "": DRAFT_ONLY,
    "merge": "Unlike the other cells: it may be part of a neighbour.",
    "split": "Unlike the other cells: it may be two cells.",
    "delete": "Unlike the other cells: it looks like background.",
}
_UNCHECKED = (
    "Nobody annotated this image, so the cells are the draft's. The review cannot list those that "
    "it missed, or a mistake that it makes everywhere."
)
_BLIND = (
    "The draft's outlines are too few, or follow nothing that shows in the image. Its cells are "
    "ranked by their sizes and shapes alone."
)
_WORTH_A_FIX = 0.005
_PACKED_WAIST, _OBJECT_WAIST = 0.3, 1.0
"""How much a narrow waist counts beside the image. Touching objects often show nothing else."""
_NEAR = 0.25
"""Objects are grown by this share of their width, to find their neighbours."""


def review_draft(
    problem: Problem, drafted: Labels | None = None, named: Labels | None = None
) -> Generator[Progress, None, Result]:
    """`problem` has the draft as its only worker. The cells that the user corrected teach too.

    `drafted` takes the place of the draft's cells, and `named` lends its ids to those that it has.
    """
    shape, packed, scales = problem.image_shape, problem.packed, problem.scales
    drafted = draft_labels(problem.as_drawn, shape, packed) if drafted is None else drafted
    named = drafted if named is None else named
    corrections = problem.corrections
    tissue = annotated_tissue(drafted, problem.tissue, problem.annotated)
    cells = number_cells(make_room(drafted, corrections, tissue, packed), named, corrections)
    ids = np.union1d([0], np.flatnonzero(areas(cells)))
    number = np.zeros(ids[-1] + 1, np.int32)
    number[ids] = np.arange(len(ids))
    numbered = relabel(cells, number)
    grown = fill_walls(numbered, scales.membrane_width if packed else _NEAR * scales.cell_width + 1)

    yield Progress("Learning the image from the draft", 0.1)
    # No wall is placed here, so large cells may be shrunk although the draft is a mask.
    nobody = pack(Crowd(), problem.shape)
    step = (undrawn := replace(problem, outlines=nobody)).step
    small = replace(undrawn.shrunk(), outlines=problem.outlines.shrunk(step))
    boundary, seen = _boundary(
        small, *(sample(as_sheet(e, shape), step) for e in (numbered, grown))
    )
    boundary = boundary if step == 1 else enlarge(boundary, step, problem.shape)
    # Whether walls are bright or dark, the gray value must rise on them.
    gray = normalised(problem)
    gray *= np.sign(np.sum((boundary - boundary.mean()) * gray))
    regions = Regions(numbered, grown, boundary.reshape(shape), gray.reshape(shape))

    yield Progress("Judging the draft's cells", 0.5)
    walls, cuts = regions.neighbours(), []
    for each in regions.cuts(_PACKED_WAIST if packed else _OBJECT_WAIST):
        cuts.append(each)
        yield Progress("Judging the draft's cells", 0.5 + 0.04 * len(cuts))
    false, double = error_chances(walls, cuts, len(ids) - 1)
    # A false wall is one error. The smaller cell bears it, so that the review shows it once.
    merge, partner = np.zeros(len(ids)), np.zeros(len(ids), np.int64)
    order = np.argsort(false, kind="stable")
    merge[walls.first[order]], partner[walls.first[order]] = false[order], ids[walls.second[order]]
    blank = np.zeros(len(ids)) if packed else background_chances(regions.contrast())
    # To the image, background is all boundary, and so is any cut through it.
    double *= 1 - blank
    chances = np.array([merge, double, blank])[:, 1:]

    table = _cell_table(cells, chances, partner[1:], packed)
    a, b, length = volume_neighbours(cells)
    lower, higher = np.sort([walls.first, walls.second], axis=0)
    real = 1 - np.r_[false, 0][wall_index(lower, higher, number[a], number[b])]
    mask = target_mask(as_sheet(cells, shape), packed, scales.membrane_width).reshape(shape)
    by_image = np.where(grown > 0, regions.boundary if packed else 1 - regions.boundary, mask)
    votes = rasterize(nobody, problem.parameters.target, scales.membrane_width)
    tasks = pixel_table(Crowd(), votes, as_sheet(mask, shape))
    tasks = with_outlines(tasks, nobody, np.zeros(0))
    fewer, more = np.array([merge.sum() + blank.sum(), double.sum()]) + UNSEEN_RATE * len(table) / 2
    return Result(
        # The draft counts double, so the image shows its doubts and never overturns a pixel.
        probability=((2 * mask + by_image) / 3).astype(np.float32),
        mask=mask,
        cells=cells,
        coverage=np.zeros(shape, np.uint8),
        workers=worker_table(tasks),
        tasks=tasks,
        cell_table=table,
        walls=pd.DataFrame({"a": a, "b": b, "length": length, "probability": real}),
        model=replace(problem.model(), workers=(), outlines_seen=0),
        parameters=problem.parameters,
        messages=(*problem.messages, _UNCHECKED, *(() if seen else (_BLIND,))),
        count_interval=count_interval(len(table), more, fewer),
    )


def _boundary(problem: Problem, cells: Labels, grown: Labels) -> tuple[Array, bool]:
    """The image's chance that a pixel lies inside no cell, and whether the image tells at all."""
    classifier, marked, near = PixelClassifier(problem), cells == 0, grown > 0
    marked |= draw_membranes(cells, min(problem.scales.membrane_width, WIDEST_LINE))
    tally = Tally((marked & near).astype(np.float32), near.astype(np.float32))
    if classifier.learn_and_check(tally, 300) is None:
        return np.full(problem.shape, 0.5, np.float32), False
    classifier.learn(tally, 1000)
    return classifier.chance(), True


def _cell_table(cells: Labels, chances: Array, partner: Array, packed: bool) -> pd.DataFrame:
    """`chances` has a row for each fix, and a column for each cell."""
    shown = 1 - np.prod(1 - chances, axis=0)
    fix = np.array(list(_REASONS))[(chances.argmax(axis=0) + 1) * (shown >= _WORTH_A_FIX)]
    suspicion = UNSEEN_RATE + (1 - UNSEEN_RATE) * shown
    reason = np.array([_REASONS[each] for each in fix], str)
    return cell_table(cells, packed, suspicion, reason, "draft", 0, fix, partner)
