"""Writes the files of fitted weights that `fusion/logistic.py` reads."""

import json
import re
from collections.abc import Mapping, Sequence

from napari_iastaple.fusion.logistic import FOLDER, Logistic, Network, load_network, load_weights
from napari_iastaple.model.arrays import Array


def save_weights(name: str, models: Mapping[str, Logistic], script: str, fitted_on: str) -> None:
    _save(name, script, fitted_on, models={key: vars(model) for key, model in models.items()})


def save_network(
    name: str, network: Network, features: Sequence[str], script: str, fitted_on: str
) -> None:
    rows = dict(zip([*features, "bias"], network.first.round(3).tolist(), strict=True))
    _save(name, script, fitted_on, first=rows, second=network.second.round(3).tolist())


def save_array(name: str, values: Array, script: str, fitted_on: str) -> None:
    _save(name, script, fitted_on, rows=values.astype(float).round(3).tolist())


def _save(name: str, script: str, fitted_on: str, **content: object) -> None:
    text = json.dumps({"written_by": script, "fitted_on": fitted_on, **content}, indent=2)
    on_one_line = re.sub(r"\[[^][]*]", lambda row: json.dumps(json.loads(row[0])), text)
    (FOLDER / f"{name}.json").write_text(on_one_line + "\n", encoding="utf-8")
    load_weights.cache_clear()
    load_network.cache_clear()
