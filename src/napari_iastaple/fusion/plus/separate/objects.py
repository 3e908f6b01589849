"""iastaple-plus for separate objects, regions, classes and volumes: the steps of one run."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from napari_iastaple.fusion.instances.pieces import cut_into_pieces
from napari_iastaple.fusion.instances.voting import weighted_vote
from napari_iastaple.fusion.plus.separate.blobs import with_blobs
from napari_iastaple.fusion.plus.separate.detection import PICKY, Detector, borrowed_networks
from napari_iastaple.fusion.plus.separate.edges import fill_unseen, settle_edges, with_rows
from napari_iastaple.fusion.plus.separate.machines import Machine, judged_detections, judged_draft
from napari_iastaple.fusion.plus.separate.posterior import Posterior
from napari_iastaple.fusion.plus.separate.rims import without_rimless
from napari_iastaple.fusion.plus.separate.workers import Reliability, hulls, weigh
from napari_iastaple.fusion.problem import Estimate, Problem, Step, Steps
from napari_iastaple.geometry.labels import areas, look_up, relabel
from napari_iastaple.geometry.labels import pieces as connected
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.slices import as_sheet, sections
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Outline
from napari_iastaple.model.learned import PlusModel

_GAPPY = 0.2
"""A crowd is gappy if its tasks lack this share of the objects that others drew among theirs."""
_HULL_INSET = 0.25
"""In object widths. Along the rim of their outlines, workers did not look for more."""
_IMAGE_IS_NO_HELP = (
    "The outlines are too few, or do not follow anything that shows in the image, so no objects "
    "were added where nobody worked."
)


@dataclass(frozen=True, eq=False)
class Proposals:
    """The costly stage."""

    posterior: Posterior
    networks: Array | None = None
    clarity: float | None = None
    messages: tuple[str, ...] = ()


def fuse_objects(problem: Problem) -> Steps:
    yield Step("Weighing workers", 0.0)
    proposals = problem.stages.get(Proposals)
    if proposals is None:
        proposals = yield from _propose(problem)
        if not problem.stop.is_set():
            problem.stages.put(proposals)
    posterior = proposals.posterior
    exists = yield from sample_existence(problem, posterior)
    cells, probability = decide(problem, posterior, exists)
    yield Step("Averaging", 1.0, probability.copy, 0.0)
    counts = posterior.reliability.counts, problem.votes.by_worker(posterior.counts(exists))
    model = problem.model(
        PlusModel,
        confusion=np.stack(counts, axis=1),
        network=proposals.networks,
        clarity=proposals.clarity,
    )
    beliefs = posterior.beliefs(exists)
    return Estimate(probability, model, cells, messages=proposals.messages, beliefs=beliefs)


def fuse_classes(
    problem: Problem, called: Array, kinds: int, pixels: Array
) -> Generator[Step, None, tuple[Labels, Array]]:
    """Each pixel's row in a table of the chances of the background and each class.

    `called` is each outline's class from 0 up, or -1. Row 0 is for pixels with no answer.
    """
    posterior = by_workers(problem)
    exists = yield from sample_existence(problem, posterior)
    label, share, chance = posterior.shapes(exists)
    pieces, of_instance = posterior.pieces, np.zeros(len(posterior.reliability.say), np.int64)
    of_instance[problem.body] = called
    inside = pieces.inside.tocoo()
    piece, own = (each[of_instance[inside.col] >= 0] for each in (inside.row, inside.col))
    task = pieces.task[own]
    say = (posterior.reliability.trust * posterior.objects.steadiness)[task]
    votes, _ = weighted_vote(
        piece, task, of_instance[own], say, pieces.area, kinds - 1, pieces.worker_tasks
    )
    # Where nobody gave a piece a class, it has that of its object.
    of_object = np.zeros((label.max() + 1, kinds - 1))
    np.add.at(of_object, label, votes * pieces.area[:, None])
    for fallback in (of_object[label], of_object.sum(axis=0) + 1e-9):
        votes = np.where(votes.any(axis=1, keepdims=True), votes, fallback)
    painted = share * (chance > 0.5)
    shares = np.c_[1 - painted, votes / votes.sum(axis=1, keepdims=True) * painted[:, None]]
    edges = settle_edges(pieces.of_pixel, shares, label, pixels)
    rows, table = with_rows(pieces.of_pixel, shares, *edges)
    unseen = problem.coverage.reshape(rows.shape) == 0
    rows, table = (rows + 1) * ~unseen, np.concatenate([np.full((1, kinds), 1 / kinds), table])
    return fill_unseen(rows, table, pixels, unseen)


def by_workers(problem: Problem) -> Posterior:
    pieces = problem.pieces()
    return Posterior(problem, pieces, weigh(problem, pieces))


def with_machines(
    problem: Problem, reliability: Reliability, machines: Sequence[Machine]
) -> Posterior:
    outlines, bodies = [each.outlines for each in machines], [each.body for each in machines]
    pieces = cut_into_pieces(
        problem.image_shape, problem.outlines, outlines, [problem.body, *bodies]
    )
    return Posterior(problem, pieces, reliability, machines)


def sample_existence(problem: Problem, posterior: Posterior) -> Generator[Step, None, Array]:
    """Gibbs sampling of which objects are real, with the tasks' rates. Returns the marginals."""
    parameters = problem.parameters
    random, learning = np.random.default_rng(parameters.seed), parameters.learning_sweeps
    sweeps = learning + parameters.averaging_sweeps
    chance = marginals = posterior.mode
    for sweep in range(sweeps):
        if problem.stop.is_set():
            break
        chance = posterior.existence(1.0 * (random.random(len(chance)) < chance))
        learn = sweep < learning
        step = (chance - marginals) / (sweep + 1 if learn else sweep - learning + 1)
        marginals = marginals + step
        yield Step(
            "Learning the workers" if learn else "Averaging",
            0.5 + 0.5 * sweep / sweeps,
            _frame(problem, posterior, marginals),
            float(abs(step).sum() / max(len(step), 1)),
        )
    return marginals


