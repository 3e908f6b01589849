"""Lets the image vote on the classes of the pixels that the workers dispute or did not see.

A Gaussian classifier learns each class's look from the pixels that nobody disputes. It then joins
STAPLE as one more worker, so that it counts only as far as it foretells the people's votes.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.evaluation.reference import dilated
from napari_iastaple.fusion.multi_label import MultiLabelStaple, normalised
from napari_iastaple.geometry.patterns import Patterns
from napari_iastaple.parallel import in_pieces, kernel

_EXAMPLES = 4000
_FEWEST_EXAMPLES = 20
_TRIED = 150_000
_CONFIDENCE = (0.7, 0.95)
"""The image's vote is its best class, and how many of these its chance exceeds."""
_LEAST_SKILL = 0.5
"""Below this share of the way from guessing to never erring, the image does not speak alone."""
_THINNED = 7
"""Near the disputes, one undisputed pixel stands for so many."""
_ITERATIONS = 15
_NEIGHBOURS_SAY = 2.0
_PIECE = 2**15


@dataclass(frozen=True, eq=False)
class _Looks:
    """A Gaussian for each class, over a pixel's value and the means and spread round it."""

    pixels: Array
    height: int
    """Of one slice of the sheet."""
    means: Array
    whiten: Array
    offsets: Array

    def chances(self, places: Array, prior: Array | float = 1.0) -> Array:
        """For each flat pixel index, the chance of each class."""

        def piece(start: int, stop: int) -> Array:
            features = _features(self.pixels, self.height, places[start:stop])
            return _chances(features, self.means, self.whiten, self.offsets + np.log(prior))

        parts = in_pieces(piece, len(places), size=_PIECE)
        return np.concatenate([np.zeros((0, len(self.means)), np.float32), *parts])


def with_image(
    pixels: Array,
    height: int,
    patterns: Patterns,
    task_worker: Array,
    tally: Array,
    belief: Array,
) -> tuple[Labels, Array]:
    """Each pixel's row in a table of chances, and that table, which goes on from `belief`.

    `pixels` are a sheet with channels, and `tally` counts each pattern's votes for each class.
    """
    of_pixel, kinds = patterns.of_pixel, belief.shape[1]
    disputed = np.count_nonzero(tally, axis=1) > 1
    rows, flat, tables = of_pixel.copy(), of_pixel.reshape(-1), [belief]
    looks, skill = _learned(pixels, height, flat, np.where(disputed, -1, tally.argmax(1)), kinds)

    def add(places: Array, chances: Array) -> None:
        rows.reshape(-1)[places] = sum(map(len, tables)) + np.arange(len(places))
        tables.append(chances)

    if looks is not None and skill > _LEAST_SKILL:
        unseen = np.flatnonzero(flat == 0)
        add(unseen, looks.chances(unseen, patterns.sizes()[1:] @ belief[1:] + 1))
    # Everybody is right far from the disputes, so skill is learned near them.
    near = np.flatnonzero(dilated(disputed[of_pixel], 2) & (of_pixel > 0))
    near = near[disputed[flat[near]] | (np.arange(len(near)) % _THINNED == 0)]
    pattern = flat[near]
    open_question, chances = disputed[pattern], belief.astype(np.float32).take(pattern, axis=0)
    if looks is not None and len(near) and _is_aligned(looks, near, chances):
        weight = np.where(open_question, 1, _THINNED)
        chances = _as_worker(looks.chances(near), pattern, weight, patterns, task_worker, belief)
    add(near[open_question], chances.compress(open_question, axis=0))
    table = np.concatenate(tables, dtype=np.float32)
    if len(tables[-1]):
        around = _around(rows, height, near[open_question], table)
        table[-len(around) :] = normalised((tables[-1] + 1e-3) * around**_NEIGHBOURS_SAY)
    return rows, table


