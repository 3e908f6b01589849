"""Majority vote and STAPLE, which see the votes alone and have no answer where there are none.

STAPLE is that of Warfield, Zou and Wells (2004), with the partial and repeated annotations of
Landman and others (2012). In both methods, one worker's answers on a pixel share one vote.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_iastaple.fusion.instances.grouping import group
from napari_iastaple.fusion.logistic import sigmoid
from napari_iastaple.fusion.models import known_counts
from napari_iastaple.fusion.problem import Beliefs, Estimate, Method, Problem, Step, Steps
from napari_iastaple.geometry.labels import areas, components, fill_walls, look_up, relabel
from napari_iastaple.geometry.votes import Votes
from napari_iastaple.model.arrays import Array, Mask

_PSEUDO_COUNT = 1e-6
_TOLERANCE = 1e-6
_MOST_ITERATIONS = 300
_FEW_TASKS = 10


class MajorityVote(Method):
    def estimate(self, problem: Problem) -> Steps:
        yield Step("Counting votes", 0.5)
        return Estimate(_one_vote_each(problem).vote_share(), problem.model())


class Staple(Method):
    def estimate(self, problem: Problem) -> Steps:
        fit = StapleFit(_one_vote_each(problem))
        for iteration, change in enumerate(fit.iterate()):
            yield Step("Weighing workers", 1 - 0.9**iteration, fit.probability, change)
            if change < _TOLERANCE or iteration >= _MOST_ITERATIONS or problem.stop.is_set():
                break
        model = problem.model(confusion=fit.counts)
        # STAPLE's own sensitivity and specificity are what workers know it for.
        return Estimate(fit.probability(), model, rates=rates(fit.counts, 1e-9))


def _one_vote_each(problem: Problem) -> Problem:
    return replace(problem, votes=problem.votes.one_per_worker)


class StapleFit:
    """Starts from the mean vote, and fixes the prior at its mean over the annotated pixels."""

    def __init__(self, problem: Problem, pooled: bool = True) -> None:
        self._votes = problem.votes
        self._sizes = self._votes.sizes()
        self._elsewhere = known_counts(self._votes.workers, problem.pooled if pooled else None)
        few = self._votes.task_count <= _FEW_TASKS
        self._pixels = _PatternCounts(problem) if few else _EachPixel(problem)
        mean, on_membrane = self._pixels.mean_vote()
        mean = min(max(mean, 1e-9), 1 - 1e-9)
        self.prior_log_odds = float(np.log(mean / (1 - mean)))
        self.counts = confusion_counts(self._votes, self._sizes, on_membrane)

    def iterate(self) -> Iterator[float]:
        """Take EM steps for ever, and yield the largest change in a worker's rates."""
        votes = self._votes
        while True:
            before = self._rates()
            on_membrane = self._pixels.expect(vote_weights(votes, before), self.prior_log_odds)
            self.counts = confusion_counts(votes, self._sizes, on_membrane)
            yield float(abs(self._rates() - before).max(initial=0))

    def probability(self) -> Array:
        weights = vote_weights(self._votes, self._rates())
        return self._pixels.probability(weights, self.prior_log_odds)

    def _rates(self) -> Array:
        return rates(self.counts + self._elsewhere, _PSEUDO_COUNT)


