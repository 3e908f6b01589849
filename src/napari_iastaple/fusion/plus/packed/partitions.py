"""The distribution over ways to join fragments into cells: what it learns, and samples from it.

A sample is an agglomeration in which each wall's log odds carry logistic noise (perturb-and-MAP).
Only the places that are in doubt are sampled, so a sweep costs little however large the image is.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.plus.packed.agglomeration import Partition, agglomerate, weakest
from napari_iastaple.fusion.plus.packed.boundary_votes import Voters, vote_log_odds
from napari_iastaple.fusion.plus.packed.fragments import Graph
from napari_iastaple.fusion.plus.packed.time_votes import TimeVotes
from napari_iastaple.fusion.plus.packed.walls import WallClassifier
from napari_iastaple.geometry.outlines import Cover
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.runtime.parallel import both

FROZEN = 1e6
"""The log odds that keep a wall standing, whatever else is said of it."""
SURE = 4.0
"""A wall with log odds beyond this, either way, is not sampled."""
_ALONE = 2.0
_MOST_EXAMPLES = 20_000
_FITS = 0.7
"""An outline vouches for a cell with which its IoU is above this."""
_WORKER_STEP = 0.2


@dataclass(frozen=True, eq=False)
class WallJudge:
    """Gives each wall its log odds: the outlines' votes, plus the wall classifier's view."""

    voters: Voters
    worker: Array
    weight: Array
    """For each outline: whose it is, and its share of one opinion."""
    counts: Array
    """The workers' confusion counts."""
    classifier: WallClassifier
    draft: Voters | None = None
    draft_weight: float = 0.0
    time: TimeVotes | None = None

    def __call__(self, graph: Graph, region: Array) -> Array:
        return self.weigh(graph, region)[0]

    def weigh(self, graph: Graph, region: Array) -> tuple[Array, Array]:
        """The walls' log odds, and their features."""
        looked, votes = both(lambda: self.look(graph), lambda: self.votes(graph, region))
        seen, features = looked
        return votes + seen, features

    def look(self, graph: Graph) -> tuple[Array, Array]:
        """The classifier's log odds, and the features that it read."""
        features = self.classifier.features(graph)
        return self.classifier.log_odds(features), features

    def votes(self, graph: Graph, region: Array) -> Array:
        """The log odds that outlines, the draft and neighbouring frames give each wall."""
        walls = len(graph.lower)
        log_odds = vote_log_odds(self.counts).take(self.worker, axis=0) * self.weight[:, None]
        if len(self.counts) == 1:
            # With nobody to dispute it, a wall that is drawn from both sides outweighs the image.
            log_odds[:, 1] *= _ALONE
        votes = self.voters.vote(graph, region)
        total = votes.total(log_odds, walls)
        if self.draft is None and self.time is None:
            return total
        # Machines have no say on a wall that a worker has voted on.
        silence = (1 - votes.total(log_odds * [-1, 1], walls)).clip(min=0)
        if self.time is not None:
            total = total + self.time.log_odds(graph, region) * silence
        if self.draft is not None:
            stance = self.draft.vote(graph, region).total(np.ones((len(self.draft.task), 2)), walls)
            total = total + self.draft_weight * stance.clip(-1, 1) * silence
        return total

    def vouched(self, cells: Partition) -> Array:
        """For each region, up to 1: the weight of the workers' outlines that fit it."""
        cover, area = self.voters.cover.over(cells.region), cells.graph.moments[:, 0]
        fits = cover.iou(len(self.weight), area) > _FITS
        return np.bincount(cover.cell, fits * self.weight[cover.outline], len(area)).clip(max=1)

    def over(self, region: Array) -> "WallJudge":
        """The same judge, after the regions are renumbered."""
        draft = self.draft and self.draft.over(region)
        time = self.time and self.time.over(region)
        return replace(self, voters=self.voters.over(region), draft=draft, time=time)

    def count_errors(self, graph: Graph, region: Array) -> Array:
        return self.voters.count_errors(graph, region, self.worker, len(self.counts))


def wall_examples(graph: Graph, judge: WallJudge) -> tuple[Partition, Array, Array]:
    """Agglomerate, and collect the walls that this decides.

    Returns the partition; the features of each wall that was dropped, and then of each that stands;
    and for each of the dropped ones, the region that it ended in.
    """
    features, inside = [], []

    def recording(graph: Graph, region: Array) -> Array:
        log_odds, own = judge.weigh(graph, region)
        dropped = weakest(graph, log_odds)
        features.append(own[dropped] if len(dropped) else own)
        member = np.empty(len(graph.moments), np.int64)
        member[region] = np.arange(len(region))
        inside.append(member[graph.lower[dropped]])
        return log_odds

    partition = agglomerate(graph, recording)
    return partition, np.concatenate(features), partition.region[np.concatenate(inside)]


def learn_from_job(graph: Graph, judge: WallJudge) -> tuple[WallClassifier, Array]:
    """The wall classifier and the workers' counts, from one agglomeration.

    The classifier learns from the cells that an outline fits: from the walls dropped inside them,
    and the walls that stand round them.
    """
    partition, features, inside = wall_examples(graph, judge)
    counts, graph = judge.count_errors(partition.graph, partition.region), partition.graph
    if judge.classifier.network is None:
        return judge.classifier, counts
    vouched, area = judge.vouched(partition), graph.moments[:, 0]
    smaller = np.where(area[graph.lower] < area[graph.higher], graph.lower, graph.higher)
    weight = np.r_[vouched[inside], vouched[smaller]]
    real = np.arange(len(weight)) >= len(inside)
    some = np.flatnonzero(weight)
    step = len(some) // _MOST_EXAMPLES + 1
    features, real, weight = (each[some[::step]] for each in (features, real, weight))
    wrong = step * weight[(judge.classifier.log_odds(features) > 0) != real].sum()
    # One may be the worker's own slip, which among five outlines would weigh far too much.
    rate = max(wrong - 1, 0) / (vouched.sum() + 1)
    return replace(judge.classifier.taught(features, real, weight), error_rate=rate), counts


