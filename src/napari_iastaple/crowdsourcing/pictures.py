"""The pictures that workers draw on, and the estimate of the cells' size that scales them."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from imagecodecs import PNG, png_encode
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw
from scipy import ndimage as ndi
from skimage.filters import threshold_otsu
from skimage.morphology import local_minima, reconstruction
from skimage.segmentation import watershed
from skimage.transform import rescale

from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.crowdsourcing.rules import Rules
from napari_iastaple.errors import InputError
from napari_iastaple.fusion.prepare.scales import to_gray
from napari_iastaple.model.arrays import Array
from napari_iastaple.runtime.parallel import each

EARLIER_COLOUR = "#56b4e9"
MARK_COLOUR = "#e69f00"

# In cell widths. It calms the noise of a finely sampled image, and is too slight to blur a wall.
_SMOOTHING = 1 / 60
_TOO_MANY_BYTES = 1_000_000
"""Zooniverse sets aside files of 1000 KB or more."""


def stretch_tile(gray: Array, request: Request, rules: Rules) -> Array:
    """The tile as uint8, with its shading taken out and its own range of grays spread in full."""
    x, y, width, height = request.box
    tile = gray[y : y + height, x : x + width].astype(np.float32)
    tile = ndi.gaussian_filter(tile, rules.cell_width * _SMOOTHING)
    # The median of a coarse copy follows the shading, and leaves no halo around bright membranes.
    step = max(1, round(rules.cell_width / 8))
    windows = sliding_window_view(np.pad(tile[::step, ::step], 8, "symmetric"), (17, 17))
    coarse = ndi.gaussian_filter([np.median(row, axis=(1, 2)) for row in windows[::2, ::2]], 2)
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
    draw_rings(picture, ((cell.points - corner) * zoom for cell in request.shown), EARLIER_COLOUR)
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


def as_png(picture: Image.Image) -> bytes:
    """A file that Zooniverse takes. If need be it has fewer colours, and then less detail.

    Its width and height never change, since answers are placed by them.
    """
    # A noisy picture has no repeats, so searching for them only takes five times as long.
    options = {"filter": PNG.FILTER.PAETH, "strategy": PNG.STRATEGY.HUFFMAN_ONLY}
    data, block = bytes(png_encode(np.asarray(picture), level=1, **options)), 1
    while len(data) >= _TOO_MANY_BYTES:
        coarse, file = picture.reduce(block), io.BytesIO()
        if coarse.mode == "RGB":
            # This method keeps rare colours, such as that of the marks.
            coarse = coarse.quantize(method=Image.Quantize.MAXCOVERAGE)
        coarse.resize(picture.size, Image.Resampling.NEAREST).save(file, "PNG")
        data, block = file.getvalue(), block + 1
    return data


def gray_image(pixels: Array, channel: int | None) -> Array:
    """The chosen channel, or the mean of all."""
    count = np.atleast_3d(pixels).shape[2]
    if channel is not None and not 0 <= channel < count:
        raise InputError(f"There is no channel {channel}: the image has {count}, counted from 0.")
    return to_gray(pixels, np.full(count, 1 / count) if channel is None else np.eye(count)[channel])


_WIDTHS = 8 * 2 ** (np.arange(11) / 2)
_WORKING_WIDTH = 16
_WINDOW_IN_CELLS = 24
_BASIN_DEPTH = 0.75


@dataclass(frozen=True)
class CellEstimate:
    """What an image alone tells about its cells."""

    cell_width: float
    dark: bool
    """The membranes are darker than the cells."""


def estimate_cells(gray: Array) -> CellEstimate:
    """Measure the image's basins at many scales, and believe the one where their size holds still.

    Finer scales see basins in the noise, and coarser ones run cells together.
    """
    # The widest take longest, so they start first.
    widths = _WIDTHS[min(gray.shape) / 2 >= _WIDTHS].tolist()[::-1]
    found = each(partial(_measure_basins, gray), widths)[::-1]
    if len(found) < 2:
        return CellEstimate(max(2.0, min(gray.shape) / 4), dark=False)
    steadiest = int(np.argmin(np.abs(np.diff(np.log([estimate.cell_width for estimate in found])))))
    return found[steadiest]


_SPECK = 0.05
"""A patch with less than this share of a typical one's area is not counted."""
_WIDEST_SPACING = 1024
"""Sparser objects would call for tiles that are too large to draw on."""


def estimate_objects(gray: Array) -> CellEstimate:
    """As `estimate_cells`, with the side of the square that holds one object on average.

    Objects are the patches on one side of a threshold. The other side hangs together more.
    """
    smooth = ndi.gaussian_filter(gray.astype(np.float32), 1.5)
    bright = smooth > threshold_otsu(smooth)
    sides = [np.bincount(ndi.label(side)[0].ravel())[1:] for side in (bright, ~bright)]
    sizes = min(filter(len, sides), key=np.max)
    # That of the patch under a typical pixel, so that specks have no say.
    typical = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
    spacing = np.sqrt(gray.size / np.count_nonzero(sizes > _SPECK * typical))
    return CellEstimate(float(np.clip(spacing, 2, _WIDEST_SPACING)), dark=sizes is sides[1])


def _measure_basins(gray: Array, width: float) -> CellEstimate:
    reach = round(_WINDOW_IN_CELLS * width / 2)
    middle = gray[tuple(slice(max(side // 2 - reach, 0), side // 2 + reach) for side in gray.shape)]
    factor = min(1, _WORKING_WIDTH / width)
    small, scale = rescale(middle.astype(np.float32), factor, anti_aliasing=True), width * factor
    ridges = ndi.gaussian_filter(small, scale / 14) - ndi.gaussian_filter(small, scale / 2)
    ridges /= np.sqrt(ndi.gaussian_filter(ridges**2, scale)) + 1e-30
    # Membranes are the rare extreme, so they give the skew its sign.
    dark = bool((ridges**2 * ridges).mean() < 0)
    ridges *= -1 if dark else 1
    floors = local_minima(reconstruction(ridges + _BASIN_DEPTH, ridges, "erosion"))
    basins = watershed(ridges, ndi.label(floors)[0])
    # The basin under a typical pixel: tiles must hold the large cells, however many are small.
    area = np.median(np.bincount(basins.ravel())[basins])
    return CellEstimate(round(float(np.sqrt(area) / factor), 1), dark)
