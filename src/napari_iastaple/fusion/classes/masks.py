"""Fuses masks whose values are classes, pixel by pixel. Each patch of a class is an object."""

from collections.abc import Generator
from functools import partial

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError, OptionError, Remedy
from napari_iastaple.evaluation.ranking import class_task_table, worker_table
from napari_iastaple.fusion.classes.objects import (
    class_columns,
    class_votes,
    confusion_table,
)
from napari_iastaple.fusion.finish.cell_table import cell_table
from napari_iastaple.fusion.finish.corrected import number_cells
from napari_iastaple.fusion.finish.self_check import self_check
from napari_iastaple.fusion.paper.multi_label import MultiLabelStaple, as_shares, by_worker
from napari_iastaple.fusion.plus.separate.objects import fuse_classes
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.geometry.crowd_classes import Classes
from napari_iastaple.geometry.labels import (
    areas,
    look_up,
    most_overlapped,
    origins,
    overlaps,
    relabel,
)
from napari_iastaple.geometry.patterns import Patterns, find_patterns
from napari_iastaple.geometry.runs import connected_parts, encode
from napari_iastaple.geometry.slices import as_sheet, volume_neighbours
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import MOST_CLASSES, Crowd
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import (
    BACKGROUND,
    LearnedModel,
    Progress,
    Result,
    class_dtype,
    class_values,
)
from napari_iastaple.runtime.progress import relayed

_DISPUTED = "Workers disagree: some gave much of it another class, or none."
_IMAGE_ONLY = "Image only: no worker painted it."
_FINE = "Nothing looks wrong."
_WORTH_A_LOOK = 0.1


def check_class_masks(crowd: Crowd, parameters: Parameters) -> None:
    """Refuse what cannot be fused as classes. `crowd` has been classed by its paint."""
    if parameters.method == "iastaple":
        raise OptionError(
            "This method is the published one, which knows no classes.",
            Remedy("For classes,", "method", Parameters.method),
            Remedy("To fuse all classes as one kind,", "target", "objects"),
        )
    if crowd.drafts:
        raise InputError("Classes cannot be fused from a draft. Leave the draft out.")
    drawn = [task for task in crowd.tasks if task.outlines]
    if drawn and not any(each.class_name for task in drawn for each in task.outlines):
        cause = "values that number its objects" if drawn[0].painted else "no classes"
        raise OptionError(
            f"{drawn[0].source or drawn[0].worker} has {cause}, so it cannot be fused as classes.",
            Remedy("To fuse its objects,", "target", "auto"),
        )


def fuse_class_masks(
    problem: Problem, pixels: Array, classes: Classes
) -> Generator[Progress, None, Result]:
    """The result for the target "classes"."""
    corrections, tissue = problem.corrections, problem.tissue
    crowd, outlines, shape = problem.crowd, problem.outlines, problem.image_shape
    if len(outlines) and not classes.names:
        raise InputError(f"The masks must hold from 1 to {MOST_CLASSES} classes between them.")
    classes = classes.including(corrections.classes.values() if corrections else ())
    names, called = classes.names, classes.indices(crowd)
    kinds = len(names) + 1
    patterns = find_patterns(outlines, called, kinds)
    tally = patterns.total(np.tile(np.eye(kinds), (len(crowd.tasks), 1, 1)))
    if problem.parameters.method == "iastaple-plus" and len(outlines):
        sheet = _channels(as_sheet(pixels, shape), problem.parameters.channel)
        rows, belief = yield from _by_model(problem, patterns, tally, called, sheet)
    else:
        rows, belief = patterns.of_pixel, (yield from _by_votes(problem, patterns, kinds))

    yield Progress("Scoring objects and workers", 0.92)
    rows = rows.reshape(shape)
    best, probability = relabel(rows, belief.argmax(axis=1)), _foreground(rows, belief)
    if problem.annotated is not None:
        best[~problem.annotated] = 0
    cells = _settled(best, probability, classes, problem)
    flat, pattern = as_sheet(cells, shape), patterns.of_pixel
    counts = patterns.confusion(best, len(crowd.tasks), kinds)
    tasks = class_task_table(crowd, outlines, counts, shape)
    table, kind, chance = _cell_table(cells, best, rows, belief, pattern, tally)
    named = class_votes(outlines, called, flat, table["cell"].to_numpy())
    table = table.assign(outlines=np.bincount(named.row, minlength=len(table)))
    width = float(np.median(areas(cells)[table["cell"]]) ** (1 / len(shape))) if len(table) else 1.0
    a, b, length = volume_neighbours(cells)
    workers = worker_table(tasks)
    values = np.array([0, *class_values(names).values()])
    warning = () if corrections or tissue is not None else self_check(problem, flat, workers)
    nobody = "Nobody annotated this image, and classes are fused only where somebody did."
    return Result(
        probability=probability,
        mask=best > 0,
        cells=cells,
        coverage=problem.coverage.reshape(shape),
        workers=workers,
        tasks=tasks,
        cell_table=table.assign(**class_columns(names, kind - 1, chance, named)),
        walls=pd.DataFrame({"a": a, "b": b, "length": length, "probability": 1.0}),
        model=LearnedModel(
            membrane_width=1.0,
            cell_width=width,
            shading_scale=width,
            outlines_seen=len(outlines),
            workers=crowd.workers,
        ),
        parameters=problem.parameters,
        messages=warning if crowd.tasks else (nobody,),
        stopped=problem.stop.is_set(),
        class_names=names,
        classes=relabel(best, values).astype(class_dtype(names)),
        class_confusion=confusion_table(
            crowd.workers,
            (BACKGROUND, *names),
            by_worker(counts, outlines.task_worker).swapaxes(1, 2),
        ),
    )


