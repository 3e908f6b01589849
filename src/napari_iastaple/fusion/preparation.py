"""Checks the inputs of a fusion, and measures what the methods need to know about them."""

from threading import Event

import numpy as np
import psutil

from napari_iastaple.fusion.constraints import known_labels
from napari_iastaple.fusion.groundwork import Groundwork, identities, settings_of
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.errors import InputError
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Corrections, LearnedModel, Result
from napari_iastaple.votes.polygons import Polygons
from napari_iastaple.votes.probes import outline_separate_objects
from napari_iastaple.votes.rasterize import crowd_polygons, rasterize
from napari_iastaple.votes.scales import Scales, channel_weights, measure_scales, to_gray

MOST_PIXELS = 2**30
"""Pixels are numbered with 32-bit integers."""
_MOST_CHANNELS = 64


def memory_needed(shape: Shape, crowd: Crowd, parameters: Parameters) -> int:
    """Roughly the peak memory of a fusion in bytes, from measurements at several sizes."""
    per_pixel = 65 if parameters.method == "iastaple-plus" else 35
    return 300_000_000 + per_pixel * shape[0] * shape[1] + 2500 * crowd.polygon_count


def prepare(
    pixels: Array,
    crowd: Crowd,
    parameters: Parameters,
    previous: Result | None,
    corrections: Corrections | None,
    tissue: Mask | None,
    pooled: LearnedModel | None,
    stop: Event,
) -> Problem:
    _check_image(pixels, crowd, parameters)
    shape = pixels.shape[0], pixels.shape[1]
    corrected = None if corrections is None else corrections.cells
    for name, layer in (("tissue mask", tissue), ("layer of corrected cells", corrected)):
        if layer is not None and layer.shape != shape:
            raise InputError(
                f"The {name} is {_size(layer.shape)}, but the image is {_size(shape)}."
            )
    if previous is not None and previous.cells.shape != shape:
        previous = None

    settings, tasks, kept = settings_of(pixels, parameters), identities(crowd), None
    ground = None if previous is None else previous.reusable
    fixed = 0 if corrected is None else int(np.count_nonzero(corrected))
    if isinstance(ground, Groundwork):
        kept = ground.tasks_kept(tasks, settings, fixed)
    if isinstance(ground, Groundwork) and kept is not None:
        polygons, votes = ground.polygons, ground.votes
        if not kept.all():
            polygons, votes = polygons.only(kept), votes.only(kept)
        gray = to_gray(pixels, ground.channel_weights)
    else:
        polygons = crowd_polygons(crowd, shape, parameters.target)
        if pooled is None:
            _check_outlines(crowd, polygons, parameters)
        gray, weights, scales = _measure(pixels, polygons, parameters, pooled)
        votes = rasterize(polygons, parameters.target, scales.membrane_width)
        ground = Groundwork(settings, tasks, polygons, votes, scales, weights, fixed)
    return Problem(
        gray=gray,
        crowd=crowd,
        polygons=polygons,
        votes=votes,
        scales=ground.scales,
        parameters=parameters,
        known=known_labels(corrections, shape, parameters.target, ground.scales.membrane_width),
        corrected=corrected,
        pooled=pooled,
        previous=previous,
        stop=stop,
        groundwork=ground,
        kept=kept,
    )


def _measure(
    pixels: Array, polygons: Polygons, parameters: Parameters, pooled: LearnedModel | None
) -> tuple[Array, Array, Scales]:
    """The gray image, the channels' weights in it, and the scales; borrowed if nobody drew."""
    weights = channel_weights(pixels, polygons, parameters)
    if pooled is not None and not polygons.area.any():
        if pooled.channel_weights is not None and pooled.channel_weights.shape == weights.shape:
            weights = pooled.channel_weights
        scales = Scales(pooled.membrane_width, pooled.cell_width, pooled.shading_scale)
        return to_gray(pixels, weights), weights, scales
    gray = to_gray(pixels, weights)
    scales = measure_scales(gray, polygons, parameters)
    _check_target(gray, polygons, scales, parameters)
    return gray, weights, scales


def _check_outlines(crowd: Crowd, polygons: Polygons, parameters: Parameters) -> None:
    if polygons.area.any():
        return
    if not crowd.tasks:
        raise InputError("There are no annotations to fuse: none were read, or all are excluded.")
    if len(polygons):
        size = _size(polygons.shape)
        raise InputError(f"No outline encloses any pixel of the image, which is {size}.")
    if parameters.target == "cells":
        raise InputError("The annotations hold no outlines of cells: every one is empty.")


def _check_target(gray: Array, polygons: Polygons, scales: Scales, parameters: Parameters) -> None:
    """The methods that read the image would cut the whole background into invented cells."""
    invents = parameters.target == "cells" and parameters.method.startswith("iastaple")
    if invents and outline_separate_objects(gray, polygons, scales.cell_width):
        raise InputError(
            "The outlines enclose separate objects on a background, such as nuclei, and not packed "
            'cells parted by membranes. Set the target to "objects" (--target objects).'
        )


def _check_image(pixels: Array, crowd: Crowd, parameters: Parameters) -> None:
    planar = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= _MOST_CHANNELS)
    if not planar or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "The image must hold real numbers as (height, width) or (height, width, channels), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    shape = pixels.shape[0], pixels.shape[1]
    if shape[0] * shape[1] > MOST_PIXELS:
        raise InputError(f"The image is {_size(shape)}, over the limit of {MOST_PIXELS:,} pixels.")
    needed, installed = memory_needed(shape, crowd, parameters), psutil.virtual_memory().total
    if needed > 0.9 * installed:
        raise InputError(
            f"Fusing this image of {_size(shape)} needs about {needed / 1e9:.1f} GB of memory, and "
            f"this computer has {installed / 1e9:.1f} GB. Crop the image, or use a larger computer."
        )


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[::-1])) + " px"
