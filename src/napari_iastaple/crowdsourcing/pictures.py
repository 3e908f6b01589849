"""The picture of a tile that a worker draws on."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage as ndi

from napari_iastaple.arrays import Array
from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.crowdsourcing.rules import Rules

EARLIER_COLOUR = "#56b4e9"
MARK_COLOUR = "#e69f00"

# In cell widths. It calms the noise of a finely sampled image, and is too slight to blur a wall.
_SMOOTHING = 1 / 60


def stretch_tile(gray: Array, request: Request, rules: Rules) -> Array:
    """The tile as uint8, with its shading taken out and its own range of grays spread in full."""
    x, y, width, height = request.box
    tile = gray[y : y + height, x : x + width].astype(np.float64)
    tile = ndi.gaussian_filter(tile, rules.cell_width * _SMOOTHING)
    # The median of a coarse copy follows the shading, and leaves no halo around bright membranes.
    step = max(1, round(rules.cell_width / 8))
    coarse = ndi.gaussian_filter(ndi.median_filter(tile[::step, ::step], 17), 4)
    shading = ndi.zoom(coarse, np.divide(tile.shape, coarse.shape), order=1, mode="nearest")
    flat = tile - shading
    low, high = np.percentile(flat, (0.5, 99.5))
    return (np.clip((flat - low) / (high - low or 1), 0, 1) ** 0.8 * 255).astype(np.uint8)


def draw_tile(gray: Array, request: Request, rules: Rules) -> Image.Image:
    """The enlarged tile with its earlier outlines and marks.

    These are part of the picture, so every platform shows them and none can send them back.
    """
    tile, zoom = request.tile, rules.zoom
    picture = Image.fromarray(stretch_tile(gray, request, rules))
    picture = picture.resize((tile.width * zoom, tile.height * zoom), Image.Resampling.BICUBIC)
    if not request.shown and not request.marks:
        return picture
    picture = picture.convert("RGB")
    corner = np.array([tile.x, tile.y])
    draw_rings(picture, ((each.points - corner) * zoom for each in request.shown), EARLIER_COLOUR)
    pen = ImageDraw.Draw(picture)
    for mark in request.marks:
        centre = tuple((mark - corner) * zoom)
        pen.circle(centre, max(4, picture.width / 130), MARK_COLOUR, "black", 1)
    return picture


def draw_rings(picture: Image.Image, rings: Iterable[Array], colour: str) -> None:
    """Thin lines around a faint tint, through which a wrongly outlined cell can still be seen."""
    pen = ImageDraw.Draw(picture, "RGBA")
    for ring in rings:
        corners = [tuple(point) for point in ring.tolist()]
        pen.polygon(corners, fill=f"{colour}28")
        pen.line([*corners, corners[0]], colour, 2, "curve")
