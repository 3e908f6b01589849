"""Refuses, with the cause, what cannot be fused or would not fit in memory."""

from math import prod

import numpy as np

from napari_iastaple.errors import InputError, LimitError, OptionError, Remedy, size_text
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.problem import (
    Method,
)
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Outline
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Corrections
from napari_iastaple.runtime.memory import require_memory

MOST_PIXELS = 2**30
"""Pixels are numbered with 32-bit integers."""
_MOST_CHANNELS = 64
_SAMPLED = 40
"""So many outlines tell the size of a crowd's."""
_LOCATED = 2000
"""So many tell how many others each of those meets."""

# Bytes. `python -m benchmarks.speed memory` checks that their sum is never too low.
_FOR_THE_PROGRAM = 500_000_000
_MORE_FOR_A_VOXEL = 25
"""A volume has whole masks to read, sections to join and often slices to fill."""
_MORE_WITH_A_DRAFT = 40
"""For each pixel. A draft is judged, and the image is cut again along it."""
_COPIES_OF_THE_IMAGE = 2
_FOR_AN_OUTLINE = 1000
_FOR_A_ROW = 150
_FOR_A_CROSSING = 45
"""For each row of an outline and each outline that lies over it, since they cut each other up."""
_FOR_A_MEETING = 120
"""For each outline and each that it meets. This is more where objects are small and far apart."""


def memory_needed(shape: Shape, crowd: Crowd, parameters: Parameters, pixel_bytes: int = 1) -> int:
    """An upper bound on a fusion's peak memory. `pixel_bytes` is over all of the channels."""
    per_pixel = METHODS[parameters.method].bytes_per_pixel + _MORE_FOR_A_VOXEL * (len(shape) > 2)
    per_pixel += _MORE_WITH_A_DRAFT * bool(crowd.drafts)
    outlines = [each for task in (*crowd.tasks, *crowd.drafts) for each in task.outlines]
    rows, layers = _extent(outlines, shape)
    met = _meetings(outlines, shape, len(crowd.tasks) + len(crowd.drafts))
    return int(
        _FOR_THE_PROGRAM
        + (per_pixel + _COPIES_OF_THE_IMAGE * pixel_bytes) * prod(shape)
        + _FOR_AN_OUTLINE * len(outlines)
        + _FOR_A_ROW * rows
        + max(_FOR_A_CROSSING * layers * rows, _FOR_A_MEETING * met * len(outlines))
    )


def _sample(outlines: list[Outline], most: int) -> list[Outline]:
    if len(outlines) <= most:
        return outlines
    # Multiples of the golden ratio fall evenly, and never in step with the tasks.
    places = np.arange(most) * 0.618034 % 1 * len(outlines)
    return [outlines[index] for index in np.unique(places.astype(int)).tolist()]


def _meetings(outlines: list[Outline], shape: Shape, tasks: int) -> float:
    """About how many outlines begin near each, which is once for each task at most."""
    located = [
        each
        for each in _sample(outlines, _LOCATED)
        if len(each.points if each.runs is None else each.runs)
    ]
    if not located:
        return 0.0
    x, y = np.array([o.points[0] if o.runs is None else o.runs[0, -2:-4:-1] for o in located]).T
    low, high = np.array([each.bounds for each in _sample(located, _SAMPLED)]).swapaxes(0, 1)
    centre, size = (low + high) / 2, high - low
    near = (abs(x - centre[:, :1]) <= size[:, :1]) & (abs(y - centre[:, 1:]) <= size[:, 1:])
    met = near.sum(axis=1) * len(outlines) / len(located) / prod(shape[:-2])
    return float(met.clip(max=tasks).mean())


def _extent(outlines: list[Outline], shape: Shape) -> tuple[float, float]:
    """About how many runs of pixels the outlines make, and how many lie over each other."""
    sample = _sample(outlines, _SAMPLED)
    rows = area = 0.0
    size = np.array(shape[:-3:-1])
    least, most = size, 0 * size
    for each in sample:
        if not len(each.points if each.runs is None else each.runs):
            continue
        low, high = (corner.clip(0, size) for corner in each.bounds)
        least, most = np.minimum(least, low), np.maximum(most, high)
        if each.runs is None:
            rows, area = rows + np.mean(high - low), area + np.prod(high - low)
        else:
            rows, area = rows + len(each.runs), area + np.sum(each.runs[:, -1] - each.runs[:, -2])
    scale = len(outlines) / max(len(sample), 1)
    return scale * rows, scale * area / np.prod((most - least).clip(min=1)) / prod(shape[:-2])


def check_outlines(crowd: Crowd, outlines: Outlines, parameters: Parameters) -> None:
    if outlines.area.any():
        return
    if not crowd.tasks:
        raise InputError("There are no annotations to fuse: none were read, or all are excluded.")
    if len(outlines):
        size = size_text(outlines.shape)
        raise InputError(f"No outline encloses any pixel of the image, which is {size}.")
    if parameters.kind.packed:
        raise InputError("The annotations hold no outlines of cells: every one is empty.")


def takes_draft(parameters: Parameters) -> bool:
    """Whether a fusion with this method and target can start from a draft."""
    return METHODS[parameters.method].takes_draft and not parameters.kind.by_pixel


def check_draft(crowd: Crowd, method: Method) -> None:
    """Refuse a draft that the method would ignore."""
    if crowd.drafts and not method.takes_draft:
        able = next(name for name, each in METHODS.items() if each.takes_draft)
        raise OptionError(
            "This method cannot start from a draft.",
            Remedy("Leave the draft out, or", "method", able),
        )


def check_draft_alone(parameters: Parameters) -> None:
    if parameters.kind.by_pixel:
        raise OptionError(
            "A draft alone is reviewed cell by cell, and not as classes.",
            Remedy("Add annotations, or", "target", "auto"),
        )


def check_volume(shape: Shape, method: Method) -> None:
    if len(shape) > 2 and not method.takes_volumes:
        raise OptionError(
            "This method is the published one, which is for 2D images only.",
            Remedy("For a volume,", "method", Parameters.method),
        )


def check_size(shape: Shape, crowd: Crowd, parameters: Parameters, pixel_bytes: int = 1) -> None:
    """Refuse an image that has too many pixels, or whose fusion would not fit in memory."""
    if prod(shape) > MOST_PIXELS:
        raise LimitError(
            f"The image is {size_text(shape)}, over the limit of {MOST_PIXELS:,} pixels."
        )
    require_memory(
        memory_needed(shape, crowd, parameters, pixel_bytes),
        f"Fusing this image of {size_text(shape)}",
        "Crop the image, or run with more memory.",
    )


def check_inputs(
    pixels: Array,
    shape: Shape,
    crowd: Crowd,
    parameters: Parameters,
    corrections: Corrections | None,
    tissue: Mask | None,
) -> None:
    channels = pixels.shape[len(shape) :]
    laid_out = len(shape) > 1 and len(channels) < 2 and prod(channels) <= _MOST_CHANNELS
    if not laid_out or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "The image must hold real numbers as (height, width) or (height, width, channels), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    check_size(shape, crowd, parameters, pixels.itemsize * prod(channels))
    corrected = None if corrections is None else corrections.cells
    for name, layer in (("tissue mask", tissue), ("layer of corrected cells", corrected)):
        if layer is not None and layer.shape != shape:
            raise InputError(
                f"The {name} is {size_text(layer.shape)}, but the image is {size_text(shape)}."
            )
