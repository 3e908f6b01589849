"""iastaple-plus for packed cells: cut the image into fragments, and sample how they join."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.logistic import load_network
from napari_iastaple.fusion.models import known_counts
from napari_iastaple.fusion.plus.classifier import TOO_LITTLE
from napari_iastaple.fusion.plus.packed.agglomeration import Partition, agglomerate
from napari_iastaple.fusion.plus.packed.boundary_votes import Voters, vote_log_odds
from napari_iastaple.fusion.plus.packed.corrected import Decided, corrected_partition
from napari_iastaple.fusion.plus.packed.draft import MOST_LOG_ODDS, draft_log_odds
from napari_iastaple.fusion.plus.packed.fragments import Fragments
from napari_iastaple.fusion.plus.packed.gaps import faded_cells, gaps
from napari_iastaple.fusion.plus.packed.oversegmentation import (
    Oversegmentation,
    along_draft,
    from_seeds,
    oversegment,
)
from napari_iastaple.fusion.plus.packed.partitions import (
    PartitionSampler,
    WallJudge,
    join_plainly_false,
    learn_from_job,
)
from napari_iastaple.fusion.plus.packed.time_votes import TimeVotes, finer_seeds
from napari_iastaple.fusion.plus.packed.walls import WallClassifier, cell_shapes
from napari_iastaple.fusion.problem import Estimate, Problem, Step, Steps, Verdicts
from napari_iastaple.geometry.filters import blur
from napari_iastaple.geometry.labels import (
    draw_lines,
    largest_pieces,
    relabel,
    wall_index,
    watershed,
)
from napari_iastaple.geometry.outlines import Cover, Outlines, cover
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.model.result import DRAFT_UNUSED
from napari_iastaple.runtime.parallel import both

_PAINTED_WEIGHT = 2.0
"""A mask's cell counts as this many polygons, since its walls lie just where they were meant."""
_SHOWN_STEP = 0.25
"""While the sampler learns, the live layer moves this far towards each sample."""
_SETTLED = 0.002
"""Learning ends when a sweep changes the log odds of the workers' votes by less, on average."""


@dataclass(frozen=True, eq=False)
class _Learned:
    """What the outlines taught about walls and workers."""

    found: Oversegmentation
    judge: WallJudge
    elsewhere: Array
    """The part of the judge's counts that comes from other images."""


@dataclass(frozen=True, eq=False)
class _Fused:
    """The answer without the user's corrections."""

    estimate: Estimate
    decided: Decided


