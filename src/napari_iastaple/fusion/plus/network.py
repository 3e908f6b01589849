"""A small network that reads the pixels round each pixel: two hidden layers, trained by AdamW.

It sees the nearest pixels one by one, and blurred samples further out. Each training patch is
turned or mirrored at random and its contrast is varied, so a few outlines go a long way.

The products of matrices are plain loops. BLAS would bring threads of its own, and would need every
patch of the image copied into a matrix.
"""

from functools import partial

import numpy as np

from napari_iastaple.fusion.logistic import sigmoid
from napari_iastaple.geometry.filters import blur
from napari_iastaple.model.arrays import Array
from napari_iastaple.runtime.memory import bands
from napari_iastaple.runtime.parallel import in_pieces, kernel, subroutine

_RINGS = ((0.0, 1, -1, 3), (1.2, 2, 2.9, 7), (2.4, 4, 7, 12))
"""For each copy of the image: its blur, and the spacing, inner and outer radius of its samples."""
_TAPS = np.array(
    [
        (plane, row, column)
        for plane, (_, spacing, inner, outer) in enumerate(_RINGS)
        for row in range(-12, 13, spacing)
        for column in range(-12, 13, spacing)
        if inner < np.hypot(row, column) <= outer or row == column == 0
    ]
)
_MARGIN = 12
_INPUTS = len(_TAPS) + 1
"""The last input is a constant, which gives the first layer its bias."""
_UNITS = 32
BATCH = 256
_RATE, _DECAY = 0.01, 0.05

WEIGHTS_SHAPE = (_INPUTS + _UNITS + 3, _UNITS)
"""Rows: the first layer, the second, its bias, the output layer, and its bias in column 0."""


_STRIP = 256
"""So many pixels of a row are predicted at once, which keeps them in the processor's cache."""


def untrained(seed: int) -> Array:
    weights = np.random.default_rng(seed).standard_normal(WEIGHTS_SHAPE, np.float32)
    weights[:_INPUTS] /= np.sqrt(_INPUTS)
    weights[_INPUTS:] /= np.sqrt(_UNITS)
    weights[[_INPUTS - 1, -3, -1]] = 0
    return weights


def inverted(weights: Array) -> Array:
    """The weights that read the negative of an image as these read the image."""
    return np.r_[-weights[: _INPUTS - 1], weights[_INPUTS - 1 :]]


