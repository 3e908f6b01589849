"""Teaches the network what membranes or objects look like, from the job's own votes."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.fusion.plus.filters import local_mean
from napari_iastaple.fusion.plus.network import WEIGHTS_SHAPE, Context, untrained
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.model.arrays import Array
from napari_iastaple.votes.votes import Votes

TOO_LITTLE = (
    "There is too little to learn from: the outlines are too few, or do not follow anything that "
    "shows in the image. The result holds only what the workers drew."
)
_MOST_EXAMPLES = 400_000
_LEAST_SKILL = 0.15
_BLOCK = 8
_CONTRAST_FLOOR = 0.1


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


class Looks:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._context = Context(_normalised(problem))
        self._seed = problem.parameters.seed
        self.weights = untrained(self._seed)

    def borrow(self) -> bool:
        """Take the network that other images taught, if there is one."""
        pooled = self._problem.pooled
        if pooled is None or pooled.network is None or pooled.network.shape != WEIGHTS_SHAPE:
            return False
        self.weights = pooled.network.astype(np.float32)
        return True

    def chance(self) -> Array:
        """What the image alone says for label 1."""
        return self._context.chance(self.weights)

    def learn(self, tally: Tally, steps: int) -> None:
        self._train(*self._examples(tally), steps)

    def learn_and_check(self, tally: Tally, steps: int) -> Array | None:
        """Learn from four fifths of the votes, and give the chances if they foretell the rest."""
        pixels, targets = self._examples(tally)
        rows, columns = np.divmod(pixels, self._problem.shape[1])
        held = (rows // _BLOCK + 2 * (columns // _BLOCK)) % 5 == 0
        if min(held.sum(), (~held).sum()) < 100:
            return None
        self._train(pixels[~held], targets[~held], steps)
        chance = self.chance()
        guess, truth = chance.reshape(-1)[pixels[held]], targets[held]
        if min(guess.std(), truth.std()) < 0.01:
            return None
        skill = np.mean((guess - guess.mean()) * (truth - truth.mean())) / guess.std() / truth.std()
        # Neighbouring pixels err together, so luck shrinks only with the number of blocks.
        luck = 2 * np.sqrt(_BLOCK / held.sum())
        return chance if skill > max(_LEAST_SKILL, luck) else None

    def _examples(self, tally: Tally) -> tuple[Array, Array]:
        known = self._problem.known
        pixels = np.flatnonzero((tally.total > 0.3) | (known != 0))
        if len(pixels) > _MOST_EXAMPLES:
            pixels = pixels[
                np.sort(
                    np.random.default_rng(self._seed).integers(len(pixels), size=_MOST_EXAMPLES)
                )
            ]
        fixed, marked, total = (
            each.reshape(-1)[pixels] for each in (known, tally.marked, tally.total)
        )
        return pixels, np.where(fixed, fixed > 0, marked / total.clip(min=0.3)).clip(0, 1)

    def _train(self, pixels: Array, targets: Array, steps: int) -> None:
        if len(pixels):
            self._seed += 1
            self.weights = self._context.train(
                self.weights, pixels, targets, steps, self._seed, self._problem.packed
            )


def _normalised(problem: Problem) -> Array:
    """The image less its shading, in units of its local contrast, with bright spots tamed."""
    scale = problem.scales.shading_scale
    detail = problem.gray - local_mean(problem.gray, scale)
    detail /= abs(detail).max() or 1
    variance = local_mean(detail * detail, scale)
    # The floor keeps empty background from being blown up into structure.
    drawn_on = variance[::4, ::4][problem.coverage[::4, ::4] > 0]
    usual = np.median(drawn_on) if len(drawn_on) else np.quantile(variance[::4, ::4], 0.75)
    variance += np.float32(_CONTRAST_FLOOR * usual + 1e-12)
    if not problem.packed:
        # Objects are sparse, so local contrast would say where they are not how they look.
        return np.arcsinh(detail / np.sqrt(variance.mean()))
    detail /= np.sqrt(variance, out=variance)
    return np.arcsinh(detail, out=detail)