def _is_aligned(looks: _Looks, places: Array, belief: Array) -> bool:
    """Whether the image fits the votes better as it lies than when it is moved a little.

    A channel that is out of register would drag every edge the same way.
    """
    height, width = looks.pixels.shape[:2]
    places, belief = (each[:: len(places) // _EXAMPLES + 1] for each in (places, belief))
    fits = [
        (looks.chances((places + step).clip(0, height * width - 1)) * belief).sum()
        for step in 2 * np.array([0, 1, -1, width, -width])
    ]
    # The margin is for chance, on a faint image.
    return bool(fits[0] > 0.99 * max(fits))


def _as_worker(
    seen: Array,
    pattern: Array,
    weight: Array,
    patterns: Patterns,
    task_worker: Array,
    belief: Array,
) -> Array:
    """The chances of some pixels, after STAPLE on them with the image's vote added."""
    votes = belief.shape[1] * (len(_CONFIDENCE) + 1)
    # NumPy is slow along a short last axis.
    surest = reduce(np.maximum, seen.T)
    vote = seen.argmax(axis=1) + belief.shape[1] * sum(surest > each for each in _CONFIDENCE)
    index, keys = pd.factorize(pattern.astype(np.int64) * votes + vote)
    sizes, (parent, vote) = np.bincount(index, weight), np.divmod(keys, votes)
    earlier = len(patterns.parent)
    tree = Patterns(
        patterns.of_pixel,
        np.r_[patterns.parent, parent].astype(np.int32),
        np.r_[patterns.task, np.full(len(keys), len(task_worker))].astype(np.int32),
        np.r_[patterns.vote, vote].astype(np.int32),
    )
    fit = MultiLabelStaple(
        tree,
        np.r_[np.zeros(earlier), sizes],
        np.append(task_worker, task_worker.max() + 1),
        np.r_[belief, belief[parent]],
        sizes @ belief[parent] / sizes.sum(),
        votes,
    )
    for _ in fit.iterate(_ITERATIONS):
        pass
    return fit.belief.astype(np.float32).take(earlier + index, axis=0)


def _learned(
    pixels: Array, height: int, pattern: Array, agreed: Array, kinds: int
) -> tuple[_Looks | None, float]:
    """The classifier and its skill, given each pattern's undisputed class or -1."""
    places = np.random.default_rng(0).integers(len(pattern), size=min(_TRIED, len(pattern)))
    label = np.where(pattern[places] > 0, agreed[pattern[places]], -1)
    groups = {kind: np.unique(places[label == kind][:_EXAMPLES]) for kind in range(kinds)}
    groups = {kind: each for kind, each in groups.items() if len(each) >= _FEWEST_EXAMPLES}
    if len(groups) < 2:
        return None, 0
    examples = {kind: _features(pixels, height, each) for kind, each in groups.items()}
    spread = np.concatenate([*examples.values()]).var(axis=0, dtype=np.float64)
    size, floor = len(spread), np.diag(np.where(spread > 0, 1e-3 * spread, 1))
    means, whiten = np.zeros((kinds, size)), np.zeros((kinds, size, size))
    offsets = np.full(kinds, -np.inf)
    for kind, features in examples.items():
        root = np.linalg.cholesky(np.cov(features.T) + floor)
        means[kind], whiten[kind] = features.mean(axis=0), np.linalg.inv(root)
        offsets[kind] = -np.log(np.diag(root)).sum()
    right = [
        np.mean(_chances(features, means, whiten, offsets).argmax(axis=1) == kind)
        for kind, features in examples.items()
    ]
    guess = 1 / len(right)
    return _Looks(pixels, height, means, whiten, offsets), float(
        (np.mean(right) - guess) / (1 - guess)
    )


@kernel
def _features(pixels: Array, height: int, places: Array) -> Array:
    """For each channel: the value, the means over 3 and 5 pixels across, and the spread."""
    width, channels = pixels.shape[1], pixels.shape[2]
    features = np.empty((len(places), 4 * channels), np.float32)
    for at in range(len(places)):
        row, column = divmod(places[at], width)
        top = row - row % height
        for channel in range(channels):
            near, wide, squares = 0.0, 0.0, 0.0
            for down in range(-2, 3):
                line = pixels[min(max(row + down, top), top + height - 1)]
                for across in range(-2, 3):
                    value = np.float64(line[min(max(column + across, 0), width - 1), channel])
                    wide, squares = wide + value, squares + value * value
                    near += value * (abs(down) < 2 and abs(across) < 2)
            features[at, 4 * channel] = pixels[row, column, channel]
            features[at, 4 * channel + 1] = near / 9
            features[at, 4 * channel + 2] = wide / 25
            features[at, 4 * channel + 3] = max(squares / 25 - (wide / 25) ** 2, 0.0) ** 0.25
    return features


@kernel
def _chances(features: Array, means: Array, whiten: Array, offsets: Array) -> Array:
    kinds, size = means.shape
    chances, score = np.empty((len(features), kinds), np.float32), np.empty(kinds)
    for at in range(len(features)):
        for kind in range(kinds):
            distance = 0.0
            for axis in range(size):
                along = 0.0
                for other in range(axis + 1):
                    along += whiten[kind, axis, other] * (features[at, other] - means[kind, other])
                distance += along * along
            score[kind] = offsets[kind] - distance / 2
        best, total = score.max(), 0.0
        for kind in range(kinds):
            score[kind] = np.exp(score[kind] - best)
            total += score[kind]
        for kind in range(kinds):
            chances[at, kind] = score[kind] / total
    return chances


@kernel
def _around(rows: Labels, height: int, places: Array, table: Array) -> Array:
    """The mean chances of the 3 x 3 pixels at each place."""
    width = rows.shape[1]
    means = np.zeros((len(places), table.shape[1]), np.float32)
    for at in range(len(places)):
        row, column = divmod(places[at], width)
        top = row - row % height
        for down in range(-1, 2):
            line = rows[min(max(row + down, top), top + height - 1)]
            for across in range(-1, 2):
                own = line[min(max(column + across, 0), width - 1)]
                for kind in range(table.shape[1]):
                    means[at, kind] += table[own, kind] / 9
    return means