@dataclass(frozen=True)
class PackedCells:
    """Its fields are its stages."""

    oversegment: Callable[[Problem], Generator[Step, None, Oversegmentation]] = oversegment
    learn: Callable[..., tuple[WallClassifier, Array]] = learn_from_job
    sampler: Callable[..., PartitionSampler] = PartitionSampler

    def __call__(self, problem: Problem) -> Steps:
        fused = None if problem.witnesses else problem.stages.get(_Fused)
        if fused is None:
            fused = yield from self._fuse(problem)
            if not problem.stop.is_set() and not problem.witnesses:
                problem.stages.put(fused)
        # The result's probability is written to.
        estimate = replace(fused.estimate, probability=fused.estimate.probability.copy())
        if problem.corrected is None or not problem.corrected.any():
            return estimate
        return _with_corrections(estimate, fused.decided, problem.corrected)

    def _fuse(self, problem: Problem) -> Generator[Step, None, _Fused]:
        learned = problem.stages.get(_Learned)
        if learned is None:
            found = yield from self.oversegment(problem)
            yield Step("Learning the walls", 0.6)
            learned = _with_draft(problem, self._learned(problem, found))
            if not problem.stop.is_set():
                problem.stages.put(learned)
        if problem.witnesses:
            learned = yield from self._with_witnesses(problem, learned)
        found, judge = learned.found, learned.judge
        fragments = found.fragments
        pieces = join_plainly_false(fragments.graph, judge)
        judge = judge.over(pieces.region)
        sampler = self.sampler(pieces.graph, judge, problem.parameters.seed)
        is_cell = _are_cells(found, judge, pieces, sampler.mode)[sampler.mode.region]
        probability = _painter(fragments, pieces, is_cell, sampler, problem.scales.membrane_width)
        yield from _sample(problem, sampler, probability)

        cells = sampler.consensus()
        is_cell = _are_cells(found, judge, pieces, cells)
        # A lone worker whom the image cannot check would only vouch for themselves.
        checked = found.network is not None or len(problem.outlines.workers) > 1
        model = problem.model(
            PlusModel,
            confusion=(sampler.counts - learned.elsewhere).clip(min=0) * checked,
            network=found.network,
            noise_network=found.noise_network,
            skill=found.skill,
            image_offset=found.image_offset,
            wall_weights=judge.classifier.weights,
            cell_shapes=judge.classifier.shapes,
        )
        owner = cells.region[pieces.region]
        chance, labels = both(probability, lambda: _drawn(fragments, owner))
        verdicts = _verdicts(judge, pieces, sampler, cells, found, labels)
        estimate = Estimate(
            chance,
            model,
            cells=labels,
            background=~is_cell,
            landscape=fragments.height,
            verdicts=verdicts,
            trust=found.weight,
            missed=0.0 if found.network is None else faded_cells(cells.graph, is_cell),
            messages=(*_messages(problem, learned), *_blanks(found, cells, is_cell)),
        )
        return _Fused(estimate, Decided(fragments, learned.judge, owner, is_cell))

    def _with_witnesses(
        self, problem: Problem, learned: _Learned
    ) -> Generator[Step, None, _Learned]:
        found, judge = learned.found, learned.judge
        if (seeds := finer_seeds(problem.witnesses, found.fragments.labels)) is not None:
            # The maps that a cut needs are too large to keep for every frame.
            lesson = found.lesson or (yield from self.oversegment(problem)).lesson
            found = from_seeds(replace(found, lesson=lesson), seeds)
            judge = _judge_of(problem, found, judge, problem.draft if judge.draft else None)
        time = TimeVotes.of(problem.witnesses, found.fragments.labels, problem.scales.cell_width)
        return replace(learned, found=found, judge=replace(judge, time=time))

    def _learned(self, problem: Problem, found: Oversegmentation) -> _Learned:
        judge = first_judge(problem, found)
        classifier, counts = self.learn(found.fragments.graph, judge)
        taught = replace(judge, classifier=classifier, counts=counts + judge.counts)
        return _Learned(found, taught, judge.counts)


def first_judge(problem: Problem, found: Oversegmentation) -> WallJudge:
    """Before the job's walls have taught it anything. It knows what other images taught."""
    outlines, width, pooled = problem.outlines, problem.scales.cell_width, problem.pooled
    shapes = cell_shapes(found.fragments.graph, found.cover, found.weight, width)
    network = None if found.network is None else load_network("walls")
    classifier = WallClassifier.untaught(network, width, shapes)
    if isinstance(pooled, PlusModel) and not found.weight.any() and network is not None:
        weights, taught = pooled.wall_weights, pooled.cell_shapes
        if weights is not None and taught is not None:
            classifier = replace(classifier, weights=weights, shapes=taught)
    voters, counts = _voters(outlines, found.cover, problem), known_counts(outlines.workers, pooled)
    weight = found.weight * np.where(outlines.drawn, 1, _PAINTED_WEIGHT)
    return WallJudge(voters, outlines.worker, weight, counts, classifier)


