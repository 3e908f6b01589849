"""Decides the pixels that workers dispute: by their votes, the votes next door, and the image."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from napari_iastaple.fusion.paper.multi_label import as_shares
from napari_iastaple.geometry.labels import look_up
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.runtime.parallel import in_pieces, kernel

_EXAMPLES = 50_000
"""Enough pixels to fit a few Gaussians."""
_TIE = 1.05
"""A tie, or nearly one, goes to the paint, except beside a line."""
_LEAST_SKILL = 0.5
"""Below this share of the way from guessing to never erring, the image does not speak alone."""
_NUDGE = 2
"""In pixels: more than rounding, and less than a thin object is wide."""
_CHANCE_FIT = 0.99
"""Chance alone makes an image that is in register fit this much worse than when it is moved."""
_LINE, _EDGE = 0.4, 0.5
"""Round a pixel of a line, a third is painted, and round one on a straight edge over a half."""
_USEFUL = 0.1
"""An image that foretells this share of the votes' variance counts in full."""
_NO_ROWS = np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class ClassGaussians:
    """A Gaussian for each kind of pixel, over its channels and their means round it."""

    values: Array
    """(pixels, channels)."""
    shape: Shape
    means: Array
    whiten: Array
    offsets: Array

    @classmethod
    def fitted(cls, values: Array, shape: Shape, places: Array, shares: Array) -> "ClassGaussians":
        """Each of the flat `places` is an example of each kind, by its share of the votes."""
        examples = _features(values, shape, places).T
        size, spread, kinds = examples.shape[1], examples.var(axis=0), shares.shape[1]
        floor = np.diag(np.where(spread > 0, 1e-3 * spread, 1))
        means, whiten = np.zeros((kinds, size)), np.zeros((kinds, size, size))
        offsets = np.full(kinds, -np.inf)
        for kind in np.flatnonzero(shares.any(axis=0)):
            share = shares[:, kind]
            root = np.linalg.cholesky(np.cov(examples.T, aweights=share, bias=True) + floor)
            means[kind], whiten[kind] = share @ examples / share.sum(), np.linalg.inv(root)
            offsets[kind] = np.log(share.mean()) - np.log(np.diag(root)).sum()
        return cls(values, shape, means, whiten, offsets)

    def chances(self, places: Array) -> Array:
        """(places, kinds), by the image alone."""

        def some(start: int, stop: int) -> Array:
            features = _features(self.values, self.shape, places[start:stop])
            whitened = self.whiten @ (features - self.means[..., None])
            scores = self.offsets[:, None] - np.einsum("kfp,kfp->kp", whitened, whitened) / 2
            return softmax(scores, axis=0).T

        return np.concatenate(in_pieces(some, len(places), size=_EXAMPLES))


