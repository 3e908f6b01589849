"""The pixel classifier of walls, which learns from the job's own outlines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_iastaple.fusion.logistic import load_array
from napari_iastaple.fusion.plus.background import blank_images, mirrored, unframed
from napari_iastaple.fusion.plus.network import BATCH, WEIGHTS_SHAPE, Context, inverted
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.filters import blur, local_mean, shrink
from napari_iastaple.geometry.votes import Votes
from napari_iastaple.model.arrays import Array, Mask, Window
from napari_iastaple.model.learned import PlusModel

TOO_LITTLE = (
    "There is too little to learn from: the outlines are too few, or do not follow anything that "
    "shows in the image. The result holds only what the workers drew."
)
_MOST_EXAMPLES = 400_000
_LEAST_SKILL = 0.15
_FAIR_SKILL = 0.5
"""The first weights have at least this skill on walls that show as ridges."""
_ENOUGH_OUTLINES = 100
"""From so many, the network may move freely from its first weights."""
_FEWEST_PIXELS, _TESTS = 100, 20_000
_BLOCK = 8
_CONTRAST_FLOOR = 0.1
_NOISE_SIDE, _NOISE_STEPS = 384, 800
_EASY_WEIGHT = 0.1
"""How often a pixel that looks like no wall is shown, compared with one that does."""


@dataclass(frozen=True, eq=False)
class Tally:
    """For each pixel, the weight of the votes for label 1, and of all votes."""

    marked: Array
    total: Array

    @classmethod
    def of(cls, votes: Votes, weights: Array) -> "Tally":
        return cls(votes.total(weights[:, None] * [0, 1]), votes.total(weights[:, None] * [1, 1]))

    def blended(self, chance: Array, weight: float) -> Array:
        """The share of the votes for label 1, with the image as a voter of some weight."""
        blend = chance * np.float32(weight)
        blend += self.marked
        blend /= self.total + np.float32(weight)
        return blend


class PixelClassifier:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._context = Context(normalised(problem))
        self._seed = problem.parameters.seed
        self.weights = load_array("ridges")
        """At first those of a network that finds bright ridges, fitted on synthetic tissue."""
        self._freedom = 1.0
        self.noise_weights: Array | None = None
        """Of a second network, which was also shown blank images."""
        self.skill = 0.0
        """Its correlation with votes that it was not trained on."""

    @property
    def smoothed(self) -> Array:
        """The normalised image, lightly blurred."""
        return self._context.smoothed

    def borrow(self) -> bool:
        """Take the network that other images taught, if there is one."""
        pooled = self._problem.pooled
        if not isinstance(pooled, PlusModel) or np.shape(pooled.network) != WEIGHTS_SHAPE:  # type: ignore
            return False
        self.weights, self.skill = np.array(pooled.network, np.float32), pooled.skill or 0.0
        self.noise_weights = pooled.noise_network
        return True

    def chance(self) -> Array:
        """What the image alone says for label 1."""
        return self._context.chance(self.weights)

    def steady_chance(self) -> Array:
        """The mean over all turns and mirrorings, for an image that the network has not seen."""
        total = self.chance()
        for view in range(1, 8):
            total += self._context.chance(self.weights, view)
        return total / 8

    def learn(self, tally: Tally, steps: int) -> None:
        self._train(*self._examples(tally), steps)

    def learn_noise(self, tally: Tally) -> None:
        """Teach a copy of the network that blank images have no walls.

        The network itself has seen only tissue, and finds walls in any noise.
        """
        window = busiest(tally.total > 0.3, _NOISE_SIDE)
        image, marked, total = (
            self._context.image[window],
            tally.marked[window],
            tally.total[window],
        )
        random = np.random.default_rng(self._seed)
        if not (total > 0.3).any():
            return
        # Elsewhere walls may be dimmer or brighter, noisier, or lie on a step in brightness.
        fields = (blur(random.standard_normal(image.shape), each) for each in (8, 8, 8, 0.4))
        gain, shade, rough, grain = (each / each.std() for each in fields)
        varied = np.exp(0.7 * gain) * (np.sinh(image) + grain * rough / 2) + shade / 2
        blank = np.arcsinh(blank_images(self._seed))
        lesson = Context(stacked([image, _sheared(np.arcsinh(varied)), blank], "symmetric"))
        share = (marked / total.clip(min=0.3)).clip(0, 1)
        tissue = (total > 0.3) * (share + _EASY_WEIGHT)
        # The noise that looks most like a wall teaches the most.
        noise = Context(blank).chance(self.weights) ** 2 + _EASY_WEIGHT**2
        often = stacked([tissue, _sheared(tissue), noise * (2 * tissue.sum() / noise.sum())])
        often = often.reshape(-1).astype(np.float64)
        pixels = random.choice(len(often), _NOISE_STEPS * BATCH, p=often / often.sum())
        wanted = stacked([share, _sheared(share), 0 * blank]).reshape(-1)[pixels]
        self.noise_weights = lesson.train(
            self.weights, pixels, wanted, _NOISE_STEPS, self._seed, True
        )

    def visible(self) -> Array:
        """The chance of a wall that noise would not explain."""
        weights = self.weights if self.noise_weights is None else self.noise_weights
        return self._context.chance(np.array(weights, np.float32))

    def learn_and_check(self, tally: Tally, steps: int) -> Array | None:
        """Learn from four fifths of the votes, and give the chances if they foretell the rest.

        A few outlines would teach their own slips. So the network moves from its first weights
        only as far as the outlines are many, or those weights fail to foretell them.
        """
        pixels, targets = self._examples(tally)
        if len(pixels) < _FEWEST_PIXELS:
            return None
        starts = self.weights, inverted(self.weights)
        skills = [self._skill(each, pixels, targets) for each in starts]
        self.weights, self.skill = starts[int(np.argmax(skills))], max(skills)
        outlines = len(self._problem.outlines) / _ENOUGH_OUTLINES
        self._freedom = min(max(outlines, 1 - self.skill / _FAIR_SKILL), 1)

        rows, columns = np.divmod(pixels, self._problem.shape[1])
        block = max(_BLOCK, round(0.6 * self._problem.scales.cell_width))
        held = (rows // block + 2 * (columns // block)) % 5 == 0
        if min(held.sum(), (~held).sum()) >= _FEWEST_PIXELS:
            self._train(pixels[~held], targets[~held], steps)
            self.skill = max(self.skill, self._skill(self.weights, pixels[held], targets[held]))
        return self.chance() if self.skill > _LEAST_SKILL else None

    def _skill(self, weights: Array, pixels: Array, targets: Array) -> float:
        """The correlation with the votes at some pixels, or 0 if luck could explain it."""
        # Neighbouring pixels err together, so luck shrinks only with the number of blocks.
        luck, some = 2 * np.sqrt(_BLOCK / len(pixels)), slice(None, None, len(pixels) // _TESTS + 1)
        guess, truth = self._context.chance_at(weights, pixels[some]), targets[some]
        if min(guess.std(), truth.std()) < 0.01:
            return 0.0
        skill = np.mean((guess - guess.mean()) * (truth - truth.mean())) / guess.std() / truth.std()
        return float(skill * (skill > luck))

    def _examples(self, tally: Tally) -> tuple[Array, Array]:
        pixels = np.flatnonzero(tally.total > 0.3)
        if len(pixels) > _MOST_EXAMPLES:
            pixels = pixels[
                np.sort(
                    np.random.default_rng(self._seed).integers(len(pixels), size=_MOST_EXAMPLES)
                )
            ]
        marked, total = (each.reshape(-1)[pixels] for each in (tally.marked, tally.total))
        return pixels, (marked / total.clip(min=0.3)).clip(0, 1)

    def _train(self, pixels: Array, targets: Array, steps: int) -> None:
        if len(pixels):
            self._seed += 1
            steps = round(steps * self._freedom)
            self.weights = self._context.train(
                self.weights, pixels, targets, steps, self._seed, True, self._freedom
            )


def normalised(problem: Problem) -> Array:
    """The image as the network reads it."""
    window = unframed(problem.gray)
    gray, drawn_on = problem.gray[window], problem.coverage[window] > 0
    detail = in_local_contrast(gray, problem.scales.shading_scale, drawn_on)
    # A frame would look like a wall, so the network sees the tissue's mirror image there.
    return mirrored(detail, window, problem.shape)


def in_local_contrast(gray: Array, scale: float, tissue: Mask) -> Array:
    """The image less its shading, in units of its local contrast, with bright spots tamed."""
    detail = gray - local_mean(gray, scale)
    detail /= abs(detail).max() or 1
    variance = local_mean(detail * detail, scale)
    # The floor keeps empty background from being blown up into structure.
    known = variance[::4, ::4][tissue[::4, ::4]]
    usual = np.median(known) if len(known) else np.quantile(variance[::4, ::4], 0.75)
    variance += np.float32(_CONTRAST_FLOOR * usual + 1e-12)
    detail /= np.sqrt(variance, out=variance)
    return np.arcsinh(detail, out=detail)


def _sheared(image: Array) -> Array:
    """Each row moved further along than the last, which turns walls to new angles."""
    rows, columns = np.indices(image.shape)
    return image[rows, (columns + rows * 3 // 4) % image.shape[1]]


def busiest(inside: Mask, side: int) -> Window:
    """The square of a large image with the most `inside`, which is enough to learn from."""
    sums = shrink(inside.astype(np.float32), 32)
    for axis in range(2):
        sums = sliding_window_view(sums, min(side // 32, sums.shape[axis]), axis).sum(axis=-1)
    top, left = 32 * np.array(np.unravel_index(sums.argmax(), sums.shape))
    return slice(top, top + side), slice(left, left + side)


def stacked(planes: Sequence[Array], mode: str = "constant") -> Array:
    """One above the other, further apart than a network sees."""
    widest = max(plane.shape[1] for plane in planes)
    return np.concatenate(
        [np.pad(plane, ((12, 12), (0, widest - plane.shape[1])), mode) for plane in planes]  # type: ignore[call-overload]
    )