class Context:
    """An image, made ready for the network to read."""

    def __init__(self, image: Array) -> None:
        self.shape = image.shape
        self._planes = np.empty((len(_RINGS), *np.add(image.shape, 2 * _MARGIN)), np.float32)
        self._planes[0] = np.pad(image, _MARGIN, mode="symmetric")
        padded, self._stride = self._planes[0], self._planes.shape[2]
        for copy, ring in zip(self._planes[1:], _RINGS[1:], strict=True):
            blur(padded, ring[0], out=copy)
        plane, down, right = _TAPS.T
        self._views = np.array(
            [
                plane * padded.size + (y * flip_y + _MARGIN) * self._stride + x * flip_x + _MARGIN
                for y, x in ((down, right), (right, down))
                for flip_y in (1, -1)
                for flip_x in (1, -1)
            ]
        )

    @property
    def image(self) -> Array:
        return self._planes[0, _MARGIN : _MARGIN + self.shape[0], _MARGIN : _MARGIN + self.shape[1]]

    @property
    def smoothed(self) -> Array:
        """The image, lightly blurred."""
        return self._planes[1, _MARGIN : _MARGIN + self.shape[0], _MARGIN : _MARGIN + self.shape[1]]

    def train(
        self,
        weights: Array,
        pixels: Array,
        targets: Array,
        steps: int,
        seed: int,
        vary: bool,
        rate: float = 1.0,
    ) -> Array:
        """Weights moved towards `targets`, the chance of label 1 at some flat pixel indices.

        The loss is the cross-entropy, and the rate of learning falls to zero from this share of
        the usual one.
        """
        random = np.random.default_rng(seed)
        rows, columns = np.divmod(pixels, self.shape[1])
        drawn = random.integers(len(pixels), size=(steps, BATCH))
        views = random.integers(len(self._views), size=drawn.shape, dtype=np.uint8)
        gains = np.exp(np.float32(0.3 * vary) * random.standard_normal(drawn.shape, np.float32))
        places, wanted = (rows * self._stride + columns)[drawn], targets.astype(np.float32)[drawn]
        weights = weights.copy()
        momentum, energy = np.zeros_like(weights), np.zeros_like(weights)
        patches = np.ones((_INPUTS, BATCH), np.float32)
        for step in range(steps):
            batch = places[step], views[step], gains[step]
            _gather(self._planes.reshape(-1), self._views, *batch, patches)
            now = rate * _RATE * min(1, (step + 1) / 30) * (1 - step / steps)
            _adamw(weights, _gradient(weights, patches, wanted[step]), momentum, energy, now, step)
        return weights

    def chance_at(self, weights: Array, pixels: Array) -> Array:
        """The chance of label 1 at some flat pixel indices."""
        some = bands((len(pixels), _INPUTS))
        return np.concatenate([self._chance_at(weights, pixels[each]) for each in some])

    def _chance_at(self, weights: Array, pixels: Array) -> Array:
        rows, columns = np.divmod(pixels, self.shape[1])
        patches = self._planes.reshape(-1)[self._views[0][:, None] + rows * self._stride + columns]
        inner, outer = np.empty((2, _UNITS, len(pixels)), np.float32)
        log_odds, taps = np.empty(len(pixels), np.float32), np.arange(0, patches.size, len(pixels))
        _forward(weights, patches.reshape(-1), taps, inner, outer, log_odds)
        return sigmoid(log_odds)

    def chance(self, weights: Array, view: int = 0) -> Array:
        out = np.empty(self.shape, np.float32)
        arguments = weights, self._planes.reshape(-1), self._views[view], self._stride, out
        in_pieces(_predict, len(out), *arguments, size=32)
        for rows in bands(self.shape):
            out[rows] = sigmoid(out[rows])
        return out


@kernel
def _predict(
    top: int, bottom: int, weights: Array, planes: Array, taps: Array, stride: int, out: Array
) -> None:
    for left in range(0, out.shape[1], _STRIP):
        width = min(_STRIP, out.shape[1] - left)
        inner, outer = np.empty((_UNITS, width), np.float32), np.empty((_UNITS, width), np.float32)
        for row in range(top, bottom):
            patches = planes[row * stride + left :]
            _forward(weights, patches, taps, inner, outer, out[row, left : left + width])


@kernel
def _gather(
    planes: Array, taps: Array, places: Array, views: Array, gains: Array, patches: Array
) -> None:
    # A few samples at a time, whose pixels stay in the cache from one tap to the next.
    for first in range(0, BATCH, 16):
        for tap in range(_INPUTS - 1):
            for sample in range(first, first + 16):
                pixel = np.uint64(places[sample] + taps[views[sample], tap])
                patches[tap, sample] = gains[sample] * planes[pixel]


def _gradient(weights: Array, patches: Array, wanted: Array) -> Array:
    """Backpropagation, for patches of (inputs, samples)."""
    inner, outer, by_inner = np.empty((3, _UNITS, BATCH), np.float32)
    log_odds, rows = np.empty(BATCH, np.float32), np.arange(0, patches.size, BATCH)
    _forward(weights, patches.reshape(-1), rows, inner, outer, log_odds)
    error = sigmoid(log_odds) - wanted
    by_outer = weights[-2, :, None] * error * (outer > 0)
    no_bias = np.zeros(_UNITS, np.float32)
    _product(weights[_INPUTS:-3].T.copy(), by_outer.reshape(-1), rows, no_bias, by_inner)
    by_inner *= inner > 0

    gradient = np.zeros_like(weights)
    _gram(patches, by_inner, gradient[:_INPUTS])
    _gram(inner, by_outer, gradient[_INPUTS:-3])
    _gram(error[None], outer, gradient[-2:-1])
    gradient[-3], gradient[-1, 0] = by_outer.sum(axis=1), error.sum()
    return gradient


