"""Tasks against errors: full passes, and the mode that asks where the fusion is in doubt.

    IASTAPLE_TEST_DATA=... python -m benchmarks.doubt_driven [--crowds 10] [--first-seed 0]

Simulated workers outline the three embryo references through the protocol of `iastaple tasks`. Both
modes hire the same workers, use the default rules and the default method, and end by themselves:
neither sees the reference. Wrong cells are counted as in `benchmarks.cases`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import pandas as pd
import tifffile

from benchmarks.cases import DATA, judge, load
from napari_iastaple import fuse
from napari_iastaple.crowdsourcing.ledger import Ledger
from napari_iastaple.simulate.job import simulate_job
from napari_iastaple.simulate.workers import hire_workers

CASES = ("embryo-0", "embryo-1", "embryo-2")
WORKERS = 14
THREE_PASSES, DOUBT = "3 passes", "doubt"


def after_round(ledger: Ledger, number: int) -> Ledger:
    """The job as it stood when that round had been answered."""
    rounds = ledger.rounds[:number]
    tiles = {request.tile for each in rounds for request in each.requests}
    answers = tuple(task for task in ledger.answers if task.tile in tiles)
    return replace(ledger, rounds=rounds, answers=answers)


def jobs(name: str, seed: int) -> Iterator[tuple[str, Ledger]]:
    reference = tifffile.imread(DATA / "cells" / name / "reference.tif").astype("int32")
    workers = hire_workers(WORKERS, seed=seed)
    full = simulate_job(reference, workers, seed=seed, passes=3).ledger
    last_rounds = {each.pass_number: each.number for each in full.rounds}
    for title, number in zip(
        ("1 pass", "2 passes", THREE_PASSES), last_rounds.values(), strict=True
    ):
        yield title, after_round(full, number)
    pixels = load(name).image
    yield DOUBT, simulate_job(reference, workers, pixels=pixels, seed=seed, mode="doubt").ledger


def measure(name: str, seed: int) -> Iterator[dict[str, object]]:
    case = load(name)
    for mode, ledger in jobs(name, seed):
        verdict = judge(fuse(case.image, ledger.crowd, progress=False).cells, case)
        yield {
            "mode": mode,
            "job": (name, seed),
            "rounds": len(ledger.rounds),
            "tasks": len(ledger.requests),
            "outlines": ledger.crowd.polygon_count,
            "wrong per 100": 100 * verdict.errors / verdict.cells,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--crowds", type=int, default=10, help="for each reference")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.crowds * len(CASES))
    runs = pd.DataFrame(
        row for name, seed in zip(cycle(CASES), seeds) for row in measure(name, seed)
    )

    means = runs.drop(columns="job").groupby("mode", sort=False).mean()
    print(f"Means over {len(seeds)} simulated jobs\n{means.round(2).to_string(index_names=False)}")
    wrong = runs.pivot(index="job", columns="mode", values="wrong per 100")
    gap = wrong[DOUBT] - wrong[THREE_PASSES]
    print(
        f"\nAgainst three passes, doubt takes {means.tasks[DOUBT] / means.tasks[THREE_PASSES]:.0%} "
        f"of the tasks, for {gap.mean():+.2f} wrong cells per 100 (standard error {gap.sem():.2f})."
    )


if __name__ == "__main__":
    main()
