"""Fits the weights behind `suspicion`, and checks them on tissue that the fit has not seen.

    IASTAPLE_TEST_DATA=... python -m benchmarks.fit_doubt

Paste what it prints into `fusion/doubt_weights.py`, after any change to the clues or the methods.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.cases import SMALL_CASES, Case, Verdict, curriculum, judge, load
from napari_iastaple import fuse
from napari_iastaple.arrays import Array
from napari_iastaple.fusion import doubt, outcome
from napari_iastaple.fusion.doubt import Clues, Logistic, Odds
from napari_iastaple.fusion.problem import Problem


@dataclass(frozen=True, eq=False)
class Run:
    tissue: str
    as_given: bool
    fraction: float
    clues: Clues
    problem: Problem
    verdict: Verdict

    def examples(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Clues and answers for the cells, then for the walls, where the reference applies."""
        clues, verdict = self.clues, self.verdict
        ids = np.arange(len(clues.outlines))
        judged, home = np.isin(ids, verdict.judged), np.resize(verdict.home, len(ids))
        walls = judged[clues.lower] & judged[clues.higher]
        false = walls & (home[clues.lower] == home[clues.higher]) & (home[clues.lower] > 0)
        wrong = np.isin(ids, verdict.at_fault)
        wrong[np.r_[clues.lower[false], clues.higher[false]]] = False
        of_cells, of_walls = (np.c_[*each.values()] for each in (clues.of_cells, clues.of_walls))
        return (of_cells[judged], wrong[judged]), (of_walls[walls], false[walls])


def run(name: str, case: Case, fraction: float, draw: int, method: str) -> Run:
    with patch.object(outcome, "doubts", wraps=doubt.doubts) as spy:
        result = fuse(case.image, case.crowd(fraction, draw), method=method, progress=False)
    tissue, as_given = name.split("-")[0], name in SMALL_CASES
    return Run(tissue, as_given, fraction, *spy.call_args.args, judge(result.cells, case))


def other_runs() -> Iterator[Run]:
    for name in SMALL_CASES:
        for method in ("iastaple", "staple"):
            yield from (run(name, load(name), fraction, 1, method) for fraction in (1, 0.3))


def fit(runs: Sequence[Run]) -> Odds:
    models, first = [], runs[0].clues
    parts = zip(*(each.examples() for each in runs), strict=True)
    for names, examples in zip((first.of_cells, first.of_walls), parts, strict=True):
        clues, answers = map(np.concatenate, zip(*examples, strict=True))
        found = LogisticRegression(C=3, solver="newton-cholesky").fit(clues, answers)
        weights = dict(zip(names, found.coef_[0].round(2).tolist(), strict=True))
        models.append(Logistic(round(float(found.intercept_[0]), 2), weights))
    return Odds(*models)


def errors_in_queue(each: Run, odds: Odds) -> int:
    with patch.object(doubt, "OF_PLUS", odds):
        table = doubt.doubts(each.clues, each.problem)[0]
    return each.verdict.errors_near(each.verdict.head_of(table))


def main() -> None:
    runs = [run(*lesson, "iastaple-plus") for lesson in curriculum()]
    print(f"OF_PLUS = {fit(runs)}\nOF_OTHERS = {fit(list(other_runs()))}\n")
    tissues = {each.tissue for each in runs}
    without = {tissue: fit([each for each in runs if each.tissue != tissue]) for tissue in tissues}
    for fraction in (0.3, 0.2, 0.1):
        chosen = [each for each in runs if each.as_given and each.fraction == fraction]
        found = sum(errors_in_queue(each, without[each.tissue]) for each in chosen)
        errors = sum(each.verdict.errors for each in chosen)
        print(f"{fraction:.0%} of the tasks, tissue left out: {found} of {errors} errors queued")


if __name__ == "__main__":
    main()
