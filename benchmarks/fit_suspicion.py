"""Fits the weights behind `suspicion` for packed cells, and writes them to `fusion/weights`.

    IASTAPLE_TEST_DATA=... python -m benchmarks.fit_suspicion

It also prints, for each tissue, the errors that are expected when that tissue is left out of this
fit, beside those that there are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.cases import (
    FITTED_ON,
    SMALL_CASES,
    Case,
    Verdict,
    curriculum,
    judge,
    load,
    proofreaders,
)
from benchmarks.weights import save_weights
from napari_iastaple import fuse
from napari_iastaple.fusion.finish import outcome, suspicion
from napari_iastaple.fusion.finish.error_features import ErrorFeatures
from napari_iastaple.fusion.logistic import Logistic
from napari_iastaple.model.arrays import Array

SCRIPT = "benchmarks/fit_suspicion.py"


@dataclass(frozen=True, eq=False)
class Run:
    tissue: str
    features: ErrorFeatures
    verdict: Verdict

    def examples(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Features and answers for the cells, then for the walls, where the reference applies."""
        features, verdict = self.features, self.verdict
        ids, lower, higher = np.arange(len(features.outlines)), features.lower, features.higher
        judged, home = np.isin(ids, verdict.judged), np.resize(verdict.home, len(ids))
        walls = judged[lower] & judged[higher]
        false = walls & (home[lower] == home[higher]) & (home[lower] > 0)
        wrong = np.isin(ids, verdict.at_fault)
        wrong[np.r_[lower[false], higher[false]]] = False
        of_cells, of_walls = (
            np.c_[*each.values()] for each in (features.of_cells, features.of_walls)
        )
        return (of_cells[judged], wrong[judged]), (of_walls[walls], false[walls])

    def expected(self, models: dict[str, Logistic]) -> float:
        found = suspicion.cell_findings(self.features, models, reads_image=True)
        return found.suspicion[self.verdict.judged[self.verdict.judged > 0]].sum()


def run(tissue: str, case: Case, fraction: float, draw: int, method: str = "iastaple-plus") -> Run:
    crowd = case.crowd(fraction, draw)
    with patch.object(outcome, "cell_tables", wraps=suspicion.cell_tables) as spy:
        result = fuse(case.image, crowd, method=method, target="cells", progress=False)
        _ = result.cell_table  # It is worked out when it is first read.
    return Run(tissue, spy.call_args.args[1], judge(result.cells, case))


def other_runs() -> Iterator[Run]:
    for name in SMALL_CASES:
        for method in ("iastaple", "staple"):
            yield from (run(name, load(name), fraction, 1, method) for fraction in (1, 0.3))


def fit(runs: Sequence[Run]) -> dict[str, Logistic]:
    models, first = {}, runs[0].features
    parts = zip(*(each.examples() for each in runs), strict=True)
    names = {"wrong_cell": first.of_cells, "false_wall": first.of_walls}
    for (model, columns), examples in zip(names.items(), parts, strict=True):
        features, answers = map(np.concatenate, zip(*examples, strict=True))
        found = LogisticRegression(C=3, solver="newton-cholesky").fit(features, answers)
        weights = dict(zip(columns, found.coef_[0].round(2).tolist(), strict=True))
        models[model] = Logistic(round(float(found.intercept_[0]), 2), weights)
    return models


def main() -> None:
    runs = [run(*lesson) for lesson in curriculum()]
    runs += [run("neurites, real people", case, 1, 0) for case in proofreaders()]
    save_weights(
        "suspicion-plus", fit(runs), SCRIPT, f"{FITTED_ON}; real people on people/neurites"
    )
    others = "Simulated crowds on the images in cells/ (but mosaic), fused by iastaple and staple"
    save_weights("suspicion", fit(list(other_runs())), SCRIPT, others)
    print("| Tissue | Wrong cells | Expected | Expected, with the tissue left out |")
    print("| --- " * 4 + "|")
    for tissue in sorted({each.tissue for each in runs}):
        own = [each for each in runs if each.tissue == tissue]
        rest = [each for each in runs if not tissue.startswith(each.tissue.split(",")[0])]
        expected = [sum(each.expected(models) for each in own) for models in (fit(runs), fit(rest))]
        print(
            f"| {tissue} | {sum(each.verdict.errors for each in own)} |",
            *(f"{each:.0f} |" for each in expected),
        )


if __name__ == "__main__":
    main()