def _with_draft(problem: Problem, learned: _Learned) -> _Learned:
    """A draft that is no better than the image changes nothing at all."""
    if (draft := problem.draft) is None:
        return learned
    found, judge = learned.found, learned.judge
    cells = agglomerate(found.fragments.graph, judge)
    skill = None if found.network is None else found.skill
    if not (weight := draft_log_odds(judge, cells, cover(draft, found.fragments.labels), skill)):
        return learned
    found = along_draft(found, draft, 0.75 * weight / MOST_LOG_ODDS)
    judge = _judge_of(problem, found, replace(judge, draft_weight=weight), draft)
    return replace(learned, found=found, judge=judge)


def _judge_of(
    problem: Problem, found: Oversegmentation, judge: WallJudge, draft: Outlines | None
) -> WallJudge:
    """The same judge, for fragments that were cut again."""
    labels = found.fragments.labels
    drafted = None if draft is None else _voters(draft, cover(draft, labels), problem)
    return replace(judge, voters=_voters(problem.outlines, found.cover, problem), draft=drafted)


def _voters(outlines: Outlines, covered: Cover, problem: Problem) -> Voters:
    """A polygon strays by a share of its size, up to that of a usual cell; paint by less."""
    scales = problem.scales
    most = np.where(outlines.drawn, 1.5 * scales.cell_width**2, 10 * scales.membrane_width**2)
    return Voters.aiming(covered, outlines.task, most)


def _drawn(fragments: Fragments, owner: Array) -> Labels:
    """The cells that the fragments make up, given each one's cell."""
    cells = watershed(relabel(fragments.labels, owner), fragments.height)
    # Fragments that were joined across a junction can stay apart; the smaller parts must go.
    if (whole := largest_pieces(cells, walled=True)) is cells:
        return cells
    del cells
    return watershed(whole, np.zeros(whole.shape, np.uint8))


def _with_corrections(estimate: Estimate, decided: Decided, corrected: Labels) -> Estimate:
    owner, lesson = corrected_partition(decided, corrected)
    model = estimate.model
    if model.confusion is not None and model.confusion.any():
        model = replace(model, confusion=(model.confusion + lesson).clip(min=0))
    if np.array_equal(owner, decided.owner):
        return replace(estimate, model=model)
    return replace(estimate, model=model).redrawn(_drawn(decided.fragments, owner))


def _messages(problem: Problem, learned: _Learned) -> tuple[str, ...]:
    if problem.draft is None:
        return (TOO_LITTLE,) if learned.found.network is None else ()
    return (DRAFT_UNUSED,) if learned.judge.draft is None else ()


def _blanks(found: Oversegmentation, cells: Partition, is_cell: Mask) -> tuple[str, ...]:
    area = cells.graph.moments[1:, 0]
    share = area[~is_cell[1:]].sum() / max(area.sum(), 1)
    if found.network is None or not share:
        return ()
    return (
        f"{share:.1%} of the image has no cells: nobody outlined it, and it is blank or too large "
        "for a cell, as a wound is.",
    )


def _sample(
    problem: Problem, sampler: PartitionSampler, probability: Callable[[], Array]
) -> Generator[Step, None, None]:
    learning, averaging = problem.parameters.learning_sweeps, problem.parameters.averaging_sweeps
    noise = np.concatenate([sampler.noise(learning), sampler.noise(averaging)])
    settled = False
    for sweep, draw in enumerate(noise):
        if problem.stop.is_set():
            return
        learn, before = sweep < learning, sampler.marginals.copy()
        if learn and settled:
            continue
        averaged = sweep + 1 if learn else sweep + 1 - learning
        says = vote_log_odds(sampler.counts)
        sampler.sweep(draw, max(1 / averaged, _SHOWN_STEP * learn), learn)
        moved = abs(vote_log_odds(sampler.counts) - says).sum()
        settled = sweep >= 2 and moved <= _SETTLED * says.size
        change = float(np.mean(abs(sampler.marginals - before))) if len(before) else 0.0
        fraction = 0.7 + 0.3 * (sweep + 1) / len(noise)
        yield Step("Learning the workers" if learn else "Averaging", fraction, probability, change)


