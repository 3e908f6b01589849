"""How well a crowd covers an image, and the scales that a fusion would use."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd
from napari_iastaple.fusion.scales import (
    Scales,
    channel_weights,
    estimate_scales,
    outline_separate_objects,
    to_gray,
)
from napari_iastaple.geometry.votes import cast_votes, crowd_outlines
from napari_iastaple.job import ImageSource
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import LearnedModel, Result


@dataclass(frozen=True, eq=False)
class Coverage:
    scales: Scales | LearnedModel
    counts: Array
    """How many tasks voted on each pixel."""
    share: float
    """The share of the pixels with a vote."""
    depth: float
    """The mean number of votes on those pixels."""
    apart: bool
    """The outlines lie scattered like nuclei, although the target is packed cells."""


def measure_coverage(
    image: ImageSource, crowd: Crowd, parameters: Parameters, result: Result | None
) -> Coverage:
    """Measure a crowd on its image. Give a `result` of the same inputs to save the work."""

    scales: Scales | LearnedModel
    apart = False
    if result is None:
        pixels = image.load()
        scales = estimate_scales(pixels, crowd, parameters)
        if parameters.target == "cells":
            apart = _lie_apart(pixels, crowd, parameters, scales.cell_width)
        counts = cast_votes(crowd, image.shape, parameters.target, scales.membrane_width).coverage()
    else:
        scales, counts = result.model, result.coverage
    covered = int(np.count_nonzero(counts))
    share, depth = covered / counts.size, float(counts.sum()) / max(covered, 1)
    return Coverage(scales, counts, share, depth, apart)


def _lie_apart(pixels: Array, crowd: Crowd, parameters: Parameters, cell_width: float) -> bool:

    polygons = crowd_outlines(crowd, pixels.shape[:2], parameters.target)
    gray = to_gray(pixels, channel_weights(pixels, polygons, parameters))
    return len(polygons) > 0 and outline_separate_objects(gray, polygons, cell_width)
