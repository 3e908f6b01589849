"""Finds a shift that all outlines share, as when an image was cropped after it was outlined.

Outlines that lie in the right place all cross the same thing, so the mean of the gray profiles
across them is steep. That holds for bright walls, dark walls and the edges of objects, and for
workers who draw a little inside them. In a wrong place the profiles cancel out.
"""

from collections.abc import Callable

import numpy as np

from napari_iastaple.fusion.prepare.scales import (
    channel_weights,
    probes,
    profiles_across,
    to_gray,
    usual_cell_width,
)
from napari_iastaple.geometry.filters import shrink
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.runtime.parallel import each, kernel

_COARSE_CELL = 11
"""The search runs on an image in which a cell is about this many pixels wide."""
_REACH = 3
"""In cell widths."""
_DEPTHS = np.arange(-4, 5)
"""Where a profile is sampled, in coarse pixels from the outline."""
_FEWEST_PLACES = 12
_LEAST_GAIN = 1.15
_LEAST_STANDARD_ERRORS = 4.0


def find_shift(pixels: Array, outlines: Outlines, parameters: Parameters) -> Array | None:
    """The whole pixels (x, y) by which to move all outlines; None unless that is beyond doubt."""
    if np.count_nonzero(outlines.area) < 3 or _holds_whole_mask(outlines):
        return None
    gray = to_gray(pixels, channel_weights(pixels, outlines, parameters))
    cell_width = usual_cell_width(outlines)
    on, inward = probes(outlines)
    # An outline that follows the image's border follows nothing in the image.
    seen = ((on > 1) & (on < np.array(gray.shape[::-1]) - 1)).all(axis=1)
    on, inward = on[seen], inward[seen]
    # Everyone who outlines a cell sees the same pixels, so places are the units of evidence.
    squares = (on // cell_width).astype(np.int64)
    _, place = np.unique(squares @ (1, 2**32), return_inverse=True)
    if place.max(initial=0) + 1 < _FEWEST_PLACES:
        return None
    # The nearest whole factor by ratio, and not by difference.
    step = max(1, round(np.hypot(cell_width / _COARSE_CELL, 0.5)))
    across = on[:, None] + inward[:, None] * (_DEPTHS * step)[:, None]
    reach = min(round(_REACH * cell_width), min(gray.shape) // 2) // step + 1
    rough = _search(shrink(gray, step), across / step, squares.sum(axis=1) % 2 == 0, reach)
    if rough is None:
        return None

    def profiles(shift: Array) -> Array:
        return profiles_across(gray, on + shift, inward, _DEPTHS * step)

    shift = _refined(profiles, rough * step, step)
    # Hands are no steadier than this, and it takes several workers for their habits to cancel.
    least = max(1.5, cell_width / 16) * (1 if len(outlines.workers) > 2 else 2)
    if np.hypot(*shift) < least:
        return None
    return shift if _fits_better(profiles, place, shift) else None


def _holds_whole_mask(outlines: Outlines) -> bool:
    """A mask of the image's size, even a blank one, shows that the image was not cropped."""
    boxes = outlines.task_box
    whole = (boxes[:, :2] <= 0).all(axis=1) & (boxes[:, 2:] >= outlines.shape).all(axis=1)
    return bool(np.delete(whole, outlines.task[outlines.drawn]).any())


def describe_shift(shift: Array) -> str:
    """What the user should know about a shift that was undone."""
    words = (("left", "right"), ("up", "down"))
    moves = [f"{abs(by)} px {way[int(by > 0)]}" for by, way in zip(shift, words, strict=True) if by]
    return (
        f"All outlines were moved {' and '.join(moves)}, where they fit the image. Was it cropped "
        "or padded after it was outlined?"
    )


def _search(small: Array, across: Array, half: Array, reach: int) -> Array | None:
    """The nearest of the best shifts, if each half of the places finds it by itself."""
    margin = reach + len(_DEPTHS)
    padded = np.pad(small, margin, mode="edge")
    corners = np.floor(across).astype(np.int64) + margin - reach
    sums = each(lambda part: _window_sums(padded, corners[part], 2 * reach + 1), (half, ~half))
    profiles = sums[0] + sums[1]
    fit = _steepness(profiles)
    rows, columns = np.nonzero(_peaks(fit))
    shifts, height = np.c_[columns, rows] - reach, fit[rows, columns]
    distance = np.hypot(*shifts.T)
    # In a regular tissue, a shift by one cell fits as well.
    best = np.argmin(np.where(height >= 0.8 * height.max(), distance, np.inf))
    if abs(shifts[best]).max() == reach or fit.max() <= 2.5 * np.median(fit):
        return None
    # A like peak at no shift means that some of the outlines are in place.
    slopes = np.diff(profiles[:, rows, columns], axis=0)
    likeness = slopes[:, best] @ slopes[:, distance <= 1] / (slopes[:, best] @ slopes[:, best])
    if distance[best] > 2 and (likeness > 0.5).any():
        return None
    agreed = all(own[rows[best], columns[best]] > 0.8 * own.max() for own in map(_steepness, sums))
    return shifts[best] if agreed else None


def _refined(profiles: Callable[[Array], Array], rough: Array, step: int) -> Array:
    """Climb from a rough shift to the best whole pixel."""
    moves = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
    shift = rough
    while step > 1:
        step = (step + 1) // 2
        for _ in range(2):
            tried = shift + moves * step
            fits = [_steepness(profiles(move).sum(axis=0)) for move in tried]
            shift = tried[np.argmax(fits)]
    return shift


def _fits_better(profiles: Callable[[Array], Array], place: Array, shift: Array) -> bool:
    """Whether the shift gains much, and in too many places for luck."""
    fits = []
    for move in (0 * shift, shift):
        slopes = np.diff(profiles(move), axis=1)
        mean = slopes.mean(axis=0)
        fits.append(np.bincount(place, slopes @ mean) / (np.linalg.norm(mean) or 1))
    before, after = fits
    gain = (after - before) / np.sqrt(np.bincount(place))
    sure = gain.mean() * np.sqrt(len(gain)) > _LEAST_STANDARD_ERRORS * gain.std(ddof=1)
    return bool(sure and after.sum() > _LEAST_GAIN * before.sum())


def _steepness(profiles: Array) -> Array:
    """Of profiles that run along the first axis."""
    return np.linalg.norm(np.diff(profiles, axis=0), axis=0)


def _peaks(values: Array) -> Array:
    around = np.lib.stride_tricks.sliding_window_view(np.pad(values, 1), (3, 3))
    return values >= around.max(axis=(2, 3))


@kernel
def _window_sums(image: Array, corners: Array, size: int) -> Array:
    """For each depth, the sum of the square windows that begin at `corners[:, depth]`."""
    sums = np.zeros((corners.shape[1], size, size), np.float32)
    for depth in range(corners.shape[1]):
        for window in range(len(corners)):
            left, top = corners[window, depth, 0], corners[window, depth, 1]
            for row in range(size):
                line, total = image[top + row, left:], sums[depth, row]
                for column in range(size):
                    total[column] += line[column]
    return sums