def _painter(
    fragments: Fragments, pieces: Partition, is_cell: Mask, sampler: PartitionSampler, width: float
) -> Callable[[], Array]:
    """A function that draws each wall as wide as a membrane, and as bright as it is probable."""
    graph, piece = pieces.graph, pieces.region
    walls = fragments.graph
    wall = wall_index(graph.lower, graph.higher, piece[walls.lower], piece[walls.higher])
    wall[~(is_cell[piece[walls.lower]] | is_cell[piece[walls.higher]])] = -1
    shown = wall[fragments.contact_wall] >= 0
    pixel, wall = fragments.contact_pixel[shown], wall[fragments.contact_wall[shown]]

    def paint() -> Array:
        levels = np.zeros(fragments.labels.shape, np.uint8)
        np.maximum.at(
            levels.reshape(-1), pixel, np.rint(255 * sampler.marginals).astype("u1")[wall]
        )
        sharp = draw_lines(levels, width) * np.float32(0.5 / 255)
        # Where exactly a membrane ends is in doubt too.
        sharp += blur(sharp, 0.8)
        return np.minimum(sharp, 1, out=sharp)

    return paint


def _verdicts(
    judge: WallJudge,
    pieces: Partition,
    sampler: PartitionSampler,
    cells: Partition,
    found: Oversegmentation,
    labels: Labels,
) -> Verdicts:
    graph, region, hidden = cells.graph, cells.region, np.full(len(cells.hidden), -np.inf)
    np.maximum.at(
        hidden, region, np.maximum(pieces.hidden, sampler.mode.hidden[sampler.mode.region])
    )
    inner = region[pieces.graph.lower] == region[pieces.graph.higher]
    odds = sampler.marginals[inner].clip(1e-9, 0.5)
    np.maximum.at(hidden, region[pieces.graph.lower[inner]], np.log(odds / (1 - odds)))
    skill = None if found.network is None else found.skill
    drafted = _drafted(judge.over(region), graph.moments[:, 0])
    seen = judge.look(graph)[0]
    kept = seen + judge.votes(graph, region)
    errors = judge.classifier.error_rate
    return Verdicts(labels, graph.lower, graph.higher, kept, seen, hidden, drafted, skill, errors)


def _drafted(judge: WallJudge, area: Array) -> Mask:
    """For each region, whether it is one of the draft's cells."""
    drafted = np.zeros(len(area), np.bool_)
    if (draft := judge.draft) is not None:
        drafted[draft.cover.cell[draft.cover.iou(len(draft.task), area) > 0.5]] = True
    return drafted


def _are_cells(
    found: Oversegmentation, judge: WallJudge, pieces: Partition, cells: Partition
) -> Mask:
    """For each region, whether it is a cell and not the empty space around or within the tissue."""
    area, judge = cells.graph.moments[:, 0], judge.over(cells.region)
    under = judge.voters.cover
    weight = found.weight.clip(max=1)
    held = np.bincount(under.cell, under.pixels * weight[under.outline], len(area))
    outlined = held > area * 0.3
    drafted = _drafted(judge, area)
    if found.network is None:
        return outlined | drafted
    middle, _, _, hollowness = judge.classifier.shapes
    usual = judge.classifier.cell_width**2 * np.exp(middle)
    shapes = usual, _largest_cell(judge, usual, area[outlined]), hollowness
    region = cells.region[pieces.region]
    return ~gaps(found.fragments, found.looks, region, outlined, drafted, *shapes)


def _largest_cell(judge: WallJudge, usual: float, outlined: Array) -> float:
    """The area of the largest cell that the job's outlines lead one to expect."""
    spread = judge.classifier.shapes[1]
    # A few outlines tell little of how large cells can be.
    deviations = 3 + 30 / max(judge.weight.sum(), 10)
    seen = np.quantile(outlined, 0.995) if len(outlined) else 0
    # However even the cells are, three that the image ran together are no wound.
    return max(usual * max(np.exp(deviations * spread), 3.5), 1.3 * seen)
