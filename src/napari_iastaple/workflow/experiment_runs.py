"""One run of the experiment: a method, a random share of the tasks, and the scores."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from napari_iastaple.formats.images import read_labels
from napari_iastaple.fusion import engine
from napari_iastaple.metrics.comparison import compare
from napari_iastaple.metrics.layout import Segmentation
from napari_iastaple.metrics.reference import as_cells, as_region, check_shapes
from napari_iastaple.metrics.specks import without_specks
from napari_iastaple.metrics.true_ranks import (
    mean_rank_difference,
    true_task_table,
    with_true_ranks,
)
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.errors import InputError
from napari_iastaple.model.job import Job
from napari_iastaple.model.parameters import METHODS, Method, Parameters
from napari_iastaple.model.result import Result
from napari_iastaple.ranking.tasks import task_table
from napari_iastaple.ranking.workers import worker_table
from napari_iastaple.votes.scales import estimate_scales
from napari_iastaple.workflow.job import image_crowd

CLEAN_STAPLE = "staple-clean"
"""STAPLE with specks removed."""
CONTENDERS = (*METHODS[:-1], CLEAN_STAPLE, METHODS[-1])
RECORDED = (
    "accuracy",
    "f1",
    "voi",
    "voi_split",
    "voi_merge",
    "under_percent",
    "over_percent",
    "jaccard",
    "jaccard_sparse",
)


@dataclass(frozen=True, eq=False)
class Case:
    """One image with its tasks and its reference."""

    name: str
    pixels: Array
    crowd: Crowd
    reference: Labels
    region: Mask | None
    parameters: Parameters


def case_of(job: Job, reference: Path, region: Path | None = None) -> Case:
    if len(job.images) != 1:
        raise InputError(f"An experiment takes one image, and this job has {len(job.images)}.")
    image, name = job.images[0].image, f"The reference {reference}"
    labels = as_cells(read_labels(reference), job.parameters.target, name)
    shapes = {f"The image {image.name}": image.shape, name: labels.shape}
    mask = None
    if region is not None:
        mask = as_region(read_labels(region))
        shapes[f"The region {region}"] = mask.shape
    check_shapes(shapes)
    if not (labels.any() if mask is None else labels[mask].any()):
        raise InputError(f"{name} has no cells{'' if mask is None else ' in the region'}.")
    crowd = image_crowd(job, 0)
    if not crowd.tasks:
        raise InputError(f"No task is left on {image.name}, so there is nothing to fuse.")
    return Case(image.name, image.load(), crowd, labels, mask, job.parameters)


def cleaned(result: Result, crowd: Crowd) -> Result:
    """The cells of a result without their specks, and the workers ranked against those."""
    target, model = result.parameters.target, result.model
    cells = without_specks(result.cells, target, model.cell_width)
    workers = worker_table(task_table(crowd, cells, target, model.membrane_width))
    return replace(result, cells=cells, workers=workers)


class Trials:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._truth = Segmentation(case.reference)
        # Each fusion measures its own width, but all are scored at the whole crowd's.
        self._width = estimate_scales(case.pixels, case.crowd, case.parameters).membrane_width
        # STAPLE with and without specks come one after the other, and share a fusion.
        self._fused = lru_cache(maxsize=1)(self._fuse)

    def share(self, fraction: float, draw: int) -> Crowd:
        """Within one draw, each larger share holds the smaller ones."""
        tasks = self._case.crowd.tasks
        order = np.random.default_rng([self._case.parameters.seed, draw]).permutation(len(tasks))
        kept = np.sort(order[: max(1, round(fraction * len(tasks)))])
        return Crowd(tuple(tasks[index] for index in kept))

    def run(self, method: str, fraction: float, draw: int) -> dict[str, Any]:
        """A row of `runs.csv`. Measures that end in `_c` are for the annotated area alone."""
        case, crowd, target = self._case, self.share(fraction, draw), self._case.parameters.target
        result = self._fused("staple" if method == CLEAN_STAPLE else method, fraction, draw)
        if method == CLEAN_STAPLE:
            result = cleaned(result, crowd)
        workers, width = result.workers, result.model.membrane_width
        found = Segmentation(result.cells)
        annotated = result.coverage > 0
        if case.region is not None:
            annotated &= case.region
        whole = compare(found, self._truth, target, self._width, case.region).scores
        covered = compare(found, self._truth, target, self._width, annotated).scores
        true_tasks = true_task_table(crowd, case.reference, target, width, case.region)
        return {
            "method": method,
            "fraction": fraction,
            "draw": draw,
            "tasks": len(crowd.tasks),
            "workers": len(crowd.workers),
            "annotated": covered.pixels / whole.pixels,
            **{name: getattr(whole, name) for name in RECORDED},
            **{f"{name}_c": getattr(covered, name) for name in RECORDED},
            "rank_difference": mean_rank_difference(with_true_ranks(workers, true_tasks)),
        }

    def _fuse(self, method: str, fraction: float, draw: int) -> Result:
        settings = self._case.parameters
        seed = (settings.seed + draw) % 2**31
        settings = replace(settings, method=cast(Method, method), seed=seed)
        return engine.finish(engine.run(self._case.pixels, self.share(fraction, draw), settings))
