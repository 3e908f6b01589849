"""Smoothing, and moving images between a fine grid and one a whole number of times coarser."""

import numpy as np
from scipy import ndimage

from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.runtime.parallel import in_pieces, kernel

_STRIP_PIXELS = 2**17


def shrink(image: Array, step: int) -> Array:
    """float32 block means; blocks at the far edges may be smaller."""
    image = np.ascontiguousarray(image, np.float32)
    if step == 1:
        return image
    down, across = (np.arange(0, size, step) for size in image.shape)
    rows = np.array([image[top : top + step].mean(axis=0) for top in down])
    return np.add.reduceat(rows, across, axis=1) / np.diff(across, append=image.shape[1]).astype(
        np.float32
    )


def enlarge(small: Array, step: int, shape: Shape) -> Array:
    """float32 linear interpolation between the centres of the blocks."""
    small = np.ascontiguousarray(small, np.float32)
    if step == 1:
        return small
    image = np.empty(shape, np.float32)
    place = ((np.arange(shape[1]) + 0.5) / step - 0.5).clip(0, small.shape[1] - 1)
    left = place.astype(np.uint32)
    right, lean = np.minimum(left + 1, small.shape[1] - 1), (place - left).astype(np.float32)
    in_pieces(_enlarge, shape[0], small, step, left, right, lean, image)
    return image


def sample(image: Array, step: int) -> Array:
    """The middle pixel of each block, for values that must not be averaged."""
    if step == 1:
        return image
    rows, columns = (np.arange(step // 2, size + step // 2, step) for size in image.shape)
    return image.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def repeat(small: Array, step: int, shape: Shape) -> Array:
    """Each value over its whole block; the inverse of `sample`."""
    return small.repeat(step, axis=0)[: shape[0]].repeat(step, axis=1)[:, : shape[1]]


@kernel
def _enlarge(
    top: int,
    bottom: int,
    small: Array,
    step: int,
    left: Array,
    right: Array,
    lean: Array,
    image: Array,
) -> None:
    columns = image.shape[1]
    upper, lower, loaded = np.empty(columns, np.float32), np.empty(columns, np.float32), -1
    for row in range(top, bottom):
        height = min(max((row + 0.5) / step - 0.5, 0.0), len(small) - 1.0)
        if int(height) != loaded:
            loaded = int(height)
            for wide, narrow in (
                (upper, small[loaded]),
                (lower, small[min(loaded + 1, len(small) - 1)]),
            ):
                for column in range(columns):
                    start = narrow[left[column]]
                    wide[column] = start + (narrow[right[column]] - start) * lean[column]
        line, share = image[row], np.float32(height - loaded)
        for column in range(columns):
            line[column] = upper[column] + (lower[column] - upper[column]) * share


def blur(image: Array, sigma: float, out: Array | None = None) -> Array:
    """A float32 Gaussian filter with mirrored edges."""
    image = np.asarray(image, np.float32)
    blurred = np.empty(image.shape, np.float32) if out is None else out

    def strip(start: int, stop: int, source: Array, axis: int) -> None:
        part = np.s_[start:stop] if axis else np.s_[:, start:stop]
        ndimage.gaussian_filter1d(source[part], sigma, axis, output=blurred[part], truncate=3)

    # SciPy releases the GIL, and narrow strips stay in the processor's cache.
    in_pieces(strip, image.shape[1], image, 0, size=max(_STRIP_PIXELS // len(image), 16))
    in_pieces(strip, len(image), blurred, 1, size=max(_STRIP_PIXELS // image.shape[1], 16))
    return blurred


def blurred_rows(image: Array, sigma: float, rows: slice) -> Array:
    """`blur(image, sigma)[rows]`, without the memory for the rest."""
    reach = int(3 * sigma) + 1
    top = max(rows.start - reach, 0)
    return blur(image[top : rows.stop + reach], sigma)[rows.start - top : rows.stop - top]


def local_mean(image: Array, sigma: float) -> Array:
    """A wide blur, worked out on a coarser grid."""
    step = max(1, int(sigma / 2))
    return enlarge(blur(shrink(image, step), sigma / step), step, image.shape)
