"""The paper's experiment: every method on random shares of the tasks, against a reference."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import groupby, product, repeat
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from napari_iastaple import __version__
from napari_iastaple.errors import InputError, OptionError, Remedy, refuse_volume
from napari_iastaple.evaluation.comparison import compare, without_specks
from napari_iastaple.evaluation.ranking import (
    mean_rank_difference,
    task_table,
    true_task_table,
    with_true_ranks,
    worker_table,
)
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.fusion import checks
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.prepare.scales import estimate_scales
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions
from napari_iastaple.io.atomic import claiming, drafting, replacing
from napari_iastaple.io.tables import read_table, write_table
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import Job
from napari_iastaple.model.parameters import METHOD_NAMES, MethodName, Parameters
from napari_iastaple.model.result import Result
from napari_iastaple.project.pipeline import side_by_side
from napari_iastaple.project.plan import plan_job
from napari_iastaple.project.storage.job_files import find_masks, with_masks
from napari_iastaple.project.storage.run_record import crowd_hash
from napari_iastaple.runtime.parallel import THREADS
from napari_iastaple.runtime.processes import process_pool
from napari_iastaple.runtime.progress import finish

CLEAN_STAPLE = "staple-clean"
"""STAPLE with specks removed."""
CONTENDERS = (*METHOD_NAMES[:-1], CLEAN_STAPLE, METHOD_NAMES[-1])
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
    "wrong",
    "object_f1",
    "average_precision",
    "panoptic_quality",
)


@dataclass(frozen=True, eq=False)
class Case:
    """One image with its tasks, its reference, and settings whose target is settled."""

    name: str
    pixels: Array
    crowd: Crowd
    reference: Labels
    region: Mask | None
    parameters: Parameters


def case_of(
    job: Job, reference: Path, region: Path | None = None, options: ReadingOptions = DEFAULTS
) -> Case:
    """The job's only image, with the tasks that a fusion would use and the masks read in."""
    if len(job.images) != 1:
        raise InputError(f"An experiment takes one image, and this job has {len(job.images)}.")
    image, paths = job.images[0].image, {"reference": reference, "region": region}
    refuse_volume(image.shape, image.name, "An experiment")
    masks = {role: find_masks(path, [image], role) for role, path in paths.items()}
    plan = plan_job(job)
    work = with_masks(job.images[0], masks, plan.parameters.target, options)
    labels, mask = work.reference, work.region
    assert labels is not None
    if not (labels.any() if mask is None else labels[mask].any()):
        where = "" if mask is None else " in the region"
        raise InputError(f"The reference {reference} has no cells{where}.")
    return Case(image.name, image.load(), plan.crowds[0], labels, mask, plan.parameters)


def cleaned(result: Result, crowd: Crowd) -> Result:
    """The cells of a result without their specks, and the workers ranked against those."""
    target, model = result.parameters.target, result.model
    cells = without_specks(result.cells, target, model.cell_width)
    crowd = shifted_crowd(crowd, model.crowd_shift)
    workers = worker_table(task_table(crowd, cells, target, model.membrane_width))
    return replace(result, cells=cells, workers=workers)


Key = tuple[str, float, int]
"""A run's method, fraction and draw."""
Row = dict[str, Any]


