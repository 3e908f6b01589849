"""Contrast that suits the place under review, and the user's own again afterwards."""

from collections.abc import Iterable

import numpy as np
from napari.layers import Image

from napari_iastaple.model.arrays import Array, Shape, Window

_SAMPLE_SIDE = 256


def local_limits(values: Array) -> tuple[float, float] | None:
    """Limits that use the whole gray scale; None for a place that is all alike."""
    finite = values[np.isfinite(values)].astype(float)
    low, high = np.percentile(finite, (1, 99)) if finite.size else (0, 0)
    return (float(low), float(high)) if high > low else None


class LocalContrast:
    """A layer whose contrast the user sets meanwhile keeps it."""

    def __init__(self) -> None:
        self._layers: dict[Image, tuple[list[float], list[float]]] = {}
        """Each layer's limits before, and those given here."""
        self._smoothed: set[Image] = set()

    def fit(
        self, layers: Iterable[Image], window: Window, shape: Shape, pixels: Array | None
    ) -> None:
        """`pixels` is the image, of this `shape`, for layers that hold more, such as a movie."""
        step = max(side.stop - side.start for side in window) // _SAMPLE_SIDE + 1
        sample = tuple(slice(side.start, side.stop, step) for side in window)
        for layer in layers:
            now = list(layer.contrast_limits)
            before, given = self._layers.get(layer, (now, now))
            if not layer.multiscale and layer.data.shape[: layer.ndim] == shape:
                values = np.asarray(layer.data[sample])
            elif pixels is not None and pixels.shape == shape:
                values = pixels[sample]
            else:
                continue
            if layer not in self._smoothed and layer.interpolation2d == "nearest":
                layer.interpolation2d = "linear"  # Large square pixels hide a faint wall.
                self._smoothed.add(layer)
            if now == given and (limits := local_limits(values)):
                layer.contrast_limits = limits
                self._layers[layer] = before, list(layer.contrast_limits)

    def restore(self) -> None:
        while self._smoothed:
            if (layer := self._smoothed.pop()).interpolation2d == "linear":
                layer.interpolation2d = "nearest"
        while self._layers:
            layer, (before, given) = self._layers.popitem()
            if list(layer.contrast_limits) == given:
                layer.contrast_limits = before
