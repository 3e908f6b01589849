"""Samples the image along and across the outlines."""

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.votes.polygons import Polygons

_PROFILES = 2000


def probes(polygons: Polygons) -> tuple[Array, Array]:
    """Points spread evenly along the outlines, and the inward normal at each."""
    points = polygons.points
    following = points[polygons.successor]
    travelled = np.cumsum(np.hypot(*(following - points).T))
    stops = (np.arange(_PROFILES) + 0.5) * travelled[-1] / _PROFILES
    edge = np.searchsorted(travelled, stops)
    # Traced masks have one-pixel steps, whose direction says little; look a few vertices on.
    ahead = polygons.successor[edge]
    for _ in range(5):
        short = np.hypot(*(points[ahead] - points[edge]).T) < 3
        ahead = np.where(short, polygons.successor[ahead], ahead)
    tangent = points[ahead] - points[edge]
    tangent /= np.maximum(np.hypot(*tangent.T), 1e-9)[:, None]
    inward = tangent[:, ::-1] * [-1, 1] * np.where(polygons.winding()[edge, None] < 0, -1, 1)
    return (points[edge] + points[ahead]) / 2, inward


def nearest(image: Array, at: Array) -> Array:
    rows = np.clip(at[..., 1], 0, image.shape[0] - 1).astype(np.intp)
    columns = np.clip(at[..., 0], 0, image.shape[1] - 1).astype(np.intp)
    return image[rows, columns].astype(np.float64)


def outline_separate_objects(gray: Array, polygons: Polygons, cell_width: float) -> bool:
    """Whether the outlines plainly enclose things on a background, and not packed cells.

    Such outlines follow a step in brightness, not a ridge, and have few neighbours.
    """
    on, inward = probes(polygons)
    # Far enough out to pass the membrane, even for outlines that keep well inside their cells.
    depths = np.linspace(-1.2, 0.4, 33)[:, None, None] * cell_width
    profiles = nearest(gray, on + inward * depths)
    step, mean = profiles[-1] - profiles[0], profiles.mean(axis=1)
    ridge = np.ptp(mean) - abs(step.mean())
    if abs(step.mean()) <= max(3 * ridge, step.std() / 4):
        return False
    return bool(np.mean(nearest(polygons.painted(), on - inward * cell_width / 2) > 0) < 0.6)


def common_inset(gray: Array, polygons: Polygons, cell_width: float) -> float:
    """How far inside the middle of the membranes the outlines run on average; 0 if none show."""
    on, inward = probes(polygons)
    depths = np.linspace(-0.35, 0.35, 29) * cell_width
    profiles = nearest(gray, on + inward * depths[:, None, None])
    ridges = profiles - np.linspace(profiles[0], profiles[-1], len(depths))
    ridge = ridges.mean(axis=1) * np.sign(ridges.sum())
    # Probes closer than a few pixels see the same noise.
    luck = ridges.std() / np.sqrt(np.clip(polygons.perimeter.sum() / 4, 1, _PROFILES))
    if ridge.max() <= 4 * luck:
        return 0.0
    crest = (ridge - ridge.max() / 2).clip(min=0)
    return float(-(crest @ depths) / crest.sum())
