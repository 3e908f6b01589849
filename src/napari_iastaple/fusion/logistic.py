"""Logistic models. The fitted ones are files in `weights`, which name their script and data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from napari_iastaple.model.arrays import Array

FOLDER = Path(__file__).with_name("weights")


def sigmoid(log_odds: Array) -> Array:
    """SciPy's `expit`, in a form that NumPy vectorises."""
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


@dataclass(frozen=True)
class Logistic:
    """A logistic model over named features."""

    bias: float
    weights: dict[str, float]

    def log_odds(self, features: Mapping[str, Array]) -> Array:
        terms = (weight * features[name] for name, weight in self.weights.items())
        return self.bias + np.sum(list(terms), axis=0)


@cache
def load_weights(name: str) -> dict[str, Logistic]:
    """The models in one file, by their names."""
    saved = json.loads((FOLDER / f"{name}.json").read_bytes())
    return {key: Logistic(**model) for key, model in saved["models"].items()}


@dataclass(frozen=True, eq=False)
class Network:
    """A linear model, plus one hidden layer of tanh units."""

    first: Array
    """(features + 1, units + 1). The last row holds the biases, and the last column is linear."""
    second: Array

    def log_odds(self, features: Array) -> Array:
        """For (examples, features). BLAS is left out, since its sums vary with its threads."""
        inner = np.einsum("fu,fe->ue", self.first[:-1], np.ascontiguousarray(features.T))
        inner += self.first[-1, :, None]
        return np.einsum("ue,u->e", np.tanh(inner[:-1]), self.second) + inner[-1]


@cache
def load_network(name: str) -> Network:
    saved = json.loads((FOLDER / f"{name}.json").read_bytes())
    return Network(np.array(list(saved["first"].values())), np.array(saved["second"]))


def load_array(name: str) -> Array:
    return np.array(json.loads((FOLDER / f"{name}.json").read_bytes())["rows"], np.float32)


def fit_logistic(
    features: Array,
    truth: Array,
    prior: Array,
    precision: Array | float,
    weight: Array | float = 1.0,
    offset: Array | float = 0.0,
) -> Array:
    """Logistic regression on (examples, features) by Newton's method, with a Gaussian prior.

    `offset` is added to each example's log odds. BLAS is left out, as in `Network`.
    """
    rows, weights = features.T.copy(), prior.copy()
    for _ in range(8):
        guess = sigmoid(offset + np.einsum("fe,f->e", rows, weights))
        slope = np.einsum("fe,e->f", rows, weight * (guess - truth)) + precision * (weights - prior)
        # The floor keeps the step short where the guess is sure and wrong.
        spread = rows * (weight * (guess * (1 - guess) + 0.02))
        curvature = np.einsum("fe,ge->fg", spread, rows) + precision * np.eye(len(rows))
        weights -= np.linalg.solve(curvature, slope)
    return weights
