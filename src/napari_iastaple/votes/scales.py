"""Measures the sizes that the model needs, from the outlines and the image under them."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.errors import InputError
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.votes.polygons import Polygons
from napari_iastaple.votes.probes import nearest, probes
from napari_iastaple.votes.rasterize import crowd_polygons

_USUAL_CELL_WIDTH = 20.0
_USUAL_MEMBRANE_WIDTH = 3.0


@dataclass(frozen=True)
class Scales:
    """All in pixels."""

    membrane_width: float
    cell_width: float
    shading_scale: float


def estimate_scales(pixels: Array, crowd: Crowd, parameters: Parameters) -> Scales:
    """The scales that a fusion would use: those in `parameters`, and estimates of the rest."""
    polygons = crowd_polygons(crowd, pixels.shape[:2], parameters.target)
    weights = channel_weights(pixels, polygons, parameters)
    return measure_scales(to_gray(pixels, weights), polygons, parameters)


def measure_scales(gray: Array, polygons: Polygons, parameters: Parameters) -> Scales:
    cell = parameters.cell_width or _cell_width(polygons)
    membrane = parameters.membrane_width
    if membrane is None:
        measurable = parameters.target == "cells" and len(polygons) > 0
        membrane = _membrane_width(gray, polygons, cell) if measurable else _USUAL_MEMBRANE_WIDTH
    reach = 0.6 if parameters.target == "cells" else 3
    return Scales(membrane, cell, parameters.shading_scale or round(reach * cell, 1))


def channel_weights(pixels: Array, polygons: Polygons, parameters: Parameters) -> Array:
    """The chosen channel, or the mix that best tells membranes or objects from the rest."""
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if parameters.channel is not None:
        if parameters.channel >= channels:
            raise InputError(
                f"There is no channel {parameters.channel}: the image has {channels}, "
                "counted from 0."
            )
        return np.eye(channels)[parameters.channel]
    evenly = np.full(channels, 1 / channels)
    if channels == 1 or not len(polygons):
        return evenly
    on, inward = probes(polygons)
    depth = _cell_width(polygons) / 4
    inner, outer = (0, depth) if parameters.target == "cells" else (depth, -depth)
    marked, rest = (
        np.nan_to_num(nearest(pixels, on + inward * shift), posinf=0, neginf=0)
        for shift in (inner, outer)
    )
    # Fisher's discriminant; the ridge copes with channels that are empty or alike.
    contrast = marked - rest
    spread = np.cov(contrast.T)
    spread += np.diag(0.05 * np.diag(spread) + 1e-9 * np.trace(spread) + 1e-30)
    weights = np.linalg.solve(spread, contrast.mean(axis=0))
    return weights / weights[np.argmax(abs(weights))] if weights.any() else evenly


def to_gray(pixels: Array, weights: Array) -> Array:
    """One float32 channel, in which NaN and infinite pixels have become the median."""
    planes = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    gray = np.zeros(pixels.shape[:2], np.float32)
    for plane, weight in zip(planes, weights, strict=True):
        if weight:
            gray += np.multiply(plane, weight, dtype=np.float32)
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(gray)).all():
        gray[~finite] = np.median(gray[finite]) if finite.any() else 0
    return gray


def _cell_width(polygons: Polygons) -> float:
    """Four times area over perimeter: a disc's diameter, and near a long cell's short side."""
    seen = polygons.area > 0
    if not seen.any():
        return _USUAL_CELL_WIDTH
    return max(2.0, round(float(np.median(4 * polygons.area[seen] / polygons.perimeter[seen])), 1))


def _membrane_width(gray: Array, polygons: Polygons, cell_width: float) -> float:
    """The width at half height of the mean profile across the outlines.

    Workers miss the membrane by a pixel or two, which would widen the mean. So each profile is
    first centred on its peak, found in a second profile beside it so that noise cannot sharpen it.
    """
    on, inward = probes(polygons)
    step, half = max(0.25, cell_width / 160), max(4.0, cell_width * 0.4)
    reach = round(half / step)
    across = on[:, None] + inward[:, None] * (np.arange(-2 * reach, 2 * reach + 1) * step)[:, None]
    aside = inward[:, None, ::-1] * [-1, 1] * max(1.5, cell_width / 30)
    profiles = nearest(gray, across)
    guides = nearest(gray, across + aside) + nearest(gray, across - aside)
    mean = profiles.mean(axis=0)
    flanks = (mean[reach] + mean[3 * reach]) / 2
    polarity = np.sign(mean[2 * reach - reach // 4 : 2 * reach + reach // 4 + 1].mean() - flanks)
    width = _half_height_width(polarity * mean[reach : 3 * reach + 1]) * step
    # A thinner band than this would be lost in the workers' scatter.
    thinnest = float(np.clip(round(cell_width / 5), 2, _USUAL_MEMBRANE_WIDTH))
    if not width:
        return thinnest
    offsets = np.arange(-2 * reach, 2 * reach + 1) * step
    near = np.flatnonzero(abs(offsets) <= min(0.6 * width, half))
    smoothing = np.exp(-0.5 * ((offsets[:, None] - offsets[near]) / (width / 4)) ** 2)
    peaks = near[np.argmax(polarity * guides @ (smoothing / smoothing.sum(axis=0)), axis=1)]
    centred = np.take_along_axis(profiles, peaks[:, None] + np.arange(-reach, reach + 1), axis=1)
    width = _half_height_width(polarity * centred.mean(axis=0)) * step or width
    return float(max(thinnest, min(round(width), round(cell_width / 4), 64)))


def _half_height_width(profile: Array) -> float:
    """In samples, or 0 if there is no peak near the middle."""
    middle = len(profile) // 2
    floor = (profile[:middle].min() + profile[middle:].min()) / 2
    peak = profile[middle // 2 : -(middle // 2)].max()
    return float(np.count_nonzero(profile > (peak + floor) / 2)) if peak > floor else 0.0
