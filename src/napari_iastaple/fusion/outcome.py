"""Turns a method's estimate into a result that obeys the user's corrections and tissue mask."""

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.evaluation.ranking import (
    pixel_table,
    with_objects,
    with_outlines,
    worker_table,
)
from napari_iastaple.fusion.doubt import doubts, overruled_walls
from napari_iastaple.fusion.error_features import error_features
from napari_iastaple.fusion.instances import split_mask
from napari_iastaple.fusion.object_doubt import object_findings
from napari_iastaple.fusion.plus.trust import credibility
from napari_iastaple.fusion.problem import Estimate, Method, Problem
from napari_iastaple.geometry.labels import (
    BARRED,
    areas,
    components,
    draw_membranes,
    overlaps,
    pieces,
    relabel,
    watershed,
)
from napari_iastaple.geometry.outlines import cover
from napari_iastaple.geometry.sizes import Extents
from napari_iastaple.parallel import both
from napari_iastaple.parameters import Target
from napari_iastaple.result import Corrections, Result


def build_result(
    problem: Problem,
    method: Method,
    estimate: Estimate,
    previous: Labels | None,
    corrections: Corrections | None,
    tissue: Mask | None,
) -> Result:
    """The cells, with the ids of the `previous` ones where they stay, and all tables."""
    probability = estimate.probability
    if tissue is not None:
        probability[~tissue] = 0
    if corrections is not None:
        np.copyto(probability, problem.known > 0, where=problem.known != 0)
    # A tie goes to cell or background, so a lone vote against another never makes a membrane.
    mask = probability > 0.5
    cells = _regions(mask, probability, problem) if estimate.cells is None else estimate.cells
    if (background := estimate.background) is not None:
        cells = relabel(cells, np.arange(len(background)) * ~background)
    cells = make_room(cells, corrections, tissue, problem.packed)
    cells = number_cells(cells, previous, corrections)
    if estimate.cells is not None:
        mask = draw_membranes(cells, problem.scales.membrane_width) if problem.packed else cells > 0
    elif not problem.packed:
        mask |= cells > 0

    polygons = problem.polygons
    covered, tasks = both(
        lambda: cover(polygons, cells), lambda: pixel_table(problem.crowd, problem.votes, mask)
    )
    tasks = with_outlines(tasks, polygons, covered.best_iou(len(polygons), areas(cells)))
    if not problem.packed:
        tasks = with_objects(tasks, problem.crowd, polygons, covered, cells)
    trust = estimate.trust
    if trust is None:
        trust = credibility(tasks.cells_matched.fillna(0).to_numpy())[polygons.task]
    features, tables = both(
        lambda: error_features(cells, mask, estimate, polygons, covered, trust),
        lambda: (_areas(cells, problem), _workers(tasks, problem, estimate)),
    )
    area, workers = tables
    found = support = None
    if not problem.packed:
        found, support = object_findings(cells, features, estimate, problem.coverage)
    cell_table, walls, count_interval = doubts(features, area, problem, method, found)
    if support is not None:
        cell_table["support"] = pd.array(support[features.geometry.ids], dtype="str")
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
        messages=(
            *problem.messages,
            *_unannotated(problem, method),
            *estimate.messages,
            *(overruled_walls(features) if estimate.verdicts else ()),
        ),
        count_interval=count_interval,
        stopped=problem.stop.is_set(),
    )


def _areas(cells: Labels, problem: Problem) -> Array:
    """Of the cells that are present. A volume counts voxels, without any share of the walls."""
    if problem.volume:
        pixels = areas(cells)[1:]
        return pixels[pixels > 0]
    return Extents(cells, rim=problem.packed).area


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


def _regions(mask: Mask, probability: Array, problem: Problem) -> Labels:
    """The paper's cells: connected interiors, grown to the middle of the membranes."""
    if not problem.packed:
        return split_mask(mask, problem.polygons, problem.coverage)
    unanswered = np.isnan(probability)
    seeds = components(~(mask | unanswered))
    # Where there is no answer grows too, so that the rim lies in the middle of its membrane.
    nothing = seeds.max() + 1
    seeds[unanswered] = nothing
    cells = watershed(seeds, np.zeros(mask.shape, np.uint8))
    cells[cells == nothing] = 0
    return cells


