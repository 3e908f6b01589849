"""Turns a method's estimate into the result that users see."""

from dataclasses import replace

import numpy as np

from napari_iastaple.cells.mesh import draw_membranes, overlaps
from napari_iastaple.cells.regions import components, flood, pieces
from napari_iastaple.fusion.clues import gather
from napari_iastaple.fusion.confusion import rates
from napari_iastaple.fusion.constraints import make_room, number_cells
from napari_iastaple.fusion.doubt import doubts
from napari_iastaple.fusion.plus.trust import credibility
from napari_iastaple.fusion.problem import Estimate, Problem
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.result import Corrections, Result
from napari_iastaple.ranking.tasks import pixel_table, with_outlines
from napari_iastaple.ranking.workers import worker_table
from napari_iastaple.votes.matching import cover


def conclude(
    problem: Problem, estimate: Estimate, corrections: Corrections | None, tissue: Mask | None
) -> Result:
    probability = estimate.probability
    if tissue is not None:
        probability[~tissue] = 0
    if corrections is not None:
        np.copyto(probability, problem.known > 0, where=problem.known != 0)
    # A tie goes to cell or background, so a lone vote against another never makes a membrane.
    mask = probability > 0.5
    if estimate.cells is None:
        cells = _regions(mask, probability, problem)
    else:
        cells = _connected(estimate.cells)
    if (background := estimate.background) is not None:
        cells = (np.arange(len(background), dtype=np.int32) * ~background)[cells]
    cells = make_room(cells, corrections, tissue, problem.packed)
    previous = None if problem.previous is None else problem.previous.cells
    cells = number_cells(cells, previous, corrections)
    if estimate.cells is not None:
        mask = draw_membranes(cells, problem.scales.membrane_width) if problem.packed else cells > 0

    polygons = problem.polygons
    covered = cover(polygons, cells)
    iou = covered.best_iou(len(polygons), np.bincount(cells.reshape(-1)))
    tasks = pixel_table(problem.crowd, problem.votes, mask)
    tasks = with_outlines(tasks, problem.crowd, polygons, iou)
    workers = worker_table(tasks)
    if problem.parameters.method == "staple" and estimate.model.confusion is not None:
        # STAPLE's own estimates of these two are what people know it for.
        order = np.searchsorted(problem.crowd.workers, workers.worker)
        own = rates(estimate.model.confusion[order], 1e-9)
        workers = workers.assign(sensitivity=own[:, 1, 1], specificity=own[:, 0, 0])
    trust = estimate.trust
    if trust is None:
        trust = credibility(tasks.cells_matched.fillna(0).to_numpy())[polygons.task]
    cell_table, walls = doubts(gather(cells, mask, estimate, covered, trust), problem)
    stopped = problem.stop.is_set()
    return Result(
        probability=probability,
        mask=mask,
        cells=cells,
        coverage=problem.coverage,
        workers=workers,
        tasks=tasks,
        cell_table=cell_table,
        walls=walls,
        model=estimate.model,
        parameters=problem.parameters,
        messages=estimate.messages,
        stopped=stopped,
        # A stopped run has not finished learning, so the next one must start afresh.
        reusable=None if stopped else replace(problem.groundwork, survey=estimate.survey),
    )


def _connected(cells: Labels) -> Labels:
    """Fragments that were joined across a junction can stay apart; the smaller parts must go."""
    parts = pieces(cells)
    if parts.max() <= cells.max():
        return cells
    part, cell, area = overlaps(parts, cells)
    largest = np.zeros(cells.max() + 1, np.int64)
    order = np.argsort(area, kind="stable")
    largest[cell[order]] = part[order]
    return flood(cells * (largest[cells] == parts), np.zeros(cells.shape, np.uint8))


def _regions(mask: Mask, probability: Array, problem: Problem) -> Labels:
    """The paper's cells: connected interiors, grown to the middle of the membranes."""
    if not problem.packed:
        return components(mask)
    unanswered = np.isnan(probability)
    seeds = components(~(mask | unanswered))
    # Where there is no answer grows too, so that the rim lies in the middle of its membrane.
    nothing = seeds.max() + 1
    seeds[unanswered] = nothing
    cells = flood(seeds, np.zeros(mask.shape, np.uint8))
    cells[cells == nothing] = 0
    return cells