class Trials:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._truth = Segmentation(case.reference)
        # Each fusion measures its own width, but all are scored at the whole crowd's.
        self._width = estimate_scales(case.pixels, case.crowd, case.parameters).membrane_width

    def share(self, fraction: float, draw: int) -> Crowd:
        """Within one draw, each larger share holds the smaller ones."""
        tasks = self._case.crowd.tasks
        order = np.random.default_rng([self._case.parameters.seed, draw]).permutation(len(tasks))
        kept = np.sort(order[: max(1, round(fraction * len(tasks)))])
        return Crowd(tuple(tasks[index] for index in kept))

    def rows(self, keys: Sequence[Key], threads: int | None) -> Iterator[Row]:
        """Rows of `runs.csv`, for runs that differ only in their method."""
        case, (_, fraction, draw) = self._case, keys[0]
        crowd = self.share(fraction, draw)
        seed, target = (case.parameters.seed + draw) % 2**31, case.parameters.target
        true_tasks: dict[float, pd.DataFrame] = {}
        for method, alike in groupby(keys, lambda key: key[0].replace(CLEAN_STAPLE, "staple")):
            settings = replace(case.parameters, seed=seed, threads=threads)
            settings = replace(settings, method=cast(MethodName, method))
            result = finish(Fusion(case.pixels, crowd, settings).steps())
            if (width := result.model.membrane_width) not in true_tasks:
                fused = shifted_crowd(crowd, result.model.crowd_shift)
                true_tasks[width] = true_task_table(
                    fused, case.reference, target, width, case.region
                )
            for key in alike:
                scored = cleaned(result, crowd) if key[0] == CLEAN_STAPLE else result
                yield self.score(key, crowd, scored, true_tasks[width])

    def score(self, key: Key, crowd: Crowd, result: Result, true_tasks: pd.DataFrame) -> Row:
        """Measures that end in `_c` are for the annotated area alone."""
        case, target = self._case, self._case.parameters.target
        found = Segmentation(result.cells)
        annotated = result.coverage > 0
        if case.region is not None:
            annotated &= case.region
        whole = compare(found, self._truth, target, self._width, case.region).scores
        covered = compare(found, self._truth, target, self._width, annotated).scores
        return {
            **dict(zip(KEY, key, strict=True)),
            "tasks": len(crowd.tasks),
            "workers": len(crowd.workers),
            "annotated": covered.pixels / whole.pixels,
            **{name: getattr(whole, name) for name in RECORDED},
            **{f"{name}_c": getattr(covered, name) for name in RECORDED},
            "rank_difference": mean_rank_difference(with_true_ranks(result.workers, true_tasks)),
        }


# Fewer shares would not repay the start of the processes.
_SHARES_A_PROCESS = 6


