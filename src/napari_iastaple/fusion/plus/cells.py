"""iastaple-plus for packed cells."""

from collections.abc import Generator

import numpy as np

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.fusion.gibbs import CERTAIN, Chain, Prior
from napari_iastaple.fusion.iastaple import average, prior_parts
from napari_iastaple.fusion.models import FieldPlusModel, known_counts
from napari_iastaple.fusion.plus.classifier import TOO_LITTLE, Tally
from napari_iastaple.fusion.plus.oversegmentation import (
    IMAGE_WEIGHT,
    Oversegmentation,
    oversegmentation,
)
from napari_iastaple.fusion.plus.trust import duplicate_weight
from napari_iastaple.fusion.plus.walls import (
    WALL_WEIGHTS,
    Decision,
    decide,
    wall_counts,
    word_weights,
)
from napari_iastaple.fusion.prior import PriorLearner, disc_offsets, neighbourhood_radius
from napari_iastaple.fusion.problem import Estimate, Problem, Step, Steps, Verdicts
from napari_iastaple.geometry.labels import overlaps, unique_pairs, watershed
from napari_iastaple.geometry.outlines import Cover

_CORRECTION_WEIGHT = 30.0


def fuse_cells(problem: Problem) -> Steps:
    found = problem.stages.get(Oversegmentation) or (yield from oversegmentation(problem))
    if not problem.stop.is_set():
        problem.stages.put(found)
    weight = found.trust * duplicate_weight(problem)
    blind = found.network is None

    blend = Tally.of(found.votes, weight).blended(found.membrane, 0.01 if blind else IMAGE_WEIGHT)
    marginals, prior = yield from sample_marginals(problem, blend, 0.6, 0.85)

    yield Step("Deciding walls", 0.85)
    decision, counts = _decide(problem, found, weight)
    fragments = found.fragments
    cells = watershed(decision.region.astype(np.int32)[fragments.labels], fragments.height)
    is_cell = _are_cells(problem, found, decision, weight)
    model = problem.model(
        FieldPlusModel,
        confusion=counts,
        network=found.network,
        image_offset=found.image_offset,
        **prior_parts(prior),
    )
    return Estimate(
        marginals,
        model,
        cells=cells,
        background=~is_cell,
        landscape=fragments.height,
        verdicts=Verdicts(
            decision.graph.lower, decision.graph.higher, decision.kept, decision.hidden
        ),
        trust=weight,
        messages=(TOO_LITTLE,) if blind else (),
    )


def _decide(problem: Problem, found: Oversegmentation, weight: Array) -> tuple[Decision, Array]:
    """Decide the walls, learn from that how each worker errs, and decide again."""
    polygons, graph = problem.polygons, found.fragments.graph
    elsewhere = known_counts(polygons.workers, problem.pooled)
    cover, corrections = _with_corrections(found, problem.corrected, len(polygons))
    wall_weights = None if found.network is None else WALL_WEIGHTS

    def decided(counts: Array) -> Decision:
        words = word_weights(counts + elsewhere)[polygons.worker] * weight[:, None]
        words = np.concatenate([words, np.full((corrections, 2), _CORRECTION_WEIGHT)])
        return decide(graph, cover, words, wall_weights, problem.scales.cell_width)

    first = decided(np.zeros_like(elsewhere))
    counts = wall_counts(
        first.boundary_votes, _cover_of_regions(found.cover, first), first.graph, polygons
    )
    return decided(counts), counts


def _with_corrections(
    found: Oversegmentation, corrected: Labels | None, outlines: int
) -> tuple[Cover, int]:
    """The outlines' cover with the corrected cells as further outlines, and how many those are."""
    own = found.cover
    if corrected is None or not corrected.any():
        return own, 0
    cell, fragment, pixels = overlaps(corrected, found.fragments.labels)
    inside = (cell > 0) & (fragment > 0)
    ids, index = np.unique(cell[inside], return_inverse=True)
    added = outlines + index, fragment[inside], pixels[inside]
    columns = zip((own.polygon, own.cell, own.pixels), added, strict=True)
    return Cover(*(np.concatenate(pair).astype(np.int32) for pair in columns)), len(ids)


def _cover_of_regions(cover: Cover, decision: Decision) -> Cover:
    polygon, region, index = unique_pairs(cover.polygon, decision.region[cover.cell])
    return Cover(polygon, region, np.bincount(index, cover.pixels, len(polygon)))


def _are_cells(
    problem: Problem, found: Oversegmentation, decision: Decision, weight: Array
) -> Array:
    """For each region, whether it is a cell and not the empty space around or within the tissue."""
    area, cover = decision.graph.moments[:, 0], _cover_of_regions(found.cover, decision)
    held = np.bincount(cover.cell, cover.pixels * weight[cover.polygon].clip(max=1), len(area))
    outlined = held > area * 0.3
    if found.network is None:
        return outlined
    largest = np.quantile(area[outlined], 0.99) if outlined.any() else 0
    largest = max(largest, 3 * problem.scales.cell_width**2)
    labels = found.fragments.labels
    at_edge = np.zeros(len(area), np.bool_)
    at_edge[decision.region[np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]]] = True
    empty = np.bincount(decision.region[labels[found.empty]], minlength=len(area)) > 0.3 * area
    return outlined | (~empty & (area < largest * np.where(at_edge, 4, 10)))


_TEMPER = 0.3
"""The network has already looked at the neighbours. At full strength the prior would count them
again, and freeze every marginal at 0 or 1."""
_ONE_SIDED = 0.8
"""An outline can say "membrane" just outside itself but never "cell", which swells every membrane
by about these log odds."""


def sample_marginals(
    problem: Problem, chance: Array, start: float, end: float
) -> Generator[Step, None, tuple[Array, Prior]]:
    """The marginals, given each pixel's own chance of label 1, and the prior that was learned."""
    labels, seed = chance > 0.5, problem.parameters.seed
    prior = problem.stages.get(Prior)
    if prior is None:
        annotated = problem.coverage > 0 if problem.coverage.any() else np.ones_like(labels)
        offsets = disc_offsets(neighbourhood_radius(problem.scales.cell_width))
        prior = PriorLearner(labels, annotated, offsets, seed).learn(labels, 300, 0.05)
        if not problem.stop.is_set():
            problem.stages.put(prior)
    # Centred on a half and with no bias, the prior favours neither label, so nothing drifts.
    chain = Chain(labels, Prior(prior.offsets, _TEMPER * prior.couplings, 0.0, 0.5), seed)
    held = chance.clip(0.001, 0.999)
    evidence = np.log(np.divide(held, 1 - held, out=held), out=held)
    evidence -= np.float32(_ONE_SIDED * problem.packed)
    np.copyto(evidence, problem.known * np.float32(CERTAIN), where=problem.known != 0)
    chain.set_evidence(evidence)

    # All is learned by now, so the chain needs only a few sweeps to forget where it began.
    sweeps, middle = -(-problem.parameters.learning_sweeps // 6), (4 * start + end) / 5
    for sweep in range(sweeps):
        if problem.stop.is_set():
            break
        change = chain.sweep()
        fraction = start + (middle - start) * sweep / sweeps
        yield Step("Sampling", fraction, chain.conditionals, change)
    sweeps = problem.parameters.averaging_sweeps
    return (yield from average(chain, sweeps, problem.stop, middle, end)), prior
