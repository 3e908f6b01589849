"""Fits the network by which iastaple-plus judges a wall, and writes `fusion/weights/walls.json`.

    IASTAPLE_TEST_DATA=... python -m benchmarks.fit_walls [--check]

The examples are the walls that an agglomeration drops or keeps in the end. Those depend on the
network, so there are several rounds, each of which adds its examples to the earlier ones. `--check`
writes nothing, and counts the wrong cells on each tissue when that tissue is left out of the fit.
Run `fit_suspicion` afterwards.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.cases import FITTED_ON, Case, curriculum
from benchmarks.weights import save_network
from napari_iastaple.fusion.inputs import prepare
from napari_iastaple.fusion.logistic import Network
from napari_iastaple.fusion.plus.packed.agglomeration import agglomerate, weakest
from napari_iastaple.fusion.plus.packed.cells import first_judge
from napari_iastaple.fusion.plus.packed.fragments import Graph
from napari_iastaple.fusion.plus.packed.oversegmentation import oversegment
from napari_iastaple.fusion.plus.packed.partitions import WallJudge, learn_from_job
from napari_iastaple.fusion.plus.packed.walls import FEATURES, IMAGE_LIMIT
from napari_iastaple.geometry.filters import sample
from napari_iastaple.geometry.labels import overlaps, unique_pairs
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.runtime.progress import finish

UNITS, RIDGE, ROUNDS = 3, 3.0, 3
Examples = tuple[Array, Array, Array, Array]
"""The walls' features, the votes' log odds, whether each is real, and its weight in the fit."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """One run's fragments, and the pixels that each shares with each reference cell."""

    tissue: str
    graph: Graph
    judge: WallJudge
    cell: Array
    fragment: Array
    pixels: Array

    def judged_by(self, network: Network) -> WallJudge:
        return replace(self.judge, classifier=replace(self.judge.classifier, network=network))

    def overlaps(self, region: Array) -> tuple[Array, Array, Array]:
        true, found, pair = unique_pairs(self.cell, region[self.fragment])
        return true, found, np.bincount(pair, self.pixels)

    def examples(self, network: Network) -> list[Examples]:
        judge, rounds = self.judged_by(network), []

        def recording(graph: Graph, region: Array) -> Array:
            features, votes = judge.classifier.features(graph), judge.votes(graph, region)
            log_odds = votes + judge.classifier.log_odds(features)
            judged, real = _answers(graph, *self.overlaps(region))
            dropped = weakest(graph, log_odds)
            walls = dropped if len(dropped) else np.arange(len(log_odds))
            walls = walls[judged[walls]]
            # Most walls are plain. One in ten of those stands for the rest.
            plain = (abs(log_odds[walls]) > 4.5) & ((log_odds[walls] > 0) == real[walls])
            chosen = ~plain | (walls % 10 == 0)
            walls, weight = walls[chosen], np.where(plain, 10.0, 1.0)[chosen]
            rounds.append((features[walls, : len(FEATURES)], votes[walls], real[walls], weight))
            return log_odds

        agglomerate(self.graph, recording)
        return rounds

    def errors(self, network: Network) -> Array:
        """The number of wrong cells, and of reference cells."""
        judge = self.judged_by(network)
        classifier, counts = learn_from_job(self.graph, judge)
        taught = replace(judge, classifier=classifier, counts=counts)
        true, found, shared = self.overlaps(agglomerate(self.graph, taught).region)
        true, shared, found = (each[found > 0] for each in (true, shared, found))
        true_area, found_area = np.bincount(true, shared), np.bincount(found, shared)
        right = (true > 0) & (3 * shared > true_area[true] + found_area[found])
        inside = np.bincount(found, shared * (true > 0)) > found_area / 2
        cells = np.count_nonzero(true_area[1:])
        return np.array([cells + inside.sum() - 2 * right.sum(), cells])


def lessons(runs: Iterator[tuple[str, Case, float, int]]) -> Iterator[Lesson]:
    for tissue, case, fraction, draw in runs:
        whole = prepare(case.image, case.crowd(fraction, draw), Parameters(target="cells"), None)
        problem = whole.shrunk()
        found = finish(oversegment(problem))
        if found.network is not None:
            shared = overlaps(sample(case.reference, whole.step), found.fragments.labels)
            yield Lesson(tissue, found.fragments.graph, first_judge(problem, found), *shared)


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


def fit(examples: Sequence[Examples], start: Network, rounds: int) -> Network:
    features, votes, real, weight = map(np.concatenate, zip(*examples, strict=True))
    features, weight = np.c_[features, np.ones(len(real))].astype(np.float32), weight / rounds

    def network(flat: Array) -> Network:
        return Network(flat[:-UNITS].reshape(-1, UNITS + 1), flat[-UNITS:])

    def loss(flat: Array) -> tuple[float, Array]:
        first, second = vars(network(flat.astype(np.float32))).values()
        inner = features @ first
        hidden = np.tanh(inner[:, :-1])
        seen = np.tanh((hidden @ second + inner[:, -1]) / IMAGE_LIMIT)
        log_odds = votes + IMAGE_LIMIT * seen
        error = (weight * (expit(log_odds) - real) * (1 - seen**2)).astype(np.float32)
        back = np.c_[(1 - hidden**2) * second, np.ones_like(error)] * error[:, None]
        slope = np.r_[(features.T @ back).ravel(), error @ hidden] + RIDGE * flat
        surprise = weight @ (np.logaddexp(0, log_odds) - real * log_odds)
        return surprise + RIDGE * flat @ flat / 2, slope

    flat = np.r_[start.first.ravel(), start.second]
    return network(minimize(loss, flat, jac=True, method="L-BFGS-B", options={"maxiter": 150}).x)


def first_guess() -> Network:
    """A wall is likely if it is bright, and does not bound a crumb."""
    random = np.random.default_rng(0)
    first = random.normal(0, 0.2, (len(FEATURES) + 1, UNITS + 1))
    first[:, -1] = 0
    for name, weight in {"membrane log odds": 2.5, "crumb": 3, "joined size": 2}.items():
        first[FEATURES.index(name), -1] = weight
    return Network(first, random.normal(0, 0.05, UNITS))


def train(chosen: Sequence[Lesson]) -> Network:
    network, examples = first_guess(), []
    for turn in range(ROUNDS):
        examples += [each for lesson in chosen for each in lesson.examples(network)]
        network = fit(examples, network, turn + 1)
    return network


def check(given: Sequence[Lesson]) -> None:
    everything = train(given)
    print("| Tissue | Wrong cells per 100, fitted with it | Without it |\n| --- | --- | --- |")
    for tissue in sorted({each.tissue for each in given}):
        networks = everything, train([each for each in given if each.tissue != tissue])
        own = [each for each in given if each.tissue == tissue]
        counts = [sum(each.errors(network) for each in own) for network in networks]
        print(f"| {tissue} |", *(f"{100 * wrong / cells:.1f} |" for wrong, cells in counts))


def main() -> None:
    given = list(lessons(curriculum()))
    if "--check" in sys.argv:
        check(given)
    else:
        save_network("walls", train(given), FEATURES, "benchmarks/fit_walls.py", FITTED_ON)


if __name__ == "__main__":
    main()
