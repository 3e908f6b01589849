"""Turns a method's estimate into a result that obeys the user's corrections and tissue mask."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.ranking import (
    on_slices,
    pixel_table,
    with_objects,
    with_outlines,
    worker_table,
)
from napari_iastaple.fusion.finish.corrected import annotated_tissue, make_room, number_cells
from napari_iastaple.fusion.finish.debris import with_debris_suspected
from napari_iastaple.fusion.finish.disagreement import with_disagreement
from napari_iastaple.fusion.finish.error_features import error_features
from napari_iastaple.fusion.finish.object_suspicion import (
    missed_objects,
    object_interval,
    object_tables,
)
from napari_iastaple.fusion.finish.self_check import self_check
from napari_iastaple.fusion.finish.suspicion import cell_tables, overruled_walls
from napari_iastaple.fusion.finish.volumes import bridge_gaps, joined_sections
from napari_iastaple.fusion.paper.baselines import with_objects_in
from napari_iastaple.fusion.plus.trust import credibility
from napari_iastaple.fusion.problem import Beliefs, Estimate, Method, Problem
from napari_iastaple.geometry.labels import (
    areas,
    components,
    origins,
    relabel,
    target_mask,
    watershed,
)
from napari_iastaple.geometry.outlines import Cover, cover
from napari_iastaple.geometry.slices import as_sheet, sections
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.result import Result
from napari_iastaple.runtime.parallel import both


@dataclass(frozen=True, eq=False)
class Decision:
    """The cells of a result, before anything is said of them."""

    cells: Callable[[], Labels]
    """Makes a new array of the image's or volume's cells. With `by_section`, of their sections."""
    fused: Labels
    """On the sheet, as the method left them."""
    estimate: Estimate
    tissue: Mask | None
    from_mask: bool
    by_section: bool


def decide_cells(problem: Problem, method: Method, estimate: Estimate) -> Decision:
    """The cells, with the ids of the previous ones where they stay."""
    previous, corrections, tissue = problem.previous, problem.corrections, problem.tissue
    shape, probability = problem.image_shape, estimate.probability
    from_mask = estimate.cells is None
    # A tie goes to cell or background, so a lone vote against another never makes a membrane.
    if from_mask and problem.packed:
        estimate = replace(estimate, cells=_interiors(probability))
    elif from_mask:
        estimate = with_objects_in(probability > 0.5, estimate, problem)
    assert estimate.cells is not None
    fused = estimate.cells
    if (background := estimate.background) is not None:
        fused = relabel(fused, np.arange(len(background)) * ~background)
    if estimate.beliefs is not None and method.reads_image and problem.volume:
        fused = fused.copy()
        bridge_gaps(fused.reshape(shape), probability.reshape(shape), problem)
    if tissue is not None:
        probability[~as_sheet(tissue, shape)] = 0
    if corrections is not None:
        np.copyto(probability, problem.known > 0, where=problem.known != 0)

    # In a volume, only the vote on pieces knows which sections are one cell.
    by_section = problem.volume and estimate.beliefs is None
    tissue = annotated_tissue(fused.reshape(shape), tissue, problem.annotated)
    cells = make_room(fused.reshape(shape), corrections, tissue, problem.packed)
    numbered = partial(number_cells, cells, None if by_section else previous, corrections)
    return Decision(numbered, fused, estimate, tissue, from_mask, by_section)


def build_result(problem: Problem, method: Method, decision: Decision) -> Result:
    """The decided cells with all of their tables and checks."""
    cells, estimate, shape = decision.cells(), decision.estimate, problem.image_shape
    sheet = as_sheet(cells, shape)
    if decision.from_mask and problem.packed:
        mask = estimate.probability > 0.5
    else:
        mask = target_mask(sheet, problem.packed, problem.scales.membrane_width)
    whole = problem.volume and not decision.by_section
    tasks, covered = _tasks(problem, as_sheet(sections(cells), shape) if whole else sheet, mask)
    workers = _workers(tasks, problem, estimate)
    as_read = problem if estimate.read_as is None else replace(problem, outlines=estimate.read_as)
    if estimate.beliefs is None:
        judge = partial(_by_walls, problem, method, decision, sheet, mask, tasks, covered)
    else:
        judge = partial(_by_votes, problem, decision, cells, estimate.beliefs)
    found, distrust = both(judge, partial(self_check, as_read, decision.fused, workers))
    table = found.cell_table
    if problem.corrections is not None:
        # The review must not take cells that were put right for suspects that proved right.
        table.loc[table.cell.isin(np.unique(problem.corrections.cells)), "suspicion"] = 0.0
    notes = *problem.messages, *_unannotated(problem, method), *estimate.messages
    result = Result(
        probability=estimate.probability.reshape(shape),
        mask=mask.reshape(shape),
        cells=cells,
        coverage=problem.coverage.reshape(shape),
        workers=workers,
        tasks=on_slices(tasks, shape),
        cell_table=table,
        walls=found.walls,
        model=estimate.model,
        parameters=problem.parameters,
        messages=(*distrust, *notes, *found.messages),
        count_interval=with_disagreement(found.interval, len(table), as_read),
        missed=found.missed,
        likely_missed=found.likely_missed,
        stopped=problem.stop.is_set(),
    )
    if decision.by_section:
        return joined_sections(result, problem, method)
    return with_debris_suspected(result, problem)


class _Suspicions(NamedTuple):
    cell_table: pd.DataFrame
    walls: pd.DataFrame
    interval: tuple[int, int]
    missed: float
    likely_missed: pd.DataFrame | None = None
    messages: tuple[str, ...] = ()


def _by_votes(problem: Problem, decision: Decision, cells: Labels, beliefs: Beliefs) -> _Suspicions:
    """Of instances that were voted on as wholes."""
    label = origins(as_sheet(cells, cells.shape), decision.fused)
    label[np.unique(problem.corrections.cells) if problem.corrections else 0] = 0
    table, walls = object_tables(cells, label, beliefs, packed=problem.packed)
    missed, likely = 0.0, None
    if not problem.packed:
        taken = (cells > 0) | (problem.known < 0).reshape(cells.shape)
        taken = taken if decision.tissue is None else taken | ~decision.tissue
        missed, likely = missed_objects(beliefs, taken)
    interval = object_interval(beliefs, table.suspicion.to_numpy(), missed)
    return _Suspicions(table, walls, interval, missed, likely)


def _by_walls(
    problem: Problem,
    method: Method,
    decision: Decision,
    sheet: Labels,
    mask: Mask,
    tasks: pd.DataFrame,
    covered: Cover,
) -> _Suspicions:
    """Of packed cells that were found by their walls."""
    estimate, trust = decision.estimate, decision.estimate.trust
    if trust is None:
        trust = credibility(tasks.cells_matched.fillna(0).to_numpy())[problem.outlines.task]
    features = error_features(sheet, mask, estimate, problem.outlines, covered, trust)
    if problem.complete.all() and len(problem.complete):
        # The image overrules no complete annotation.
        features.overruled[:] = False
    # A tissue mask is the user's word on where the tissue ends.
    missed = estimate.missed * (decision.tissue is None)
    table, walls, interval = cell_tables(sheet, features, method, missed, rim=not problem.volume)
    messages = overruled_walls(features) if estimate.verdicts else ()
    return _Suspicions(table, walls, interval, missed, messages=messages)


def _tasks(problem: Problem, cells: Labels, mask: Mask) -> tuple[pd.DataFrame, Cover]:
    outlines = problem.outlines
    covered, tasks = both(
        lambda: cover(outlines, cells), lambda: pixel_table(problem.crowd, problem.votes, mask)
    )
    tasks = with_outlines(tasks, outlines, covered.best_iou(len(outlines), areas(cells)))
    if not problem.packed:
        tasks = with_objects(tasks, problem.crowd, outlines, covered, cells)
    return tasks, covered


def _workers(tasks: pd.DataFrame, problem: Problem, estimate: Estimate) -> pd.DataFrame:
    workers = worker_table(tasks)
    if estimate.rates is None:
        return workers
    own = estimate.rates[np.searchsorted(problem.crowd.workers, workers.worker)]
    return workers.assign(sensitivity=own[:, 1, 1], specificity=own[:, 0, 0])


def _unannotated(problem: Problem, method: Method) -> tuple[str, ...]:
    if problem.crowd.tasks:
        return ()
    if method.reads_image:
        return (
            "Nobody annotated this image. It was segmented with the model learned from others.",
        )
    return (f"Nobody annotated this image, so {problem.parameters.method} has no answer for it.",)


def _interiors(probability: Array) -> Labels:
    """The paper's cells: connected interiors, grown to the middle of the membranes."""
    mask = probability > 0.5
    unanswered = np.isnan(probability)
    seeds = components(~(mask | unanswered))
    # Where there is no answer grows too, so that the rim lies in the middle of its membrane.
    nothing = seeds.max() + 1
    seeds[unanswered] = nothing
    cells = watershed(seeds, np.zeros(mask.shape, np.uint8))
    cells[cells == nothing] = 0
    return cells