def join_plainly_false(graph: Graph, judge: WallJudge) -> Partition:
    """The pieces that are left when only the walls that no sample would keep are dropped."""
    return agglomerate(graph, judge, -SURE)


class PartitionSampler:
    """Samples how the pieces of a graph join into cells, and averages which walls stand."""

    def __init__(self, graph: Graph, judge: WallJudge, seed: int) -> None:
        self._graph, self._whole, self._random = graph, judge, np.random.default_rng(seed)
        self.mode = mode = agglomerate(graph, judge)
        """The partition with no noise."""
        standing = mode.region[graph.lower] != mode.region[graph.higher]
        self.marginals = standing.astype(np.float64)
        """For each wall of the graph, the share of the samples in which it stands."""

        open_places = mode.hidden > -np.inf
        open_places[np.r_[mode.graph.lower, mode.graph.higher][np.tile(mode.kept < SURE, 2)]] = True
        self._walls, _, self._part, self._judge = excerpt(graph, judge, open_places[mode.region])
        self._frozen = self._part.carried() > 0
        # Every draw starts from the same graph, and the image's view of it never changes.
        self._seen = judge.look(self._part)[0]
        start = self._draw(np.zeros(len(self._walls)))
        self._counted = self._judge.count_errors(start.graph, start.region)
        self._elsewhere = judge.counts - self._counted

    @property
    def counts(self) -> Array:
        return self._judge.counts

    def noise(self, sweeps: int) -> Array:
        """(sweeps, walls). Each wall meets evenly spaced quantiles, so few sweeps go far."""
        shares = np.tile((np.arange(sweeps) + 0.5)[:, None] / sweeps, len(self._walls))
        shares = self._random.permuted(shares, axis=0)
        return np.log(shares / (1 - shares))

    def sweep(self, noise: Array, weight: float, learn: bool) -> None:
        """Draw a partition, and move the marginals towards it by `weight`."""
        sample, part = self._draw(noise), self._part
        standing = sample.region[part.lower] != sample.region[part.higher]
        self.marginals[self._walls] += weight * (standing - self.marginals[self._walls])
        if learn:
            errors = self._judge.count_errors(sample.graph, sample.region)
            self._counted += _WORKER_STEP * (errors - self._counted)
            counts = (self._elsewhere + self._counted).clip(min=0)
            self._judge = replace(self._judge, counts=counts)

    def consensus(self) -> Partition:
        """Pieces joined, by average linkage, while most samples have no wall between them.

        A crumb that joins now one neighbour and now another has a majority for each of its walls,
        so the walls that are left are judged once more.
        """
        voted = self._graph.carrying(self.marginals - 0.5)
        first = agglomerate(voted, lambda graph, _: graph.carried())
        second = agglomerate(first.graph, self._whole.over(first.region))
        return replace(second, region=second.region[first.region])

    def _draw(self, noise: Array) -> Partition:
        start = self._part.carrying(np.where(self._frozen, FROZEN, noise))

        def perturbed(graph: Graph, region: Array) -> Array:
            seen = self._seen if graph is start else self._judge.look(graph)[0]
            return self._judge.votes(graph, region) + seen + graph.carried()

        return agglomerate(start, perturbed)


def excerpt(graph: Graph, judge: WallJudge, chosen: Mask) -> tuple[Array, Array, Graph, WallJudge]:
    """The walls of some regions, the regions beside those, and both as a graph with its judge.

    The neighbours come too, since a wall's features look at them. The graph carries 1 on each wall
    that leads to one.
    """
    walls = np.flatnonzero(chosen[graph.lower] | chosen[graph.higher])
    lower, higher = graph.lower[walls], graph.higher[walls]
    present = np.union1d([0], np.r_[lower, higher])
    number = np.zeros(len(chosen), np.int64)
    number[present] = np.arange(len(present))
    part = Graph(graph.moments[present], number[lower], number[higher], graph.sums[walls])

    def nearby(voters: Voters) -> tuple[Array, Voters]:
        cover, kept = voters.cover, np.zeros(len(voters.task), np.bool_)
        kept[cover.outline[chosen[cover.cell]]] = True
        rows, renumbered = kept[cover.outline], np.cumsum(kept, dtype=np.int32) - np.int32(1)
        cover = Cover(renumbered[cover.outline[rows]], cover.cell[rows], cover.pixels[rows])
        return kept, Voters(cover, voters.task[kept], voters.aim[kept])

    (kept, voters), draft = nearby(judge.voters), judge.draft and nearby(judge.draft)[1]
    judge = replace(
        judge, voters=voters, worker=judge.worker[kept], weight=judge.weight[kept], draft=draft
    )
    if judge.time is not None:
        kept, voters = nearby(judge.time.voters)
        judge = replace(judge, time=TimeVotes(voters, judge.time.say[kept]))
    return walls, present, part.carrying(~(chosen[lower] & chosen[higher])), judge.over(number)
