"""Overlapping tiles, and how much of each the outlines leave uncovered."""

from collections.abc import Iterable, Sequence
from math import ceil

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage as ndi

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.crowd import Outline
from napari_iastaple.crowdsourcing.ledger import Box, Ledger


def lay_tiles(ledger: Ledger) -> list[Box]:
    """Equal tiles, spread evenly over the image, that overlap by at least the set amount."""
    rules = ledger.rules
    height, width = (min(side, rules.tile_size) for side in ledger.shape)

    def starts(side: int, size: int) -> list[int]:
        count = 1 + ceil((side - size) / (rules.tile_size - rules.overlap))
        return np.linspace(0, side - size, count).round().astype(int).tolist()

    rows, columns = starts(ledger.shape[0], height), starts(ledger.shape[1], width)
    return [(x, y, width, height) for y in rows for x in columns]


def wanted_area(ledger: Ledger) -> Mask:
    """The tissue, less a rim of the image: cells that its edge cuts are never outlined."""
    rim = min(round(ledger.rules.cell_width), min(ledger.shape) // 4)
    wanted = np.pad(np.ones(np.subtract(ledger.shape, 2 * rim), bool), rim)
    return wanted if ledger.tissue is None else wanted & ledger.tissue


def covered_area(ledger: Ledger, outlines: Iterable[Outline]) -> Mask:
    """What the outlines enclose, dilated by the membrane width."""
    canvas = Image.new("1", ledger.shape[::-1])
    pen = ImageDraw.Draw(canvas)
    for outline in outlines:
        pen.polygon(outline.points.ravel().tolist(), fill=1)
    enclosed = np.asarray(canvas)
    if not enclosed.any():
        return enclosed
    return ndi.distance_transform_edt(~enclosed) <= ledger.rules.membrane_width


def count_in(mask: Mask, boxes: Sequence[Box]) -> Array:
    return np.array([np.count_nonzero(mask[y : y + h, x : x + w]) for x, y, w, h in boxes])