def settle_edges(
    of_pixel: Labels, shares: Array, label: Array, pixels: Array
) -> tuple[Array, Array]:
    """The flat places of the disputed pixels, and the shares that each has instead.

    A disputed pixel gets the mean of three opinions, among the kinds that somebody gave it.

    Parameters
    ----------
    of_pixel
        The piece of each pixel.
    shares
        (pieces, kinds): the share of the votes for the background, and for each class.
    label
        Each piece's object.
    pixels
        The image, with any channels last.
    """
    piece, shape = of_pixel.reshape(-1), of_pixel.shape
    places = np.flatnonzero(look_up(piece, np.count_nonzero(shares, axis=1) > 1))
    if not len(places):
        return places, shares[:0]
    # Everything looks alike at an edge, so that is where the image has to learn the difference.
    near = _beside(places[:: len(places) * 3 ** len(shape) // _EXAMPLES + 1], shape)
    votes = shares.take(piece[near], axis=0)
    looks = ClassGaussians.fitted(pixels.reshape(len(piece), -1), shape, near, votes)
    seen = own = shares.take(piece[places], axis=0)
    if usefulness := _usefulness(looks, near, votes):
        seen = own + usefulness * (looks.chances(places) - own)
    around = _mean_around(shares, piece, shape, places)
    heed = _thickness(own, around, label[piece[places]])[:, None]
    chances = (own + heed * (around + seen)) * (own > 0)
    chances[:, 1:] *= _TIE ** (2 * heed - 1)
    return places, as_shares(chances)


def _thickness(own: Array, around: Array, label: Array) -> Array:
    """For each disputed pixel: 1 if its object has an inside, and 0 if it is a mere line.

    All round a line is background, and the image blurs it, so those two would wear it away.
    """
    pixel, kind = np.nonzero(own[:, 1:] > 0.5)
    objects, like = label.max() + 1, around[pixel, kind + 1]
    total, count = (np.bincount(label[pixel], each, objects) for each in (like, None))
    return np.interp((total + _EDGE) / (count + 1), (_LINE, _EDGE), (0, 1))[label]


def _usefulness(looks: ClassGaussians, places: Array, shares: Array) -> float:
    """From 0 to 1: whether the image foretells the votes, and best where it lies.

    A channel that is out of register would drag every edge the same way.
    """
    index = np.array(np.unravel_index(places, looks.shape))
    moves = _NUDGE * np.eye(len(index), dtype=np.int64)[..., None]
    moved = (np.ravel_multi_index(index + by, looks.shape, "clip") for by in (*moves, *-moves))
    fit, *others = ((looks.chances(each) * shares).sum() for each in (places, *moved))
    guess, best = (shares.sum(axis=0) ** 2).sum() / len(shares), (shares**2).sum()
    skill = (fit - guess) / max(best - guess, 1e-9)
    return float(np.clip(skill / _USEFUL, 0, 1) * (fit >= _CHANCE_FIT * max(others)))


def fill_unseen(rows: Labels, table: Array, pixels: Array, unseen: Mask) -> tuple[Labels, Array]:
    """The same, with the image's answer where nobody looked, if it foretells the rest well."""
    flat, seen = rows.reshape(-1), np.flatnonzero(~unseen)
    if not unseen.any() or not len(seen):
        return rows, table
    seen = np.random.default_rng(0).choice(seen, min(_EXAMPLES, len(seen)), replace=False)
    looks = ClassGaussians.fitted(
        pixels.reshape(len(flat), -1), rows.shape, seen, table[flat[seen]]
    )
    kind, guess = table[flat[seen]].argmax(axis=1), looks.chances(seen).argmax(axis=1)
    right = [np.mean(guess[kind == each] == each) for each in np.unique(kind)]
    if len(right) * np.mean(right) - 1 <= _LEAST_SKILL * (len(right) - 1):
        return rows, table
    places = np.flatnonzero(unseen)
    return with_rows(rows, table, places, looks.chances(places))


def with_rows(rows: Labels, table: Array, places: Array, more: Array) -> tuple[Labels, Array]:
    """Each pixel's row in a table of chances, after some flat places got rows of their own."""
    rows = rows.copy()
    rows.reshape(-1)[places] = len(table) + np.arange(len(places))
    return rows, np.concatenate([table, more])


def _beside(places: Array, shape: Shape) -> Array:
    """The flat places and all their neighbours."""
    index = np.array(np.unravel_index(places, shape))[:, None]
    steps = np.array(list(product((-1, 0, 1), repeat=len(shape)))).T[..., None]
    near = np.sort(np.ravel_multi_index(tuple(index + steps), shape, mode="clip"), axis=None)
    return near[np.diff(near, prepend=-1) > 0]


def _features(values: Array, shape: Shape, places: Array) -> Array:
    """(features, places)."""
    both = values.take(places, axis=0), _mean_around(values, _NO_ROWS, shape, places)
    return np.concatenate([each.T for each in both], dtype=float)


def _mean_around(table: Array, rows: Array, shape: Shape, places: Array) -> Array:
    """The mean over each place and its neighbours of `table[rows]`, or with no rows of `table`."""
    table, size = np.ascontiguousarray(table, np.float32), np.array((1, *shape)[-3:])
    return np.concatenate(in_pieces(_means, len(places), table, rows, size, places, size=_EXAMPLES))


@kernel
def _means(start: int, stop: int, table: Array, rows: Array, size: Array, places: Array) -> Array:
    depth, height, width = size
    means, reach = np.zeros((stop - start, table.shape[1])), int(depth > 1)
    near = np.empty(9 + 18 * reach, np.uint64)
    for at in range(start, stop):
        line, column = divmod(places[at], width)
        z, row = divmod(line, height)
        left, right, found = max(column - 1, 0), min(column + 1, width - 1), 0
        for deeper in range(z - reach, z + reach + 1):
            for down in range(row - 1, row + 2):
                line = min(max(deeper, 0), depth - 1) * height + min(max(down, 0), height - 1)
                line *= width
                near[found], near[found + 1] = line + left, line + column
                near[found + 2] = line + right
                found += 3
        for pixel in range(len(near) if len(rows) else 0):
            near[pixel] = rows[near[pixel]]
        for field in range(table.shape[1]):
            total = 0.0
            for pixel in range(len(near)):
                total += table[near[pixel], field]
            means[at - start, field] = total / len(near)
    return means
