"""What an image shows where there are no cells, and how far objects stand out from that."""

from dataclasses import dataclass

import numpy as np
import scipy

from napari_iastaple.geometry.filters import blur, local_mean
from napari_iastaple.model.arrays import Array, Shape, Window

_TILE = 64
_GRAINS = 0.1, 0.5, 0.8, 1.2, 2.0, 3.0, 5.0, 16.0
"""The blur of the noise in pixels, from a camera's own noise to uneven light."""
_STRENGTHS = 0.0, 0.15, 0.4, 0.8, 1.2
SIGNIFICANT = 6.0
"""In standard deviations. Noise does not rise this high over a patch of an object's size."""
_LEAST_NOISE = 1e-4
"""As a share of the image's range, for an image that has none."""
_FAINTEST = 0.1
"""A rise of less than this share of the shading's range may be a part of the shading."""


def blank_images(seed: int) -> Array:
    """Tiles of noise of many grains, side by side, with standard deviations from 0 to over 1."""
    random = np.random.default_rng(seed)
    rows = []
    for grain in _GRAINS:
        noise = blur(random.standard_normal((_TILE, _TILE * len(_STRENGTHS))), grain)
        noise = (noise - noise.mean()) / noise.std()
        # Where there is little light, counts are skewed and come in whole steps.
        for kind in (noise, np.rint(noise), random.choice([-1, 1]) * np.exp(noise / 2)):
            rows.append((kind - kind.mean()) / kind.std() * np.repeat(_STRENGTHS, _TILE))
    return np.concatenate(rows, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Relief:
    """An image as heights above its background, which do not depend on how many objects it has."""

    height: Array
    noise: float
    """The background's standard deviation, after light smoothing."""
    contrast: float
    """How high the objects are that stand out from the noise; 0 if none does."""
    shading: float
    """The range of whatever is too wide for an object."""

    @classmethod
    def of(cls, gray: Array, width: float, shading_scale: float) -> "Relief":
        """For objects of some width that are brighter than their background."""
        gray = gray - gray.min()
        gray /= gray.max() or 1
        sigma = max(1.0, width / 16)
        smooth = blur(gray, sigma)
        side = round(shading_scale) | 1
        floor = _opened(smooth, side)
        light, shading = local_mean(floor, shading_scale), float(np.ptp(floor))
        smooth -= light
        floor = _opened(smooth, side)
        # One blur leaves much of a curved shading behind.
        light += local_mean(floor, shading_scale / 2)
        peaks = smooth - floor
        # Objects may fill most of the image, so only its lowest values are taken for background.
        low, high = np.quantile(peaks, scipy.special.ndtr([-2, -1]))
        # In a small image the floor follows the noise, which then shows only from pixel to pixel.
        jitter = np.median(abs(gray - blur(gray, 1.0))) / scipy.special.ndtri(0.75)
        noise = float(max(high - low, jitter / (2 * np.sqrt(np.pi) * sigma), _LEAST_NOISE))
        level = np.float32(high + noise)
        peaks -= level
        standing = peaks > max(SIGNIFICANT * noise, _FAINTEST * shading)
        # An object stands out from its near surroundings too, unlike a hill of uneven light.
        standing &= smooth - local_mean(smooth, width / 2) > peaks / 3 + noise
        contrast = np.quantile(peaks[standing], 0.75) if standing.sum() > width**2 / 8 else 0
        return cls(gray - light - level, noise, float(contrast), shading)

    @property
    def least_rise(self) -> float:
        """What rises less may be noise or shading."""
        return max(SIGNIFICANT * self.noise, _FAINTEST * self.shading)

    def unit(self, clarity: float) -> float:
        """The height of an object. `clarity` is its ratio to the noise in the image that taught."""
        return self.contrast or max(clarity * self.noise, self.shading)


def _opened(image: Array, side: int) -> Array:
    """Without the peaks that are narrower than `side`. A slope up to an edge is no peak."""
    padded = np.pad(image, side, "edge")
    return scipy.ndimage.grey_opening(padded, side)[side:-side, side:-side]


def mirrored(inner: Array, window: Window, shape: Shape) -> Array:
    """An image of some shape, which holds `inner` in a window and its mirror image round that."""
    margins = [(part.start, size - part.stop) for part, size in zip(window, shape, strict=True)]
    return np.pad(inner, margins, "symmetric")


def unframed(gray: Array) -> Window:
    """The image without the rows and columns of one value that padding leaves at its edges."""
    window = []
    for lines in (gray, gray.T):
        varied = np.flatnonzero(lines.min(axis=1) < lines.max(axis=1))
        window.append(slice(varied[0], varied[-1] + 1) if len(varied) else slice(None))
    inner = gray[tuple(window)]
    # Clean background is even too, but it goes on between the cells.
    for axis, (lines, own) in enumerate(((gray, inner), (gray.T, inner.T))):
        start, stop, _ = window[axis].indices(len(lines))
        first, last = (np.mean(own[end] == lines[end, 0]) < 0.5 for end in (0, -1))
        window[axis] = slice(start if first else 0, stop if last else len(lines))
    return tuple(window)
