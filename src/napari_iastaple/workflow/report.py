"""One self-contained HTML page about a job: result, scores, workers and methods."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from napari_iastaple import __version__
from napari_iastaple.formats.atomic import replacing
from napari_iastaple.metrics.scores import MEASURES, RANK_DIFFERENCE, UNDEFINED, Scores
from napari_iastaple.metrics.true_ranks import mean_rank_difference
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.result import Result
from napari_iastaple.model.wording import count
from napari_iastaple.review.table import current_result
from napari_iastaple.votes.painted import as_outlines
from napari_iastaple.workflow.job import job_tasks
from napari_iastaple.workflow.report_methods import CITATION, methods_paragraph
from napari_iastaple.workflow.report_pictures import displayable, overview, snapshot
from napari_iastaple.workflow.score import score
from napari_iastaple.workflow.score_job import fused_crowd, ranked_workers

PICTURED_IMAGES = 12
EXAMPLES = 3


@dataclass
class _Section:
    """What the page says about one image."""

    name: str
    cells: int
    reviewed: int
    annotated: float
    messages: list[str] = field(default_factory=list)
    picture: str | None = None
    scores: Scores | None = None


def write_report(job: Job, path: str | Path, *, pseudonyms: bool = False) -> None:
    """Write the page, replacing any file at `path`. It shows the cells as corrected.

    With `pseudonyms`, workers are named by their rank, and the names of tasks are left out.
    """
    workers, tasks = ranked_workers(job), job_tasks(job)
    left_out = sorted(set(job.crowd.workers) - set(workers.worker))
    everyone = [*workers.worker, *left_out]
    names = {
        name: f"Worker {place}" if pseudonyms else name for place, name in enumerate(everyone, 1)
    }
    fused = [(work, work.result) for work in job.images if work.result is not None]
    # A long movie's pictures are spread over all of it.
    step = -(-len(fused) // PICTURED_IMAGES)
    shown = lru_cache(maxsize=1)(lambda work: displayable(work.image.load()))
    sections = [
        _section(work, None if place % step else shown(work))
        for place, (work, _) in enumerate(fused)
    ]
    for section, (_, result) in zip(sections, fused, strict=True):
        section.messages = _without_names(result, everyone) if pseudonyms else [*result.messages]
    best, worst = (
        [_example(job, task, names[task.worker], shown) for task in chosen.itertuples()]
        for chosen in _extremes(tasks)
    )
    page = _template().render(
        version=__version__,
        title=sections[0].name if len(sections) == 1 else count(len(sections), "image"),
        sections=sections,
        not_fused=[work.image.name for work in job.images if work.result is None],
        target=fused[0][1].parameters.target,
        task_count=len(tasks),
        measures=MEASURES,
        workers=workers.assign(worker=workers.worker.map(names)).to_dict("records"),
        left_out=[names[name] for name in left_out],
        rank_measure=RANK_DIFFERENCE,
        rank_difference=mean_rank_difference(workers) if "true_rank" in workers else None,
        best=best,
        worst=worst,
        pseudonyms=pseudonyms,
        methods=methods_paragraph(
            [result for _, result in fused],
            tasks,
            left_out=max(0, len(job.crowd.tasks) - len(tasks)),
            reviewed=sum(section.reviewed for section in sections),
        ),
        citation=CITATION,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["counted"] = count
    environment.filters["number"] = lambda value, layout: (
        UNDEFINED if pd.isna(value) else format(value, layout)
    )
    source = files("napari_iastaple.workflow") / "report.html.jinja"
    return environment.from_string(source.read_text(encoding="utf-8"))


def _section(work: ImageWork, shown: Array | None) -> _Section:
    result = current_result(work)
    table, annotated = result.cell_table, float((result.coverage > 0).mean())
    section = _Section(work.image.name, len(table), int(table.reviewed.sum()), annotated)
    if shown is not None:
        section.picture = overview(shown, result.cells)
    if work.reference is not None:
        section.scores = score(result, work.reference, region=work.region)
    return section


def _without_names(result: Result, names: list[str]) -> list[str]:
    """The messages that name no worker."""
    named = re.compile("|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names))
    return [message for message in result.messages if not named.search(message)]


def _extremes(tasks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The best tasks of the best workers, and the worst of the worst. No task is in both."""
    tasks = tasks[(tasks.polygons > 0) & tasks.accuracy.notna()]
    # One lucky or unlucky outline says little about a worker.
    tasks = tasks[tasks.polygons >= tasks.polygons.median() / 3].sort_values("accuracy")
    better, worse = tasks.iloc[len(tasks) // 2 :][::-1], tasks.iloc[: len(tasks) // 2]
    best, worst = (half.drop_duplicates("worker").head(EXAMPLES) for half in (better, worse))
    return best, worst


def _example(
    job: Job, row: Any, worker: str, shown: Callable[[ImageWork], Array]
) -> dict[str, Any]:
    work = next(work for work in job.images if work.image.name == row.image)
    assert work.result is not None
    crowd = fused_crowd(job, work, work.result).by([row.worker])
    drawn = as_outlines(crowd, work.image.shape, work.result.parameters.target)
    task = next((task for task in drawn.tasks if task.name == row.task and task.outlines), None)
    return {
        "worker": worker,
        "task": row.task,
        "accuracy": row.accuracy,
        "cells_matched": row.cells_matched,
        "polygons": row.polygons,
        # A task may have been removed from the job since the fusion.
        "snapshot": task and snapshot(shown(work), task),
    }
