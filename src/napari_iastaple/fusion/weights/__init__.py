"""Fitted weights. Each JSON file is written by a script in `benchmarks`, and names its data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from napari_iastaple.arrays import Array

FOLDER = Path(__file__).parent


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


def save_weights(name: str, models: Mapping[str, Logistic], script: str, fitted_on: str) -> None:
    """Write a file for `load_weights`, saying which script fitted it on which data."""
    saved = {
        "written_by": script,
        "fitted_on": fitted_on,
        "models": {key: vars(model) for key, model in models.items()},
    }
    (FOLDER / f"{name}.json").write_text(json.dumps(saved, indent=2) + "\n", encoding="utf-8")
    load_weights.cache_clear()
