"""Fuse many workers' rough outlines of cells into one segmentation.

`fuse` takes one image and its crowd, and returns a `Result`. A `Project` holds one image or many,
and can exclude workers, fuse again, save and export. `read_crowd` reads annotation files, `score`
measures a result against a reference, `agreement` compares workers, `track` follows cells through
a movie, and `view` opens napari.

>>> import numpy as np
>>> import napari_iastaple as ia
>>> mask = np.zeros((40, 60), bool)
>>> mask[10:20, 10:20] = True
>>> result = ia.fuse(mask * 200, [mask, mask], method="vote", target="objects", progress=False)
>>> ia.score(result, mask).jaccard
1.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_iastaple.errors import (
    ClusterError,
    IastapleError,
    InputError,
    LimitError,
    NotFusedError,
    OptionError,
)

if TYPE_CHECKING:
    from napari_iastaple.api import agreement, fuse, track
    from napari_iastaple.evaluation.scores import Scores
    from napari_iastaple.io.annotations.files import read_crowd
    from napari_iastaple.model.crowd import Crowd
    from napari_iastaple.model.parameters import Parameters
    from napari_iastaple.model.result import Progress, Result
    from napari_iastaple.project.agreement import Agreement
    from napari_iastaple.project.project import Project
    from napari_iastaple.project.scoring import score
    from napari_iastaple.widgets.view import view

__version__ = "0.3.0"
__all__ = [
    "Agreement",
    "ClusterError",
    "Crowd",
    "IastapleError",
    "InputError",
    "LimitError",
    "NotFusedError",
    "OptionError",
    "Parameters",
    "Progress",
    "Project",
    "Result",
    "Scores",
    "agreement",
    "fuse",
    "read_crowd",
    "score",
    "track",
    "view",
]

# Loaded on first use, so that `iastaple --help` and napari's start-up need no numba.
_HOMES = {
    "Agreement": "project.agreement",
    "Crowd": "model.crowd",
    "Parameters": "model.parameters",
    "Progress": "model.result",
    "Project": "project.project",
    "Result": "model.result",
    "Scores": "evaluation.scores",
    "agreement": "api",
    "fuse": "api",
    "read_crowd": "io.annotations.files",
    "score": "project.scoring",
    "track": "api",
    "view": "widgets.view",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
