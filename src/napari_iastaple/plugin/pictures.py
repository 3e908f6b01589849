"""An image of any type and any number of channels, made fit to look at."""

import numpy as np

from napari_iastaple.arrays import Array

_SAMPLE_SIDE = 256
# Green and magenta come first, because red and green look alike to many people.
_CHANNEL_COLOURS = np.array([[0, 1, 0], [1, 0, 1], [0, 0.6, 1], [1, 0.6, 0]], np.float32)


def contrast_limits(picture: Array) -> tuple[float, float]:
    """Limits that a few hot pixels cannot spoil."""
    sample = picture[:: len(picture) // _SAMPLE_SIDE + 1, :: picture.shape[1] // _SAMPLE_SIDE + 1]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite.astype(float), (0.1, 99.9)) if finite.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def displayable(pixels: Array) -> Array:
    """Gray and 8-bit RGB images as they are; other channels stretched and blended into RGB."""
    if pixels.ndim == 2 or (pixels.shape[2] == 3 and pixels.dtype == np.uint8):
        return pixels
    blend = np.zeros((*pixels.shape[:2], 3), np.float32)
    colours = np.eye(3) if pixels.shape[2] == 3 else _CHANNEL_COLOURS
    for index, channel in enumerate(np.moveaxis(pixels, 2, 0)):
        low, high = contrast_limits(channel)
        stretched = np.nan_to_num(((channel.astype(np.float32) - low) / (high - low)).clip(0, 1))
        blend += stretched[..., None] * colours[index % len(colours)].astype(np.float32)
    return (255 * blend.clip(0, 1)).astype(np.uint8)
