"""iaSTAPLE as published: Schlesinger, Jug, Myers, Rother and Kainmueller, arXiv:1702.06461.

The prior, the appearance model and the workers' confusion matrices are learned together by EM,
with one warm-started Gibbs sweep as each E step (the paper's Algorithm 2).
"""

from collections.abc import Generator
from itertools import islice
from threading import Event

import numpy as np

from napari_iastaple.fusion.models import known_counts
from napari_iastaple.fusion.paper.appearance import Appearance, Mixture
from napari_iastaple.fusion.paper.baselines import StapleFit, confusion_counts, rates, vote_weights
from napari_iastaple.fusion.paper.gibbs import CERTAIN, Chain, Prior
from napari_iastaple.fusion.paper.prior import PriorLearner, disc_offsets, neighbourhood_radius
from napari_iastaple.fusion.problem import Estimate, Method, Problem, Step, Steps, on_working_grid
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.learned import FieldModel, IastapleModel
from napari_iastaple.model.result import LearnedModel
from napari_iastaple.runtime.parallel import both

_PSEUDO_COUNT = 1.0
_WORKER_STEP = 0.5
"""The paper's λ."""
_PRIOR_STEP = 0.04


class Iastaple(Method):
    reads_image = True
    takes_volumes = False

    def estimate(self, problem: Problem) -> Steps:
        return on_working_grid(_learn_and_sample, problem)


def _learn_and_sample(problem: Problem) -> Steps:
    yield Step("Learning the prior", 0.0)
    fit = _Fit(problem)
    sweeps = problem.parameters.learning_sweeps
    for sweep in range(sweeps):
        if problem.stop.is_set():
            break
        change = fit.chain.sweep()
        fit.learn()
        fraction = 0.1 + 0.7 * sweep / sweeps
        yield Step("Learning", fraction, fit.chain.conditionals, change)
    sweeps = problem.parameters.averaging_sweeps
    probability = yield from average(fit.chain, sweeps, problem.stop, 0.8, 1.0)
    model = problem.model(
        IastapleModel,
        confusion=fit.counts,
        **prior_parts(fit.prior),
        mixture_means=fit.appearance.mixture.means,
        mixture_sigma=fit.appearance.mixture.sigma,
        mixture_weights=fit.appearance.mixture.weights,
        shading=fit.appearance.shading,
    )
    return Estimate(probability, model)


def average(
    chain: Chain, sweeps: int, stop: Event, start: float, end: float
) -> Generator[Step, None, Array]:
    """The marginals: each pixel's conditional probability, averaged over further sweeps."""
    total, count = chain.conditionals(), 1

    def so_far() -> Array:
        return total / np.float32(count)

    while count <= sweeps and not stop.is_set():
        before = total[::4, ::4] > count / 2
        chain.sweep()
        chain.add_conditionals(total)
        count += 1
        change = float(np.mean(before != (total[::4, ::4] > count / 2)))
        yield Step("Averaging", start + (end - start) * (count - 1) / sweeps, so_far, change)
    return so_far()


def prior_parts(prior: Prior) -> dict[str, object]:
    return {
        "offsets": prior.offsets,
        "couplings": prior.couplings,
        "bias": prior.bias,
        "label_mean": prior.mean,
    }


def learned_prior(model: LearnedModel | None) -> Prior | None:
    if not isinstance(model, FieldModel):
        return None
    return Prior(model.offsets, model.couplings, model.bias, model.label_mean)


def _learned_mixture(model: LearnedModel | None) -> Mixture | None:
    if not isinstance(model, IastapleModel):
        return None
    return Mixture(model.mixture_means, model.mixture_sigma, model.mixture_weights)


class _Fit:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._votes = problem, problem.votes
        self._sizes = self._votes.sizes()
        self._annotated = (problem.coverage > 0) | (problem.known != 0)
        self._fixed = np.flatnonzero(problem.known)
        self._evidence = np.empty(problem.shape, np.float32)
        self._elsewhere = known_counts(self._votes.workers, problem.pooled)

        start = StapleFit(problem)
        list(islice(start.iterate(), 3))
        self.counts = start.counts
        self._rates = rates(self.counts + self._elsewhere, _PSEUDO_COUNT)
        labels = np.where(problem.known, problem.known > 0, start.probability() > 0.5)

        # An image that nobody annotated can only borrow its model, and learns its shading alone.
        borrowed = None if len(problem.outlines) else problem.pooled
        scale = problem.scales.shading_scale
        self.appearance = Appearance(problem.gray, scale, _learned_mixture(borrowed))
        self._learner = None
        if (prior := learned_prior(borrowed)) is None:
            self.appearance.learn_mixture(labels.view(np.uint8), self._annotated, steps=30)
            offsets = disc_offsets(neighbourhood_radius(problem.scales.cell_width))
            self._learner = PriorLearner(labels, self._annotated, offsets, problem.parameters.seed)
            prior = self._learner.learn(labels, 200, _PRIOR_STEP)
        self.prior = prior

        looks = self.appearance.add_evidence(np.zeros(problem.shape, np.float32))
        labels = np.where(self._annotated, labels, looks > np.log(1 / prior.mean - 1))
        self.chain = Chain(labels, prior, problem.parameters.seed)
        self._update_evidence()

    def learn(self) -> None:
        """The M step, from the chain's current labels."""
        labels = np.ascontiguousarray(self.chain.labels)
        both(lambda: self._learn_prior(labels), lambda: self._learn_evidence(labels))

    def _learn_prior(self, labels: Array) -> None:
        if self._learner is not None:
            self.prior = self._learner.learn(labels, 5, _PRIOR_STEP / 2)
            self.chain.set_prior(self.prior)

    def _learn_evidence(self, labels: Array) -> None:
        self.counts = confusion_counts(self._votes, self._sizes, self._votes.tally(labels))
        wanted = rates(self.counts + self._elsewhere, _PSEUDO_COUNT)
        self._rates += _WORKER_STEP * (wanted - self._rates)
        self.appearance.learn_shading(labels)
        if self._learner is not None:
            self.appearance.learn_mixture(labels, self._annotated)
        self._update_evidence()

    def _update_evidence(self) -> None:
        self._votes.total(vote_weights(self._votes, self._rates), out=self._evidence)
        self.appearance.add_evidence(self._evidence)
        self._evidence.flat[self._fixed] = self._problem.known.flat[self._fixed] * CERTAIN
        self.chain.set_evidence(self._evidence)
