"""One self-contained HTML page about a job: agreement, result, scores, workers and methods."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.resources import files
from itertools import compress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from napari_iastaple import __version__
from napari_iastaple.editing.corrections import current_result
from napari_iastaple.editing.readiness import Shortfall, shortfall
from napari_iastaple.errors import count
from napari_iastaple.evaluation.agreement import (
    MeasuredAgreement,
    NothingSharedError,
    interval_text,
    measure_agreement,
)
from napari_iastaple.evaluation.coincidences import AnnotatedImage
from napari_iastaple.evaluation.filtering import filtered_result
from napari_iastaple.evaluation.ranking import mean_rank_difference
from napari_iastaple.evaluation.reliability import RESAMPLES
from napari_iastaple.evaluation.scores import (
    AGREEMENT_TITLES,
    CLASS_MEASURES,
    MEASURES,
    RANK_DIFFERENCE,
    UNDEFINED,
    Scores,
    leading_score,
    range_text,
)
from napari_iastaple.fusion.checks import takes_draft
from napari_iastaple.geometry.crowd_classes import Classes
from napari_iastaple.geometry.labels import draw_membranes
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.runs import moved_outline
from napari_iastaple.geometry.slices import as_sheet, sheet_shape, unrolled
from napari_iastaple.geometry.trace import as_polygons
from napari_iastaple.io.atomic import replacing
from napari_iastaple.io.images.formats import data_url
from napari_iastaple.model.arrays import Array, Labels, as_slices
from napari_iastaple.model.crowd import Task
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.parameters import SETTINGS, TARGET_KINDS
from napari_iastaple.model.result import Result
from napari_iastaple.project.agreement import annotated_image, figure_file
from napari_iastaple.project.scoring import fused_crowd, job_tasks, ranked_workers, score_work
from napari_iastaple.project.storage.privacy import public_names, public_text

PICTURED_IMAGES = 12
EXAMPLES = 3
_SLICES = 3
_MOST_WORKERS = 20
_MOST_COUNTERS = 8


@dataclass
class _Section:
    """What the page says about one image."""

    name: str
    cells: int
    count_text: str
    reviewed: int
    annotated: float
    drafted: int
    """How many cells come from the draft, and no outline fits."""
    shortfall: Shortfall | None
    messages: list[str] = field(default_factory=list)
    picture: str | None = None
    slices: list[int] = field(default_factory=list)
    """Those of a volume that the picture shows."""
    scores: Scores | None = None


def write_report(job: Job, path: str | Path, *, pseudonyms: bool = False) -> None:
    """Write the page, replacing any file at `path`. It shows the cells as corrected.

    It shows no email address and no absolute path. With `pseudonyms`, workers are named by their
    rank, and the names of tasks are left out.
    """
    workers, tasks = ranked_workers(job), job_tasks(job)
    left_out = sorted(set(job.crowd.workers) - set(workers.worker))
    everyone = [*workers.worker, *left_out]
    public = public_names(everyone)
    names = {
        name: f"Worker {place}" if pseudonyms else public[name]
        for place, name in enumerate(everyone, 1)
    }
    fused = [(work, work.result) for work in job.images if work.result is not None]
    # A long movie's pictures are spread over all of it.
    step = -(-len(fused) // PICTURED_IMAGES)
    shown = lru_cache(maxsize=1)(_displayed)
    sections = [
        _section(work, None if place % step else shown(work), job)
        for place, (work, _) in enumerate(fused)
    ]
    for section, (_, result) in zip(sections, fused, strict=True):
        section.messages = _without_names(result, everyone) if pseudonyms else [*result.messages]
    best, worst = (
        [_example(job, task, names[task.worker], shown) for task in chosen.itertuples()]
        for chosen in _extremes(tasks)
    )
    try:
        agreement = measure_agreement(_fused_annotations(job, names), names.values())
        no_agreement = ""
    except NothingSharedError as error:
        agreement, no_agreement = None, str(error)
    page = _template(public).render(
        agreement=agreement,
        no_agreement=no_agreement,
        **(_agreement_parts(agreement) if agreement else {}),
        version=__version__,
        title=sections[0].name if len(sections) == 1 else count(len(sections), "image"),
        sections=sections,
        cell_filter=str(job.cell_filter),
        not_fused=[work.image.name for work in job.images if work.result is None],
        target=fused[0][1].parameters.target,
        by_overlap=leading_score(workers) == "overlap",
        task_count=len(tasks),
        measures=MEASURES,
        class_measures=CLASS_MEASURES,
        workers=workers.assign(worker=workers.worker.map(names)).to_dict("records"),
        left_out=[names[name] for name in left_out],
        rank_measure=RANK_DIFFERENCE,
        rank_difference=mean_rank_difference(workers) if "true_rank" in workers else None,
        best=best,
        worst=worst,
        pseudonyms=pseudonyms,
        methods=_methods_paragraph(
            [result for _, result in fused],
            tasks,
            left_out=max(0, len(job.crowd.tasks) - len(tasks)),
            reviewed=sum(section.reviewed for section in sections),
            drafted=bool(job.crowd.drafts) and takes_draft(fused[0][1].parameters),
        ),
        agreement_methods=_agreement_methods(agreement) if agreement else "",
        citation=_CITATION,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _template(public: dict[str, str]) -> jinja2.Template:
    """Every text that it prints is made fit for sharing, but for its own markup and pictures."""

    def finalize(value: Any) -> Any:
        is_text = (
            isinstance(value, str)
            and not hasattr(value, "__html__")
            and not value.startswith("data:image/")
        )
        return public_text(value, public) if is_text else value

    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=finalize,
    )
    environment.filters["counted"] = count
    environment.filters["with_interval"] = lambda row, name: interval_text(
        row[name], row[f"{name}_low"], row[f"{name}_high"]
    )
    environment.filters["number"] = lambda value, layout: (
        UNDEFINED if pd.isna(value) else format(value, layout)
    )
    source = files("napari_iastaple.reports") / "report.html.jinja"
    return environment.from_string(source.read_text(encoding="utf-8"))


def _fused_annotations(job: Job, names: dict[str, str]) -> Iterator[AnnotatedImage]:
    """The tasks behind each result, under the names that the page shows."""
    for work in job.images:
        if work.result is not None and (crowd := fused_crowd(job, work, work.result)).tasks:
            tasks = tuple(replace(task, worker=names[task.worker]) for task in crowd.tasks)
            settled = work.result.parameters, Classes.of(work.result)
            yield annotated_image(work, replace(crowd, tasks=tasks), *settled)


def _agreement_parts(agreement: MeasuredAgreement) -> dict[str, Any]:
    """What the page shows of the agreement, cut down where the crowd is large."""
    counts = agreement.counts[agreement.counts.whole]
    counts = counts[counts.image.duplicated(keep=False)]
    counters = agreement.workers.worker[agreement.workers.worker.isin(counts.worker)]
    table = counts.pivot(index="image", columns="worker", values="count")
    table = table.reindex(index=counts.image.unique(), columns=counters)
    if len(counters) > _MOST_COUNTERS:
        summary = {"Workers": "count", "Lowest": "min", "Median": "median", "Highest": "max"}
        table = pd.DataFrame({title: table.agg(how, axis=1) for title, how in summary.items()})
    ranked = agreement.workers.sort_values("object_f1", ascending=False, na_position="first")
    picture = base64.b64encode(figure_file(agreement, {}, "png")).decode()
    return {
        "titles": AGREEMENT_TITLES,
        "counts": table,
        "least_agreeing": ranked.tail(_MOST_WORKERS).to_dict("records"),
        "heat_maps": f"data:image/png;base64,{picture}",
    }


def _agreement_methods(agreement: MeasuredAgreement) -> str:
    marked = "membrane" if TARGET_KINDS[agreement.target].packed else "foreground"
    text = (
        "Each two workers were compared on the area that both annotated, by the F1 score of "
        f"{agreement.noun}s matched at an intersection over union above 0.5, and by the Dice "
        f"coefficient and Cohen's kappa of {marked} pixels. Means over the pairs were weighted by "
        "that area. Krippendorff's alpha was computed over all pixels that several workers "
        "annotated."
    )
    if agreement.overall.low.drop("count_icc").notna().any():
        text += (
            f" Their 95% intervals are percentiles of {RESAMPLES:,} bootstrap resamples of "
            f"{agreement.resampled}."
        )
    if agreement.icc_form:
        text += f" Counts were compared by {agreement.icc_form}, with an F-based interval."
    return text


def _displayed(work: ImageWork) -> Array:
    """The image, or a volume's sheet."""
    return _as_uint8(as_sheet(work.image.load(), work.image.shape))


