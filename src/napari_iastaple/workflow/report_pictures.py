"""The report's pictures, as data that a page can hold."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_iastaple.cells.mesh import draw_membranes
from napari_iastaple.formats.data_url import data_url
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Task

LONGEST_SIDE = 2048
_SHORTEST_OVERVIEW = 900
_WALL_COLOUR = (240, 228, 66)


@dataclass(frozen=True)
class Snapshot:
    """A square of the image, with one task's outlines in that square's coordinates."""

    picture: str
    width: int
    height: int
    rings: list[str]
    """The `points` of SVG polygons."""


def displayable(pixels: Array) -> Array:
    """Any image as uint8 gray or RGB, with its darkest and brightest half per cent clipped."""
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    if values.ndim == 3 and values.shape[2] != 3:
        values = values.mean(axis=2)
    low, high = np.quantile(values, [0.005, 0.995])
    return (255 * np.clip((values - low) / ((high - low) or 1), 0, 1)).astype(np.uint8)


def overview(shown: Array, cells: Labels) -> str:
    """The image with the walls of its cells drawn in."""
    longest = max(cells.shape)
    scale = min(max(1, _SHORTEST_OVERVIEW // longest + 1), LONGEST_SIDE / longest)
    size = max(1, round(cells.shape[1] * scale)), max(1, round(cells.shape[0] * scale))
    picture = Image.fromarray(shown).resize(size, Image.Resampling.BILINEAR).convert("RGB")
    walls = Image.fromarray(draw_membranes(cells, 1) * np.uint8(210))
    picture.paste(_WALL_COLOUR, mask=walls.resize(size, Image.Resampling.BILINEAR))
    return data_url(picture, subsampling=0)


def snapshot(shown: Array, task: Task) -> Snapshot:
    rings = [ring for outline in task.outlines for ring in (outline.points, *outline.holes)]
    size = np.array(shown.shape[1::-1])
    points = np.concatenate(rings).clip(0, size)
    side = np.minimum(np.ceil(1.1 * np.ptp(points, axis=0).max() + 8), size).astype(int)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    left, top = corner = np.clip(centre - side / 2, 0, size - side).astype(int)
    picture = Image.fromarray(shown[top : top + side[1], left : left + side[0]])
    picture.thumbnail((LONGEST_SIDE // 3,) * 2)
    texts = [" ".join(f"{x:.1f},{y:.1f}" for x, y in ring - corner) for ring in rings]
    return Snapshot(data_url(picture, subsampling=0), int(side[0]), int(side[1]), texts)