def _frame(problem: Problem, posterior: Posterior, exists: Array) -> Callable[[], Array]:
    """The live layer leaves the edges to the vote, which is much quicker."""
    by_piece = cache(partial(posterior.shapes, exists))
    of_pixel = posterior.pieces.of_pixel.reshape(problem.shape)
    return lambda: look_up(of_pixel, np.minimum(*by_piece()[1:]).astype(np.float32))


def decide(problem: Problem, posterior: Posterior, exists: Array) -> tuple[Labels, Array]:
    """On the sheet: the labels, and the probability, which is above a half just where they are."""
    label, share, chance = posterior.shapes(exists)
    of_pixel, kept = posterior.pieces.of_pixel, chance > 0.5
    shares = np.c_[1 - share * kept, share * kept]
    places, edge = settle_edges(of_pixel, shares, label, problem.gray)
    piece, of_pixel = of_pixel.reshape(-1)[places], of_pixel.reshape(problem.shape)
    painted = np.minimum(share, chance).astype(np.float32)
    cells, probability = relabel(of_pixel, label * (painted > 0.5)), look_up(of_pixel, painted)
    painted = np.minimum(edge[:, 1], chance[piece]).astype(np.float32)
    cells.reshape(-1)[places] = label[piece] * (painted > 0.5)
    probability.reshape(-1)[places] = painted
    return cells, probability


def _propose(problem: Problem) -> Generator[Step, None, Proposals]:
    alone = by_workers(problem)
    open_space = not problem.settled
    if not (open_space or problem.for_model) or problem.stop.is_set():
        return Proposals(alone)
    consensus = decide(problem, alone, alone.mode)[0]
    if problem.volume:
        consensus = as_sheet(sections(consensus.reshape(problem.image_shape)), problem.image_shape)
    deleted = (problem.known < 0) & (problem.corrected is not None)
    if problem.corrected is not None:
        consensus = _with_corrected(consensus, problem.corrected, deleted)
    machines = [] if problem.draft is None else [judged_draft(problem, consensus)]

    yield Step("Learning the image", 0.1, _frame(problem, alone, alone.mode))
    trusted = alone.reliability.trust > 0.5
    surely_empty = deleted | (problem.votes.coverage(trusted & problem.complete) > 0)
    searched = surely_empty | _among_outlines(problem, trusted)
    lacks, has = alone.counts(alone.mode > 0.5)[trusted & ~problem.complete].sum(axis=0)
    gappy = bool(lacks > _GAPPY * (has + lacks + 1 / _GAPPY))
    detector, share = Detector(problem), 1.0
    networks = detector.first_networks(consensus)
    if networks is not None:
        share, undecided = detector.passed_over(networks[0], consensus, searched)
        gappy |= share < PICKY
        undecided &= gappy
        for drafted in (each for each in machines if each.recall > 0.5):
            undecided |= drafted.outlines.painted() > 0
        networks = yield from detector.learn(
            networks, consensus, searched, undecided & ~surely_empty
        )
    networks = borrowed_networks(problem) if networks is None else networks
    if open_space and networks is not None:
        found = without_rimless(problem, detector.detect(networks), consensus)
        empty = surely_empty if gappy else searched
        image = judged_detections(problem, found, consensus, empty, gappy)
        machines.append(replace(image, thoroughness=share) if share < PICKY else image)
        machines = with_blobs(problem, detector, machines, consensus, empty, surely_empty)
    unaided = not machines and searched.mean() < 0.5 and not problem.stop.is_set()
    posterior = with_machines(problem, alone.reliability, machines) if machines else alone
    return Proposals(posterior, networks, detector.clarity, (_IMAGE_IS_NO_HELP,) * int(unaided))


def _with_corrected(consensus: Labels, corrected: Labels, deleted: Mask) -> Labels:
    """The examples to learn from: the user's objects take the place of those that they overlap."""
    size = consensus.max() + 1
    gone = 2 * areas(consensus * (deleted | (corrected > 0)), size) > areas(consensus, size)
    own = connected(corrected)
    return np.where(own > 0, own + size, consensus * ~(gone[consensus] | deleted)).astype(np.int32)


def _among_outlines(problem: Problem, trusted: Mask) -> Mask:
    """What lies well inside the hulls of trusted tasks."""
    import shapely

    shape = problem.image_shape
    inner = shapely.buffer(
        hulls(problem, trusted)[trusted], -_HULL_INSET * problem.scales.cell_width
    )
    rings = [Outline(shapely.get_coordinates(each)) for each in inner[shapely.area(inner) > 0]]
    among = as_sheet(np.broadcast_to(paint_outlines(rings, shape[-2:]) > 0, shape), shape)
    return among & (problem.coverage > 0)