def _section(work: ImageWork, shown: Array | None, job: Job) -> _Section:
    whole = current_result(work)
    result = filtered_result(whole, job.cell_filter)
    table, annotated = result.cell_table, float((result.coverage > 0).mean())
    section = _Section(
        work.image.name,
        len(table),
        result.count_text,
        int(table.reviewed.sum()),
        annotated,
        int((table.support == "draft").sum()),
        shortfall(job, work),
    )
    if shown is not None:
        cells = as_slices(result.cells)
        planes, slices = shown.reshape(*cells.shape, *shown.shape[2:]), _telling_slices(cells)
        section.picture = _overview(_side_by_side(planes[slices]), _side_by_side(cells[slices]))
        section.slices = slices if result.cells.ndim > 2 else []
    if work.reference is not None:
        section.scores = score_work(work, whole, job.spacing)
    return section


def _telling_slices(cells: Labels) -> list[int]:
    """A few slices, spread over those that hold cells."""
    filled = np.flatnonzero(cells.any(axis=(1, 2)) | ~cells.any())
    shares = (np.arange(_SLICES) + 0.5) / _SLICES
    return sorted({int(filled[int(share * len(filled))]) for share in shares})


def _side_by_side(planes: Array) -> Array:
    gap = np.zeros_like(planes[0][:, : planes.shape[2] // 50 + 2])
    return np.concatenate([part for plane in planes for part in (gap, plane)][1:], axis=1)


def _without_names(result: Result, names: list[str]) -> list[str]:
    """The messages that name no worker."""
    named = re.compile("|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names))
    return [message for message in result.messages if not (names and named.search(message))]


def _extremes(tasks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The best tasks of the best workers, and the worst of the worst. No task is in both."""
    tasks = tasks.assign(score=tasks[leading_score(tasks)])
    tasks = tasks[(tasks.polygons > 0) & tasks.score.notna()]
    # One lucky or unlucky outline says little about a worker.
    tasks = tasks[tasks.polygons >= tasks.polygons.median() / 3].sort_values("score")
    better, worse = tasks.iloc[len(tasks) // 2 :][::-1], tasks.iloc[: len(tasks) // 2]
    best, worst = (half.drop_duplicates("worker").head(EXAMPLES) for half in (better, worse))
    return best, worst


def _example(
    job: Job, row: Any, worker: str, shown: Callable[[ImageWork], Array]
) -> dict[str, Any]:
    work = next(work for work in job.images if work.image.name == row.image)
    assert work.result is not None
    crowd = fused_crowd(job, work, work.result).by([row.worker])
    shape = work.image.shape
    drawn = interpret_masks(
        unrolled(crowd, shape), sheet_shape(shape), work.result.parameters.target
    )
    task = next((task for task in drawn.tasks if task.name == row.task and task.outlines), None)
    return {
        "worker": worker,
        "task": row.task,
        "score": row.score,
        "cells_matched": row.cells_matched,
        "polygons": row.polygons,
        # A task may have been removed from the job since the fusion.
        "snapshot": task and _snapshot(*_busiest_slice(shown(work), task, shape[-2])),
    }


def _busiest_slice(sheet: Array, task: Task, height: int) -> tuple[Array, Task]:
    """The slice on which the task has most outlines, and those. An image is its only slice."""
    slices = np.array([each.bounds[0][1] // height for each in task.outlines], int)
    slices = slices.clip(0, len(sheet) // height - 1)
    z = int(np.bincount(slices).argmax())
    there = (
        moved_outline(each, (1, 1), (0, -z * height))
        for each in compress(task.outlines, slices == z)
    )
    return sheet[z * height : (z + 1) * height], replace(task, outlines=tuple(there))


_CITATION = (
    "Schlesinger, Jug, Myers, Rother and Kainmueller (2017). Crowd Sourcing Image Segmentation "
    "with iaSTAPLE. arXiv:1702.06461."
)

_METHODS = {
    "iastaple-plus": "iastaple-plus, the software's extension of iaSTAPLE (Schlesinger et al., "
    "2017), which weighs each worker's outlines together with the image",
    "iastaple": "iaSTAPLE (Schlesinger et al., 2017), which jointly learns each worker's error "
    "rates, a Markov random field prior and a model of the image's appearance",
    "staple": "STAPLE with partial and repeated annotations, the baseline of Schlesinger et al. "
    "(2017), which weighs workers by their estimated error rates and ignores the image",
    "vote": "a majority vote at each pixel, which ignores the image",
}
_SCALES = "membrane_width", "cell_width", "shading_scale"


def _methods_paragraph(
    results: Sequence[Result],
    tasks: pd.DataFrame,
    left_out: int,
    reviewed: int,
    drafted: bool,
) -> str:
    """`left_out` counts the tasks that were not fused, and `reviewed` the cells checked by hand."""
    parameters = results[0].parameters
    checked = [f"{count(reviewed, 'cell')} had a manual check or correction."] * bool(reviewed)
    if drafted and tasks.empty:
        ranked = (
            f"An automatic segmentation of {count(len(results), 'image')} was given as a draft to "
            f"napari-iastaple {__version__}, which ranked its {parameters.kind.noun}s for review "
            "by how likely each was to be merged or split."
        )
        return " ".join([ranked, *checked])
    sentences = [
        f"{count(tasks.polygons.sum(), 'outline')} from {count(len(tasks), 'task')} by "
        f"{count(tasks.worker.nunique(), 'worker')} on {count(len(results), 'image')} were "
        f"fused with napari-iastaple {__version__}, using {_METHODS[parameters.method]}.",
        f"The settings were: {'; '.join(_settings(results))}.",
    ]
    if any(result.cells.ndim > 2 for result in results):
        sentences.append(
            "Volumes were fused slice by slice, and the sections were joined into 3D instances. "
            "Each section that a worker drew counts as an outline."
        )
    if drafted:
        sentences.append("The fusion started from an automatic segmentation, given as a draft.")
    if left_out:
        sentences.append(f"The fusion left out {count(left_out, 'further task')}.")
    if any(result.stopped for result in results):
        sentences.append("The fusion was stopped before its end.")
    sentences += checked
    sentences.append(
        "Workers were ranked by the mean intersection over union of their outlines with the fused "
        "objects; in whole masks, each missed object counted as 0."
        if leading_score(tasks) == "overlap"
        else "Workers were ranked by their pixel accuracy against the fused result (Schlesinger et "
        "al., 2017)."
    )
    return " ".join(sentences)


def _settings(results: Sequence[Result]) -> list[str]:
    parameters, phrases = results[0].parameters, []
    for name, setting in SETTINGS.items():
        value = getattr(parameters, name)
        if name == "membrane_width" and not parameters.kind.packed:
            continue
        if name in _SCALES:
            used = [getattr(result.model, name) for result in results]
            value = f"{range_text(used, '.4g')} px{' (estimated)' if value is None else ''}"
        if name == "complete" and value is not None:
            phrases.append("complete annotations" if value else "partial annotations")
        elif value is not None and name not in ("method", "threads"):
            phrases.append(f"{setting.label.lower()} {value}")
    return phrases


LONGEST_SIDE = 2048
_SHORTEST_OVERVIEW = 900
_WALL_COLOUR = (240, 228, 66)


@dataclass(frozen=True)
class _Snapshot:
    """A square of the image, with one task's outlines in that square's coordinates."""

    picture: str
    width: int
    height: int
    rings: list[str]
    """The `points` of SVG polygons."""


def _as_uint8(pixels: Array) -> Array:
    """Any image as uint8 gray or RGB, with its darkest and brightest half per cent clipped."""
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    if values.ndim == 3 and values.shape[2] != 3:
        values = values.mean(axis=2)
    low, high = np.quantile(values, [0.005, 0.995])
    return (255 * np.clip((values - low) / ((high - low) or 1), 0, 1)).astype(np.uint8)


def _overview(shown: Array, cells: Labels) -> str:
    """The image with the walls of its cells drawn in."""
    longest = max(cells.shape)
    scale = min(max(1, _SHORTEST_OVERVIEW // longest + 1), LONGEST_SIDE / longest)
    size = max(1, round(cells.shape[1] * scale)), max(1, round(cells.shape[0] * scale))
    picture = Image.fromarray(shown).resize(size, Image.Resampling.BILINEAR).convert("RGB")
    walls = Image.fromarray(draw_membranes(cells, 1) * np.uint8(210))
    picture.paste(_WALL_COLOUR, mask=walls.resize(size, Image.Resampling.BILINEAR))
    return data_url(picture, subsampling=0, optimize=True)


def _snapshot(shown: Array, task: Task) -> _Snapshot:
    rings = [ring for outline in as_polygons(task.outlines) for ring in outline.rings]
    size = np.array(shown.shape[1::-1])
    points = np.concatenate(rings).clip(0, size)
    side = np.minimum(np.ceil(1.1 * np.ptp(points, axis=0).max() + 8), size).astype(int)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    left, top = corner = np.clip(centre - side / 2, 0, size - side).astype(int)
    picture = Image.fromarray(shown[top : top + side[1], left : left + side[0]])
    picture.thumbnail((LONGEST_SIDE // 3,) * 2)
    texts = [" ".join(f"{x:.1f},{y:.1f}" for x, y in ring - corner) for ring in rings]
    return _Snapshot(
        data_url(picture, subsampling=0, optimize=True), int(side[0]), int(side[1]), texts
    )