def _rows(case: Case, shares: list[list[Key]]) -> Generator[list[Row], None, None]:
    """The rows of each share's runs, in their order."""
    trials, settings = Trials(case), case.parameters
    memory = max(
        checks.memory_needed(case.reference.shape, case.crowd, replace(settings, method=method))
        for method in METHOD_NAMES
    )
    processes = min(side_by_side(settings, memory), len(shares) // _SHARES_A_PROCESS)
    # The first share always runs here, so that only one process compiles the kernels.
    for share in shares[: 1 if processes > 1 else None]:
        yield list(trials.rows(share, settings.threads))
    if processes > 1:
        with process_pool(processes) as pool:
            yield from pool.map(_rows_in_process, repeat(trials), shares[1:])


def _rows_in_process(trials: Trials, keys: Sequence[Key]) -> list[Row]:
    THREADS.set(1)
    return list(trials.rows(keys, 1))


SETUP, RUNS, SUMMARY = "experiment.json", "runs.csv", "summary.csv"
FIGURE_FILES = "figure.png", "figure.pdf"
KEY = ["method", "fraction", "draw"]
_START_AFRESH = Remedy("To start afresh,", "overwrite")


@dataclass(frozen=True)
class Design:
    methods: tuple[str, ...] = CONTENDERS
    fractions: tuple[float, ...] = tuple(tenths / 10 for tenths in range(1, 11))
    draws: int = 10

    def runs(self) -> Iterator[Key]:
        """Draw by draw, so that an unfinished experiment already spans every fraction."""
        methods = [method for method in CONTENDERS if method in self.methods]
        fractions = sorted(set(self.fractions))
        for draw, fraction, method in product(range(self.draws), fractions, methods):
            yield method, fraction, draw


def run_experiment(
    case: Case,
    design: Design,
    folder: Path,
    *,
    overwrite: bool = False,
    on_progress: Callable[[str, float], object] = lambda phase, fraction: None,
) -> pd.DataFrame:
    """Carry out the runs that `folder` lacks, write its files, and return the design's runs.

    Runs are saved after each share of the tasks. The folder of another experiment is reused only
    with `overwrite`, and then its files stay until the new ones are complete.
    """
    setup = json.dumps(_setup(case), indent=2).encode()
    if overwrite and _present(folder):
        with drafting(folder, last=SETUP) as draft:
            return _carry_out(case, design, draft, setup, on_progress)
    with claiming(folder):
        return _carry_out(case, design, folder, setup, on_progress)


def _carry_out(
    case: Case,
    design: Design,
    folder: Path,
    setup: bytes,
    on_progress: Callable[[str, float], object],
) -> pd.DataFrame:
    rows = _resume(folder, setup)
    done = {tuple(row[name] for name in KEY) for row in rows}
    wanted = list(design.runs())
    todo = [key for key in wanted if key not in done]
    shares = [list(alike) for _, alike in groupby(todo, lambda key: key[1:])]
    with closing(_rows(case, shares)) as coming:
        for share in shares:
            _, fraction, draw = share[0]
            phase = f"Draw {draw + 1} of {design.draws}, {fraction:.0%} of the tasks"
            on_progress(phase, wanted.index(share[0]) / len(wanted))
            rows += next(coming)
            write_table(pd.DataFrame(rows), folder / RUNS)

    # The processes that fuse need no matplotlib.
    from napari_iastaple.reports.experiment_figure import draw_figure

    runs = pd.DataFrame(wanted, columns=KEY).merge(pd.DataFrame(rows))
    write_table(_summary(runs), folder / SUMMARY)
    figure = draw_figure(
        runs, f"{case.name}: {len(case.crowd.tasks):,} tasks, {design.draws} draws"
    )
    for name in FIGURE_FILES:
        with replacing(folder / name) as temporary:
            figure.savefig(temporary)
        # Finding the layout takes as long as drawing, and once is enough.
        figure.set_layout_engine("none")
    return runs


def _summary(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean of each measure over the draws, and its standard deviation as `NAME_sd`."""
    grouped = runs.drop(columns="draw").groupby(["method", "fraction"], sort=False)
    parts = grouped.size().rename("draws"), grouped.mean(), grouped.std().add_suffix("_sd")
    return pd.concat(parts, axis=1).sort_index().reset_index()


def _setup(case: Case) -> dict[str, Any]:
    """All that the rows depend on. The design is left out, so that it can grow later."""
    digest = hashlib.sha256(crowd_hash(case.crowd).encode())
    for array in case.pixels, case.reference, case.region:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    parameters = asdict(replace(case.parameters, threads=None))
    del parameters["method"]
    return {"version": __version__, "inputs_sha256": digest.hexdigest(), "parameters": parameters}


def _present(folder: Path) -> list[str]:
    return [name for name in (SETUP, RUNS, SUMMARY, *FIGURE_FILES) if (folder / name).exists()]


def _resume(folder: Path, setup: bytes) -> list[dict[str, Any]]:
    present = _present(folder)
    if not present:
        with replacing(folder / SETUP) as temporary:
            temporary.write_bytes(setup)
    elif SETUP not in present or (folder / SETUP).read_bytes() != setup:
        raise OptionError(
            f"{folder} already holds {present[0]}, made from other inputs, settings or another "
            "version.",
            _START_AFRESH,
        )
    return _saved_rows(folder / RUNS) if RUNS in present else []


def _saved_rows(path: Path) -> list[dict[str, Any]]:
    table = read_table(path)
    if list(table.columns[:3]) != KEY or len(table.select_dtypes(exclude="number").columns) > 1:
        raise OptionError(f"{path} was changed since it was written.", _START_AFRESH)
    return table.to_dict("records")
