"""Samples the Markov random field over the blend of image and votes."""

from collections.abc import Generator

import numpy as np

from napari_iastaple.fusion.gibbs import CERTAIN, Chain, Prior
from napari_iastaple.fusion.iastaple import average, learned_prior
from napari_iastaple.fusion.prior import PriorLearner, disc_offsets, neighbourhood_radius
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.model.arrays import Array

_TEMPER = 0.3
"""The network has already looked at the neighbours. At full strength the prior would count them
again, and freeze every marginal at 0 or 1."""
_ONE_SIDED = 0.8
"""An outline can say "membrane" just outside itself but never "cell", which swells every membrane
by about these log odds."""


def settle(
    problem: Problem, chance: Array, start: float, end: float, warm: bool
) -> Generator[Step, None, tuple[Array, Prior]]:
    """The marginals, given each pixel's own chance of label 1, and the prior that was learned."""
    labels, seed = chance > 0.5, problem.parameters.seed
    prior = learned_prior(problem.previous.model if warm and problem.previous else None)
    if prior is None:
        annotated = problem.coverage > 0 if problem.coverage.any() else np.ones_like(labels)
        offsets = disc_offsets(neighbourhood_radius(problem.scales.cell_width))
        prior = PriorLearner(labels, annotated, offsets, seed).learn(labels, 300, 0.05)
    # Centred on a half and with no bias, the prior favours neither label, so nothing drifts.
    chain = Chain(labels, Prior(prior.offsets, _TEMPER * prior.couplings, 0.0, 0.5), seed)
    held = chance.clip(0.001, 0.999)
    evidence = np.log(np.divide(held, 1 - held, out=held), out=held)
    evidence -= np.float32(_ONE_SIDED * problem.packed)
    np.copyto(evidence, problem.known * np.float32(CERTAIN), where=problem.known != 0)
    chain.set_evidence(evidence)

    # All is learned by now, so the chain needs only a few sweeps to forget where it began.
    hurry = 4 if warm else 1
    sweeps, middle = -(-problem.parameters.learning_sweeps // (6 * hurry)), (4 * start + end) / 5
    for sweep in range(sweeps):
        if problem.stop.is_set():
            break
        change = chain.sweep()
        fraction = start + (middle - start) * sweep / sweeps
        yield Step("Sampling", fraction, chain.conditionals, change)
    sweeps = -(-problem.parameters.averaging_sweeps // hurry)
    return (yield from average(chain, sweeps, problem.stop, middle, end)), prior