class _EachPixel:
    """STAPLE's sums, each from a pass over the image."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._votes = problem, problem.votes

    def mean_vote(self) -> tuple[float, Array]:
        """The share of votes for membrane: its mean, and its sum under each [task, vote]."""
        share = np.nan_to_num(self._problem.vote_share(), copy=False)
        annotated = max(int(np.count_nonzero(self._problem.coverage)), 1)
        return float(share.sum(dtype=np.float64)) / annotated, self._votes.tally(share)

    def expect(self, weights: Array, prior: float) -> Array:
        """How many pixels of membrane are expected under each [task, vote]."""
        return self._votes.tally_posterior(weights, prior, self._problem.known)

    def probability(self, weights: Array, prior: float) -> Array:
        log_odds = self._votes.total(weights)
        log_odds += np.float32(prior)
        probability = sigmoid(log_odds)
        probability[self._problem.coverage == 0] = np.nan
        return probability


class _PatternCounts:
    """The same sums from the histogram of the patterns of votes, of which few tasks have few.

    A pattern is a number in base 3. It has a digit for each task, and the last for corrections.
    """

    def __init__(self, problem: Problem) -> None:
        places = 3 ** np.arange(problem.votes.task_count + 1, dtype=np.int32)
        self._of_pixel = problem.votes.total(places[:-1, None] * [1, 2]).astype(np.int32)
        if problem.known.any():
            self._of_pixel += problem.known % 3 * places[-1:]
        sizes = areas(self._of_pixel)
        self._present = np.flatnonzero(sizes)
        self._sizes = sizes[self._present]
        digits = self._present[:, None] // places % 3
        self._known = digits[:, -1]
        self._cast = (digits[:, :-1, None] == [1, 2]).astype(float)
        self._shares = self._cast * problem.votes.say
        self._voters = self._shares.sum(axis=(1, 2))

    def mean_vote(self) -> tuple[float, Array]:
        share = self._shares[..., 1].sum(axis=1) / self._voters.clip(min=1)
        annotated = max(self._sizes[self._voters > 0].sum(), 1)
        return float((share * self._sizes).sum() / annotated), self._tally(share)

    def expect(self, weights: Array, prior: float) -> Array:
        return self._tally(np.where(self._known, self._known == 1, self._chance(weights, prior)))

    def probability(self, weights: Array, prior: float) -> Array:
        table = np.empty(self._present[-1] + 1, np.float32)
        table[self._present] = np.where(self._voters, self._chance(weights, prior), np.nan)
        return look_up(self._of_pixel, table)

    def _chance(self, weights: Array, prior: float) -> Array:
        return sigmoid(np.einsum("ptv,tv->p", self._cast, weights) + prior)

    def _tally(self, values: Array) -> Array:
        return np.einsum("ptv,p->tv", self._cast, values * self._sizes)


def with_objects_in(mask: Mask, estimate: Estimate, problem: Problem) -> Estimate:
    """The estimate with the objects in its mask of foreground, parted where most tasks part them.

    An object that all tasks drew is put back if the mask lacks it.
    """
    pieces = problem.pieces()
    say, of_pixel = problem.votes.mean_say(), pieces.of_pixel.reshape(mask.shape)
    objects = group(pieces, say[pieces.task], say, say)
    votes, saw = objects.painted.sum(axis=1), pieces.seen_by(say)[objects.pivot]
    votes, saw = votes.round(6), saw.round(6)
    in_mask = areas(of_pixel[mask], len(pieces.area))
    by_all = votes >= np.maximum(saw, min(2, len(problem.votes.workers)))
    exists = objects.stands & (by_all | (2 * objects.total(in_mask) > objects.area))
    owner, share = objects.shapes(exists)
    lost = np.append(by_all & (objects.total(in_mask) == 0), False)[owner] & (share > 0.5)
    mask = mask | look_up(of_pixel, lost) if lost.any() else mask
    cells = relabel(of_pixel, owner + 1)
    cells *= mask

    # The image may add to an object, and may add objects.
    if (added := mask & (cells == 0)).any():
        patches = components(mask)
        has_seed = np.isin(patches, patches[cells > 0])
        cells[added] = np.where(has_seed, fill_walls(cells), len(objects) + patches)[added]
    return replace(estimate, cells=cells, beliefs=Beliefs(objects, 1.0 * exists, saw - votes))


def confusion_counts(votes: Votes, sizes: Array, on_membrane: Array) -> Array:
    """Pixel counts, from how many of each [task, vote] there are and how many lie on membrane."""
    by_task = np.stack([(sizes - on_membrane) * votes.say, on_membrane * votes.say], axis=1)
    return votes.by_worker(by_task).clip(min=0)


def rates(counts: Array, pseudo_count: float) -> Array:
    """The probability of each vote, given the true label. Pseudo-counts keep it off 0 and 1."""
    padded = counts + pseudo_count
    return padded / padded.sum(axis=2, keepdims=True)


def vote_weights(votes: Votes, worker_rates: Array) -> Array:
    """The log odds for membrane that each [task, vote] carries."""
    return np.log(worker_rates[:, 1] / worker_rates[:, 0])[votes.task_worker] * votes.say