@kernel
def _adamw(
    weights: Array, gradient: Array, momentum: Array, energy: Array, rate: float, step: int
) -> None:
    single = np.float32
    unbias = single(1 / (1 - 0.99 ** (step + 1)))
    for row in range(weights.shape[0]):
        for unit in range(weights.shape[1]):
            slope = gradient[row, unit]
            # The small constants keep dead units from decaying into slow subnormal numbers.
            momentum[row, unit] += single(0.1) * (slope - momentum[row, unit] + single(1e-20))
            energy[row, unit] += single(0.01) * (slope * slope - energy[row, unit] + single(1e-10))
            move = momentum[row, unit] / np.sqrt(energy[row, unit] * unbias)
            weights[row, unit] -= single(rate) * (move + single(_DECAY) * weights[row, unit])


@kernel
def _forward(
    weights: Array, patches: Array, taps: Array, inner: Array, outer: Array, log_odds: Array
) -> None:
    """Fill both hidden layers, each (units, pixels), and the output.

    Input k of pixel j is `patches[taps[k] + j]`.
    """
    width = len(log_odds)
    _product(weights[: _INPUTS - 1], patches, taps, weights[_INPUTS - 1], inner)
    _rectify(inner.reshape(-1))
    rows = np.arange(0, inner.size, width)
    _product(weights[_INPUTS:-3], inner.reshape(-1), rows, weights[-3], outer)
    _rectify(outer.reshape(-1))
    log_odds[:] = weights[-1, 0]
    for unit in range(_UNITS):
        weight, line = weights[-2, unit], outer[unit]
        for pixel in range(width):
            log_odds[pixel] += weight * line[pixel]


@subroutine
def _rectify(values: Array) -> None:
    for at in range(len(values)):
        values[at] = max(values[at], np.float32(0))


@partial(kernel, fastmath={"contract"})
def _product(left: Array, right: Array, starts: Array, bias: Array, out: Array) -> None:
    """`out = left.T @ right + bias`, where row k of the flat `right` begins at `starts[k]`.

    Each pass adds four rows of `right` onto two of `out`, so that few values move through memory.
    """
    depth, width = len(left), out.shape[1]
    for unit in range(0, len(out), 2):
        first, second = out[unit], out[unit + 1]
        first[:], second[:] = bias[unit], bias[unit + 1]
        for k in range(0, depth - 3, 4):
            a, b = right[starts[k] :], right[starts[k + 1] :]
            c, d = right[starts[k + 2] :], right[starts[k + 3] :]
            p, q, r, s = left[k, unit], left[k + 1, unit], left[k + 2, unit], left[k + 3, unit]
            t, u = left[k, unit + 1], left[k + 1, unit + 1]
            v, w = left[k + 2, unit + 1], left[k + 3, unit + 1]
            for j in range(width):
                aj, bj, cj, dj = a[j], b[j], c[j], d[j]
                first[j] = first[j] + p * aj + q * bj + r * cj + s * dj
                second[j] = second[j] + t * aj + u * bj + v * cj + w * dj
        for k in range(depth - depth % 4, depth):
            a, p, t = right[starts[k] :], left[k, unit], left[k, unit + 1]
            for j in range(width):
                first[j] += p * a[j]
                second[j] += t * a[j]


@partial(kernel, fastmath={"contract", "reassoc"})
def _gram(left: Array, right: Array, out: Array) -> None:
    """`out = left @ right.T`, four columns at a time.

    Call it only from Python. Within a kernel its sums would be reordered once more, and the run
    that compiles would differ from those that load the cache.
    """
    for unit in range(0, len(right), 4):
        a, b, c, d = right[unit], right[unit + 1], right[unit + 2], right[unit + 3]
        for row in range(len(left)):
            line = left[row]
            p = q = r = s = np.float32(0)
            for j in range(BATCH):
                p += line[j] * a[j]
                q += line[j] * b[j]
                r += line[j] * c[j]
                s += line[j] * d[j]
            out[row, unit], out[row, unit + 1], out[row, unit + 2], out[row, unit + 3] = p, q, r, s
