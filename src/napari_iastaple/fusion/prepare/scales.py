"""Measures the sizes that the models need, from the outlines and the image under them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_iastaple.errors import InputError
from napari_iastaple.fusion.prepare.hot_pixels import mend_pixels
from napari_iastaple.geometry.outlines import Outlines, lengths_of, pack
from napari_iastaple.geometry.trace import as_polygons
from napari_iastaple.geometry.votes import crowd_outlines
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.runtime.parallel import in_pieces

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
    outlines = crowd_outlines(crowd, pixels.shape[:2], parameters.target)
    pixels, _ = mend_pixels(pixels)
    weights = channel_weights(pixels, outlines, parameters)
    return measure_scales(to_gray(pixels, weights), outlines, parameters)


def measure_scales(gray: Array, outlines: Outlines, parameters: Parameters) -> Scales:
    cell = parameters.cell_width or usual_cell_width(outlines)
    membrane = parameters.membrane_width
    if membrane is None:
        measurable = parameters.kind.packed and outlines.area.any()
        membrane = _membrane_width(gray, outlines, cell) if measurable else _USUAL_MEMBRANE_WIDTH
    reach = 0.6 if parameters.kind.packed else 3
    return Scales(membrane, cell, parameters.shading_scale or round(reach * cell, 1))


def channel_weights(pixels: Array, outlines: Outlines, parameters: Parameters) -> Array:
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
    if channels == 1 or not outlines.area.any():
        return evenly
    on, inward = probes(outlines)
    depth = usual_cell_width(outlines) / 4
    depths = (0, depth) if parameters.kind.packed else (depth, -depth)
    values = np.nan_to_num(profiles_across(pixels, on, inward, depths), posinf=0, neginf=0)
    # Fisher's discriminant; the ridge copes with channels that are empty or alike.
    contrast = values[:, 0] - values[:, 1]
    spread = np.cov(contrast.T)
    spread += np.diag(0.05 * np.diag(spread) + 1e-9 * np.trace(spread) + 1e-30)
    weights = np.linalg.solve(spread, contrast.mean(axis=0))
    return weights / weights[np.argmax(abs(weights))] if weights.any() else evenly


def to_gray(pixels: Array, weights: Array) -> Array:
    """One float32 channel, in which NaN and infinite pixels have become the median."""
    planes = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    gray = np.zeros(pixels.shape[:2], np.float32)

    def mix(top: int, bottom: int) -> None:
        for plane, weight in zip(planes, weights, strict=True):
            if weight:
                gray[top:bottom] += np.multiply(plane[top:bottom], weight, dtype=np.float32)

    in_pieces(mix, len(gray))
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(gray)).all():
        gray[~finite] = np.median(gray[finite]) if finite.any() else 0
    return gray


def usual_cell_width(outlines: Outlines) -> float:
    """Four times area over perimeter: a disc's diameter, and near a long cell's short side."""
    seen = outlines.area > 0
    if not seen.any():
        return _USUAL_CELL_WIDTH
    return max(2.0, round(float(np.median(4 * outlines.area[seen] / outlines.perimeter[seen])), 1))


def _membrane_width(gray: Array, outlines: Outlines, cell_width: float) -> float:
    """The width at half height of the mean profile across the outlines.

    Workers miss the membrane by a pixel or two, which would widen the mean. So each profile is
    first centred on its peak, found in a second profile beside it so that noise cannot sharpen it.
    """
    on, inward = probes(outlines)
    step, half = max(0.25, cell_width / 160), max(4.0, cell_width * 0.4)
    reach = round(half / step)
    offsets = np.arange(-2 * reach, 2 * reach + 1) * step
    aside = inward[:, ::-1] * [-1, 1] * max(1.5, cell_width / 30)
    profiles, guides, others = (
        profiles_across(gray, on + side * aside, inward, offsets) for side in (0, 1, -1)
    )
    guides += others
    mean = profiles.mean(axis=0)
    flanks = (mean[reach] + mean[3 * reach]) / 2
    polarity = np.sign(mean[2 * reach - reach // 4 : 2 * reach + reach // 4 + 1].mean() - flanks)
    width = _half_height_width(polarity * mean[reach : 3 * reach + 1]) * step
    # A thinner band than this would be lost in the workers' scatter.
    thinnest = float(np.clip(round(cell_width / 5), 2, _USUAL_MEMBRANE_WIDTH))
    if not width:
        return thinnest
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


_PROFILES = 2000
_TRACED = 200


def probes(outlines: Outlines) -> tuple[Array, Array]:
    """Points spread evenly along the outlines, and the inward normal at each."""
    if not outlines.drawn.all():
        outlines = _traced_sample(outlines)
    points = outlines.points
    travelled = np.cumsum(lengths_of(outlines.edges()))
    stops = (np.arange(_PROFILES) + 0.5) * travelled[-1] / _PROFILES
    edge = np.searchsorted(travelled, stops)
    # Traced masks have one-pixel steps, whose direction says little; look a few vertices on.
    ahead = outlines.successor[edge]
    for _ in range(5):
        short = np.hypot(*(points[ahead] - points[edge]).T) < 3
        ahead = np.where(short, outlines.successor[ahead], ahead)
    tangent = points[ahead] - points[edge]
    tangent /= np.maximum(np.hypot(*tangent.T), 1e-9)[:, None]
    inward = tangent[:, ::-1] * [-1, 1] * np.where(outlines.winding()[edge, None] < 0, -1, 1)
    return (points[edge] + points[ahead]) / 2, inward


def _traced_sample(outlines: Outlines) -> Outlines:
    """Some of the outlines as polygons, since a painted one has no direction along its edge."""
    (starts, spans), seen = outlines.spans, np.flatnonzero(outlines.area)
    chosen = seen[:: len(seen) // _TRACED + 1]
    traced = as_polygons(Outline(runs=spans[starts[each] : starts[each + 1]]) for each in chosen)
    return pack(Crowd((Task("", "", tuple(traced)),)), outlines.shape)


def profiles_across(image: Array, on: Array, inward: Array, depths: ArrayLike) -> Array:
    """The pixels at some depths along each probe: (probes, depths), and then any channels."""

    def indices(axis: int) -> Array:
        places = inward[:, axis, None] * np.asarray(depths, float) + on[:, axis, None]
        return places.clip(0, image.shape[1 - axis] - 1, out=places).astype(np.intp)

    return image[indices(1), indices(0)].astype(np.float64)


def common_inset(gray: Array, outlines: Outlines, cell_width: float) -> float:
    """How far inside the middle of the membranes the outlines run on average; 0 if none show."""
    if not outlines.drawn.any():
        return 0.0
    on, inward = probes(outlines)
    depths = np.linspace(-0.35, 0.35, 29) * cell_width
    profiles = profiles_across(gray, on, inward, depths).T
    ridges = profiles - np.linspace(profiles[0], profiles[-1], len(depths))
    ridge = ridges.mean(axis=1) * np.sign(ridges.sum())
    # Probes closer than a few pixels see the same noise.
    luck = ridges.std() / np.sqrt(np.clip(outlines.perimeter.sum() / 4, 1, _PROFILES))
    if ridge.max() <= 4 * luck:
        return 0.0
    crest = (ridge - ridge.max() / 2).clip(min=0)
    return float(-(crest @ depths) / crest.sum())