def _progress(problem: Problem, patterns: Patterns, step: Step, belief: Array) -> Progress:
    """The workers are ranked against `belief`, which is by pattern."""

    def workers() -> pd.DataFrame:
        kinds, crowd = belief.shape[1], problem.crowd
        on_class = np.eye(kinds)[belief.argmax(axis=1)] * patterns.sizes()[:, None]
        counts = patterns.tally(on_class, len(crowd.tasks), kinds)
        return worker_table(class_task_table(crowd, problem.outlines, counts, problem.image_shape))

    def probability() -> Array:
        chance = step.probability() if step.probability else _foreground(patterns.of_pixel, belief)
        return chance.reshape(problem.image_shape)

    return Progress(step.phase, 0.1 + 0.8 * step.fraction, probability, workers, step.change)


def _by_model(
    problem: Problem, patterns: Patterns, tally: Array, called: Array, pixels: Array
) -> Generator[Progress, None, tuple[Labels, Array]]:
    """Each pixel's row in a table of chances, by iastaple-plus."""
    steps = fuse_classes(problem, called, tally.shape[1], pixels)
    return relayed(steps, lambda step: _progress(problem, patterns, step, tally))


def _by_votes(problem: Problem, patterns: Patterns, kinds: int) -> Generator[Progress, None, Array]:
    """Each pattern's chance of each class, by the votes alone."""
    sizes, task_worker = patterns.sizes(), problem.outlines.task_worker
    shared = patterns.one_per_worker(task_worker)
    # Rounding keeps ties between fractions of votes.
    tally = shared.total(np.tile(np.eye(kinds), (len(task_worker), 1, 1))).round(9)

    progress = partial(_progress, problem, patterns)
    belief = as_shares(tally + 1e-12)
    yield progress(Step("Counting votes", 0.0), belief)
    if problem.parameters.method == "staple" and sizes[1:].any():
        plurality = as_shares(tally == tally.max(axis=1, keepdims=True))
        prior = sizes @ tally / (sizes @ tally).sum()
        fit = MultiLabelStaple(shared, sizes, task_worker, plurality, prior, kinds)
        for iteration, change in enumerate(fit.iterate()):
            belief = fit.belief
            yield progress(Step("Weighing workers", 1 - 0.9**iteration, change=change), belief)
            if problem.stop.is_set():
                break
    # Where nobody voted, all classes tie, and a tie goes to the first: the background.
    belief[0] = 1 / kinds
    return belief


def _foreground(rows: Labels, belief: Array) -> Array:
    """The chance of any class; NaN where there is no answer."""
    chance = (1 - belief[:, 0]).astype(np.float32)
    chance[0] = np.nan
    return look_up(rows, chance)


def _channels(sheet: Array, channel: int | None) -> Array:
    sheet = np.atleast_3d(sheet)
    if channel is not None:
        if channel >= sheet.shape[2]:
            raise InputError(f"There is no channel {channel}: the image has {sheet.shape[2]}.")
        sheet = sheet[..., [channel]]
    return np.nan_to_num(sheet.astype(np.float32, order="C"), copy=False, posinf=0, neginf=0)


def _settled(best: Labels, probability: Array, classes: Classes, problem: Problem) -> Labels:
    """Make the classes and the probability obey the user, and return the numbered patches."""
    corrections, tissue = problem.corrections, problem.tissue
    if tissue is not None:
        best[~tissue] = probability[~tissue] = 0
    free = best.copy()
    if corrections is not None:
        locked = corrections.cells > 0
        commonest = most_overlapped(corrections.cells, best)
        kinds = np.zeros(corrections.cells.max() + 1, np.int32)
        for own in np.unique(corrections.cells[locked]).tolist():
            name = corrections.classes.get(own)
            kinds[own] = classes.index(name) + 1 if name else commonest.get(own, 1)
        best[corrections.erased] = probability[corrections.erased] = 0
        best[locked], probability[locked] = kinds[corrections.cells[locked]], 1
        free = best * ~locked
    runs, kind = encode(free)
    part = np.unique(connected_parts(runs, kind, corners=True), return_inverse=True)[1]
    free[free > 0] = np.repeat(part + 1, runs[:, -1] - runs[:, -2])
    return number_cells(free, problem.previous, corrections)


def _cell_table(
    cells: Labels, best: Labels, rows: Labels, belief: Array, pattern: Labels, tally: Array
) -> tuple[pd.DataFrame, Array, Array]:
    """The table less its class columns; and each object's class, and its mean chance."""
    ids, size = np.flatnonzero(areas(cells)[1:]) + 1, areas(cells)
    kind = origins(cells, best)[ids]

    def mean_of(row_of_pixel: Labels, by_class: Array) -> Array:
        cell, row, shared = overlaps(cells, row_of_pixel)
        at, row, shared = np.searchsorted(ids, cell[cell > 0]), row[cell > 0], shared[cell > 0]
        return np.bincount(at, shared * by_class[row, kind[at]], len(ids)) / size[ids]

    chance = mean_of(rows, belief)
    painted = mean_of(pattern, tally > 0) > 0.5
    reasons = np.select([~painted, chance < 1 - _WORTH_A_LOOK], [_IMAGE_ONLY, _DISPUTED], _FINE)
    support = np.where(painted, "workers", "image")
    return cell_table(cells, False, (1 - chance).clip(0, 1), reasons, support), kind, chance
