"""Scores of a job's own results, for the Compare dock and the report."""

from dataclasses import replace

import pandas as pd

from napari_iastaple.formats.placement import crowd_for_image
from napari_iastaple.metrics.true_ranks import true_task_table, with_true_ranks
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.result import Result
from napari_iastaple.workflow.job import job_workers


def fused_crowd(job: Job, work: ImageWork, result: Result) -> Crowd:
    """The tasks behind a result, whatever has been excluded or added since."""
    crowd = crowd_for_image(job.crowd, work.image, [each.image for each in job.images])
    keys = set(zip(result.tasks.worker, result.tasks.task, strict=True))
    return replace(crowd, tasks=tuple(task for task in crowd.tasks if task.key in keys))


def ranked_workers(job: Job) -> pd.DataFrame:
    """The job's ranking, with true scores and ranks if any annotated image has a reference."""
    true_tasks = [
        true_task_table(
            fused_crowd(job, work, result),
            work.reference,
            result.parameters.target,
            result.model.membrane_width,
            work.region,
        )
        for work in job.images
        if (result := work.result) and work.reference is not None and len(result.tasks)
    ]
    workers = job_workers(job)
    return with_true_ranks(workers, pd.concat(true_tasks)) if true_tasks else workers
