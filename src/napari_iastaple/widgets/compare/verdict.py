"""The Compare dock's slow work, which runs in the background and knows nothing of Qt."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd
from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.comparison import USUAL_MEMBRANE_WIDTH, Comparison, compare
from napari_iastaple.evaluation.mistakes import (
    KINDS,
    Mistake,
    cell_errors,
    list_mistakes,
    pixel_errors,
)
from napari_iastaple.evaluation.ranking import (
    mean_rank_difference,
    true_task_table,
    with_true_ranks,
)
from napari_iastaple.evaluation.reference import Segmentation, guess_target
from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.fusion import engine
from napari_iastaple.geometry.labels import wall_pixels
from napari_iastaple.job import Job
from napari_iastaple.parameters import METHODS, Target
from napari_iastaple.pipeline import image_crowd
from napari_iastaple.reports.experiment import CLEAN_STAPLE, cleaned
from napari_iastaple.widgets.compare.terms import Terms

REFERENCE_WALL, VEIL = len(KINDS) + 1, len(KINDS) + 2


@dataclass(frozen=True, eq=False)
class Verdict:
    scores: Scores
    mistakes: list[Mistake]
    wrong_cells: Array
    """The whole image, with mistakes painted by kind, and the reference's walls."""
    wrong_pixels: Array


def judge(found: Segmentation, terms: Terms, coverage: Array | None) -> Verdict:
    comparison = _compare(found, terms)
    scores, mistakes = comparison.scores, list_mistakes(comparison)
    if coverage is not None:
        scores = replace(scores, annotated=_compare(found, terms, coverage).scores)
    pictures = cells, pixels = np.zeros((2, *found.labels.shape), np.uint8)
    pixels[comparison.window] = pixel_errors(comparison)
    window = cells[comparison.window]
    window[:] = cell_errors(comparison, mistakes)
    window[wall_pixels(comparison.reference.segments) & comparison.judged] = REFERENCE_WALL
    # The cells' own random colours would drown those of the errors.
    pictures[pictures == 0] = VEIL
    return Verdict(scores, mistakes, cells, pixels)


@dataclass(frozen=True, eq=False)
class Rival:
    """One method's fusion of the current image, without the user's corrections."""

    method: str
    found: Segmentation
    coverage: Array
    workers: pd.DataFrame
    crowd: Crowd
    target: Target
    membrane_width: float


def fuse_rivals(job: Job, stop: threading.Event, say: Callable[[str], object]) -> list[Rival]:
    work, crowd = job.images[job.current], image_crowd(job, job.current)
    if not crowd.tasks:
        raise InputError(f"There are no tasks on {work.image.name} to run the methods on.")
    pixels, rivals = work.image.load(), []
    for method in METHODS:
        if stop.is_set():
            return []
        say(f"Running {method}…")
        settings = replace(job.parameters, method=method)
        result = engine.finish(engine.run(pixels, crowd, settings, tissue=work.tissue, stop=stop))
        results = {str(method): result}
        if method == "staple":
            results[CLEAN_STAPLE] = cleaned(result, crowd)
        for name, each in results.items():
            parts = Segmentation(each.cells), each.coverage, each.workers, crowd
            rivals.append(Rival(name, *parts, settings.target, each.model.membrane_width))
    return rivals


def rival_table(rivals: list[Rival], terms: Terms, annotated: bool) -> pd.DataFrame:
    first = rivals[0]
    width = terms.membrane_width or first.membrane_width
    terms = replace(terms, target=terms.target or first.target, membrane_width=width)
    truth = terms.reference().labels
    tasks = true_task_table(first.crowd, truth, first.target, first.membrane_width, terms.applies)

    def row(rival: Rival) -> dict[str, Any]:
        scores = _compare(rival.found, terms, rival.coverage if annotated else None).scores
        difference = mean_rank_difference(with_true_ranks(rival.workers, tasks))
        return {"method": rival.method, **vars(scores), "rank_difference": difference}

    return pd.DataFrame([row(rival) for rival in rivals])


def _compare(found: Segmentation, terms: Terms, coverage: Array | None = None) -> Comparison:
    """Within the chosen area and, given a `coverage`, only where that is annotated."""
    area = None if terms.area is None else terms.area()
    limits = terms.applies, area, None if coverage is None else coverage > 0
    masks = [mask for mask in limits if mask is not None]
    region = np.logical_and.reduce(masks) if masks else None
    truth, width = terms.reference(), terms.membrane_width or USUAL_MEMBRANE_WIDTH
    return compare(found, truth, terms.target or guess_target(found, truth), width, region)