def known_labels(
    corrections: Corrections | None, shape: Shape, target: Target, membrane_width: float
) -> Array:
    """int8: 1 where corrections fix membrane or foreground, -1 for the other label, else 0."""
    known = np.zeros(shape, np.int8)
    if corrections is not None:
        locked = corrections.cells > 0
        if target == "cells":
            known[locked] = -1
            known[draw_membranes(corrections.cells, membrane_width)] = 1
        else:
            known[_beside(locked) | corrections.erased] = -1
            known[locked] = 1
    return known


def make_room(
    cells: Labels, corrections: Corrections | None, tissue: Mask | None, packed: bool
) -> Labels:
    """Clear the pixels that no fused cell may have, and tidy the cells that this cuts."""
    barred = np.zeros(cells.shape, np.bool_) if tissue is None else ~tissue
    if corrections is not None:
        barred |= _beside(corrections.cells > 0) | corrections.erased
    if not barred.any():
        return cells
    parts = pieces(cells * ~barred)
    part, whole, area = overlaps(parts, cells)
    full_area = np.bincount(whole, area)
    usual = np.median(full_area[1:][full_area[1:] > 0]) if whole.any() else 0
    sliver = (part > 0) & (area < full_area[whole] / 2) & (area < usual / 3)
    if not sliver.any():
        return parts
    dropped = np.zeros(parts.max() + 1, np.int32)
    dropped[part[sliver]] = 1
    freed = relabel(parts, dropped) > 0
    parts[freed] = 0
    if packed:
        # Neighbours take over the slivers and their walls, but not the space beyond the tissue.
        lines = np.flatnonzero(freed.any(axis=1)), np.flatnonzero(freed.any(axis=0))
        window = tuple(slice(max(each[0] - 2, 0), each[-1] + 3) for each in lines)
        seeds = parts[window]
        seeds[barred[window] | ((seeds == 0) & ~_beside(freed[window]))] = BARRED
        parts[window] = watershed(seeds, np.zeros(seeds.shape, np.uint8))
    return parts


def number_cells(cells: Labels, previous: Labels | None, corrections: Corrections | None) -> Labels:
    """The cells under their `final_ids`, and the corrected cells."""
    return with_corrected(relabel(cells, final_ids(cells, previous, corrections)), corrections)


def final_ids(cells: Labels, previous: Labels | None, corrections: Corrections | None) -> Array:
    """By label: the earlier id of each cell that stays, and new ids for the rest."""
    present = areas(cells) > 0
    present[0] = False
    ids, highest = np.zeros(len(present), np.int32), 0
    if previous is not None:
        new, old, shared = overlaps(cells, previous)
        union = np.bincount(new, shared)[new] + np.bincount(old, shared)[old] - shared
        stays = (new > 0) & (shared > union / 2)
        ids[new[stays]], highest = old[stays], int(old.max())
    if corrections is not None:
        ids[np.isin(ids, corrections.cells[corrections.cells > 0])] = 0
        highest = max(highest, int(corrections.cells.max()))
    fresh = present & (ids == 0)
    ids[fresh] = highest + 1 + np.arange(fresh.sum())
    return ids


def with_corrected(numbered: Labels, corrections: Corrections | None) -> Labels:
    """Paste the corrected cells, in place."""
    if corrections is not None:
        np.copyto(numbered, corrections.cells, where=corrections.cells > 0)
    return numbered


def _beside(mask: Mask) -> Mask:
    """The mask and its 4-neighbours."""
    grown = mask.copy()
    grown[1:] |= mask[:-1]
    grown[:-1] |= mask[1:]
    grown[:, 1:] |= mask[:, :-1]
    grown[:, :-1] |= mask[:, 1:]
    return grown
