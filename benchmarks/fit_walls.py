"""Fits the weights by which iastaple-plus judges a wall from the image and the shapes beside it.

    IASTAPLE_TEST_DATA=... python -m benchmarks.fit_walls

Paste what it prints into `fusion/plus/wall_model.py`, and then run `fit_doubt`. The examples are
the walls that the present weights drop or keep in the end, so a second round differs a little.
"""

from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.cases import Case, curriculum, shaky, timid
from napari_iastaple import fuse
from napari_iastaple.arrays import Array
from napari_iastaple.fusion.plus import merging
from napari_iastaple.fusion.plus.fragments import Graph
from napari_iastaple.fusion.plus.walls import IMAGE_LIMIT, WALL_WEIGHTS, wall_features
from napari_iastaple.geometry.filters import sample
from napari_iastaple.geometry.labels import overlaps, unique_pairs

RIDGE = 3.0


def examples(case: Case, fraction: float, draw: int) -> Iterator[tuple[Array, Array, Array]]:
    """For each round of merging: the walls' features, the outlines' log odds, and the answers."""
    with (
        patch.object(merging, "hear", wraps=merging.boundary_votes_of) as heard,
        patch.object(merging, "_weakest", wraps=merging._weakest) as weighed,
    ):
        result = fuse(case.image, case.crowd(fraction, draw), progress=False)
    survey, step = result.reusable.survey, result.model.step
    if survey is None:
        return
    cell, fragment, pixels = overlaps(sample(case.reference, step), survey.fragments.labels)
    for hearing, weighing in zip(heard.call_args_list, weighed.call_args_list, strict=True):
        (_, region, graph), (_, log_odds) = hearing.args, weighing.args
        true, found, pair = unique_pairs(cell, region[fragment])
        judged, real = _answers(graph, true, found, np.bincount(pair, pixels))
        dropped = merging._weakest(graph, log_odds)
        walls = dropped if len(dropped) else np.arange(len(log_odds))
        walls = walls[judged[walls]]
        features = wall_features(graph, result.model.cell_width / step)[walls]
        seen = IMAGE_LIMIT * np.tanh(features @ WALL_WEIGHTS / IMAGE_LIMIT)
        yield features, log_odds[walls] - seen, real[walls]


def _answers(graph: Graph, true: Array, found: Array, shared: Array) -> tuple[Array, Array]:
    """Which walls the reference judges, and which are real, from its overlaps with the regions."""
    area = np.bincount(found, shared, len(graph.moments))
    home, mostly = np.zeros(len(area), np.int64), shared > 0.6 * area[found]
    home[found[mostly]] = true[mostly]
    # A crumb on a membrane lies between two cells, but is none itself.
    crumb = (area < 30) & (np.bincount(found, shared * (true > 0), len(area)) > 0.9 * area)
    crumb[found[shared > 0.35 * np.bincount(true, shared)[true]]] = False
    lower, higher = graph.lower, graph.higher
    of_crumb = crumb[np.where(area[lower] < area[higher], lower, higher)]
    judged = of_crumb | ((home[lower] > 0) & (home[higher] > 0))
    return judged, (home[lower] != home[higher]) & ~of_crumb


def fit(features: Array, heard: Array, real: Array) -> Array:
    def loss(weights: Array) -> tuple[float, Array]:
        seen = np.tanh(features @ weights / IMAGE_LIMIT)
        log_odds = heard + IMAGE_LIMIT * seen
        surprise = (np.logaddexp(0, log_odds) - real * log_odds).sum()
        slope = features.T @ ((expit(log_odds) - real) * (1 - seen**2))
        return surprise + RIDGE * weights @ weights / 2, slope + RIDGE * weights

    return minimize(loss, WALL_WEIGHTS, jac=True, method="L-BFGS-B").x


def main() -> None:
    rounds = [each for _, *lesson in curriculum(timid, shaky) for each in examples(*lesson)]
    weights = fit(*map(np.concatenate, zip(*rounds, strict=True)))
    print(f"WALL_WEIGHTS = np.array({weights.round(1).tolist()})")


if __name__ == "__main__":
    main()
