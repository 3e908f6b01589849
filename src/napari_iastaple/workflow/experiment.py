"""The paper's experiment: every method on random shares of the tasks, against a reference."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple import __version__
from napari_iastaple.formats.atomic import replacing
from napari_iastaple.formats.tables import read_table, write_table
from napari_iastaple.model.errors import InputError
from napari_iastaple.workflow.experiment_figure import draw_figure
from napari_iastaple.workflow.experiment_runs import CONTENDERS, Case, Trials
from napari_iastaple.workflow.run_record import crowd_hash

SETUP, RUNS, SUMMARY = "experiment.json", "runs.csv", "summary.csv"
FIGURES = "figure.png", "figure.pdf"
KEY = ["method", "fraction", "draw"]


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...] = CONTENDERS
    fractions: tuple[float, ...] = tuple(tenths / 10 for tenths in range(1, 11))
    draws: int = 10

    def runs(self) -> Iterator[tuple[str, float, int]]:
        """Draw by draw, so that an unfinished experiment already spans every fraction."""
        methods = [method for method in CONTENDERS if method in self.methods]
        fractions = sorted(set(self.fractions))
        for draw, fraction, method in product(range(self.draws), fractions, methods):
            yield method, fraction, draw


def run_experiment(
    case: Case,
    plan: Plan,
    folder: Path,
    *,
    overwrite: bool = False,
    on_progress: Callable[[str, float], object] = lambda phase, fraction: None,
) -> pd.DataFrame:
    """Carry out the runs that `folder` lacks, write its files, and return the plan's runs.

    Each run is saved as it ends. The folder of another experiment is reused only with `overwrite`.
    """
    trials = Trials(case)
    rows = _resume(folder, _setup(case), overwrite)
    done = {tuple(row[name] for name in KEY) for row in rows}
    wanted = list(plan.runs())
    for step, (method, fraction, draw) in enumerate(wanted):
        if (method, fraction, draw) not in done:
            phase = f"Draw {draw + 1} of {plan.draws}, {fraction:.0%} of the tasks"
            on_progress(phase, step / len(wanted))
            rows.append(trials.run(method, fraction, draw))
            write_table(pd.DataFrame(rows), folder / RUNS)

    runs = pd.DataFrame(wanted, columns=KEY).merge(pd.DataFrame(rows))
    write_table(summarise(runs), folder / SUMMARY)
    figure = draw_figure(runs, f"{case.name}: {len(case.crowd.tasks):,} tasks, {plan.draws} draws")
    for name in FIGURES:
        with replacing(folder / name) as temporary:
            figure.savefig(temporary)
    return runs


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean of each measure over the draws, and its standard deviation as `NAME_sd`."""
    grouped = runs.drop(columns="draw").groupby(["method", "fraction"], sort=False)
    parts = grouped.size().rename("draws"), grouped.mean(), grouped.std().add_suffix("_sd")
    return pd.concat(parts, axis=1).sort_index().reset_index()


def _setup(case: Case) -> dict[str, Any]:
    """All that the rows depend on. The plan is left out, so that it can grow later."""
    digest = hashlib.sha256(crowd_hash(case.crowd).encode())
    for array in case.pixels, case.reference, case.region:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    parameters = asdict(replace(case.parameters, threads=None))
    del parameters["method"]
    return {"version": __version__, "inputs_sha256": digest.hexdigest(), "parameters": parameters}


def _resume(folder: Path, setup: dict[str, Any], overwrite: bool) -> list[dict[str, Any]]:
    text = json.dumps(setup, indent=2)
    present = [name for name in (SETUP, RUNS, SUMMARY, *FIGURES) if (folder / name).exists()]
    if present and not overwrite:
        if SETUP not in present or (folder / SETUP).read_bytes() != text.encode():
            raise InputError(
                f"{folder} already holds {present[0]}, made from other inputs, settings or another "
                "version. Choose another folder, or pass --overwrite to start afresh."
            )
        return _saved_rows(folder / RUNS) if RUNS in present else []
    for name in present:
        (folder / name).unlink()
    with replacing(folder / SETUP) as temporary:
        temporary.write_bytes(text.encode())
    return []


def _saved_rows(path: Path) -> list[dict[str, Any]]:
    table = read_table(path)
    if list(table.columns[:3]) != KEY or len(table.select_dtypes(exclude="number").columns) > 1:
        raise InputError(f"{path} was changed since it was written. Pass --overwrite to redo it.")
    return table.to_dict("records")
