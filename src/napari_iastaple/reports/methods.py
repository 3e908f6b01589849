"""Every fusion method on one image, scored side by side."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.ranking import (
    mean_rank_difference,
    true_task_table,
    with_true_ranks,
)
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.fusion.checks import takes_draft
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import Job
from napari_iastaple.model.parameters import Target
from napari_iastaple.project.plan import image_crowd, job_target
from napari_iastaple.project.scoring import Criteria
from napari_iastaple.project.slides import annotated_part
from napari_iastaple.reports.experiment import CLEAN_STAPLE, cleaned
from napari_iastaple.runtime.progress import finish


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method's fusion of the current image, without the user's corrections."""

    method: str
    found: Segmentation
    coverage: Array
    workers: pd.DataFrame
    crowd: Crowd
    target: Target
    membrane_width: float


def fuse_with_each_method(
    job: Job, stop: threading.Event, say: Callable[[str], object]
) -> list[MethodResult]:
    """Fuse the current image with each method, and `say` which is running. Empty if stopped."""
    work, crowd = job.images[job.current], image_crowd(job, job.current)
    if not crowd.tasks:
        raise InputError(f"There are no tasks on {work.image.name} to run the methods on.")
    pixels, target, methods = work.image.load(), job_target(job), []
    volume, annotated = len(work.image.shape) > 2, annotated_part(job, work.image, crowd)
    for method, fuser in METHODS.items():
        if stop.is_set():
            return []
        if volume and not fuser.takes_volumes:
            continue
        say(f"Running {method}…")
        settings = replace(job.parameters, method=method, target=target)
        given = crowd if takes_draft(settings) else replace(crowd, drafts=())
        fusion = Fusion(
            pixels,
            given,
            settings,
            tissue=work.tissue,
            volume=volume,
            annotated=annotated,
        )
        result = finish(fusion.steps(stop))
        results = {str(method): result}
        if method == "staple" and not volume:
            results[CLEAN_STAPLE] = cleaned(result, crowd)
        fused_crowd = shifted_crowd(crowd, result.model.crowd_shift)
        for name, each in results.items():
            parts = Segmentation(each.cells), each.coverage, each.workers, fused_crowd
            methods.append(MethodResult(name, *parts, settings.target, each.model.membrane_width))
    return methods


def method_table(methods: list[MethodResult], criteria: Criteria, annotated: bool) -> pd.DataFrame:
    """A row of scores for each method; with `annotated`, only where somebody drew."""
    first = methods[0]
    width = criteria.membrane_width or first.membrane_width
    criteria = replace(criteria, target=criteria.target or first.target, membrane_width=width)
    truth = criteria.reference.labels
    tasks = true_task_table(
        first.crowd, truth, first.target, first.membrane_width, criteria.region, criteria.classes
    )

    def row(fused: MethodResult) -> dict[str, Any]:
        part = fused.coverage > 0 if annotated else None
        scores = criteria.compare_within(fused.found, part=part).scores
        difference = mean_rank_difference(with_true_ranks(fused.workers, tasks))
        return {"method": fused.method, **vars(scores), "rank_difference": difference}

    return pd.DataFrame([row(fused) for fused in methods])
